"""The heads. A new one is a file here and a line in JOINERS."""

from espnet_chunkwise.joiners.aligner import ChunkwiseAligner
from espnet_chunkwise.joiners.base import Joiner
from espnet_chunkwise.joiners.chat import ChatJoiner
from espnet_chunkwise.joiners.rnnt import RNNTJoiner
from espnet_chunkwise.joiners.whole_aligner import WholeAligner

JOINERS: dict[str, type[Joiner]] = {
    "chunkwise_aligner": ChunkwiseAligner,
    "chat": ChatJoiner,
    "rnnt": RNNTJoiner,
    "aligner": WholeAligner,
}
