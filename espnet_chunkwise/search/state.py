"""One utterance's search between chunks."""

import math
from dataclasses import dataclass, field
from itertools import takewhile

import torch

from espnet_chunkwise.search.beams import Beams, Hypothesis, Label
from espnet_chunkwise.search.scorers import Scorers


@dataclass
class SearchState:
    """`beams` is replaced, never changed in place, so an earlier copy of it stays valid."""

    initial: Beams
    beams: Beams
    scorers: Scorers | None
    chunk: int = 0
    settled_labels: list[Label] = field(default_factory=list)
    settled_score: float = 0.0
    open_span: list[int] = field(default_factory=list)
    """The chunks of the leading hypothesis's first and last label that are not settled."""

    def nbest(self) -> list[Hypothesis]:
        """The hypotheses as they would stand if the audio ended here, best first."""
        found = []
        for place, (score, labels) in enumerate(self.beams.hypotheses()):
            if score != -math.inf:
                if self.scorers and self.beams.scorer_states is not None:
                    score += self.scorers.at_end(self.beams.scorer_states[place])
                found.append(Hypothesis(self.settled_score + score, self.settled_labels + labels))
        return sorted(found, key=lambda hypothesis: -hypothesis.score)

    def stable_count(self) -> int:
        """How many labels all hypotheses share. Later ones extend these, so they are final."""
        columns = zip(*(hypothesis.yseq for hypothesis in self.nbest()), strict=False)
        return len(list(takewhile(lambda labels: len(set(labels)) == 1, columns)))

    def emission_span(self) -> tuple[int, int] | None:
        """The chunks of the leading hypothesis's first and last label."""
        chunks = [label.chunk for label in self.settled_labels[:1] + self.settled_labels[-1:]]
        chunks += self.open_span
        return (chunks[0], chunks[-1]) if chunks else None

    @torch.inference_mode()
    def commit(self) -> Hypothesis:
        """Keep the leading hypothesis alone, and give it. The predictor keeps its memory."""
        self.beams, self.open_span = self.beams.copy(), []
        self.record(self.beams.settle(undecided=0))
        return Hypothesis(self.settled_score, self.settled_labels)

    def restarted(self) -> "SearchState":
        """A state at the same chunk that has heard nothing."""
        return SearchState(self.initial, self.initial, self.scorers, self.chunk)

    def record(self, settled: Hypothesis) -> None:
        self.settled_score += settled.score
        self.settled_labels = self.settled_labels + settled.labels
