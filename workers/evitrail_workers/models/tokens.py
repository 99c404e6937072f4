"""Token counts and offsets, from a model's tokenizer or by estimate."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from evitrail.errors import InvalidInput
from evitrail.model_settings import ESTIMATE

from .cache import once_per_process
from .checkpoint import Checkpoint, find_checkpoint
from .conventions import input_limit
from .protocols import Offsets, Tokens

_REMEMBERED_WORDS = 60_000
_LONGEST_WORD = 80
_SPACE_AFTER_BLANK = re.compile(r" (?<=\s )")
_PROBES = ("It is one of the best in the world, as well as", "a (b) 12 文字 é.\nc [1] \n<d>")


class ModelTokens:
    def __init__(self, file: Path) -> None:
        self._tokenizer = _read_tokenizer(file)
        self.special_count: int = self._tokenizer.num_special_tokens_to_add(False)
        self._first = lru_cache(_REMEMBERED_WORDS)(lambda word: self.counts([word])[0])
        self._after_space = lru_cache(_REMEMBERED_WORDS)(lambda word: self.counts([f" {word}"])[0])
        self._splits_at_spaces = all(
            self._by_words(probe.split(" ")) == self.counts([probe])[0] for probe in _PROBES
        )

    def count(self, text: str) -> int:
        """Where no token spans a space, remembered words make this several times faster."""
        words = text.split(" ")
        is_plain = (
            all(words)
            and not _SPACE_AFTER_BLANK.search(text)
            and max(map(len, words)) <= _LONGEST_WORD
        )
        return (
            self._by_words(words) if is_plain and self._splits_at_spaces else self.counts([text])[0]
        )

    def _by_words(self, words: list[str]) -> int:
        return self._first(words[0]) + sum(map(self._after_space, words[1:]))

    def counts(self, texts: Sequence[str]) -> list[int]:
        batch = [well_formed(text) for text in texts]
        return list(map(len, self._tokenizer.encode_batch_fast(batch, add_special_tokens=False)))

    def starts(self, texts: Sequence[str]) -> list[Offsets]:
        batch = [well_formed(text) for text in texts]
        encodings = self._tokenizer.encode_batch(batch, add_special_tokens=False)
        return [np.array([start for start, _ in each.offsets], np.int64) for each in encodings]

    def ids(self, text: str) -> list[int]:
        """The model's input, special tokens included."""
        # Unlike `encode`, the batch call releases the GIL and skips the offsets.
        return self._tokenizer.encode_batch_fast([well_formed(text)])[0].ids


class EstimatedTokens:
    """Errs high on prose: a token per four letters, two digits or one other character."""

    _TOKEN = re.compile(r"[A-Za-z][a-z]{0,3}|[0-9]{1,2}|\S|\n+")

    def count(self, text: str) -> int:
        return len(self._TOKEN.findall(text))

    def counts(self, texts: Sequence[str]) -> list[int]:
        return [self.count(text) for text in texts]

    def starts(self, texts: Sequence[str]) -> list[Offsets]:
        matches = map(self._TOKEN.finditer, texts)
        return [np.fromiter(map(re.Match.start, each), np.int64) for each in matches]


@once_per_process
def load_tokens(name: str) -> Tokens:
    """The tokenizer of a hub name, a folder or a tokenizer.json, or "estimate"."""
    if name == ESTIMATE:
        return EstimatedTokens()
    file = Path(name).expanduser()
    if file.suffix == ".json":
        return model_tokens(file.resolve())
    return model_tokens(find_checkpoint(name).tokenizer_file)


@once_per_process
def model_tokens(file: Path) -> ModelTokens:
    return ModelTokens(file)


def truncating_tokenizer(checkpoint: Checkpoint) -> Any:
    """Cuts input to the model's limit. A pair loses tokens from its longer side."""
    tokenizer = _read_tokenizer(checkpoint.tokenizer_file)
    tokenizer.enable_truncation(input_limit(checkpoint), strategy="longest_first")
    return tokenizer


def _read_tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # The library raises no narrower type.
        raise InvalidInput(
            f"can't read the tokenizer {file}: {error}. "
            "transformers writes this file with AutoTokenizer's save_pretrained."
        ) from error
    # Files often carry a training run's padding and truncation.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def well_formed(text: str) -> str:
    """Replace lone surrogates, which tokenizers refuse, and keep every offset."""
    return text if text.isascii() else text.encode(errors="replace").decode()
