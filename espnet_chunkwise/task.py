"""The ESPnet2 task: the YAML names and options of our models, on ESPnet's own trainer."""

import argparse
import inspect
from pathlib import Path
from typing import Any, ClassVar

import torch
from espnet2.asr.specaug.specaug import SpecAug
from espnet2.tasks.asr_transducer import ASRTransducerTask, specaug_choices
from espnet2.train.class_choices import ClassChoices
from espnet2.utils.types import str2bool, str_or_none

from espnet_chunkwise.alignment.word_times import stored_source
from espnet_chunkwise.build import REGISTRY, build_model, complete_sections, with_defaults
from espnet_chunkwise.encoder.block import ConformerBlock
from espnet_chunkwise.errors import UserError, located, require
from espnet_chunkwise.model import DEFAULT_DELAY_MS, ChunkwiseModel
from espnet_chunkwise.pretrained.network import Network
from espnet_chunkwise.storage import FORMAT_VERSION, FRONTEND, model_config
from espnet_chunkwise.training.augmentation import Augmentation
from espnet_chunkwise.training.base_task import BaseTask
from espnet_chunkwise.training.features import FeatureAugmentation
from espnet_chunkwise.training.targets import TargetRule


class ChunkwiseASRTask(BaseTask, ASRTransducerTask):
    name = "chunkwise"
    class_choices_list = [  # noqa: RUF012
        specaug_choices,
        *(
            ClassChoices(key, classes, default=next(iter(classes)), optional=key == "joiner")
            for key, classes in REGISTRY.items()
        ),
    ]
    unsupported: ClassVar[dict[str, str]] = BaseTask.unsupported | {
        "init": "the layers initialise themselves",
        "joint_network_conf": "use joiner and joiner_conf, or asr_task: asr_transducer",
    }

    @classmethod
    def add_task_arguments(cls, parser: argparse.ArgumentParser) -> None:
        parser.conflict_handler = "resolve"  # the stock task has an --encoder_conf of its own
        super().add_task_arguments(parser)
        parser.add_argument(
            "--use_compile",
            type=str2bool,
            default=False,
            help="Train the encoder's layers with torch.compile, which needs a C++ compiler",
        )
        parser.add_argument(
            "--feature_dir",
            type=str_or_none,
            help="Where --collect_stats stores a pretrained front end's features for training",
        )

    @classmethod
    def get_default_config(cls) -> dict[str, Any]:
        config = super().get_default_config()
        augment_conf = with_defaults(Augmentation, config["augment_conf"])
        return config | complete_sections(config) | {"augment_conf": augment_conf}

    @classmethod
    def criterion(cls, args: argparse.Namespace) -> list[str]:
        return ["valid", "acc", "max"]

    @classmethod
    def model_settings(cls, config: dict[str, Any]) -> dict[str, Any]:
        config = model_config(config)
        return config | complete_sections(config)

    @classmethod
    def trains_on_times(cls, args: argparse.Namespace) -> bool:
        return cls.outline(args).needs_times

    @classmethod
    def target_rule(cls, args: argparse.Namespace) -> TargetRule:
        return TargetRule.of(cls.outline(args))

    @classmethod
    def companions(cls, args: argparse.Namespace) -> dict[str, bytes]:
        files = super().companions(args)
        if not args.collect_stats and (frontend := cls.outline(args).pretrained):
            files[FRONTEND] = frontend.network.to_bytes()
            frontend.attach(Network.from_bytes(files[FRONTEND]))  # better to fail before training
        return files

    @classmethod
    def assemble(cls, args: argparse.Namespace) -> ChunkwiseModel:
        args.chunkwise_format = FORMAT_VERSION
        vocabulary, augmentation = cls.vocabulary(args), cls.augmentation(args)
        if args.model_conf.get("delay_ms") is None:
            args.model_conf["delay_ms"] = DEFAULT_DELAY_MS
            if args.word_times and stored_source(Path(args.word_times)) == "ctc_streaming":
                with torch.device("meta"):
                    if build_model(vars(args), vocabulary).needs_times:
                        args.model_conf["delay_ms"] = 0  # those times are late already
        model = build_model(vars(args), vocabulary)
        vars(args).update(complete_sections(vars(args)))
        if model.pretrained:
            args.frontend_conf["measured"] = dict(model.pretrained.measured)
            model.pretrained.feature_dir = args.feature_dir and Path(args.feature_dir)
            model.pretrained.audio_is_augmented = bool(
                augmentation.changes_audio or args.rir_scp or args.noise_scp
            )
            require(
                not augmentation.frequency_warp,
                "augment_conf.frequency_warp needs log-mel features, not a pretrained front end's",
            )
        require(
            not (model.translation and augmentation.splice_probability),
            "augment_conf.splice_probability needs words in spoken order, not a translation",
        )
        for layer in model.encoder.modules() if args.use_compile else ():
            if isinstance(layer, ConformerBlock):
                layer.compile(dynamic=True)  # the layers share one compilation
        model.augment_features = FeatureAugmentation(
            augmentation.frequency_warp, _specaug(args, model)
        )
        return model


def _specaug(args: argparse.Namespace, model: ChunkwiseModel) -> SpecAug | None:
    if args.specaug is None:
        return None
    with located("specaug_conf"):
        conf = {"apply_time_warp": False} | args.specaug_conf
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
