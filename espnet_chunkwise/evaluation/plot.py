"""A picture of one utterance's targets."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from espnet_chunkwise.alignment.word_times import WordTimes
from espnet_chunkwise.build import build_model
from espnet_chunkwise.data.folder import Utterance
from espnet_chunkwise.data.vocabulary import BLANK, UNKNOWN, Vocabulary
from espnet_chunkwise.encoder.features import LogMel
from espnet_chunkwise.errors import require
from espnet_chunkwise.evaluation.figures import BLUE, RED, save_figure
from espnet_chunkwise.storage import StoredModel
from espnet_chunkwise.training.targets import TargetRule

MAX_SECONDS = 120


def rule_of(model_path: Path | None) -> TargetRule:
    """A stored model's rule, or the default model's with words for labels."""
    if model_path is not None:
        return TargetRule.of(StoredModel.open(model_path).load())
    with torch.device("meta"):
        return TargetRule.of(build_model({}, Vocabulary([BLANK, UNKNOWN], "word")))


def draw_utterance(
    utterance: Utterance, samples: np.ndarray, times: WordTimes, rule: TargetRule, path: Path
) -> None:
    grid, rate = rule.grid, rule.grid.sample_rate
    require(
        0.1 <= len(samples) / rate <= MAX_SECONDS, f"a plot takes 0.1 to {MAX_SECONDS} s of audio"
    )
    tokens = [token for word in rule.vocabulary.split(utterance.text) for token in word]
    label_times = rule.label_times(utterance.text, times, len(samples))
    chunks = grid.assign(label_times, len(samples))
    overflowed = chunks != grid.wanted_chunks(label_times, len(samples))
    slots = np.arange(len(chunks)) - np.searchsorted(chunks, chunks)
    frame, chunk = grid.frame_samples / rate, grid.chunk_samples / rate
    count, delay = grid.chunk_count(len(samples)), grid.delay_samples / rate

    figure = Figure(figsize=(max(8, 3.5 * count * chunk), 5.5), layout="constrained")
    sound, targets = figure.subplots(2, sharex=True, height_ratios=(1, 1.2))
    features = LogMel(fs=rate)(torch.from_numpy(samples)[None])[0].T
    sound.imshow(
        features.numpy(), origin="lower", aspect="auto", extent=(0, len(samples) / rate, 0, 80)
    )
    sound.set(
        ylabel="mel bin",
        title=f"{utterance.id}: {1000 * chunk:g} ms chunks, {1000 * delay:g} ms delay",
    )
    for word, start, end in times.intervals():
        targets.barh(3.3, end - start, 0.6, start, color="#dbe7f5", edgecolor=BLUE)
        targets.text((start + end) / 2, 3.3, word, ha="center", va="center", fontsize=8)
    landings = chunks * chunk + (slots + 0.5) * frame
    for token, time, landing, moved in zip(tokens, label_times, landings, overflowed, strict=True):
        colour = RED if moved else BLUE
        targets.plot([time, time + delay, landing], [3.0, 2.2, 1.3], ".-", color=colour, lw=0.8)
        targets.text(
            landing, 1.15, token, rotation=90, ha="center", va="top", fontsize=8, color=colour
        )
    for index, labels in enumerate(np.bincount(chunks, minlength=count)):
        place = index * chunk + (labels + 0.5) * frame
        targets.text(
            place, 1.15, "EOC", rotation=90, ha="center", va="top", fontsize=7, color="grey"
        )
        for axes in (sound, targets):
            axes.axvline(index * chunk, color="black", lw=0.7, ls="--")
    targets.set(xlim=(0, count * chunk), ylim=(0, 3.8), xlabel="seconds (red labels overflowed)")
    targets.set_yticks([3.3, 2.2, 1.3], ["words", "delayed", "slots"])
    save_figure(figure, path)
