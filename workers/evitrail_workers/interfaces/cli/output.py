"""Printing. Data goes to standard output, and everything else to standard error."""

import re
import sys
import time
from collections.abc import Iterable, Sequence

import msgspec

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def printable(text: str) -> str:
    """A document's text can't send escape sequences to the terminal."""
    return _CONTROL.sub(lambda found: "" if found[0] == "\r" else "\ufffd", text)


def note(text: object) -> None:
    print(printable(str(text)), file=sys.stderr)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of numbers are aligned to the right."""
    body = [list(row) for row in rows]
    numeric = [any(isinstance(row[at], int | float) for row in body) for at in range(len(header))]
    cells = [list(header), *([_cell(value) for value in row] for row in body)]
    widths = [max(len(row[at]) for row in cells) for at in range(len(header))]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}"
    return "-" if value is None else printable(" ".join(str(value).split()))


class Progress:
    """One line that is redrawn on a terminal, and a line now and then in a log."""

    def __init__(self, unit: str, total: int | None = None) -> None:
        self._unit, self.total, self.done = unit, total, 0
        self._redraws = sys.stderr.isatty()
        self._started = self._shown = time.monotonic()

    def advance(self, count: int = 1) -> None:
        self.done += count
        now = time.monotonic()
        if now - self._shown > (0.2 if self._redraws else 5.0):
            self._shown = now
            share = f"{self.done:,}" + (f" of {self.total:,}" if self.total else "")
            line = f"{share} {self._unit}, {self.done / (now - self._started):,.0f}/s"
            print(
                f"\x1b[K{line}\r" if self._redraws else f"{line}\n",
                end="",
                file=sys.stderr,
                flush=True,
            )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._redraws:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
