"""A PDF's pages as blocks of text, from LiteParse's analysis of their layout."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise, zip_longest

import liteparse
from liteparse.types import AnnotationRect, LayoutBlock, LayoutCell, ParsedPage, TextItem

from .pdf_blocks import (
    Block,
    Page,
    in_rows,
    join_lines,
    letters,
    middle,
    spaced,
    split_after,
    usual_size,
)
from .pdf_ruled_tables import RuledTable, ruled_tables
from .pdf_struck import mark_struck

# LiteParse writes a paragraph's styles as Markdown.
_STYLE_MARKS = re.compile(r"\\([\\*_`~<>\[\]#|])|`([^`]++)`|\*++|</?(?:u|sub)>|</sup>|(<sup>)")
# U+FFFE and U+0002 mark a word that was hyphenated at the end of a line.
_NOT_TEXT = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")
_BOLD_FONT = re.compile(r"bold|black|heavy|demi|medi|bx|-b$", re.IGNORECASE)
_WORDS_IN_A_LINE = 8
_PAGES_AT_ONCE = 200


def lay_out(pdf: bytes, page_count: int, *, scanned: bool = False) -> list[Page]:
    parser = liteparse.LiteParse(
        ocr_enabled=False,  # Its own OCR downloads language data.
        max_pages=page_count,
        extract_blocks=True,
        extract_links=False,
        extract_vector_graphics=True,
        emit_word_boxes=True,
        image_mode="off",
        keep_headers_footers=True,
        quiet=True,
    )
    # It tells a file's format by the first bytes, where PDF allows others before the header.
    batches = parser.parse_batches(pdf[max(0, pdf.find(b"%PDF")) :], _PAGES_AT_ONCE)
    return [_PageReader(page).read(scanned) for batch in batches for page in batch.result.pages]


class _PageReader:
    def __init__(self, page: ParsedPage) -> None:
        self._page = page
        self._items = page.text_items
        self._found = [
            each
            for each in page.blocks or ()
            if each.text or each.lines or each.rows or each.header
        ]
        self._by_height = sorted((middle(item), at) for at, item in enumerate(self._items))

    def read(self, scanned: bool) -> Page:
        self._assign_items()
        blocks: list[Block] = []
        for found in self._found:
            if found.kind == "table" and not (scanned and self._misses_items(found)):
                blocks += self._table(found)
            elif scanned:
                # Recognised text has one font, which LiteParse takes for that of code.
                blocks += self._paragraphs(found.text_item_indices)
            else:
                blocks.append(self._text(found))
        if scanned:
            blocks += self._paragraphs(self._unplaced(blocks))
        blocks.append(self._sideways(blocks))
        blocks = [block for block in blocks if block.text.strip()]
        lines = self._page.vector_graphics.lines if self._page.vector_graphics else []
        for table in ruled_tables(self._items, lines):
            blocks = self._with_table(blocks, table)
        page = Page(self._page.width, self._page.height, self._items, blocks, scanned)
        mark_struck(page, lines)
        for item in self._items:
            item.words.clear()  # They are most of a page's memory.
        return page

    def _assign_items(self) -> None:
        """LiteParse doesn't list the items of some blocks. Each goes to the smallest around it."""
        taken = {at for found in self._found for at in found.text_item_indices}
        unlisted = [found for found in self._found if not found.text_item_indices]
        unlisted.sort(key=lambda found: found.bbox.height if found.bbox else 0)
        for found, following in zip_longest(unlisted, unlisted[1:]):
            free = [at for at in self._within(found.bbox) if at not in taken]
            if found.text and following and following.bbox == found.bbox:
                # The paragraphs that it cuts from one block all have that block's box.
                free = self._first_rows(free, len(letters(found.text)))
            found.text_item_indices = free
            taken.update(free)

    def _first_rows(self, indexes: list[int], count: int) -> list[int]:
        """The items of the rows that hold about `count` letters."""
        first: list[int] = []
        for row in in_rows(self._items, indexes):
            in_row = len(letters("".join(self._items[at].text for at in row)))
            if first and count < in_row / 2:
                break
            first += row
            count -= in_row
        return sorted(first)

    def _with_table(self, blocks: list[Block], found: RuledTable) -> list[Block]:
        """Puts it in the place of the blocks that have its items, unless they are as good."""
        places = [at for at, block in enumerate(blocks) if found.items.intersection(block.items)]
        old = [blocks[at] for at in places]
        rest = [at for block in old for at in block.items if at not in found.items]
        is_found = len(old) == 1 and len(old[0].rows) == len(found.rows)
        has_more_columns = any(len(each.rows[0]) > len(found.rows[0]) for each in old if each.rows)
        if not old or is_found or has_more_columns or len(rest) > len(found.items) / 4:
            return blocks
        rows = [[_NOT_TEXT.sub("", cell) for cell in row] for row in found.rows]
        text = " ".join(cell for row in rows for cell in row if cell)
        table = self._block("table", text, sorted(found.items))
        table.rows = rows
        table.cell_boxes = found.cell_boxes
        table.bold = _is_bold([self._items[at] for at in found.header_items])
        new = sorted([table, *self._paragraphs(rest)], key=lambda block: block.top)
        others = [block for at, block in enumerate(blocks) if at not in places]
        return [*others[: places[0]], *new, *others[places[0] :]]

    def _unplaced(self, blocks: list[Block]) -> list[int]:
        placed = {at for block in blocks for at in block.items}
        return [at for at in range(len(self._items)) if at not in placed]

    def _sideways(self, blocks: list[Block]) -> Block:
        """Turned text that LiteParse has put in no block. What is slanted is a watermark."""
        unplaced = self._unplaced(blocks)
        items = [at for at in unplaced if round(self._items[at].rotation) in (90, 270)]
        text = " ".join(self._items[at].text for at in items)
        is_read = letters(text) in letters("".join(block.text for block in blocks))
        return self._block("paragraph", "" if is_read else text, items)

    def _has_all(self, found: LayoutBlock, text: str) -> bool:
        """Whether the block can be read again from its items with nothing lost."""
        of_items = "".join(self._items[at].text for at in found.text_item_indices)
        return len(letters(of_items)) >= len(letters(text))

    def _misses_items(self, table: LayoutBlock) -> bool:
        """Whether words in its box are in no cell, as when curved lines were taken for a table."""
        cells = (cell for row in [table.header or (), *(table.rows or ())] for cell in row)
        in_cells = letters("".join(cell.text for cell in cells))
        of_items = letters("".join(self._items[at].text for at in table.text_item_indices))
        return len(of_items) > 1.1 * len(in_cells)

    def _text(self, found: LayoutBlock) -> Block:
        items = found.text_item_indices
        if found.lines:
            return self._block("code", "\n".join(found.lines), items)
        if found.kind == "heading":
            return self._block("heading", found.text or "", items)
        kind = "list_item" if found.kind == "list_item" else "paragraph"
        block = self._block(kind, _STYLE_MARKS.sub(_unstyled, found.text or ""), items)
        block.text = "\n".join(filter(None, self._lines(block)))
        block.bold |= found.bold
        block.level = found.level or 0
        block.marker = (found.marker or "") if found.ordered else "-"
        return block

    def _lines(self, block: Block) -> Iterator[str]:
        """Breaks a paragraph again where a line ended early, as in an address or a form."""
        rows = [[self._items[at] for at in row] for row in in_rows(self._items, block.items)]
        counts = [len(letters("".join(item.text for item in row))) for row in rows]
        rest = block.text
        if sum(counts) == len(letters(rest)):
            early = block.left + max(0.7 * (block.right - block.left), self._page.width / 4)
            count = 0
            for (row, below), row_count in zip(pairwise(rows), counts, strict=False):
                count += row_count
                if row[-1].x + row[-1].width < early and not below[0].text[:1].islower():
                    line, rest = split_after(rest, count)
                    count -= len(letters(line))
                    yield line
        yield rest

    def _table(self, found: LayoutBlock) -> Iterator[Block]:
        cells = [row for row in [found.header, *(found.rows or ())] if row]
        rows = [[_NOT_TEXT.sub("", cell.text) for cell in row] for row in cells]
        text = " ".join(cell for row in rows for cell in row if cell)
        table = self._block("table", text, found.text_item_indices)
        items = [self._items[at] for at in table.items]
        is_prose = _cuts_lines(rows, items) or _holds_full_lines(table, items)
        if is_prose and self._has_all(found, text):
            yield from self._paragraphs(table.items)
        else:
            table.rows = rows
            table.cell_boxes = [[cell.bbox for cell in row] for row in cells]
            table.bold = _is_bold([self._items[at] for at in self._in_row(cells[0])])
            yield table

    def _paragraphs(self, indexes: list[int]) -> Iterator[Block]:
        """Reads items line by line. A gap or a change of type starts a paragraph."""
        runs: list[list[Block]] = []
        for row in in_rows(self._items, indexes):
            line = self._block("paragraph", spaced([self._items[at] for at in row]), row)
            above = runs[-1][-1] if runs else None
            if above and above.bold == line.bold and _is_next_line(above, line):
                runs[-1].append(line)
            else:
                runs.append([line])
        for run in runs:
            text = join_lines(line.text for line in run)
            yield self._block("paragraph", text, [at for line in run for at in line.items])

    def _block(self, kind: str, text: str, indexes: list[int]) -> Block:
        items = [self._items[at] for at in indexes]
        return Block(
            kind,
            _NOT_TEXT.sub("", text),
            indexes,
            left=min((item.x for item in items), default=0),
            right=max((item.x + item.width for item in items), default=0),
            top=min((item.y for item in items), default=0),
            size=usual_size(items),
            bold=_is_bold(items),
        )

    def _in_row(self, row: list[LayoutCell]) -> list[int]:
        return sorted({at for cell in row for at in self._within(cell.bbox)})

    def _within(self, box: AnnotationRect | None) -> list[int]:
        if box is None:
            return []
        first = bisect(self._by_height, (box.y, 0))
        end = bisect(self._by_height, (box.y + box.height, 0))
        level = (at for _, at in self._by_height[first:end])
        return sorted(at for at in level if box.x - 1 <= self._items[at].x < box.x + box.width)


def _is_next_line(above: Block, line: Block) -> bool:
    same_size = min(above.size, line.size) > 0.85 * max(above.size, line.size)
    return same_size and line.top - above.top < 1.6 * line.size


def _holds_full_lines(table: Block, items: list[TextItem]) -> bool:
    """Whether much of a supposed table's text runs from its one side to the other."""
    wide = (item.text for item in items if item.width > 0.9 * (table.right - table.left))
    lines = (text for text in wide if len(text.split()) >= _WORDS_IN_A_LINE)
    return 4 * sum(map(len, lines)) > len(table.text)


def _cuts_lines(rows: list[list[str]], items: list[TextItem]) -> bool:
    """Whether a supposed table has one column, or has cut lines of prose between two words."""
    filled = [words for row in rows if len(words := [*filter(None, map(str.split, row))]) > 1]
    neighbours = {pair for item in items for pair in pairwise(item.text.split())}
    cut = [
        cells
        for cells in filled
        if sum(map(len, cells)) >= _WORDS_IN_A_LINE
        and cells[1][0].islower()
        and (cells[0][-1], cells[1][0]) in neighbours
    ]
    return 3 * len(cut) >= len(filled)


def _is_bold(items: list[TextItem]) -> bool:
    bold = (item for item in items if _BOLD_FONT.search(item.font_name or ""))
    return sum(len(item.text) for item in bold) > 0.6 * sum(len(item.text) for item in items)


def _unstyled(mark: re.Match[str]) -> str:
    # Without the caret, 10<sup>3</sup> would read as 103.
    return "^" if mark[3] else mark[1] or mark[2] or ""
