"""BLEU and chrF, by sacreBLEU."""

import json
from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from espnet_chunkwise.atomic import write_text
from espnet_chunkwise.data.tables import read_table

TRANSLATION_SCORES = "score_bleu"
_SCORES = "scores.json"
# sacreBLEU's own tokenisers for Japanese and Korean need MeCab.
_TOKENISERS = {"zh": "zh", "ja": "char", "ko": "char", "th": "char"}


def score_translations(reference: Path, hypothesis: Path, language: str, folder: Path) -> None:
    """Case and punctuation count. Texts are paired by id, and a missing one is empty."""
    references, found = read_table(reference), read_table(hypothesis)
    texts = [found.get(key, "") for key in references], [list(references.values())]
    bleu = BLEU(tokenize=_TOKENISERS.get(language.replace("_", "-").partition("-")[0], "13a"))
    scores = {"BLEU": bleu.corpus_score(*texts).score, "chrF": CHRF().corpus_score(*texts).score}
    write_text(folder / _SCORES, json.dumps(scores | {"signature": str(bleu.get_signature())}))


def read_translation_scores(folder: Path) -> dict[str, Any]:
    return json.loads((folder / _SCORES).read_bytes())
