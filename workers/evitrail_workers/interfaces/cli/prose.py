"""Sentences and commands for a terminal."""

import shlex
import textwrap
from collections.abc import Iterable

_WIDTH = 96


def wrapped(text: str, indent: str = "") -> str:
    """Ids and settings stay whole, so that they can be copied."""
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def shortened(text: str, width: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def set_options(assignments: Iterable[str]) -> str:
    return " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)
