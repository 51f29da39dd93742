"""The searches alone, on given encoder frames."""

from collections.abc import Sequence
from functools import partial

import torch
from espnet2.asr_transducer.beam_search_transducer import BeamSearchTransducer
from material import BEAM, HEADS, TOKENS
from script import (
    FRAME_SECONDS,
    SPAN,
    OurJoiner,
    OurPredictor,
    Script,
    StockDecoder,
    StockJoiner,
    numbered,
)
from timing import Work
from torch.nn.utils.rnn import pad_sequence

from espnet_chunkwise.joiners import JOINERS
from espnet_chunkwise.predictor import LSTMPredictor
from espnet_chunkwise.prepacking import SteppingPredictor, prepack
from espnet_chunkwise.search.beam_search import BeamSearch

ENCODER, PREDICTOR, JOINT, CHUNK = 512, 640, 640, 15


def searches(seconds: Sequence[float], device: str) -> dict[str, Work]:
    """Each side decodes the same utterances, one at a time, and must find what was said."""
    script, size = Script(seconds, device), len(TOKENS)
    counts = [-int(-duration / FRAME_SECONDS // CHUNK) * CHUNK for duration in seconds]
    utterances = [
        numbered(torch.randn(count, ENCODER, device=device), number * SPAN)
        for number, count in enumerate(counts)
    ]

    @torch.inference_mode()
    def stock(search: BeamSearchTransducer) -> None:
        # Stock's best setting: oneDNN's LSTM is slow for single steps.
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            script.check([search(encoded)[0].yseq[1:] for encoded in utterances])

    def ours(search: BeamSearch, batches: Sequence[Sequence[torch.Tensor]]) -> None:
        found = (search.decode(pad_sequence([*b], True), [*map(len, b)]) for b in batches)
        script.check([state.nbest()[0].yseq for states in found for state in states])

    work: dict[str, Work] = {}
    joiner = StockJoiner(size, ENCODER, PREDICTOR, joint_space_size=JOINT).to(device).eval()
    joiner.script, decoder = script, StockDecoder(size, hidden_size=PREDICTOR).to(device).eval()
    for kind in ("default", "maes"):
        search = BeamSearchTransducer(decoder, joiner, BEAM, search_type=kind)
        work[f"search stock {kind}"] = partial(stock, search)
    for head, name in HEADS.items():
        # Prepacked, as Speech2Text has them.
        predictor = prepack(SteppingPredictor(LSTMPredictor(size).to(device)))
        real = prepack(JOINERS[name](ENCODER, PREDICTOR, size).to(device))
        search = BeamSearch(OurPredictor(predictor), OurJoiner(real, script), beam_size=BEAM)
        work[f"search {head}"] = partial(ours, search, [[x] for x in utterances])
        if head == "aligner":
            work["search aligner, one batch"] = partial(ours, search, [utterances])
            papers = BeamSearch(search.predictor, search.joiner, beam_size=BEAM, eoc_threshold=0.5)
            work["search aligner, threshold"] = partial(ours, papers, [[x] for x in utterances])
    return work
