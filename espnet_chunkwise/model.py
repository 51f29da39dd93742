"""The one model class: front end, encoder, predictor, any joiner, and CTC."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from espnet2.train.abs_espnet_model import AbsESPnetModel
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from espnet_chunkwise.alignment.chunks import ChunkGrid
from espnet_chunkwise.alignment.ctc_spans import ctc_chunks
from espnet_chunkwise.data.vocabulary import BLANK_ID, Vocabulary
from espnet_chunkwise.encoder.base import Encoded, Encoder, EncoderState
from espnet_chunkwise.encoder.features import GlobalNorm, LogMel
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.evaluation.validation import validation_rates
from espnet_chunkwise.joiners.base import Joiner, Targets, at_least_float32
from espnet_chunkwise.predictor import LSTMPredictor
from espnet_chunkwise.pretrained.frontend import PretrainedFrontend
from espnet_chunkwise.search.beam_search import BeamSearch
from espnet_chunkwise.search.beams import Hypothesis
from espnet_chunkwise.search.ctc import CtcSearch

DEFAULT_DELAY_MS = 320


class ChunkwiseModel(AbsESPnetModel):
    """Without a joiner and a predictor it is a plain CTC model."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        frontend: LogMel | PretrainedFrontend,
        normalize: GlobalNorm,
        encoder: Encoder,
        decoder: LSTMPredictor | None,
        joiner: Joiner | None,
        *,
        delay_ms: float = DEFAULT_DELAY_MS,
        label_time: Literal["word_end", "spread", "word_start"] = "word_end",
        ctc_weight: float = 0.0,
        interctc_weight: float = 0.3,
        ctc_rescoring: float = 0.0,
        translation: bool = False,
    ):
        super().__init__()
        require(delay_ms <= 5000, f"delay_ms must be at most 5000, not {delay_ms}")
        require(joiner is not None or ctc_weight > 0, "a model without a joiner needs ctc_weight")
        has_ctc = bool(ctc_weight or interctc_weight)
        require(ctc_rescoring < 1, f"ctc_rescoring must be below 1, not {ctc_rescoring}")
        require(has_ctc or not ctc_rescoring, "ctc_rescoring needs ctc_weight or interctc_weight")
        if joiner is not None:
            require(
                not (translation and joiner.moves_labels),
                "the Aligner needs labels in spoken order, which a translation does not keep; "
                "use joiner: chat",
            )
            require(
                not joiner.moves_labels
                or (ctc_weight == 0 and encoder.intermediate_layer < encoder.layer_count),
                "this joiner's top layers move labels away from their frames, so CTC belongs "
                "below them: use interctc_weight instead of ctc_weight, with "
                "encoder_conf.intermediate_layer below num_blocks",
            )
            require(
                has_ctc or not (joiner.targets == "ctc" or joiner.needs_full_context),
                "this joiner finds its words' places by CTC: set interctc_weight",
            )
            require(
                not (joiner.needs_full_context and encoder.chunk_frames),
                "this joiner reads the whole utterance: set encoder_conf.chunk_size to null",
            )
        self.ctc_rescoring = ctc_rescoring
        self.translation = translation
        self.vocabulary = vocabulary
        self.frontend = frontend
        self.normalize = normalize
        self.encoder = encoder
        self.decoder = decoder
        self.joiner = joiner
        self.label_time = label_time
        self.ctc_weights = {"ctc": ctc_weight, "interctc": interctc_weight}
        self.ctc = nn.Linear(encoder.size, len(vocabulary)) if ctc_weight else None
        self.interctc = nn.Linear(encoder.size, len(vocabulary)) if interctc_weight else None
        self.augment_features: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None

        chunk_frames = joiner.chunk_frames if joiner else 1
        self.grid = ChunkGrid(
            sample_rate=frontend.sample_rate,
            frame_samples=frontend.hop_samples * encoder.factor,
            chunk_frames=chunk_frames,
            block_frames=encoder.chunk_frames or chunk_frames,
            delay_samples=round(delay_ms * frontend.sample_rate / 1000),
            max_labels=joiner.max_labels if joiner else None,
        )
        # The samples before a frame's own that its window and the subsampling reach back to.
        # They are the front end's whole state, and silence at the start.
        self.context_samples = (
            frontend.window_samples + self.grid.frame_samples - 2 * frontend.hop_samples
        )

    @property
    def needs_times(self) -> bool:
        return self.joiner is not None and self.joiner.targets == "word_times"

    @property
    def pretrained(self) -> PretrainedFrontend | None:
        return self.frontend if isinstance(self.frontend, PretrainedFrontend) else None

    @property
    def why_offline(self) -> str | None:
        """None for a model that can stream."""
        if self.pretrained:
            return f"its front end, {self.pretrained.name}, reads the whole utterance"
        if self.encoder.chunk_frames is None:
            return "its encoder attends to the whole utterance (encoder_conf.chunk_size is null)"
        return None

    def head(self) -> tuple[LSTMPredictor, Joiner]:
        if self.decoder is None or self.joiner is None:
            raise UserError("this model has no joiner: it decodes by CTC alone")
        return self.decoder, self.joiner

    def encode(self, speech: Tensor, speech_lengths: Sequence[int]) -> tuple[Encoded, list[int]]:
        """Encode whole utterances, [batch, samples]. Also gives the frames of each."""
        padded = [self.grid.padded_samples(length) for length in speech_lengths]
        frame_counts = [length // self.grid.frame_samples for length in padded]
        lengths = torch.tensor(speech_lengths, device=speech.device)
        if self.pretrained:
            rows = [self.normalize(row) for row in self._utterance_features(speech, speech_lengths)]
            factor = self.encoder.factor
            if self.training and not self.needs_times:
                # Stored features would meet the chunks' borders at the same places in every epoch.
                rows = [_shifted(r, n * factor) for r, n in zip(rows, frame_counts, strict=True)]
            features = pad_sequence(rows, batch_first=True)
            padding = (0, 0, factor - 1, max(frame_counts) * factor - features.size(1))
            features = F.pad(features, padding)
        else:
            is_padding = torch.arange(speech.size(1), device=speech.device) >= lengths[:, None]
            speech = speech.masked_fill(is_padding, 0)
            speech = F.pad(speech, (self.context_samples, max(padded) - speech.size(1)))
            features = self.normalize(self.frontend(speech))
        frames = lengths.new_tensor(frame_counts)
        if self.training and self.augment_features is not None:
            # With their context and padding: a time warp drops what lies past these lengths.
            features, _ = self.augment_features(features, (frames + 1) * self.encoder.factor - 1)
        return self.encoder(features, frames), frame_counts

    def _utterance_features(self, speech: Tensor, lengths: Sequence[int]) -> list[Tensor]:
        return [self.frontend(row[:length]) for row, length in zip(speech, lengths, strict=True)]

    def step(self, samples: Tensor, state: EncoderState) -> tuple[Encoded, EncoderState]:
        """Encode the next blocks of each stream, given with `context_samples` in front."""
        return self.encoder.step(self.normalize(self.frontend(samples)), state)

    def ctc_log_probs(self, encoded: Encoded) -> dict[str, Tensor]:
        """[batch, frames, V] from each CTC head that the model has, the top one first."""
        heads = {"ctc": (self.ctc, encoded.top), "interctc": (self.interctc, encoded.intermediate)}
        return {
            name: at_least_float32(head(frames)).log_softmax(-1)
            for name, (head, frames) in heads.items()
            if head is not None
        }

    def timing_log_probs(self, encoded: Encoded) -> Tensor | None:
        """The CTC output to time words by: the lower head's, as the top one's labels drift."""
        return next(reversed(self.ctc_log_probs(encoded).values()), None)

    def forward(
        self,
        speech: Tensor,
        speech_lengths: Tensor,
        text: Tensor,
        text_lengths: Tensor,
        label_chunks: Tensor | None = None,
        **unused: object,
    ) -> tuple[Tensor, dict[str, Tensor], Tensor]:
        """The loss per utterance, statistics and their weight, as ESPnet's trainer expects."""
        encoded, frame_counts = self.encode(speech, speech_lengths.tolist())
        frames = text_lengths.new_tensor(frame_counts)
        labels = text.clamp(min=BLANK_ID)

        ctc_log_probs = self.ctc_log_probs(encoded)
        losses = {
            name: F.ctc_loss(
                log_probs.transpose(0, 1), labels, frames, text_lengths, reduction="none",
                zero_infinity=True,
            ).mean()
            for name, log_probs in ctc_log_probs.items()
        }  # fmt: skip
        if self.joiner is not None and self.decoder is not None:
            if self.joiner.targets == "ctc":
                label_chunks = ctc_chunks(
                    ctc_log_probs["interctc"], frame_counts, labels, text_lengths, self.grid
                )
            targets = Targets(labels, text_lengths, frames // self.grid.chunk_frames, label_chunks)
            losses["joiner"] = self.joiner.loss(encoded.top, self.decoder(labels), targets).mean()
        weighted = [value * self.ctc_weights.get(name, 1.0) for name, value in losses.items()]
        loss = torch.stack(weighted).sum()

        stats = {"loss": loss, **{f"loss_{name}": value for name, value in losses.items()}}
        weight = len(speech)
        if not self.training:
            references = [[label for label in row if label != BLANK_ID] for row in labels.tolist()]
            found = [best.yseq for best in self._greedy(encoded, frame_counts)]
            rates, weight = validation_rates(references, found, self.vocabulary)
            stats |= {name: loss.new_tensor(rate) for name, rate in rates.items()}
        stats = {name: value.detach().clone()[None] for name, value in stats.items()}
        return loss[None], stats, frames.new_tensor([weight])

    def _greedy(self, encoded: Encoded, frame_counts: list[int]) -> list[Hypothesis]:
        if self.joiner is None or self.decoder is None:
            log_probs = self.ctc_log_probs(encoded)["ctc"]
            return [state.nbest()[0] for state in CtcSearch().decode(log_probs, frame_counts)]
        with torch.autocast(encoded.top.device.type, enabled=False):
            search = BeamSearch(self.decoder, self.joiner, beam_size=1)
            top = encoded.top.to(self.decoder.embedding.weight.dtype)
            found = (state.nbest() for state in search.decode(top, frame_counts))
            # A model that has diverged finds nothing.
            return [nbest[0] if nbest else Hypothesis(-torch.inf, []) for nbest in found]

    def collect_feats(
        self, speech: Tensor, speech_lengths: Tensor, **unused: object
    ) -> dict[str, Tensor]:
        if self.pretrained:
            self.pretrained.eval()  # so that it stores them
            rows = self._utterance_features(speech, speech_lengths.tolist())
            features = pad_sequence(rows, batch_first=True)
            counts = speech_lengths.new_tensor([len(row) for row in rows])
        else:
            hop = self.frontend.hop_samples
            features = self.frontend(F.pad(speech, (self.frontend.window_samples - hop, hop)))
            counts = speech_lengths // hop
        # float64, because ESPnet sums squares over the corpus in the type it is given.
        return {"feats": features.double(), "feats_lengths": counts}


def _shifted(frames: Tensor, room: int) -> Tensor:
    """With a random part of their padding in front."""
    return F.pad(frames, (0, 0, int(torch.randint(room - len(frames) + 1, ())), 0))
