"""The LSTM that summarises the labels so far."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from espnet_chunkwise.data.vocabulary import BLANK_ID
from espnet_chunkwise.errors import require


class Predicting(Protocol):
    """What the search asks of a predictor."""

    def initial_state(self) -> Tensor:
        """[1, state size]. A sequence opens with blank in this state."""

    def step(self, labels: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Feed labels [n] to states [n, state size]. Gives the outputs and the new states."""


class LSTMPredictor(nn.Module):
    def __init__(
        self,
        vocab_size: int,
        *,
        embed_size: int = 256,
        hidden_size: int = 640,
        num_layers: int = 1,
        dropout_rate: float = 0.1,
    ):
        super().__init__()
        require(min(embed_size, hidden_size, num_layers) > 0, "sizes and counts must be positive")
        self.size = hidden_size
        # Unit variance, without normal_: on the meta device that takes seconds of imports.
        table = torch.empty(vocab_size, embed_size).uniform_(-(3**0.5), 3**0.5)
        self.embedding = nn.Embedding.from_pretrained(table, freeze=False)
        self.lstm = nn.LSTM(embed_size, hidden_size, num_layers, batch_first=True)
        self.dropout = nn.Dropout(dropout_rate)

    def forward(self, labels: Tensor) -> Tensor:
        """[batch, U] -> [batch, U + 1, size]: the output before each label, and after the last."""
        inputs = self.embedding(F.pad(labels, (1, 0), value=BLANK_ID))
        return self.dropout(self.lstm(self.dropout(inputs))[0])

    def initial_state(self) -> Tensor:
        return self.embedding.weight.new_zeros(1, 2 * self.lstm.num_layers * self.size)

    def step(self, labels: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output = self.embedding(labels)
        parts = list(state.split(self.size, 1))
        # For a single step the cell is several times as fast as the oneDNN LSTM.
        for layer, weights in enumerate(self.lstm.all_weights):
            pair = slice(2 * layer, 2 * layer + 2)
            parts[pair] = torch.lstm_cell(output, parts[pair], *weights)  # type: ignore[arg-type]
            output = parts[2 * layer]
        return output, torch.cat(parts, 1)
