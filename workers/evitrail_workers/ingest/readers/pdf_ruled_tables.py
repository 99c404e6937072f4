"""Finds tables by the rules between their rows.

LiteParse needs a whole grid for that. Without one it goes by lines of text, and so gives the first
line of a tall cell to the row above.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from liteparse.types import AnnotationRect, TextItem, VectorLine

from .pdf_blocks import Word, in_rows, join_lines, middle, spaced

# In points.
_SLACK = 3
_SHORTEST_RULE = 100
_TALLEST_ROW = 200
# As a share of the type's height. A space is narrower, even in code.
_COLUMN_GAP = 0.75

_FEWEST_ROWS = 3
_MOST_EDGE_LINES = 12
_MOST_RULES = 400


class RuledTable(NamedTuple):
    rows: list[list[str]]
    cell_boxes: list[list[AnnotationRect | None]]
    items: set[int]
    header_items: set[int]


def ruled_tables(items: list[TextItem], lines: list[VectorLine]) -> Iterator[RuledTable]:
    """Only those with a cell of several lines."""
    for (left, right), heights in _rules(lines).items():
        if len(heights) <= _FEWEST_ROWS:
            continue
        # An item may run over several cells, so columns are told by words.
        bands: list[list[Word]] = [[] for _ in range(len(heights) + 1)]
        for at, item in enumerate(items):
            if left - _SLACK <= item.x < right:
                words = (
                    Word(box.text, box.x, box.y, box.width, box.height, at) for box in item.words
                )
                bands[bisect(heights, middle(item))] += words
        for run in _runs(bands, heights):
            cells = _in_columns(run)
            texts = [[list(map(spaced, _lines(cell))) for cell in row] for row in cells]
            tall = [cell for cell in chain(*texts) if len(cell) > 1]
            if len(cells[0]) > 1 and tall and all(map(_wraps, tall)):
                yield RuledTable(
                    [list(map(join_lines, row)) for row in texts],
                    [list(map(_box, row)) for row in cells],
                    {word.item for word in chain(*run)},
                    {word.item for word in run[0]},
                )


def _rules(lines: list[VectorLine]) -> dict[tuple[int, int], list[float]]:
    """The heights of the rules, by their two ends. Each cell may draw its own part of one."""
    level = (line for line in lines if abs(line.y1 - line.y2) < 0.5)
    parts = sorted((round(each.y1), min(each.x1, each.x2), max(each.x1, each.x2)) for each in level)
    joined: list[tuple[float, float, float]] = []
    for y, left, right in parts:
        if joined and joined[-1][0] == y and left <= joined[-1][2] + _SLACK:
            joined[-1] = (y, joined[-1][1], max(right, joined[-1][2]))
        else:
            joined.append((y, left, right))
    rules: dict[tuple[int, int], list[float]] = defaultdict(list)
    long = [(y, left, right) for y, left, right in joined if right - left > _SHORTEST_RULE]
    for height, left, right in long[:_MOST_RULES]:
        heights = rules[round(left), round(right)]
        # A thick rule comes as its two edges.
        if not heights or height > heights[-1] + _SLACK:
            heights.append(height)
    return rules


def _runs(bands: list[list[Word]], heights: list[float]) -> Iterator[list[list[Word]]]:
    """Bands in a row that hold cells. The first and the last row may have only one rule."""

    def is_row(at: int) -> bool:
        return heights[at] - heights[at - 1] < _TALLEST_ROW and len(_columns(bands[at])) > 1

    for are_rows, group in groupby(range(1, len(heights)), is_row):
        places = list(group)
        if are_rows and len(places) >= _FEWEST_ROWS:
            run = [bands[at] for at in places]
            inside = list(chain(*run))
            above = _edge_row(inside, _lines(bands[places[0] - 1])[::-1])
            below = _edge_row(inside, _lines(bands[places[-1] + 1]))
            yield [band for band in (above, *run, below) if band]


def _edge_row(inside: list[Word], lines: list[list[Word]]) -> list[Word]:
    """Of the lines that lead away from a table, those that are close and keep to its columns."""
    count = len(_columns(inside))
    row: list[Word] = []
    for line in lines[:_MOST_EDGE_LINES]:
        distance = min(abs(word.y - line[0].y) for word in row or inside)
        is_close = distance < line[0].height * (1.6 if row else 3)
        if not is_close or len(_columns(inside + row + line)) != count:
            break
        row += line
    return row if len(_columns(row)) > max(1, count / 2) else []


def _columns(words: list[Word]) -> list[float]:
    """Where each starts: after a gap that no word crosses."""
    starts: list[float] = []
    end = float("-inf")
    for word in sorted(words, key=lambda word: word.x):
        if word.x > end + _COLUMN_GAP * word.height:
            starts.append(word.x)
        end = max(end, word.x + word.width)
    return starts


def _in_columns(bands: list[list[Word]]) -> list[list[list[Word]]]:
    starts = _columns(list(chain(*bands)))
    rows: list[list[list[Word]]] = [[[] for _ in starts] for _ in bands]
    for row, band in zip(rows, bands, strict=True):
        for word in band:
            row[bisect(starts, word.x) - 1].append(word)
    return rows


def _lines(words: list[Word]) -> list[list[Word]]:
    return [[words[at] for at in row] for row in in_rows(words, range(len(words)))]


def _wraps(lines: list[str]) -> bool:
    """Whether a cell's lines are one text. Rules may also part groups of rows."""
    return all(
        below[:1].islower() or above.endswith("-") or len(above.split()) > 2
        for above, below in pairwise(lines)
    )


def _box(words: list[Word]) -> AnnotationRect | None:
    if not words:
        return None
    left = min(word.x for word in words)
    top = min(word.y for word in words)
    right = max(word.x + word.width for word in words)
    bottom = max(word.y + word.height for word in words)
    return AnnotationRect(left, top, right - left, bottom - top)
