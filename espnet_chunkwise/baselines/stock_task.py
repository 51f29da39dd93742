"""What the two stock tasks share. The models are ESPnet's, and their weights open in ESPnet."""

import argparse
import copy
import logging
import sys
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import torch
from espnet2.tasks.abs_task import AbsTask
from typeguard import TypeCheckError

from espnet_chunkwise.errors import UserError, located, require
from espnet_chunkwise.training.base_task import BaseTask
from espnet_chunkwise.training.features import FeatureAugmentation


class StockTask(BaseTask):
    stock: type[AbsTask]

    @classmethod
    def outline(cls, args: argparse.Namespace, in_place: bool = False) -> Any:
        # ESPnet's layers do not build on `meta`. They also log, which with no handler yet would
        # set logging up before ESPnet can.
        with (
            located(args.config or "the options"),
            patch.object(logging.root, "handlers", [logging.NullHandler()]),
        ):
            return cls.build_model(args if in_place else copy.deepcopy(args))

    @classmethod
    def model_settings(cls, config: dict[str, Any]) -> dict[str, Any]:
        parts = ("token_", "frontend", "encoder", "decoder", "joint_", "model", "ctc_")
        return {key: value for key, value in config.items() if key.startswith(parts)}

    @classmethod
    def assemble(cls, args: argparse.Namespace) -> Any:
        cls.vocabulary(args)
        settings = copy.copy(args)
        if args.normalize == "global_mvn" and not args.normalize_conf.get("stats_file"):
            settings.normalize = None  # the statistics are yet to be collected
        try:
            model = cls.stock.build_model(settings)
        except (TypeError, ValueError, KeyError, AssertionError, TypeCheckError) as error:
            raise UserError(f"ESPnet cannot build this model: {error}") from None
        reports = ("error_calculator", "report_cer", "report_wer")
        require(
            bool(find_spec("editdistance")) or not any(getattr(model, n, None) for n in reports),
            f"ESPnet validates with editdistance: run `{sys.executable} -m pip install "
            "editdistance`, or set report_cer and report_wer to false in model_conf",
        )
        model.specaug = FeatureAugmentation(cls.augmentation(args).frequency_warp, model.specaug)
        # ESPnet keeps features out of mixed precision on a GPU only.
        model._extract_feats = torch.autocast("cpu", enabled=False)(model._extract_feats)
        return model
