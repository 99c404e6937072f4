"""Removes a PDF's running headers, footers and contents lines. In doubt, a line is content."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from .pdf_blocks import Block, Page, in_rows, letters, split_after, usual_size

_MARGIN = 0.15
_RUNNING_ROWS = 3
_ROWS_AN_ENTRY = 5
_ROMAN = re.compile(r"x{0,3}(?:ix|iv|v?i{0,3})")
_NUMBER = re.compile(r"(?<![\d.,])\d{1,5}(?![\d]|[.,]\d)")
_LAST_NUMBER = re.compile(r"(?<=[\s.…])\d{1,5}$")
_LEADER = re.compile(r"(?:\. ?){4}|……")
# `Step 2` and `Invoice number 1002` may keep pace with the pages too.
_LABEL = re.compile(r"(?!page|seite|p[aá]g)[^\W\d]{2,}+ \d++", re.IGNORECASE)
_MAX_OFFSET = 100
_PHRASE_LETTERS = 12


@dataclass
class _Row:
    """Text that stands at one height."""

    page: int
    items: list[int]
    texts: list[str]
    top: float
    bottom: float
    size: float

    @property
    def text(self) -> str:
        return " ".join(self.texts)


def remove_running_lines(pages: list[Page], body_size: float) -> None:
    rows = [_rows(number, page, _kept(page)) for number, page in enumerate(pages)]
    for edge in (0, -1):
        for depth in range(_RUNNING_ROWS):
            bands: dict[int, list[tuple[_Row, bool]]] = defaultdict(list)
            for page, left in zip(pages, rows, strict=True):
                if left and _is_marginal(left[edge], page, body_size):
                    place = left[edge].top - (page.height if edge else 0)
                    bands[round(place / 6)].append((left[edge], _is_set_off(left, edge)))
            for band in bands.values():
                for row in _running(band, len(pages), outermost=not depth):
                    _remove(pages[row.page], set(rows[row.page].pop(edge).items))


def remove_contents(pages: list[Page]) -> None:
    """A contents line names a heading and its page, where a price list's line does not."""
    heading_pages: dict[str, list[int]] = defaultdict(list)
    for number, page in enumerate(pages):
        for block in page.blocks:
            if block.kind == "heading":
                heading_pages[_ending(block.text)].append(number)
    for number, page in enumerate(pages):
        listed = []
        for column in _columns(page):
            rows = _rows(number, page, column)
            entries = sorted(_contents_entries(rows, heading_pages))
            listed += [rows[at] for at in entries]
            for above, below in pairwise(entries):
                if below - above <= _ROWS_AN_ENTRY:
                    listed += rows[above + 1 : below]
        _remove(page, {item for row in listed for item in row.items})


def _columns(page: Page) -> list[set[int]]:
    """The items of each half, where both are full of text: prose may stand beside the contents."""
    halves: list[set[int]] = [set(), set()]
    lengths = [0, 0]
    across = 0
    for at in (kept := _kept(page)):
        item = page.items[at]
        side = item.x + item.width / 2 > page.width / 2
        halves[side].add(at)
        length = len(item.text.strip(" ."))
        lengths[side] += length
        if item.x < 0.45 * page.width and item.x + item.width > 0.55 * page.width:
            across += length
    is_parted = min(lengths) > 0.25 * sum(lengths) and across < 0.25 * sum(lengths)
    return halves if is_parted else [kept]


def _contents_entries(rows: list[_Row], heading_pages: dict[str, list[int]]) -> list[int]:
    numbered = {at: end for at, row in enumerate(rows) if (end := _LAST_NUMBER.search(row.text))}
    by_offset: dict[int, set[int]] = defaultdict(set)
    for at, end in numbered.items():
        if ending := _ending(end.string[: end.start()]):
            # A title that comes more often than this says little about any one page.
            for page in heading_pages.get(ending, [])[:50]:
                by_offset[page - int(end[0])].add(at)
    named = max(by_offset.values(), key=len, default=set())
    with_leaders = {at for at in numbered if _LEADER.search(rows[at].text)}
    if len(named) < max(2 if with_leaders else 4, len(numbered) / 5):
        return []
    between = range(min(named), max(named))
    lines = named | with_leaders | (numbered.keys() & between)
    # Entries that weren't matched go on from those that were.
    for end_row, step in ((min(lines), -1), (max(lines), 1)):
        while (end_row := end_row + step) in numbered:
            lines.add(end_row)
    return list(lines)


def _ending(title: str) -> str:
    """Enough to know a title by, though it is numbered otherwise or wraps."""
    return letters(title).lstrip("0123456789")[-_PHRASE_LETTERS:]


def _kept(page: Page) -> set[int]:
    return {index for block in page.blocks for index in block.items}


def _rows(number: int, page: Page, indexes: set[int]) -> list[_Row]:
    rows = []
    for group in in_rows(page.items, indexes):
        items = [page.items[index] for index in group]
        top = min(item.y for item in items)
        bottom = max(item.y + item.height for item in items)
        texts = [item.text.strip() for item in items]
        rows.append(_Row(number, group, texts, top, bottom, usual_size(items)))
    return rows


def _is_marginal(row: _Row, page: Page, body_size: float) -> bool:
    in_margin = row.top < page.height * _MARGIN or row.bottom > page.height * (1 - _MARGIN)
    tables = (block for block in page.blocks if len(block.rows) > _RUNNING_ROWS)
    in_table = any(row.items[0] in table.items for table in tables)
    return in_margin and not in_table and row.size <= body_size * 1.25


def _is_set_off(rows: list[_Row], edge: int) -> bool:
    """Whether there is a gap between the page's first or last row and the rest."""
    if len(rows) == 1:
        return False
    upper, lower = rows[-2:] if edge else rows[:2]
    return lower.top - upper.bottom > rows[edge].size * 0.8


def _running(band: list[tuple[_Row, bool]], page_count: int, *, outermost: bool) -> Iterator[_Row]:
    """Of the rows at one height, those that repeat from page to page but for its number."""
    offsets = Counter(offset for row, _ in band for offset in set(_page_offsets(row).values()))
    wordings = [_without_page_number(row, offsets) for row, _ in band]
    counts = Counter(wordings)
    phrases = Counter(phrase for row, _ in band for phrase in _phrases(row))
    repeated = sum(
        is_set_off and (counts[wording] > 1 or any(phrases[each] > 1 for each in _phrases(row)))
        for (row, is_set_off), wording in zip(band, wordings, strict=True)
    )
    is_running = outermost and repeated >= max(3, len(band) * 0.6)
    for (row, is_set_off), wording in zip(band, wordings, strict=True):
        is_page_number = outermost and not wording and counts[wording] > 1
        is_everywhere = counts[wording] > max(1, page_count / 2)
        is_one_of_many = is_page_number or is_everywhere or (is_running and not _is_prose(row))
        if (is_set_off and is_one_of_many) or (is_everywhere and page_count > 2):
            yield row


def _phrases(row: _Row) -> set[str]:
    return {text for text in row.texts if len(letters(text)) >= _PHRASE_LETTERS}


def _page_offsets(row: _Row) -> dict[tuple[int, int], int]:
    """For each number that could be the page's, how far it is from the page's place in the file."""
    if _LABEL.fullmatch(row.text):
        return {}
    offsets = {number.span(): int(number[0]) - row.page for number in _NUMBER.finditer(row.text)}
    if row.text.isdigit():
        return offsets
    return {span: offset for span, offset in offsets.items() if abs(offset) < _MAX_OFFSET}


def _without_page_number(row: _Row, offsets: Counter[int]) -> str:
    for (start, end), offset in _page_offsets(row).items():
        if offsets[offset] > 1:
            return letters(row.text[:start] + row.text[end:])
    return "" if _ROMAN.fullmatch(row.text) else letters(row.text)


def _is_prose(row: _Row) -> bool:
    return row.text.endswith(".") and not row.text.endswith("..") and not row.text.isupper()


def _remove(page: Page, items: set[int]) -> None:
    for block in page.blocks:
        if not items.isdisjoint(block.items):
            _cut(block, page, items)
    page.blocks = [block for block in page.blocks if block.text]


def _cut(block: Block, page: Page, items: set[int]) -> None:
    """Takes items from the start or end of a block that has run into them."""
    gone = letters("".join(page.items[index].text for index in block.items if index in items))
    block.items = [index for index in block.items if index not in items]
    whole = letters(block.text)
    if not block.items:
        block.text = ""
    elif block.rows:
        block.rows = [row for row in block.rows if not _is_all_of(row, gone)]
    elif whole.startswith(gone):
        block.text = split_after(block.text, len(gone))[1]
    elif whole.endswith(gone):
        block.text = split_after(block.text, len(whole) - len(gone))[0]


def _is_all_of(cells: list[str], gone: str) -> bool:
    return letters("".join(cells)) == gone
