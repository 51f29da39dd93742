"""Stage 5: the token list."""

import io
import sys
from collections import Counter
from pathlib import Path

import sentencepiece

from espnet_chunkwise.data.tables import read_lines, read_table
from espnet_chunkwise.data.vocabulary import BLANK, END, UNKNOWN, Vocabulary
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.recipe.options import Options
from espnet_chunkwise.stamps import Stamp, build_once, current

TOKENS, PIECES = "tokens.txt", "bpe.model"


def load_vocabulary(options: Options) -> Vocabulary:
    folder = current(options.token_dir, 5)
    pieces = (folder / PIECES).read_bytes() if options.token_type == "bpe" else None
    return Vocabulary([line for _, line in read_lines(folder / TOKENS)], options.token_type, pieces)


def make_tokens(options: Options) -> None:
    sources = [Path(name) for name in options.words_of("bpe_train_text")]
    sources = sources or [current(options.dump(options.training_set), 4) / "text"]

    def build(draft: Path) -> None:
        texts = [text for source in sources for text in read_table(source).values() if text]
        require(bool(texts), f"{sources[0]}: every transcript is empty")
        if options.token_type == "bpe":
            model = _train_pieces(texts, options.nbpe, options.bpemode)
            (draft / PIECES).write_bytes(model)
            pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
            tokens = [pieces.id_to_piece(i) for i in range(len(pieces)) if not pieces.is_control(i)]
        else:
            split = Vocabulary([BLANK, UNKNOWN], options.token_type).split
            counts = Counter(token for text in texts for word in split(text) for token in word)
            tokens = [token for token, _ in counts.most_common()]
        listed = [BLANK, UNKNOWN, *(t for t in tokens if t not in (BLANK, UNKNOWN, END)), END]
        (draft / TOKENS).write_text("".join(f"{token}\n" for token in listed), encoding="utf-8")
        print(f"{options.token_dir / TOKENS}: {len(listed)} tokens", file=sys.stderr)

    build_once(options.token_dir, Stamp.of(5, {}, sources), build)


def _train_pieces(texts: list[str], size: int, mode: str) -> bytes:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            vocab_size=size,
            model_type=mode,
            character_coverage=1.0,
            # Decoded text then has the transcripts' own characters.
            normalization_rule_name="identity",
            minloglevel=2,
        )
    except RuntimeError as error:
        cause = str(error).rpartition("] ")[2]
        raise UserError(f"--nbpe {size} does not suit the training text: {cause}") from None
    return model.getvalue()
