"""Error counts from NIST's sclite, or from jiwer where it is not installed."""

import re
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jiwer

from espnet_chunkwise.data.tables import read_table
from espnet_chunkwise.data.vocabulary import SPACE
from espnet_chunkwise.errors import UserError, name_some, require, warn

type Pair = tuple[list[str], list[str]]

# sclite reads these as alternatives, optional words, comments, tags and so on.
_SCLITE_SYNTAX = re.compile(r"[%{}()/@;*\\:|\x00-\x1f]")
_SUM_ROW = re.compile(r"\|\s*Sum\s*\|([\d\s]+)\|([\d\s]+)\|")


@dataclass(frozen=True, kw_only=True)
class ErrorCounts:
    scorer: str
    sentences: int
    reference_length: int
    substitutions: int
    deletions: int
    insertions: int
    sentence_errors: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        return self.errors / max(self.reference_length, 1)


def split_units(text: str, unit: str) -> list[str]:
    """Words or characters, with letter case ignored. As in ESPnet, a space is a character."""
    words = unicodedata.normalize("NFC", text).split()
    if unit == "word":
        return [word.casefold() for word in words]
    return [SPACE if character == " " else character.casefold() for character in " ".join(words)]


def score_files(
    reference: Path,
    hypothesis: Path,
    unit: str,
    *,
    speakers: Mapping[str, str] | None = None,
    report_dir: Path | None = None,
) -> ErrorCounts:
    """Score two Kaldi text files, paired by id. A missing hypothesis counts as empty.

    `report_dir` receives ref.trn, hyp.trn and result.txt.
    """
    references, hypotheses = read_table(reference), read_table(hypothesis)
    require(bool(references), f"{reference}: holds no utterances")
    unknown = [key for key in hypotheses if key not in references]
    require(not unknown, f"{hypothesis}: no reference in {reference} for {name_some(unknown)}")
    if missing := [key for key in references if key not in hypotheses]:
        warn(f"{hypothesis}: no hypothesis, so counted as deleted: {', '.join(missing)}")
    pairs = [
        (split_units(text, unit), split_units(hypotheses.get(key, ""), unit))
        for key, text in references.items()
    ]
    require(any(ref for ref, _ in pairs), f"{reference}: every transcript is empty")
    names = [f"{(speakers or {}).get(key, 'all')}-{key}" for key in references]

    with tempfile.TemporaryDirectory() as scratch:
        folder = report_dir or Path(scratch)
        for side, name in enumerate(("ref.trn", "hyp.trn")):
            lines = (
                f"{' '.join(map(_escape, pair[side]))}\t({_escape(key)})\n"
                for key, pair in zip(names, pairs, strict=True)
            )
            (folder / name).write_text("".join(lines), encoding="utf-8")
        if sclite := find_sclite():
            return _count_with_sclite(sclite, folder, pairs)
        warn("scoring with jiwer, as sclite is not installed (apt-get install sctk)")
        counts = count_with_jiwer(pairs)
        (folder / "result.txt").write_text(f"{counts}\n", encoding="utf-8")
        return counts


def _escape(text: str) -> str:
    return _SCLITE_SYNTAX.sub(lambda match: f"%{ord(match[0]):02x}", text)


def find_sclite() -> list[str] | None:
    """conda-forge's sclite, which set-up links into the environment, or Debian's."""
    if program := shutil.which("sclite") or shutil.which("sclite", path=Path(sys.prefix) / "bin"):
        return [program]
    return ["sctk", "sclite"] if shutil.which("sctk") else None


def run_sclite(
    sclite: list[str], folder: Path, report: str, title: str = "hyp.trn"
) -> subprocess.CompletedProcess[bytes]:
    """Score the folder's hyp.trn against its ref.trn, with the report on standard output."""
    files = ["-r", "ref.trn", "trn", "-h", "hyp.trn", "trn", title]
    # -s: case is folded already, and ids that differ only by case must stay apart.
    options = ["-i", "rm", "-e", "utf-8", "-s", "-o", report, "stdout"]
    return subprocess.run([*sclite, *files, *options], cwd=folder, capture_output=True)


def _count_with_sclite(sclite: list[str], folder: Path, pairs: Sequence[Pair]) -> ErrorCounts:
    result = run_sclite(sclite, folder, "all")
    (folder / "result.txt").write_bytes(result.stdout)
    rows = _SUM_ROW.findall(result.stdout.decode(errors="replace"))
    if result.returncode or not rows:
        complaint = result.stderr.decode(errors="replace")[-500:]
        raise UserError(f"sclite failed with status {result.returncode}: {complaint}")
    sentences, length, _, substituted, deleted, inserted, _, wrong = map(
        int, " ".join(rows[-1]).split()
    )
    expected = (len(pairs), sum(len(ref) for ref, _ in pairs))
    require(
        (sentences, length) == expected,
        f"sclite read {sentences} utterances and {length} units, where there are "
        f"{expected[0]} and {expected[1]}",
    )
    return ErrorCounts(
        scorer="sclite",
        sentences=sentences,
        reference_length=length,
        substitutions=substituted,
        deletions=deleted,
        insertions=inserted,
        sentence_errors=wrong,
    )


def count_with_jiwer(pairs: Sequence[Pair]) -> ErrorCounts:
    references, hypotheses = ([" ".join(pair[side]) for pair in pairs] for side in (0, 1))
    result = jiwer.process_words(references, hypotheses)
    return ErrorCounts(
        scorer="jiwer",
        sentences=len(pairs),
        reference_length=sum(len(ref) for ref, _ in pairs),
        substitutions=result.substitutions,
        deletions=result.deletions,
        insertions=result.insertions,
        sentence_errors=sum(ref != hyp for ref, hyp in pairs),
    )
