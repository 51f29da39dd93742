"""RESULTS.md, in ESPnet's layout, from the scores in an experiment folder."""

import json
import platform
import subprocess
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.errors import UserError
from espnet_chunkwise.evaluation.scoring import ErrorCounts
from espnet_chunkwise.evaluation.translation import TRANSLATION_SCORES, read_translation_scores
from espnet_chunkwise.stamps import current

METRICS = {"wer": "word", "cer": "char"}
_COUNTS = "counts.json"
_ERROR_COLUMNS = ["Snt", "Wrd", "Corr", "Sub", "Del", "Ins", "Err", "S.Err"]
_BLEU_COLUMNS = ["BLEU", "chrF", "sacreBLEU's signature"]


def save_counts(counts: ErrorCounts, score_dir: Path) -> None:
    write_text(score_dir / _COUNTS, json.dumps(asdict(counts)))


def load_counts(score_dir: Path) -> ErrorCounts:
    return ErrorCounts(**json.loads((score_dir / _COUNTS).read_bytes()))


def write_results(experiment: Path) -> str:
    """Write RESULTS.md with every decoding of the present model, and return its tables."""
    sections = [(m.upper(), f"score_{m}", _ERROR_COLUMNS, _error_cells) for m in METRICS]
    sections.append(("BLEU and chrF", TRANSLATION_SCORES, _BLEU_COLUMNS, _translation_cells))
    tables = []
    for title, scores, columns, cells_of in sections:
        rows = []
        for folder in sorted(experiment.glob(f"[!.]*/[!.]*/{scores}")):
            name = folder.parent.relative_to(experiment)
            try:
                current(folder.parent, 12)
                current(folder, 13)
            except UserError:
                rows.append(f"|{name} (out of date: repeat stage 12)|" + "|" * len(columns))
            else:
                mark, *cells = cells_of(folder)
                rows.append(f"|{name}{mark}|{'|'.join(cells)}|")
        if rows:
            head = [f"|dataset|{'|'.join(columns)}|", "|---" * (len(columns) + 1) + "|"]
            tables += [f"### {title}", "", *head, *rows, ""]
    header = ["# RESULTS", "", "## Environments", "", *_environment(), "", f"## {experiment}", ""]
    write_text(experiment / "RESULTS.md", "\n".join(header + tables))
    return "\n".join(tables)


def _translation_cells(folder: Path) -> list[str]:
    scores = read_translation_scores(folder)
    signature = scores["signature"].replace("|", " ")
    return ["", f"{scores['BLEU']:.1f}", f"{scores['chrF']:.1f}", signature]


def _error_cells(folder: Path) -> list[str]:
    counts = load_counts(folder)
    length = counts.reference_length
    correct = length - counts.substitutions - counts.deletions
    parts = (correct, counts.substitutions, counts.deletions, counts.insertions, counts.errors)
    shares = [*(part / length for part in parts), counts.sentence_errors / counts.sentences]
    mark = "" if counts.scorer == "sclite" else f" ({counts.scorer}, not sclite)"
    return [mark, str(counts.sentences), str(length), *(f"{100 * s:.1f}" for s in shares)]


def _environment() -> list[str]:
    commit = subprocess.run("git rev-parse HEAD", shell=True, capture_output=True, text=True)
    facts = {
        "date": datetime.now().astimezone().strftime("%a %b %d %H:%M:%S %Z %Y"),
        "python version": platform.python_version(),
        **{f"{name} version": version(name) for name in ("espnet-chunkwise", "espnet", "torch")},
        "git hash": commit.stdout.strip() if commit.returncode == 0 else "none",
    }
    return [f"- {name}: `{value}`" for name, value in facts.items()]
