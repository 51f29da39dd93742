"""The error rates that training reports on the validation set."""

from collections.abc import Sequence

from espnet_chunkwise.data.vocabulary import Vocabulary
from espnet_chunkwise.evaluation.scoring import count_with_jiwer, split_units


def validation_rates(
    references: Sequence[Sequence[int]], hypotheses: Sequence[Sequence[int]], vocabulary: Vocabulary
) -> tuple[dict[str, float], int]:
    """`wer`, `cer` and `acc` (one minus the token error rate) of a batch, and its word count.

    Weighted by that count, the batches' `wer` average to the whole set's.
    """
    pairs = list(zip(references, hypotheses, strict=True))
    texts = [(vocabulary.decode(ref), vocabulary.decode(hyp)) for ref, hyp in pairs]
    words, characters = (
        count_with_jiwer([(split_units(ref, unit), split_units(hyp, unit)) for ref, hyp in texts])
        for unit in ("word", "char")
    )
    tokens = count_with_jiwer([([*map(str, ref)], [*map(str, hyp)]) for ref, hyp in pairs])
    rates = {"acc": 1 - tokens.rate, "wer": words.rate, "cer": characters.rate}
    return rates, max(words.reference_length, 1)
