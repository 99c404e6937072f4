"""A PDF's pages and blocks of text, and ways to compare and cut their words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

from liteparse.types import AnnotationRect, TextItem

_SPACE = re.compile(r"\s+")
_LETTER = re.compile(r"[^\W_]")
_BROKEN_WORD = re.compile(r"(?<=[a-z])-\0(?=[a-z])")


class Word(NamedTuple):
    text: str
    x: float
    y: float
    width: float
    height: float
    item: int


Placed = TextItem | Word


@dataclass
class Block:
    """A `heading`, `paragraph`, `list_item`, `code` or `table`. `items` index the page's."""

    kind: str
    text: str = ""
    items: list[int] = field(default_factory=list)
    level: int = 0
    marker: str = ""
    rows: list[list[str]] = field(default_factory=list)
    cell_boxes: list[list[AnnotationRect | None]] = field(default_factory=list)
    left: float = 0
    right: float = 0
    top: float = 0
    size: float = 0
    bold: bool = False
    """Of a table, whether its first row is."""
    in_outline: bool = False


@dataclass
class Page:
    width: float
    height: float
    items: list[TextItem]
    blocks: list[Block]
    scanned: bool


def in_rows(items: Sequence[Placed], indexes: Iterable[int]) -> list[list[int]]:
    """Items that stand at one height, from the top and from the left."""
    rows: list[list[int]] = []
    for at in sorted(indexes, key=lambda at: (middle(items[at]), at)):
        if not rows or items[at].y > middle(items[rows[-1][0]]):
            rows.append([])
        rows[-1].append(at)
    return [sorted(row, key=lambda at: items[at].x) for row in rows]


def spaced(row: Sequence[Placed]) -> str:
    pieces = [row[0].text]
    for before, item in pairwise(row):
        touches = abs(item.x - before.x - before.width) < item.height / 10
        pieces.append(item.text if touches else f" {item.text}")
    return " ".join("".join(pieces).split())


def join_lines(lines: Iterable[str]) -> str:
    return _BROKEN_WORD.sub("", "\0".join(lines)).replace("\0", " ")


def middle(item: Placed) -> float:
    return item.y + item.height / 2


def usual_size(items: Iterable[TextItem]) -> float:
    """The font size of most of the text, to half a point."""
    lengths: Counter[float] = Counter()
    for item in items:
        size = item.font_size or 0
        if not item.height / 2 < size < item.height * 1.5:  # The page scales a font of size 1.
            size = item.height
        lengths[round(2 * size) / 2] += len(item.text)
    return max(lengths, key=lengths.__getitem__, default=0)


def letters(text: str) -> str:
    """What is left of a text without its case, spacing and punctuation."""
    return "".join(_LETTER.findall(text)).lower()


def split_after(text: str, count: int) -> tuple[str, str]:
    """Cuts a text at the end of the word that holds its `count`th letter."""
    if count <= 0:
        return "", text
    last = next(islice(_LETTER.finditer(text), count - 1, None), None)
    space = _SPACE.search(text, last.end()) if last else None
    return (text[: space.start()], text[space.end() :]) if space else (text, "")
