"""Text to token ids and back, for word pieces, characters and words."""

import io
from collections.abc import Iterable, Sequence

import sentencepiece

from espnet_chunkwise.data.words import UNSPACED_CHARACTER
from espnet_chunkwise.errors import UserError, name_some, require

BLANK, UNKNOWN, END, SPACE = "<blank>", "<unk>", "<sos/eos>", "<space>"
BLANK_ID = 0
WORD_START = "▁"
TOKEN_TYPES = ("bpe", "char", "word")


def token_list(tokens: Iterable[str]) -> list[str]:
    """Put ESPnet's special tokens around the labels."""
    return [BLANK, UNKNOWN, *(token for token in tokens if token not in (BLANK, UNKNOWN, END)), END]


def train_pieces(texts: list[str], size: int, mode: str) -> bytes:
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


def _load_pieces(model: bytes | None) -> tuple[sentencepiece.SentencePieceProcessor, list[str]]:
    """The processor, and the pieces that are labels."""
    require(bool(model), "token_type bpe needs a bpemodel")
    try:
        pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    except RuntimeError:
        raise UserError("bpemodel is not a sentencepiece model") from None
    return pieces, [pieces.id_to_piece(i) for i in range(len(pieces)) if not pieces.is_control(i)]


class Vocabulary:
    """An ESPnet token list with its way of splitting words."""

    def __init__(self, tokens: Sequence[str], token_type: str, bpe_model: bytes | None = None):
        require(token_type in TOKEN_TYPES, f"token_type is {token_type}, not one of {TOKEN_TYPES}")
        self.tokens = list(tokens)
        self.token_type = token_type
        self.bpe_model = bpe_model
        self.ids = {token: index for index, token in enumerate(tokens)}
        require(len(self.ids) == len(tokens), "token_list holds a token twice")
        require(
            self.ids.get(BLANK) == BLANK_ID and UNKNOWN in self.ids,
            f"token_list must start with {BLANK} and hold {UNKNOWN}",
        )
        if token_type == "bpe":
            self._pieces, labels = _load_pieces(bpe_model)
            missing = [piece for piece in labels if piece not in self.ids]
            require(not missing, f"token_list lacks pieces of bpemodel: {name_some(missing)}")

    @classmethod
    def of_pieces(cls, bpe_model: bytes) -> "Vocabulary":
        return cls(token_list(_load_pieces(bpe_model)[1]), "bpe", bpe_model)

    def __len__(self) -> int:
        return len(self.tokens)

    def split_word(self, word: str, is_first: bool) -> list[str]:
        """A word's tokens. A space between characters goes with the word after it."""
        if self.token_type == "word":
            return [word]
        if self.token_type == "char":
            return [*word] if is_first else [SPACE, *word]
        return self._pieces.encode_as_pieces(word)

    def split(self, text: str) -> list[list[str]]:
        return [self.split_word(word, index == 0) for index, word in enumerate(text.split())]

    def encode(self, text: str) -> list[int]:
        unknown = self.ids[UNKNOWN]
        # `or` also catches a literal <blank> in a transcript, which cannot be a label.
        return [self.ids.get(token) or unknown for word in self.split(text) for token in word]

    def spelling(self, token: str) -> str:
        """The text that a token adds, with a space in front if it starts a word."""
        if self.token_type == "word":
            return " " + token
        if self.token_type == "char":
            return " " if token == SPACE else token
        return token.replace(WORD_START, " ")

    def starts_word(self, label: int) -> bool:
        """Whether the label opens a word. Each character of an unspaced script counts as one."""
        spelling = self.spelling(self.tokens[label])
        return spelling.startswith(" ") or UNSPACED_CHARACTER.match(spelling) is not None

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join("".join(self.spelling(self.tokens[index]) for index in ids).split())

    def whole_words(self, ids: Sequence[int]) -> int:
        """How many of these labels form words that a further label cannot extend."""
        if self.token_type == "word":
            return len(ids)
        return next((i for i in range(len(ids) - 1, 0, -1) if self.starts_word(ids[i])), 0)
