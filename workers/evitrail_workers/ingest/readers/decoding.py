"""Bytes to text, in the one encoding that the user chose."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from evitrail.errors import InvalidInput

from .guards import MAX_LINE_CHARS, has_surrogate
from .shapes import ReadOptions

BYTE_ORDER_MARK = "\ufeff"


def read_text(path: Path, options: ReadOptions, limit: int = -1) -> str:
    """A file's first `limit` characters, with `\\n` line endings."""
    try:
        with path.open(encoding=options.encoding or "utf-8") as stream:
            text = stream.read(limit)
    except UnicodeError:
        raise _undecodable(options) from None
    check_decoded(text, options)
    return text.removeprefix(BYTE_ORDER_MARK)


def stream_lines(stream: BinaryIO, options: ReadOptions) -> Iterator[str]:
    """Lines with their endings. Bad bytes are left for `check_decoded`, so they cost one record."""
    text = io.TextIOWrapper(stream, options.encoding or "utf-8", "surrogateescape", newline="")
    try:
        line = text.readline(MAX_LINE_CHARS)
        if "\0" in line:  # UTF-16 or binary: one message, rather than one for each line.
            check_decoded(line, options)
        while line:
            if len(line) == MAX_LINE_CHARS:
                raise InvalidInput(
                    f"has a line of over {MAX_LINE_CHARS:,} characters, where reading stopped"
                )
            yield line
            line = text.readline(MAX_LINE_CHARS)
    except UnicodeError:
        raise _undecodable(options) from None
    finally:
        if not stream.closed:
            text.detach()  # The stream is the caller's to close.


def check_decoded(text: str, options: ReadOptions) -> None:
    if has_surrogate(text):
        raise _undecodable(options)
    if "\0" in text:
        raise InvalidInput(
            "holds NUL characters: remove them, or pass --encoding utf-16 if it was saved that way"
        )


def _undecodable(options: ReadOptions) -> InvalidInput:
    return InvalidInput(
        f"is not {options.encoding or 'UTF-8'} text; name its encoding with --encoding "
        "(Windows programs often write cp1252 or utf-16)"
    )
