"""A Hugging Face CTC model with a vocabulary of characters, such as wav2vec 2.0."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from espnet_chunkwise.alignment.matching import letters
from espnet_chunkwise.data.words import timed_words
from espnet_chunkwise.errors import UserError, require
from espnet_chunkwise.precision import bfloat16_where_native
from espnet_chunkwise.pretrained.network import import_transformers


class HuggingFaceEmitter:
    causal = False

    def __init__(self, name: str, device: str):
        transformers = import_transformers()
        try:
            processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
            model = transformers.AutoModelForCTC.from_pretrained(name, trust_remote_code=False)
            self.extractor, self.tokenizer = processor.feature_extractor, processor.tokenizer
            hop = model.config.inputs_to_logits_ratio
        except (OSError, ValueError, AttributeError) as error:
            raise UserError(
                f"{name} is neither one of our models nor a Hugging Face CTC model that reads "
                f"waveforms: {str(error).splitlines()[0]}"
            ) from None
        self.model = model.eval().to(device)
        self.device = device
        self.ids: dict[str, int] = self.tokenizer.get_vocab()
        self.blank: int = self.tokenizer.pad_token_id
        self.sample_rate: int = self.extractor.sampling_rate
        self.frame_seconds = hop / self.sample_rate

    def log_probs(self, batch: Sequence[np.ndarray]) -> list[Tensor]:
        if len(batch) > 1 and not self.extractor.return_attention_mask:
            # Such a model normalises over padding too, which would move the times.
            return [self.log_probs([samples])[0] for samples in batch]
        inputs = self.extractor(
            list(batch), sampling_rate=self.sample_rate, padding=True, return_tensors="pt"
        ).to(self.device)
        with bfloat16_where_native(self.device):
            logits = self.model(**inputs).logits
        counts = self.model._get_feat_extract_output_lengths(torch.tensor(list(map(len, batch))))
        return [rows[:n].float().log_softmax(-1) for rows, n in zip(logits, counts, strict=True)]

    def labels(self, text: str) -> tuple[list[int], list[tuple[str, int, int]]]:
        delimiter = self.ids.get(getattr(self.tokenizer, "word_delimiter_token", None) or "")
        labels: list[int] = []
        words = []
        for spaced in text.split():
            gap = [delimiter] if labels and delimiter is not None else []
            for word in filter(letters, timed_words(spaced)):
                own = [label for c in word.replace("’", "'") for label in self._spell(c, word)]
                labels += gap + own
                words.append((word, len(labels) - len(own), len(labels) - 1))
                gap = []
        return labels, words

    def _spell(self, character: str, word: str) -> list[int]:
        """A character's labels in the model's case, without its accent if need be."""
        bare = "".join(
            c for c in unicodedata.normalize("NFKD", character) if not unicodedata.combining(c)
        )
        if letters(character) or character == "'":
            for form in (
                character,
                character.upper(),
                character.lower(),
                bare.upper(),
                bare.lower(),
            ):
                if all(c in self.ids for c in form):
                    return [self.ids[c] for c in form]
        require(not letters(character), f"the model has no label for `{character}` in `{word}`")
        return []
