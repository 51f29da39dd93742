"""What every task here adds to ESPnet's: checks before any work, our examples, safe saving."""

import argparse
import copy
import multiprocessing
import sys
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import torch
from espnet2.tasks import abs_task
from espnet2.train.dataset import ESPnetDataset
from espnet2.utils.nested_dict_action import NestedDictAction
from espnet2.utils.types import str_or_none
from torch.multiprocessing import ProcessExitedException
from torch.utils.data import DataLoader

from espnet_chunkwise.alignment.word_times import WordTimes, read_stored
from espnet_chunkwise.atomic import AtomicPath, atomic_file
from espnet_chunkwise.build import configure
from espnet_chunkwise.data.audio import open_audio, parse_rate
from espnet_chunkwise.data.tables import read_lines, read_table, read_yaml
from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.errors import exit_on_user_error, located, name_some, require
from espnet_chunkwise.stamps import digest_path, exclusive
from espnet_chunkwise.storage import BPE_MODEL, CONFIG, has_trained_weights
from espnet_chunkwise.training.augmentation import Augmentation, WordPool
from espnet_chunkwise.training.finetuning import check_frozen, load_pretrained
from espnet_chunkwise.training.muon import Muon
from espnet_chunkwise.training.preprocessor import Preprocessor
from espnet_chunkwise.training.settings import check_optimiser, parse_checked
from espnet_chunkwise.training.targets import TargetRule
from espnet_chunkwise.training.trainer import ChunkwiseTrainer

_MOST_UNKNOWN_SHARE = 0.15

abs_task.optim_classes.setdefault("muon", Muon)


@lru_cache(maxsize=1)
def _read_word_times(path: Path, version: str) -> dict[str, WordTimes]:
    """Training and validation share one file, which may have ten million lines."""
    return read_stored(path)


class BaseTask(abs_task.AbsTask):
    """Goes before one of ESPnet's ASR tasks among a task's bases."""

    name: ClassVar[str]
    """Its value of `asr_task`."""
    trainer = ChunkwiseTrainer
    # Stock options that cannot be honoured, with the reason.
    unsupported: ClassVar[dict[str, str]] = {
        "input_size": "the model computes its own features",
        "cleaner": "clean the transcripts before they are aligned",
        "speech_volume_normalize": "decoding would not repeat it; use augment_conf.gain_db",
        "g2p": "tokens are word pieces, characters or words",
        "non_linguistic_symbols": "make such symbols words or user-defined word pieces",
    }

    @classmethod
    @abstractmethod
    def assemble(cls, args: argparse.Namespace) -> Any:
        """Build the model. What this fills into `args` reaches config.yaml."""

    @classmethod
    @abstractmethod
    def criterion(cls, args: argparse.Namespace) -> list[str]:
        """What picks the epochs that are averaged for decoding."""

    @classmethod
    @abstractmethod
    def model_settings(cls, config: dict[str, Any]) -> dict[str, Any]:
        """The part of a completed configuration that its weights depend on."""

    @classmethod
    def target_rule(cls, args: argparse.Namespace) -> TargetRule | None:
        return None

    @classmethod
    def trains_on_times(cls, args: argparse.Namespace) -> bool:
        return False

    @classmethod
    def needs_word_times(cls, args: argparse.Namespace) -> bool:
        return bool(cls.augmentation(args).splice_probability) or cls.trains_on_times(args)

    @classmethod
    def add_task_arguments(cls, parser: argparse.ArgumentParser) -> None:
        super().add_task_arguments(parser)
        group = parser.add_argument_group("espnet-chunkwise")
        group.add_argument(
            "--asr_task",
            default=cls.name,
            help="chunkwise, or one of ESPnet's own: asr_transducer or asr",
        )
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
            normalize="global_mvn",
            num_att_plot=0,
            best_model_criterion=[],
            keep_nbest_models=10,
        )

    @classmethod
    def parse(cls, arguments: Sequence[str] | None) -> argparse.Namespace:
        args = parse_checked(cls, arguments)
        # Decoding and packing look for this average, whatever else is averaged.
        if (criterion := cls.criterion(args)) not in map(list, args.best_model_criterion):
            args.best_model_criterion = [*args.best_model_criterion, criterion]
        return args

    @classmethod
    def main(cls, args: argparse.Namespace | None = None, cmd: Sequence[str] | None = None) -> None:
        args = args or cls.parse(cmd)
        if args.print_config:
            return super().main(args)
        for name in args.required:
            require(getattr(args, name) is not None, f"--{name} is required")
        cls.check(args)
        if not args.dry_run:
            _check_data(args)
            _check_tokens(args, cls.vocabulary(args))
        if not (args.collect_stats or args.dry_run):
            require(
                args.word_times is not None or not cls.needs_word_times(args),
                "this configuration trains on word times: give --word_times (made by stage 9 or "
                "`chunkwise align`)",
            )
            require(
                args.normalize != "global_mvn" or bool(args.normalize_conf.get("stats_file")),
                "normalize_conf.stats_file is required: the feats_stats.npz from --collect_stats",
            )
        if args.ngpu > 1 and not args.collect_stats:  # ESPnet's default would be DataParallel
            args.multiprocessing_distributed = True
        output_dir = Path(args.output_dir)
        output_dir.mkdir(parents=True, exist_ok=True)
        # The other ranks of one run share the folder with the first.
        is_first = args.dist_launcher is None and not (args.dist_rank or args.local_rank)
        busy = f"{output_dir}: another run is training in this folder"
        with exclusive(output_dir / "training", busy) if is_first else nullcontext():
            cls._check_against_checkpoint(args)
            try:
                return super().main(args)
            except ProcessExitedException:
                sys.exit(1)  # the rank has given its own message

    @classmethod
    def check(cls, args: argparse.Namespace) -> None:
        model = cls.outline(args)
        check_frozen(model, args.freeze_param)
        check_optimiser(cls, args)

    @classmethod
    def _check_against_checkpoint(cls, args: argparse.Namespace) -> None:
        """ESPnet would overwrite config.yaml first, and so spoil the model that is there."""
        folder = Path(args.output_dir)
        if not has_trained_weights(folder) or not (folder / CONFIG).exists():
            return
        stored, completed = read_yaml(folder / CONFIG), copy.deepcopy(args)
        cls.outline(completed, in_place=True)
        changed = ["asr_task"]
        if stored.get("asr_task", "chunkwise") == cls.name:
            before, now = cls.model_settings(stored), cls.model_settings(vars(completed))
            changed = [key for key in now if now[key] != before.get(key)]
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
    def companions(cls, args: argparse.Namespace) -> dict[str, bytes]:
        """The files to keep beside the weights, so that the experiment opens from anywhere."""
        return {BPE_MODEL: Path(args.bpemodel).read_bytes()} if args.token_type == "bpe" else {}

    @classmethod
    def main_worker(cls, args: argparse.Namespace) -> None:
        for name, content in () if args.dist_rank else cls.companions(args).items():
            with atomic_file(Path(args.output_dir) / name, "wb") as file:
                file.write(content)

        def load(model: torch.nn.Module, init_param: str, **unused: object) -> None:
            load_pretrained(model, init_param, args, partial(cls.vocabulary_weights, args))

        # ESPnet has no hook for either: it writes config.yaml in place, and loads without a report.
        hooks = patch.multiple(abs_task, Path=AtomicPath, load_pretrained_model=load)
        with hooks, exit_on_user_error() if multiprocessing.parent_process() else nullcontext():
            super().main_worker(args)

    @classmethod
    def vocabulary_weights(cls, args: argparse.Namespace) -> set[str]:
        """The weights with a row for each token: those that grow with the token list."""
        larger = argparse.Namespace(**vars(args) | {"token_list": [*args.token_list, "\n"]})
        ours, theirs = (cls.outline(each).state_dict() for each in (args, larger))
        return {name for name in ours if ours[name].shape != theirs[name].shape}

    @classmethod
    def outline(cls, args: argparse.Namespace, in_place: bool = False) -> Any:
        """Check the settings, and give their model without allocating its weights."""
        with torch.device("meta"), located(args.config or "the options"):
            return cls.build_model(args if in_place else copy.deepcopy(args))

    @classmethod
    def build_model(cls, args: argparse.Namespace) -> Any:
        for name, reason in cls.unsupported.items():
            require(not getattr(args, name), f"{name} is not supported: {reason}")
        require(args.use_preprocessor, "use_preprocessor must be true")
        for key, value in vars(args).items():
            if key.endswith("_conf") and value is None:
                setattr(args, key, {})
            require(
                not key.endswith("_conf") or isinstance(value, dict | None),
                f"{key}: expected indented `key: value` lines, but found {value!r}",
            )
        require(
            not (cls.augmentation(args).changes_audio and args.max_cache_size),
            "max_cache_size would freeze the first draw of augment_conf; leave it at 0",
        )
        return cls.assemble(args)

    @classmethod
    def vocabulary(cls, args: argparse.Namespace) -> Vocabulary:
        if isinstance(args.token_list, str):
            args.token_list = [line for _, line in read_lines(Path(args.token_list))]
        bpe_model = Path(args.bpemodel).read_bytes() if args.bpemodel else None
        return Vocabulary(args.token_list, args.token_type, bpe_model)

    @classmethod
    def augmentation(cls, args: argparse.Namespace) -> Augmentation:
        return configure(Augmentation, "augment_conf", args.augment_conf, _sample_rate(args))

    @classmethod
    def build_preprocess_fn(cls, args: argparse.Namespace, train: bool) -> Preprocessor:
        use_times = cls.needs_word_times(args) and not args.collect_stats
        word_times = {}
        if use_times:
            word_times = _read_word_times(ctm := Path(args.word_times), digest_path(ctm))
        augmentation = cls.augmentation(args)
        pool = None
        if train and augmentation.splice_probability:
            data = {name: Path(path) for path, name, _ in args.train_data_path_and_name_and_type}
            listed = read_table(Path(args.train_shape_file[0]))
            texts = {key: text for key, text in read_table(data["text"]).items() if key in listed}
            pool = WordPool(read_table(data["speech"]), texts, word_times)
        audio_only = argparse.Namespace(**vars(args) | {"token_type": None})
        has_noise = train and (args.rir_scp or args.noise_scp)
        return Preprocessor(
            vocabulary=cls.vocabulary(args),
            sample_rate=_sample_rate(args),
            rule=None if args.collect_stats else cls.target_rule(args),
            with_chunks=use_times and cls.trains_on_times(args),
            word_times=word_times,
            augmentation=augmentation if train and augmentation.changes_audio else None,
            pool=pool,
            add_noise=super().build_preprocess_fn(audio_only, train) if has_noise else None,
        )


def _sample_rate(args: argparse.Namespace) -> int:
    with located("frontend_conf"):
        return parse_rate((args.frontend_conf or {}).get("fs", 16000))


def _check_tokens(args: argparse.Namespace, vocabulary: Vocabulary) -> None:
    """With another corpus's tokens, or another kind, a model would learn to say <unk>."""
    path = next(path for path, name, _ in args.train_data_path_and_name_and_type if name == "text")
    texts = list(read_table(Path(path)).values())
    sample = texts[:: len(texts) // 1000 + 1]
    tokens = [token for text in sample for word in vocabulary.split(text) for token in word]
    unknown = [token for token in tokens if token not in vocabulary.ids]
    require(
        len(unknown) <= _MOST_UNKNOWN_SHARE * len(tokens),
        f"token_list does not fit {path} with token_type {args.token_type}: it lacks "
        f"{100 * len(unknown) // max(len(tokens), 1)} % of its tokens, such as "
        f"{name_some(list(dict.fromkeys(unknown)), 5)}",
    )


def _check_data(args: argparse.Namespace) -> None:
    """ESPnet's loader ignores the audio's rate, and meets a missing file with a traceback."""
    sample_rate = _sample_rate(args)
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
