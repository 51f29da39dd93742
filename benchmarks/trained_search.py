"""The searches alone on trained models, to confirm what the scripted ones of run.py give."""

import argparse
import sys
from functools import partial
from pathlib import Path

import torch
from material import BEAM, RATE
from timing import Work, median_seconds

from espnet_chunkwise import Speech2Text
from espnet_chunkwise.baselines.transducer import TransducerRecogniser
from espnet_chunkwise.data.folder import load_audio, read_folder
from espnet_chunkwise.data.tables import read_yaml
from espnet_chunkwise.storage import CONFIG, averaged_weights


def each(search: Work, inputs: list[tuple]) -> None:
    for arguments in inputs:
        search(*arguments)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a Kaldi data folder")
    parser.add_argument("stock", type=Path, help="a stock transducer's experiment folder")
    parser.add_argument("ours", type=Path, nargs="+")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loaded = load_audio(read_folder(args.data), RATE, lambda _, cause: sys.exit(cause))
    audio = [(torch.from_numpy(samples)[None], [len(samples)]) for _, samples in loaded]

    work: dict[str, Work] = {}
    for kind in ("default", "maes"):
        stock = TransducerRecogniser(
            read_yaml(args.stock / CONFIG),
            asr_train_config=args.stock / CONFIG,
            asr_model_file=averaged_weights(args.stock),
            beam_size=BEAM,
            beam_search_config={"search_type": kind},
        )
        frames = [(stock.model.encode(x, torch.tensor(n))[0][0],) for x, n in audio]
        work[f"stock {kind}"] = partial(each, stock.stock.beam_search, frames)
    for folder in args.ours:
        ours = Speech2Text.from_pretrained(folder, beam_size=BEAM)
        encoded = (ours.runtime.encode(*utterance) for utterance in audio)
        work[folder.name] = partial(each, ours.search.decode, [(x.encoded, n) for x, n in encoded])
    seconds = median_seconds(work, 1)
    for name, own in seconds.items():
        ratios = (f"{seconds[f'stock {kind}'] / own:.1f}x {kind}" for kind in ("default", "maes"))
        print(f"{name}: {own:.2f} s, {', '.join(ratios)}")


if __name__ == "__main__":
    main()
