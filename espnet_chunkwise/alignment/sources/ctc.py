"""Word times by CTC forced alignment, with one of our models or a Hugging Face one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from espnet_chunkwise.alignment.ctc_spans import label_frames, widen
from espnet_chunkwise.alignment.sources import AlignOptions, Found, Outcome, fingerprint
from espnet_chunkwise.alignment.token_times import token_stretches
from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.data.batches import length_batches, pad_batch
from espnet_chunkwise.data.folder import Utterance, load_audio
from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.data.words import timed_words
from espnet_chunkwise.errors import UserError, name_some, require
from espnet_chunkwise.storage import StoredModel, is_hub_name, is_stored_model

MAX_SECONDS = 120
# With wav2vec2, the right transcript costs under 1 nat a label, and one of other speech over 10.
_MAX_MISFIT_PER_LABEL = 3.0
_MISFIT_ALLOWANCE = 20.0


class Emitter(Protocol):
    """A CTC model, as the aligner sees it."""

    sample_rate: int
    frame_seconds: float
    blank: int
    causal: bool

    def log_probs(self, batch: Sequence[np.ndarray]) -> list[Tensor]:
        """[frames, V] for each utterance."""

    def labels(self, text: str) -> tuple[list[int], list[tuple[str, int, int]]]:
        """The labels of `text`, and each word with its first and last label's index."""


class OwnEmitter:
    blank = BLANK_ID

    def __init__(self, path: Path, device: str):
        self.model = StoredModel.open(path).load().to(device)
        self.device = device
        require(any(self.model.ctc_weights.values()), f"{path}: the model has no CTC head")
        self.sample_rate = self.model.grid.sample_rate
        self.frame_seconds = self.model.grid.frame_samples / self.sample_rate
        self.causal = self.model.why_offline is None

    def log_probs(self, batch: Sequence[np.ndarray]) -> list[Tensor]:
        speech = torch.from_numpy(pad_batch(batch)).to(self.device)
        encoded, counts = self.model.encode(speech, [len(samples) for samples in batch])
        log_probs = self.model.timing_log_probs(encoded)
        assert log_probs is not None
        return [rows[:count] for rows, count in zip(log_probs, counts, strict=True)]

    def labels(self, text: str) -> tuple[list[int], list[tuple[str, int, int]]]:
        vocabulary = self.model.vocabulary
        tokens = [token for word in vocabulary.split(text) for token in word]
        unknown = [token for token in tokens if token not in vocabulary.ids]
        # <unk> can hold the place of a rare word, but not of most of a transcript.
        require(
            sum(map(len, unknown)) <= len(text) / 2,
            f"the model has no tokens for {name_some(unknown, 3)}; is the letter case the same?",
        )
        words = timed_words(text)
        word_ends = np.array([0, *accumulate(map(len, words))])
        token_ends = token_stretches(text, vocabulary)
        first = np.searchsorted(token_ends, word_ends[:-1], side="right")
        last = np.searchsorted(token_ends, word_ends[1:])
        return vocabulary.encode(text), list(zip(words, first, last, strict=True))


def find_times(utterances: Sequence[Utterance], options: AlignOptions) -> Found:
    if options.origin is None:
        raise UserError(
            "the source ctc needs --from: an experiment folder, a model.zip or a Hugging Face name"
        )
    require(options.device == "cpu" or torch.cuda.is_available(), "no GPU is available")
    emitter: Emitter
    path = Path(options.origin)
    # A mistyped local path must not be sent to the hub.
    if is_stored_model(path) or not (path.exists() or is_hub_name(options.origin)):
        emitter = OwnEmitter(path, options.device)
    else:
        from espnet_chunkwise.alignment.sources.huggingface import HuggingFaceEmitter

        emitter = HuggingFaceEmitter(options.origin, options.device)
    journal = options.work_dir / f"ctc_{fingerprint(utterances, options)[:16]}.jsonl"
    return "ctc_streaming" if emitter.causal else "ctc", _resumed(emitter, utterances, journal)


def _resumed(
    emitter: Emitter, utterances: Sequence[Utterance], journal: Path
) -> Iterator[tuple[str, Outcome]]:
    """Replay what an interrupted run wrote to the journal, then align and write the rest."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    done = set()
    with journal.open("a+", encoding="utf-8", buffering=1) as file:
        file.seek(0)
        for line in file:
            with suppress(json.JSONDecodeError):  # the line that was being written
                key, intervals = json.loads(line)
                done.add(key)
                yield key, WordTimes.from_intervals(intervals)
        file.write("\n")
        outcomes = _align(emitter, [u for u in utterances if u.id not in done])
        for key, outcome in tqdm(
            outcomes, "aligning", len(utterances), initial=len(done), disable=None
        ):
            if not isinstance(outcome, str):
                file.write(json.dumps([key, outcome.intervals()]) + "\n")
            yield key, outcome


def _align(emitter: Emitter, utterances: Sequence[Utterance]) -> Iterator[tuple[str, Outcome]]:
    rate = emitter.sample_rate
    failures: list[tuple[str, Outcome]] = []

    def usable() -> Iterator[tuple[Utterance, np.ndarray]]:
        for u, samples in load_audio(utterances, rate, lambda u, why: failures.append((u.id, why))):
            if 0.05 <= (seconds := len(samples) / rate) <= MAX_SECONDS:
                yield u, samples
            else:
                failures.append(
                    (u.id, f"lasts {seconds:.2f} s; CTC aligns 0.05 to {MAX_SECONDS} s")
                )

    for batch in length_batches(usable(), rate):
        with torch.inference_mode():
            emissions = emitter.log_probs([samples for _, samples in batch])
        for (utterance, samples), log_probs in zip(batch, emissions, strict=True):
            try:
                yield (
                    utterance.id,
                    word_times(emitter, utterance.text, log_probs, len(samples) / rate),
                )
            except UserError as error:
                yield utterance.id, str(error)
    yield from failures


def word_times(emitter: Emitter, text: str, log_probs: Tensor, duration: float) -> WordTimes:
    labels, words = emitter.labels(text)
    require(bool(labels), "its transcript has nothing that is spoken")
    frames, misfit = label_frames(log_probs, labels, emitter.blank)
    require(
        misfit <= _MAX_MISFIT_PER_LABEL + _MISFIT_ALLOWANCE / len(labels),
        f"its transcript does not fit the audio ({misfit:.1f} nats a label below the best path)",
    )
    spikes = np.array(
        [(frames[first, 0], frames[last, 1]) for _, first, last in words], dtype=float
    )
    # Words that share a label, such as the characters of one Japanese token, follow each other.
    spikes = np.maximum.accumulate(spikes.ravel()).reshape(-1, 2) * emitter.frame_seconds
    return WordTimes([word for word, _, _ in words], widen(spikes, emitter.causal, 0, duration))
