"""ESPnet's own encoders, which have full context, under our heads."""

import inspect
from importlib import import_module
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from espnet_chunkwise.encoder.base import Encoded, Encoder
from espnet_chunkwise.errors import UserError, require

# These need ESPnet's own CTC module or its token ids.
_LEFT_OUT = ("input_size", "interctc_use_conditioning", "ctc_trim", "padding_idx")


class EspnetEncoder(Encoder):
    source: ClassVar[tuple[str, str]]
    """The module under espnet2.asr.encoder, and the class. It is imported only when chosen."""

    @classmethod
    def _inner_class(cls) -> Any:
        return getattr(import_module(f"espnet2.asr.encoder.{cls.source[0]}"), cls.source[1])

    @classmethod
    def settings(cls) -> dict[str, inspect.Parameter]:
        parameters = inspect.signature(cls._inner_class()).parameters
        return {name: p for name, p in parameters.items() if name not in _LEFT_OUT}

    def __init__(self, input_size: int, **settings: Any):
        super().__init__()
        count = settings.get("num_blocks", self.settings()["num_blocks"].default)
        layers = settings.get("interctc_layer_idx") or [(count + 1) // 2]
        require(
            len(layers) == 1 and 0 < layers[0] < count,
            f"interctc_layer_idx must name one layer below num_blocks ({count})",
        )
        try:
            with torch.device("cpu"):  # its tables of positions are not among the stored weights
                self.inner = self._inner_class()(
                    input_size, **settings | {"interctc_layer_idx": layers}
                )
        except (ValueError, AssertionError, NotImplementedError) as error:
            raise UserError(f"ESPnet's encoder refuses these settings: {error}") from None
        self.size = self.inner.output_size()
        self.layer_count, self.intermediate_layer = count, layers[0]
        self.factor, reach = 1, 1
        for layer in self.inner.embed.modules() if self.inner.embed else ():
            require(not isinstance(layer, nn.Embedding), "input_layer must read features")
            if isinstance(layer, nn.Conv1d | nn.Conv2d):
                reach += (layer.kernel_size[0] - 1) * self.factor
                self.factor *= layer.stride[0]
        # What its subsampling reads beyond the factor - 1 frames that it is given in front.
        self.extra_frames = reach - (2 * self.factor - 1)
        self.inner.encoders[layers[0]].register_forward_pre_hook(self._add_slots)

    def _add_slots(self, layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        first, *others = inputs
        if isinstance(first, tuple):  # the frames, and their relative positions
            return (self.with_slots(first[0]), *first[1:]), *others
        return self.with_slots(first), *others

    def forward(self, features: Tensor, frame_counts: Tensor) -> Encoded:
        features = F.pad(features.to(next(self.parameters()).dtype), (0, 0, self.extra_frames, 0))
        lengths = (frame_counts + 1) * self.factor - 1 + self.extra_frames
        if self.training:
            return self._encode(features, lengths)
        # Its convolutions read padding, so an utterance's result would depend on its batch.
        alone = [
            self._encode(features[row, None, :length], lengths[row, None])
            for row, length in enumerate(lengths.tolist())
        ]
        return Encoded(
            *(pad_sequence([x[0] for x in part], True) for part in zip(*alone, strict=True))
        )

    def _encode(self, features: Tensor, lengths: Tensor) -> Encoded:
        top, [(_, intermediate)] = self.inner(features, lengths)[0]
        return Encoded(top, intermediate)


class Conformer(EspnetEncoder):
    source = ("conformer_encoder", "ConformerEncoder")


class Transformer(EspnetEncoder):
    source = ("transformer_encoder", "TransformerEncoder")


class EBranchformer(EspnetEncoder):
    source = ("e_branchformer_encoder", "EBranchformerEncoder")


ESPNET_ENCODERS: dict[str, type] = {
    "conformer": Conformer,
    "transformer": Transformer,
    "e_branchformer": EBranchformer,
}
