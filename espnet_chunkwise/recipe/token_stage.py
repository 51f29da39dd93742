"""Stage 5: the token list."""

import sys
from collections import Counter
from pathlib import Path

from espnet_chunkwise.data.tables import read_lines, read_table
from espnet_chunkwise.data.vocabulary import BLANK, UNKNOWN, Vocabulary, token_list, train_pieces
from espnet_chunkwise.errors import require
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
            vocabulary = Vocabulary.of_pieces(train_pieces(texts, options.nbpe, options.bpemode))
            (draft / PIECES).write_bytes(vocabulary.bpe_model or b"")
            listed = vocabulary.tokens
        else:
            split = Vocabulary([BLANK, UNKNOWN], options.token_type).split
            counts = Counter(token for text in texts for word in split(text) for token in word)
            listed = token_list(token for token, _ in counts.most_common())
        (draft / TOKENS).write_text("".join(f"{token}\n" for token in listed), encoding="utf-8")
        print(f"{options.token_dir / TOKENS}: {len(listed)} tokens", file=sys.stderr)

    build_once(options.token_dir, Stamp.of(5, {}, sources), build)
