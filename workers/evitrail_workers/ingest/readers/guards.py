"""Limits on what is read, and the one place where an exception becomes a `ReadProblem`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from evitrail import limits
from evitrail.errors import InvalidInput

from .shapes import ReadProblem

T = TypeVar("T")

MAX_TEXT_CHARS = limits.DOCUMENT_CHARACTERS
MAX_LINE_CHARS = limits.DOCUMENT_EVENT_BYTES
# For the formats that are parsed whole, which is all but text and streamed records.
MAX_FILE_BYTES = 200_000_000

# JSON escapes a NUL, so an event can put one in these, and an export must be able to.
_STORED_AS_JSON = ("metadata", "acl", "synced_from")

TOO_DEEP = "is nested too deeply"


def guarded(where: str, items: Iterable[T]) -> Iterator[T | ReadProblem]:
    """Yield from a lazy reader, and end with a `ReadProblem` if it fails."""
    try:
        yield from items
    except Exception as error:  # Parsers raise anything on damaged files, and ingest must go on.
        yield problem(where, error)


def problem(where: str, error: Exception) -> ReadProblem:
    if isinstance(error, InvalidInput):
        return ReadProblem(where, str(error))
    if isinstance(error, RecursionError):
        return ReadProblem(where, TOO_DEEP)
    if isinstance(error, MemoryError):
        return ReadProblem(where, "needs more memory to read than it may use; split it")
    if isinstance(error, OSError) and error.strerror:
        return ReadProblem(where, f"can't be opened: {error.strerror}")
    return ReadProblem(
        where, f"can't be read, and may be damaged ({type(error).__name__}: {error})"
    )


def check_file_size(path: Path, advice: str = "split it") -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InvalidInput(f"is larger than {MAX_FILE_BYTES // 10**6} MB; {advice}")


def check_text_length(length: int) -> None:
    if length > MAX_TEXT_CHARS:
        raise InvalidInput(f"has more than {MAX_TEXT_CHARS:,} characters of text; split it")


def check_storable(value: Any, depth: int = 0, *, as_json: bool = False) -> None:
    """Refuse what a database or an encoder further on would fail at."""
    if isinstance(value, str):
        check_text_length(len(value))
        if "\0" in value and not as_json:
            raise InvalidInput("holds a NUL character (\\u0000); remove it")
        if has_surrogate(value):
            raise InvalidInput("holds a lone surrogate (half of a Unicode character); remove it")
    elif isinstance(value, dict | list):
        if depth > limits.NESTING + 1:
            raise InvalidInput(TOO_DEEP)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_storable(key, as_json=as_json)
            check_storable(
                item, depth + 1, as_json=as_json or (not depth and key in _STORED_AS_JSON)
            )


def has_surrogate(text: str) -> bool:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return True
    return False
