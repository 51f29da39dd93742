"""Stock CTC and the stock attention encoder-decoder, through ESPnet's ASR task."""

import argparse
from typing import Any

import numpy as np
from espnet2.bin.asr_inference import Speech2Text
from espnet2.tasks.asr import ASRTask

from espnet_chunkwise.baselines.stock_task import StockTask
from espnet_chunkwise.errors import require
from espnet_chunkwise.streaming.decoded import Decoded


class StockASRTask(StockTask, ASRTask):
    name = "asr"
    stock = ASRTask

    @classmethod
    def criterion(cls, args: argparse.Namespace) -> list[str]:
        # ESPnet reports an accuracy only for the attention decoder.
        has_decoder = (args.model_conf or {}).get("ctc_weight") != 1
        return ["valid", "acc", "max"] if has_decoder else ["valid", "loss", "min"]

    @classmethod
    def assemble(cls, args: argparse.Namespace) -> Any:
        require(args.decoder != "transducer", "for a transducer, set asr_task: asr_transducer")
        return super().assemble(args)


class AttentionRecogniser:
    """CTC has the weight that it had in training, unless `ctc_weight` says otherwise."""

    stock_class, stock_task = Speech2Text, ASRTask
    streams = False

    def __init__(self, config: dict[str, Any], **settings: Any):
        settings.setdefault("ctc_weight", float(config["model_conf"].get("ctc_weight", 0.5)))
        self.stock = Speech2Text(**settings)
        self.model = self.stock.asr_model

    def __call__(self, samples: np.ndarray, sample_rate: int) -> list[Decoded]:
        return [Decoded(ids, float(found.score)) for _, _, ids, found in self.stock(samples)]
