"""Stages 1 to 4: from a corpus to formatted, filtered data folders."""

import shutil
import subprocess
import sys
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tqdm import tqdm

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.data.audio import parse_rate, write_audio
from espnet_chunkwise.data.checks import check_folder
from espnet_chunkwise.data.folder import (
    Utterance,
    audio_versions,
    by_source,
    load_audio,
    raise_problems,
    read_folder,
    write_folder,
)
from espnet_chunkwise.data.tables import read_table, write_table
from espnet_chunkwise.errors import name_some, require, warn
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.stamps import AUDIO_DIGEST, Stamp, build_once, current, digest_of

SAMPLE_COUNTS = "utt2num_samples"


def read_sample_counts(folder: Path) -> dict[str, int]:
    return {key: int(count) for key, count in read_table(folder / SAMPLE_COUNTS).items()}


def prepare_data(options: Options) -> None:
    if Path("local/data.sh").exists():
        corpus = ["--corpus", options.corpus] if options.corpus else []
        result = subprocess.run(["local/data.sh", *corpus, *options.words_of("local_data_opts")])
        if result.returncode:
            sys.exit(result.returncode)  # it has given its own message
    sets, problems = {}, []
    for name in dict.fromkeys([options.train_set, options.valid_set, *options.test_sets.split()]):
        sets[name], own_problems = check_folder(options.data(name))
        problems += own_problems
    raise_problems("the data", problems)
    for name, utterances in sets.items():
        print(f"{options.data(name)}: {len(utterances)} utterances", file=sys.stderr)
    validation = sets[options.valid_set]
    by_id = {utterance.id: utterance for utterance in sets[options.train_set]}
    clashes = [u.id for u in validation if by_id.get(u.id, u) != u]
    require(
        not clashes,
        f"{options.train_set} and {options.valid_set} give the same ids to different utterances: "
        f"{name_some(clashes)}",
    )


def perturb_speed(options: Options) -> None:
    if not options.speeds:
        return
    source = current(options.data(options.train_set), 1)

    def build(draft: Path) -> None:
        originals = read_folder(source)
        write_folder(draft, [u.at_speed(speed) for u in originals for speed in options.speeds])

    stamp = Stamp.of(2, {"speeds": options.speeds}, [source])
    build_once(options.data(options.training_set), stamp, build)


def format_audio(options: Options) -> None:
    names = options.test_sets.split()
    if not options.skip_train:
        names = [options.training_set, options.valid_set, *names]
    for name in dict.fromkeys(names):
        source = current(options.data(name), 2 if options.speeds and name == names[0] else 1)
        utterances = read_folder(source)
        settings = {
            "fs": parse_rate(options.fs),
            "audio_format": options.audio_format,
            "audio": audio_versions(utterances),
        }
        build = partial(_format_set, options, name, utterances)
        build_once(options.whole_dump(name), Stamp.of(3, settings, [source]), build)


def _format_set(options: Options, name: str, utterances: Sequence[Utterance], draft: Path) -> None:
    rate = parse_rate(options.fs)
    # Numbered files, since an id may hold any character.
    numbers = {utterance.id: number for number, utterance in enumerate(utterances)}
    problems: list[str] = []
    formatted: list[Utterance] = []
    counts: dict[str, int] = {}
    checksums: dict[str, int] = {}

    def convert(group: list[Utterance]) -> None:
        for u, samples in load_audio(group, rate, lambda u, why: problems.append(f"{u.id}: {why}")):
            suffix = options.audio_format if len(samples) else "wav"  # FLAC cannot be empty
            file = Path("data", str(numbers[u.id] // 1000), f"{numbers[u.id]}.{suffix}")
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            write_audio(draft / file, samples, rate)
            path = str(options.whole_dump(name) / file)
            formatted.append(Utterance(id=u.id, source=path, text=u.text, speaker=u.speaker))
            counts[u.id], checksums[u.id] = len(samples), zlib.crc32(samples.tobytes())

    groups = by_source(utterances)
    with ThreadPoolExecutor(options.nj) as pool:
        list(tqdm(pool.map(convert, groups), name, len(groups), unit="file", disable=None))
    raise_problems(options.data(name), sorted(problems))
    write_folder(draft, formatted)
    write_table(draft / SAMPLE_COUNTS, counts)
    # Later stages depend on the samples, not on the dates of the files that held them.
    write_text(draft / AUDIO_DIGEST, digest_of([rate, checksums]))


def remove_long_and_short(options: Options) -> None:
    limits = (options.min_wav_duration, options.max_wav_duration)
    for name in (options.training_set, options.valid_set):
        source = current(options.whole_dump(name), 3)
        build = partial(_filter_set, options, name, source)
        build_once(options.dump(name), Stamp.of(4, {"durations": limits}, [source]), build)


def _filter_set(options: Options, name: str, source: Path, draft: Path) -> None:
    rate, counts = parse_rate(options.fs), read_sample_counts(source)
    shortest, longest = options.min_wav_duration, options.max_wav_duration
    allowed = f"--min_wav_duration {shortest:g} to --max_wav_duration {longest:g}"
    removed = {
        key: f"lasts {count / rate:.2f} s"
        for key, count in counts.items()
        if not (count and shortest <= count / rate <= longest)
    }
    kept = [utterance for utterance in read_folder(source) if utterance.id not in removed]
    require(bool(kept), f"{source}: no utterance lasts from {allowed}")
    write_folder(draft, kept)
    if (source / AUDIO_DIGEST).exists():
        shutil.copy(source / AUDIO_DIGEST, draft)
    write_table(draft / SAMPLE_COUNTS, {utterance.id: counts[utterance.id] for utterance in kept})
    if removed:
        write_table(draft / "removed", removed)
        listing = options.dump(name) / "removed"
        warn(f"{len(removed)} of {len(counts)} utterances are outside {allowed}; see {listing}")
