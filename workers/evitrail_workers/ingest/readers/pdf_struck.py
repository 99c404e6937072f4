"""Marks the words of a PDF that have a line drawn through them, as `~~40~~`."""

import re
from bisect import bisect
from collections.abc import Iterator

from liteparse.types import AnnotationRect, VectorLine, WordBox

from .pdf_blocks import Block, Page, in_rows, letters

# Where a stroke lies, as a share of a word's height from its top. An underline is lower.
_HIGHEST = 0.35
_LOWEST = 0.68
_MAX_STROKES_A_LINE = 50
_SPACES = re.compile(r"(\s+)")


def mark_struck(page: Page, lines: list[VectorLine]) -> None:
    level = (line for line in lines if abs(line.y1 - line.y2) < 0.5)
    strokes = sorted((line.y1, min(line.x1, line.x2), max(line.x1, line.x2)) for line in level)
    for block in page.blocks if strokes else ():
        words = list(_words_of(block, page, strokes))
        if "~~" in block.text or not any(is_struck for _, is_struck in words):
            continue
        block.text = _marked(block.text, words, block.marker)
        for cells, boxes in zip(block.rows, block.cell_boxes, strict=False):
            for at, box in enumerate(boxes):
                cells[at] = _marked(cells[at], [each for each in words if _is_in(each[0], box)])


def _words_of(
    block: Block, page: Page, strokes: list[tuple[float, float, float]]
) -> Iterator[tuple[WordBox, bool]]:
    """Each word, in the order of reading, with whether it is struck out."""
    for row in in_rows(page.items, block.items):
        words = [word for at in row for word in page.items[at].words]
        crossed = set(_crossed(words, strokes))
        yield from ((word, at in crossed) for at, word in enumerate(words))


def _marked(text: str, words: list[tuple[WordBox, bool]], marker: str = "") -> str:
    """A list item's `marker` is among the page's words, and not in its text."""
    struck = [is_struck for word, is_struck in words for _ in letters(word.text)]
    start = len(struck) - len(letters(text))
    if start not in (0, len(letters(marker))):
        return text
    pieces = []
    for piece in _SPACES.split(text):
        end = start + len(letters(piece))
        pieces.append(f"~~{piece}~~" if end > start and all(struck[start:end]) else piece)
        start = end
    return "".join(pieces)


def _is_in(word: WordBox, box: AnnotationRect | None) -> bool:
    x = word.x + word.width / 2
    y = word.y + word.height / 2
    return box is not None and 0 <= x - box.x < box.width and 0 <= y - box.y < box.height


def _crossed(words: list[WordBox], strokes: list[tuple[float, float, float]]) -> Iterator[int]:
    """A stroke begins and ends with its words, where a table's or a chart's line runs on."""
    if not words:
        return
    top = words[0].y
    height = words[0].height
    first = bisect(strokes, (top + _HIGHEST * height,))
    end = bisect(strokes, (top + _LOWEST * height,))
    for _, left, right in strokes[first : min(end, first + _MAX_STROKES_A_LINE)]:
        under = [
            at
            for at, word in enumerate(words)
            if min(right, word.x + word.width) - max(left, word.x) > 0.7 * word.width
        ]
        if under and right - left < _width(words[under[0]], words[under[-1]]) + height:
            yield from under


def _width(first: WordBox, last: WordBox) -> float:
    return last.x + last.width - first.x
