"""Our search and losses against ESPnet's stock transducer, at the papers' size, in one run."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import jiwer
import torch
from espnet2.asr_transducer.beam_search_transducer import BeamSearchTransducer
from espnet2.asr_transducer.joint_network import JointNetwork
from script import (
    FRAME_SECONDS,
    OurJoiner,
    OurPredictor,
    Script,
    StockDecoder,
    StockJoiner,
    numbered,
)
from torchaudio.functional import rnnt_loss

from espnet_chunkwise.joiners import JOINERS
from espnet_chunkwise.joiners.base import Targets
from espnet_chunkwise.predictor import LSTMPredictor
from espnet_chunkwise.prepacking import prepack
from espnet_chunkwise.search.beam_search import BeamSearch

ENCODER, PREDICTOR, JOINT, VOCABULARY, BEAM = 512, 640, 640, 1000, 8
HEADS = {"aligner": "chunkwise_aligner", "chat": "chat", "rnnt": "rnnt"}
UTTERANCE_FRAMES = (90, 180, 300, 480)  # 3.6 to 19.2 s, in whole chunks
BATCH, FRAMES, LABELS = 8, 255, 40  # 10.2 s

RATIOS = {
    "search_default": ("search stock default", "search aligner"),
    "search_maes": ("search stock maes", "search aligner"),
    "search_own_rnnt": ("search rnnt", "search aligner"),
    "search_default_chat": ("search stock default", "search chat"),
    "search_maes_chat": ("search stock maes", "search chat"),
    "search_own_rnnt_chat": ("search rnnt", "search chat"),
    "search_default_rnnt": ("search stock default", "search rnnt"),
    "loss_time_aligner": ("loss stock", "loss aligner"),
    "loss_time_chat": ("loss stock", "loss chat"),
}

type Work = Callable[[], None]


def searches() -> dict[str, Work]:
    """Each side decodes the same utterances, one at a time, and must find what was said."""
    utterances = [
        (Script(frames, VOCABULARY, seed), numbered(torch.randn(frames, ENCODER)))
        for seed, frames in enumerate(UTTERANCE_FRAMES)
    ]

    @torch.inference_mode()
    def decode_all(joiner: StockJoiner | OurJoiner, decode: Callable) -> None:
        said, found = [], []
        for joiner.script, encoded in utterances:
            said.append(" ".join(map(str, joiner.script.said)))
            found.append(" ".join(map(str, decode(encoded))))
        assert jiwer.wer(said, found) < 0.05, "a search that loses labels would not count"

    def stock(kind: str) -> Work:
        joiner = StockJoiner(VOCABULARY, ENCODER, PREDICTOR, joint_space_size=JOINT).eval()
        decoder = StockDecoder(VOCABULARY, hidden_size=PREDICTOR).eval()
        search = BeamSearchTransducer(decoder, joiner, BEAM, search_type=kind)

        def decode(encoded: torch.Tensor) -> list[int]:
            # Stock's best setting: oneDNN's LSTM is slow for single steps.
            with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
                return search(encoded)[0].yseq[1:]

        return partial(decode_all, joiner, decode)

    def ours(name: str) -> Work:
        joiner = OurJoiner(prepack(JOINERS[name](ENCODER, PREDICTOR, VOCABULARY)))
        predictor = prepack(OurPredictor(LSTMPredictor(VOCABULARY)))  # as Speech2Text does
        search = BeamSearch(predictor, joiner, beam_size=BEAM)
        return partial(
            decode_all, joiner, lambda x: search.decode(x[None], [len(x)])[0].nbest()[0].yseq
        )

    return {f"search stock {kind}": stock(kind) for kind in ("default", "maes")} | {
        f"search {head}": ours(name) for head, name in HEADS.items()
    }


def losses() -> dict[str, Work]:
    """Joiner and loss, forward and backward, from the encoder's and the predictor's outputs."""
    encoded = torch.randn(BATCH, FRAMES, ENCODER, requires_grad=True)
    predicted = torch.randn(BATCH, LABELS + 1, PREDICTOR, requires_grad=True)
    labels = torch.randint(1, VOCABULARY, (BATCH, LABELS))
    label_counts, frame_counts = torch.full((BATCH,), LABELS), torch.full((BATCH,), FRAMES)
    stock_joiner = JointNetwork(VOCABULARY, ENCODER, PREDICTOR, joint_space_size=JOINT)

    def stock() -> None:
        logits = stock_joiner(encoded[:, :, None], predicted[:, None])
        rnnt_loss(logits, labels.int(), frame_counts.int(), label_counts.int(), blank=0).backward()

    def ours(name: str) -> Work:
        joiner = JOINERS[name](ENCODER, PREDICTOR, VOCABULARY)
        chunk_counts = frame_counts // joiner.chunk_frames
        label_chunks = torch.arange(LABELS) * chunk_counts[:, None] // LABELS
        targets = Targets(labels, label_counts, chunk_counts, label_chunks)
        return lambda: joiner.loss(encoded, predicted, targets).mean().backward()

    return {"loss stock": stock} | {
        f"loss {head}": ours(HEADS[head]) for head in ("aligner", "chat")
    }


def measure(work: dict[str, Work], repeats: int) -> dict[str, float]:
    """Median seconds over interleaved rounds, after one round that warms up."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(repeats + 1):
        for name, run in work.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)

    seconds = measure(searches(), args.repeats) | measure(losses(), args.repeats)
    ratios = {key: seconds[slow] / seconds[fast] for key, (slow, fast) in RATIOS.items()}
    if args.json:
        print(json.dumps({"threads": args.threads, "seconds": seconds, "ratios": ratios}, indent=1))
        return
    audio = sum(UTTERANCE_FRAMES) * FRAME_SECONDS
    print(f"{args.threads} thread(s), float32; searches decode {audio:.0f} s with beam {BEAM}\n")
    print("| ratio | baseline | seconds | ours | seconds | times as fast |\n" + "|---" * 6 + "|")
    for key, (slow, fast) in RATIOS.items():
        cells = (
            key,
            slow,
            f"{seconds[slow]:.3f}",
            fast,
            f"{seconds[fast]:.3f}",
            f"{ratios[key]:.1f}",
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
