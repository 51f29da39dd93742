"""How far apart two stored alignments of the same utterances put the ends of words."""

import argparse
from pathlib import Path

import numpy as np

from espnet_chunkwise.alignment.word_times import read_stored

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ctm", type=Path, nargs=2)
first, second = map(read_stored, parser.parse_args().ctm)
ends = [first[key].spans[:, 1] - second[key].spans[:, 1] for key in first.keys() & second.keys()]
median, ninetieth = 1000 * np.percentile(np.abs(np.concatenate(ends)), [50, 90])
print(f"{sum(map(len, ends))} words: median {median:.0f} ms, 90th percentile {ninetieth:.0f} ms")
