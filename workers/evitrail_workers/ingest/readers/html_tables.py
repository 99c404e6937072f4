"""Rewrites HTML tables as plain grids, so that each value stands under its own header."""

from collections import defaultdict
from itertools import pairwise, product

from lxml import etree
from lxml.etree import _Element as Element

from .guards import check_text_length
from .html_tree import HEADINGS, one_line, replace

_MAX_SPAN = 100
_LONG_CELL = 2_000
_GROUPS = ("thead", "tbody", "tfoot")
PARTS = ("table", *_GROUPS, "tr", "td", "th", "caption")


def simplify_tables(root: Element) -> None:
    """Tables that lay out a page become blocks. A table in another's cell becomes a line."""
    grids = []
    for table in list(root.iter("table")):
        rows = _rows(table)
        if _holds_data(table, rows):
            grids.append((table, rows))
        else:
            table.tag = "div"
    length = 0
    for table, rows in reversed(grids):
        grid = _grid(rows, length)
        caption = " ".join(map(one_line, table.iterchildren("caption")))
        if next(table.iterancestors("table"), None) is None:
            length += sum(len(cell) + len(" | ") for row in grid for cell in row)
            _write(table, caption, grid)
        else:
            lines = [caption, *(", ".join(filter(None, row)) for row in grid)]
            replace(table, "div", "; ".join(filter(None, lines)))
    for part in list(root.iter(*PARTS)):
        if part.tag != "table" and next(part.iterancestors("table"), None) is None:
            part.tag = "div"


def holds_only(element: Element, tags: tuple[str, ...]) -> bool:
    texts = [element.text, *(child.tail for child in element)]
    has_loose_text = any(text and not text.isspace() for text in texts)
    return not has_loose_text and all(child.tag in tags for child in element)


def _rows(table: Element) -> list[Element]:
    groups = sorted(table.iterchildren("tr", *_GROUPS), key=lambda group: group.tag == "tfoot")
    return [row for group in groups for row in ([group] if group.tag == "tr" else group)]


def _holds_data(table: Element, rows: list[Element]) -> bool:
    is_well_formed = (
        holds_only(table, ("caption", "tr", *_GROUPS))
        and all(holds_only(group, ("tr",)) for group in table.iterchildren(*_GROUPS))
        and all(holds_only(row, ("td", "th")) for row in rows)
    )
    if not is_well_formed or table.get("role") == "presentation":
        return False
    has_header = any(cell.tag == "th" for row in rows for cell in row)
    if not has_header and not any(map(_has_two, rows)):
        # A box around some text, or a column of them, as mail is laid out.
        return False
    widest = max(map(len, rows), default=0)
    is_grid = len(rows) > 1 and widest > 1
    if is_grid and all(cell.tag == "th" for cell in rows[0]):
        return True
    if next(table.iterdescendants("pre", "h1", "h2"), None) is not None:
        return False
    inner = list(table.iterdescendants("table", *HEADINGS))
    if not is_grid or any(_opens_a_section(element) for element in inner):
        return not inner
    return not inner or all(len(one_line(cell)) < _LONG_CELL for row in rows for cell in row)


def _has_two(row: Element) -> bool:
    """A picture or a tick box fills a cell too."""
    return sum(bool(len(cell) or (cell.text or "").strip()) for cell in row) > 1


def _opens_a_section(element: Element) -> bool:
    is_followed = element.getnext() is not None or bool((element.tail or "").strip())
    return element.tag in HEADINGS and is_followed


def _grid(rows: list[Element], length: int) -> list[list[str]]:
    """A cell that spans rows is repeated in each, so that any row can be read alone."""
    header_rows = _count_header_rows(rows)
    cells: defaultdict[int, dict[int, str]] = defaultdict(dict)
    spanned = length
    for index, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in cells[index]:
                column += 1
            text = one_line(cell)
            downs = _span(cell, "rowspan")
            acrosses = _span(cell, "colspan")
            is_group = index < header_rows - 1
            # Spans multiply a cell, so the limit can't wait until the text is written.
            spanned += len(downs) * (len(text) + len(acrosses) * len(" | "))
            spanned += len(text) * len(acrosses) if is_group else 0
            check_text_length(spanned)
            for down, across in product(downs, acrosses):
                cells[index + down][column + across] = text if is_group or not across else ""
    filled = [index for index in range(len(rows)) if any(cells[index].values())]
    width = max((max(cells[index]) + 1 for index in filled), default=0)
    check_text_length(length + len(filled) * width * len(" | "))
    grid = [[cells[index].get(column, "") for column in range(width)] for index in filled]
    header = grid[: sum(index < header_rows for index in filled)]
    names = [" ".join(dict.fromkeys(filter(None, column))) for column in zip(*header, strict=True)]
    return [names, *grid[len(header) :]] if header else grid


def _count_header_rows(rows: list[Element]) -> int:
    """Rows of headers go on for as long as one groups the columns of the next."""
    count = 1
    for above, row in pairwise(rows[:-1]):
        is_header = row.getparent().tag == "thead" or all(cell.tag == "th" for cell in row)
        if not is_header or not any(cell.get("colspan", "1") != "1" for cell in above):
            break
        count += 1
    return count


def _span(cell: Element, attribute: str) -> range:
    written = cell.get(attribute, "")[:9]
    return range(min(int(written), _MAX_SPAN) or 1 if written.isdecimal() else 1)


def _write(element: Element, caption: str, grid: list[list[str]]) -> None:
    replace(element, "div")
    etree.SubElement(element, "p").text = caption
    table = etree.SubElement(element, "table")
    for index, cells in enumerate(grid):
        row = etree.SubElement(table, "tr")
        for text in cells:
            etree.SubElement(row, "td" if index else "th").text = text
