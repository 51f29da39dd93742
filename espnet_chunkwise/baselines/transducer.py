"""The stock transducer: ESPnet's model and search, with torchaudio's loss."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from espnet2.bin.asr_transducer_inference import Speech2Text
from espnet2.tasks.asr_transducer import ASRTransducerTask
from torch import Tensor
from torchaudio.functional import rnnt_loss

from espnet_chunkwise.baselines.stock_task import StockTask
from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.errors import require
from espnet_chunkwise.streaming.decoded import Decoded


def _loss(logits: Tensor, labels: Tensor, frames: Tensor, label_counts: Tensor) -> Tensor:
    # torchaudio wants no padding beyond the longest utterance.
    logits = logits[:, : int(frames.max())].contiguous()
    return rnnt_loss(logits, labels.contiguous(), frames, label_counts, BLANK_ID)


class StockTransducerTask(StockTask, ASRTransducerTask):
    name = "asr_transducer"
    stock = ASRTransducerTask

    @classmethod
    def criterion(cls, args: argparse.Namespace) -> list[str]:
        return ["valid", "loss", "min"]

    @classmethod
    def assemble(cls, args: argparse.Namespace) -> Any:
        model = super().assemble(args)
        require(not model.fastemit_lambda, "fastemit_lambda: torchaudio's loss has no FastEmit")
        model.criterion_transducer = _loss  # ESPnet's own needs warprnnt_pytorch, not on PyPI
        return model


def without_onednn(search: Callable[[Tensor], object], encoded: Tensor) -> object:
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        return search(encoded)


class TransducerRecogniser:
    """Streams where the encoder was trained to, unless `streaming` says otherwise."""

    stock_class, stock_task = Speech2Text, ASRTransducerTask

    def __init__(self, config: dict[str, Any], **settings: Any):
        main_conf = config["encoder_conf"].get("main_conf", {})
        settings.setdefault("streaming", bool(main_conf.get("dynamic_chunk_training")))
        self.stock = Speech2Text(**settings)
        self.model, self.streams = self.stock.asr_model, self.stock.streaming
        # Stock's best setting: oneDNN's LSTM is slow for single steps.
        search = self.stock.beam_search
        search.search_algorithm = partial(without_onednn, search.search_algorithm)

    def __call__(self, samples: np.ndarray, sample_rate: int) -> list[Decoded]:
        if self.streams:
            return self._stream(samples, sample_rate)
        return [Decoded(found.yseq[1:], float(found.score)) for found in self.stock(samples)]

    def _stream(self, samples: np.ndarray, sample_rate: int) -> list[Decoded]:
        """A label was emitted in the first window whose beam held the labels up to it."""
        window = self.stock.audio_processor.decoding_samples
        beams = []
        for start in range(0, len(samples) + 1, window):
            is_final = start + window > len(samples)
            beams.append(self.stock.streaming_decode(samples[start : start + window], is_final))
        best = beams[-1][0].yseq
        seconds: list[float] = []
        for number, beam in enumerate(beams, 1):
            while len(seconds) < len(best) - 1 and any(
                found.yseq[: len(seconds) + 2] == best[: len(seconds) + 2] for found in beam
            ):
                seconds.append(number * window / sample_rate)
        first, *others = (Decoded(found.yseq[1:], float(found.score)) for found in beams[-1])
        return [first._replace(emitted=seconds), *others]
