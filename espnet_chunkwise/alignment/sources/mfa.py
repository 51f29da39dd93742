"""Word times from the Montreal Forced Aligner, which runs in an environment of its own."""

import os
import re
import shutil
import subprocess
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import yaml

from espnet_chunkwise.alignment.matching import VARIANT_NUMBER, letters
from espnet_chunkwise.alignment.sources import AlignOptions, Found, Outcome, fingerprint
from espnet_chunkwise.alignment.sources.textgrid import read_textgrid
from espnet_chunkwise.atomic import atomic_file
from espnet_chunkwise.data.audio import write_audio
from espnet_chunkwise.data.folder import Utterance, load_audio
from espnet_chunkwise.data.tables import read_lines, read_table, write_table
from espnet_chunkwise.data.words import timed_words
from espnet_chunkwise.errors import UserError, name_some, require, warn
from espnet_chunkwise.stamps import Stamp, build_once

_RATE = 16000
_SETUP_SCRIPT = Path(__file__).resolve().parents[3] / "local" / "setup_mfa.sh"
# Monophones place word boundaries well, in a fraction of the time of MFA's default schedule.
_TRAINING = {
    "training": [{"monophone": {"num_iterations": 20, "max_gaussians": 500, "subset": 10000}}]
}
_BEAMS = {"beam": 10, "retry_beam": 100}


def find_times(utterances: Sequence[Utterance], options: AlignOptions) -> Found:
    require(
        options.origin is None or options.dictionary is not None,
        "a pretrained MFA model needs its pronunciation dictionary: give --dictionary",
    )
    return "mfa", _outcomes(find_program(), utterances, options)


def find_program() -> Path:
    if program := shutil.which("mfa"):
        return Path(program).absolute()
    require(
        _SETUP_SCRIPT.exists(),
        "mfa is not on the PATH; install it with: "
        "conda create -n mfa -c conda-forge montreal-forced-aligner=3.3.9",
    )
    result = subprocess.run([_SETUP_SCRIPT], stdout=subprocess.PIPE, text=True)
    require(result.returncode == 0, "the Montreal Forced Aligner could not be set up (see above)")
    return Path(result.stdout.strip())


def _outcomes(
    program: Path, utterances: Sequence[Utterance], options: AlignOptions
) -> Iterator[tuple[str, Outcome]]:
    # Each step is kept, so an interrupted run resumes after the last one that finished.
    work = options.work_dir.absolute()
    stamp = Stamp.of(9, {"job": fingerprint(utterances, options)}, [])
    build_once(work / "corpus", stamp, partial(_write_corpus, utterances))
    build_once(
        work / "aligned", stamp, partial(_run, program, work / "corpus", utterances, options)
    )

    if options.save_model and not options.origin:
        for name in ("model.zip", "model.dict"):
            if (made := work / "aligned" / name).exists():
                with atomic_file(options.save_model.with_suffix(made.suffix), "wb") as file:
                    file.write(made.read_bytes())

    failures = read_table(work / "corpus" / "failures")
    grids = {path.stem: path for path in (work / "aligned" / "grids").rglob("*.TextGrid")}
    for number, utterance in enumerate(utterances):
        if (path := grids.get(str(number))) is not None:
            yield utterance.id, read_textgrid(path)
        else:
            reason = "MFA found no path through its transcript; do text and audio belong together?"
            yield utterance.id, failures.get(utterance.id, reason)


def _mfa_words(text: str) -> list[str]:
    """The words in a form that MFA neither splits nor reads as markup."""
    kept = (
        "".join(c for c in word.lower().replace("’", "'") if c == "'" or letters(c)).strip("'")
        for word in timed_words(unicodedata.normalize("NFKC", text))
    )
    return [word for word in kept if word]


def _write_corpus(utterances: Sequence[Utterance], folder: Path) -> None:
    """MFA's layout, with numbers for names: a folder a speaker, and plain audio files."""
    numbers = {utterance.id: number for number, utterance in enumerate(utterances)}
    speakers = {name: number for number, name in enumerate(sorted({u.speaker for u in utterances}))}
    failures: dict[str, str] = {}
    for utterance, samples in load_audio(
        utterances, _RATE, lambda u, why: failures.update({u.id: why})
    ):
        if len(samples) < _RATE // 10:
            failures[utterance.id] = "is shorter than 0.1 s"
            continue
        stem = folder / "audio" / f"s{speakers[utterance.speaker]}" / str(numbers[utterance.id])
        stem.parent.mkdir(parents=True, exist_ok=True)
        write_audio(stem.with_suffix(".wav"), samples, _RATE)
        stem.with_suffix(".lab").write_text(" ".join(_mfa_words(utterance.text)), encoding="utf-8")
    for key, reason in failures.items():
        require(len(failures) < len(utterances), f"no utterance has usable audio; {key}: {reason}")
    write_table(folder / "failures", failures)


def _write_dictionary(words: set[str], given: Path | None, path: Path) -> None:
    """The given pronunciations of these words or, without any, each word's letters as phones."""
    if given is None:
        entries = [(word, [f"u{ord(c):x}" for c in letters(word)]) for word in sorted(words)]
    else:
        rows = (line.partition(" #")[0].split() for _, line in read_lines(given))
        entries = [(VARIANT_NUMBER.sub("", word).lower(), phones) for word, *phones in rows]
        entries = [(word, phones) for word, phones in entries if word in words and phones]
        require(bool(entries), f"{given}: has none of the transcripts' words")
        if unknown := sorted(words - {word for word, _ in entries}):
            warn(f"{given} lacks {len(unknown)} words, aligned as any speech: {name_some(unknown)}")
    lines = dict.fromkeys(f"{word}\t{' '.join(phones)}\n" for word, phones in entries)
    path.write_text("".join(lines), encoding="utf-8")


def _run(
    program: Path, corpus: Path, utterances: Sequence[Utterance], options: AlignOptions, out: Path
) -> None:
    config, log = out / "config.yaml", out / "mfa.log"
    config.write_text(yaml.safe_dump(_BEAMS if options.origin else _BEAMS | _TRAINING))
    dictionary: object = options.dictionary
    given = Path(options.dictionary) if options.dictionary else None
    if given is None or (given.is_file() and not options.origin):
        dictionary = out / "model.dict"
        words = {word for utterance in utterances for word in _mfa_words(utterance.text)}
        _write_dictionary(words, given, out / "model.dict")
    if options.origin:
        command = ["align", corpus / "audio", dictionary, options.origin, out / "grids"]
    else:
        command = ["train", corpus / "audio", dictionary, out / "model.zip"]
        command += ["--output_directory", out / "grids"]
    command += ["--config_path", config, "--temporary_directory", out / "temporary"]
    command += ["--num_jobs", options.jobs, "--clean", "--no_use_postgres"]

    # MFA calls Kaldi's and OpenFst's programs, which stand beside it.
    environment = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    if not options.origin and (given is None or given.is_file()):
        environment["MFA_ROOT_DIR"] = str(out / "root")  # nothing is needed from the user's own
    print(f"running mfa {command[0]} on {len(utterances)} utterances (log: {log})", file=sys.stderr)
    with log.open("wb") as file:
        status = subprocess.run(
            [program, *map(str, command)], stdout=file, stderr=subprocess.STDOUT, env=environment
        ).returncode
    if status:
        ending = re.sub(r"[\s│╭╮╰╯─]+", " ", log.read_text(errors="replace"))[-400:]
        raise UserError(f"mfa {command[0]} failed: ...{ending}(log: {log})")
    shutil.rmtree(out / "temporary", ignore_errors=True)
