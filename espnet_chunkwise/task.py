"""The ESPnet2 task: the YAML names and options of our models, on ESPnet's own trainer."""

import argparse
import copy
import inspect
from collections.abc import Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

import filelock
import torch
from espnet2.asr.specaug.specaug import SpecAug
from espnet2.tasks.asr_transducer import ASRTransducerTask, specaug_choices
from espnet2.train.class_choices import ClassChoices
from espnet2.train.dataset import ESPnetDataset
from espnet2.utils.nested_dict_action import NestedDictAction
from espnet2.utils.types import str_or_none
from torch.utils.data import DataLoader

from espnet_chunkwise.alignment.word_times import read_stored, stored_source
from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.build import (
    REGISTRY,
    build_model,
    complete_sections,
    configure,
    with_defaults,
)
from espnet_chunkwise.data.audio import open_audio
from espnet_chunkwise.data.tables import read_lines, read_table, read_yaml
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.errors import UserError, located, name_some, require
from espnet_chunkwise.model import DEFAULT_DELAY_MS, ChunkwiseModel
from espnet_chunkwise.storage import BPE_MODEL, CONFIG, FORMAT_VERSION, model_config
from espnet_chunkwise.training.augmentation import Augmentation, WordPool
from espnet_chunkwise.training.features import FeatureAugmentation
from espnet_chunkwise.training.preprocessor import Preprocessor
from espnet_chunkwise.training.settings import check_optimiser, parse_checked
from espnet_chunkwise.training.targets import TargetRule
from espnet_chunkwise.training.trainer import ChunkwiseTrainer

# Stock options that these models cannot honour, with the reason.
_UNSUPPORTED = {
    "input_size": "the model computes its own features",
    "init": "the layers initialise themselves",
    "joint_network_conf": "use joiner and joiner_conf",
    "cleaner": "clean the transcripts before they are aligned",
    "speech_volume_normalize": "decoding would not repeat it; use augment_conf.gain_db",
    "g2p": "tokens are word pieces, characters or words",
    "non_linguistic_symbols": "make such symbols words or user-defined word pieces",
}

_CRITERION = ["valid", "acc", "max"]
_read_word_times = lru_cache(maxsize=1)(read_stored)


class ChunkwiseASRTask(ASRTransducerTask):
    class_choices_list = [  # noqa: RUF012
        specaug_choices,
        *(
            ClassChoices(key, classes, default=next(iter(classes)), optional=key == "joiner")
            for key, classes in REGISTRY.items()
        ),
    ]
    trainer = ChunkwiseTrainer

    @classmethod
    def add_task_arguments(cls, parser: argparse.ArgumentParser) -> None:
        parser.conflict_handler = "resolve"  # the stock task has an --encoder_conf of its own
        super().add_task_arguments(parser)
        group = parser.add_argument_group("Chunkwise models")
        group.add_argument(
            "--word_times",
            type=str_or_none,
            help="The CTM file from `chunkwise align`, for the training and validation sets",
        )
        group.add_argument(
            "--augment_conf",
            action=NestedDictAction,
            default={},
            help="Augmentation that keeps word times right",
        )
        parser.set_defaults(
            model_conf={},
            num_att_plot=0,
            best_model_criterion=[_CRITERION],
            keep_nbest_models=10,
        )

    @classmethod
    def get_default_config(cls) -> dict[str, Any]:
        config = super().get_default_config()
        augment_conf = with_defaults(Augmentation, config["augment_conf"])
        return config | complete_sections(config) | {"augment_conf": augment_conf}

    @classmethod
    def parse(cls, arguments: Sequence[str] | None) -> argparse.Namespace:
        args = parse_checked(cls, arguments)
        # Decoding and packing look for valid.acc.ave.pth, whatever else is averaged.
        if _CRITERION not in map(list, args.best_model_criterion):
            args.best_model_criterion = [*args.best_model_criterion, _CRITERION]
        return args

    @classmethod
    def main(cls, args: argparse.Namespace | None = None, cmd: Sequence[str] | None = None) -> None:
        args = args or cls.parse(cmd)
        if args.print_config:
            return super().main(args)
        for name in args.required:
            require(getattr(args, name) is not None, f"--{name} is required")
        model = cls.outline(args)
        check_optimiser(cls, args)
        cls._check_against_checkpoint(args)
        if not args.dry_run:
            _check_data(args, model.grid.sample_rate)
        if not (args.collect_stats or args.dry_run):
            require(
                args.word_times is not None or not cls.needs_word_times(args),
                "this configuration trains on word times: give --word_times (made by stage 9 or "
                "`chunkwise align`)",
            )
            require(
                bool(args.normalize_conf.get("stats_file")),
                "normalize_conf.stats_file is required: the feats_stats.npz from --collect_stats",
            )
        output_dir = Path(args.output_dir)
        output_dir.mkdir(parents=True, exist_ok=True)
        shared = args.dist_launcher is not None or (args.dist_world_size or 1) > 1
        try:
            if shared:  # the ranks of one run use the folder together
                return super().main(args)
            with filelock.FileLock(output_dir / ".lock", blocking=False):
                return super().main(args)
        except filelock.Timeout:
            raise UserError(f"{output_dir}: another run is training in this folder") from None

    @classmethod
    def _check_against_checkpoint(cls, args: argparse.Namespace) -> None:
        """ESPnet would overwrite config.yaml first, and so spoil the model that is there."""
        folder = Path(args.output_dir)
        if not any(folder.glob("*.pth")) or not (folder / CONFIG).exists():
            return
        resolved = argparse.Namespace(
            **copy.deepcopy(vars(args)) | {"chunkwise_format": FORMAT_VERSION}
        )
        with torch.device("meta"):
            cls.build_model(resolved)
        try:
            before, now = model_config(read_yaml(folder / CONFIG)), model_config(vars(resolved))
        except UserError:
            return  # a kill cut the file short, and this run writes it again
        changed = [key for key in now if now[key] != before[key]]
        require(
            not changed,
            f"{folder} was trained with another {name_some(changed)}; choose another --output_dir",
        )

    @classmethod
    def build_streaming_iterator(
        cls, data_path_and_name_and_type: Sequence[tuple[str, str, str]], **options: Any
    ) -> DataLoader:
        """The data for --collect_stats. ESPnet's own reader fails on an empty transcript."""
        keys = read_table(Path(options["key_file"] or data_path_and_name_and_type[0][0]))
        return DataLoader(
            ESPnetDataset(data_path_and_name_and_type, options["preprocess_fn"], options["dtype"]),
            batch_sampler=[list(batch) for batch in batched(keys, options["batch_size"])],
            collate_fn=options["collate_fn"],
            num_workers=options["num_workers"],
        )

    @classmethod
    def main_worker(cls, args: argparse.Namespace) -> None:
        args.chunkwise_format = FORMAT_VERSION
        if args.token_type == "bpe" and not args.dist_rank:
            # Beside the weights, the experiment folder opens from anywhere.
            with atomic_file(Path(args.output_dir) / BPE_MODEL, "wb") as file:
                file.write(Path(args.bpemodel).read_bytes())
        super().main_worker(args)

    @classmethod
    def outline(cls, args: argparse.Namespace) -> ChunkwiseModel:
        """Check the settings, and give their model without allocating its weights."""
        with torch.device("meta"), located(args.config or "the options"):
            return cls.build_model(copy.deepcopy(args))

    @classmethod
    def needs_word_times(cls, args: argparse.Namespace) -> bool:
        splices = bool((args.augment_conf or {}).get("splice_probability"))
        return splices or _joiner_needs_times(args)

    @classmethod
    def build_model(cls, args: argparse.Namespace) -> ChunkwiseModel:
        for name, reason in _UNSUPPORTED.items():
            require(not getattr(args, name), f"{name} is not supported: {reason}")
        require(args.use_preprocessor, "use_preprocessor must be true")
        # What is filled in here reaches config.yaml, so that decoding pads as training did.
        if isinstance(args.token_list, str):
            args.token_list = [line for _, line in read_lines(Path(args.token_list))]
        args.model_conf = args.model_conf or {}
        if isinstance(args.model_conf, dict) and args.model_conf.get("delay_ms") is None:
            already_late = (
                args.word_times and stored_source(Path(args.word_times)) == "ctc_streaming"
            )
            args.model_conf["delay_ms"] = (
                0 if already_late and _joiner_needs_times(args) else DEFAULT_DELAY_MS
            )

        bpe_model = Path(args.bpemodel).read_bytes() if args.bpemodel else None
        model = build_model(vars(args), Vocabulary(args.token_list, args.token_type, bpe_model))
        vars(args).update(complete_sections(vars(args)))
        augmentation = _augmentation(args, model)
        require(
            not (augmentation.changes_audio and args.max_cache_size),
            "max_cache_size would freeze the first draw of augment_conf; leave it at 0",
        )
        model.augment_features = FeatureAugmentation(
            augmentation.frequency_warp, _specaug(args, model)
        )
        return model

    @classmethod
    def build_preprocess_fn(cls, args: argparse.Namespace, train: bool) -> Preprocessor:
        model = cls.outline(args)
        use_times = cls.needs_word_times(args) and not args.collect_stats
        word_times = _read_word_times(Path(args.word_times)) if use_times else {}
        augmentation = _augmentation(args, model)
        pool = None
        if train and augmentation.splice_probability:
            data = {name: Path(path) for path, name, _ in args.train_data_path_and_name_and_type}
            listed = read_table(Path(args.train_shape_file[0]))
            texts = {key: text for key, text in read_table(data["text"]).items() if key in listed}
            pool = WordPool(read_table(data["speech"]), texts, word_times)
        audio_only = argparse.Namespace(**vars(args) | {"token_type": None})
        return Preprocessor(
            rule=TargetRule.of(model),
            with_chunks=use_times and model.needs_times,
            word_times=word_times,
            augmentation=augmentation if train and augmentation.changes_audio else None,
            pool=pool,
            add_noise=super().build_preprocess_fn(audio_only, train),
        )


def _joiner_needs_times(args: argparse.Namespace) -> bool:
    return getattr(REGISTRY["joiner"].get(args.joiner), "needs_times", False)


def _augmentation(args: argparse.Namespace, model: ChunkwiseModel) -> Augmentation:
    return configure(Augmentation, "augment_conf", args.augment_conf, model.grid.sample_rate)


def _specaug(args: argparse.Namespace, model: ChunkwiseModel) -> SpecAug | None:
    if args.specaug is None:
        return None
    with located("specaug_conf"):
        conf = {"apply_time_warp": False} | (args.specaug_conf or {})
        for key in conf:
            require(key in inspect.signature(SpecAug).parameters, f"unknown key {key}")
        require(
            not (conf["apply_time_warp"] and model.needs_times),
            "apply_time_warp moves frames away from their word times; use augment_conf.speed",
        )
        try:
            return SpecAug(**conf)
        except (ValueError, TypeError) as error:
            raise UserError(str(error)) from None


def _check_data(args: argparse.Namespace, sample_rate: int) -> None:
    """ESPnet's loader ignores the audio's rate, and meets a missing file with a traceback."""
    for side in ("train", "valid"):
        streams = getattr(args, f"{side}_data_path_and_name_and_type")
        types = {name: kind for _, name, kind in streams}
        require(
            "speech" in types and types.get("text") == "text",
            f"--{side}_data_path_and_name_and_type needs WAV_SCP,speech,sound and TEXT,text,text",
        )
        shape_files = getattr(args, f"{side}_shape_file")
        require(bool(shape_files) or args.collect_stats, f"--{side}_shape_file is required")
        for path in [*shape_files, *(path for path, _, _ in streams)]:
            require(Path(path).is_file(), f"{path}: no such file")
        for path in (path for path, _, kind in streams if kind == "sound"):
            # The loader itself checks that the other files have the first one's rate.
            key, source = next(iter(read_table(Path(path)).items()), ("", ""))
            with located(f"{path}: {key}"), open_audio(source) as audio:
                require(
                    audio.samplerate == sample_rate,
                    f"the audio has {audio.samplerate} Hz, but frontend_conf.fs is {sample_rate}",
                )
