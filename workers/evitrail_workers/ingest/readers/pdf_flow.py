"""Mends what columns and page breaks do to a PDF's order of reading, sentences and tables."""

from itertools import groupby, pairwise

import regex

from .pdf_blocks import Block, Page, join_lines

# No sentence ends so.
_OPEN_END = regex.compile(r"(?r)(?:,|\s(?:an?|and|by|for|from|in|of|or|the|to|with))\Z")
# Chinese and Japanese break a line anywhere, even inside a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー、，]"
_LINE_BREAK = regex.compile(rf"(?<={_UNSPACED}) (?={_UNSPACED})")
_COLUMN_CHARACTERS = 200
_INDENT = 10


def order_columns(page: Page) -> None:
    """Reads all of a left column first. Gaps that line up across two can pass for their end."""

    def spans_both(block: Block) -> bool:
        return block.left < page.width / 2 < block.right

    ordered: list[Block] = []
    for is_wide, group in groupby(page.blocks, spans_both):
        blocks = list(group)
        left = [block for block in blocks if block.left < page.width / 2]
        right = [block for block in blocks if block.left >= page.width / 2]
        in_columns = not is_wide and _is_column(left, page) and _is_column(right, page)
        ordered += [*left, *right] if in_columns else blocks
    page.blocks = ordered


def _is_column(blocks: list[Block], page: Page) -> bool:
    prose = (block for block in blocks if block.kind in ("paragraph", "list_item"))
    wide = (block for block in prose if block.right - block.left > page.width * 0.3)
    return any(len(block.text) > _COLUMN_CHARACTERS for block in wide)


def join_sentences(page: Page) -> None:
    """Joins the paragraphs that an indent, a change of font or a new column has cut in two."""
    runs: list[list[Block]] = []
    for block in page.blocks:
        if runs and _goes_on(runs[-1][-1], block):
            runs[-1].append(block)
        else:
            runs.append([block])
    for run in runs:
        run[0].text = join_lines(part.text for part in run)
        if run[0].kind in ("paragraph", "list_item"):
            run[0].text = _LINE_BREAK.sub("", run[0].text)
    page.blocks = [run[0] for run in runs]


def _goes_on(before: Block, block: Block) -> bool:
    is_open = before.kind in ("paragraph", "list_item") and not before.text.endswith((".", ":"))
    # What is left of a line after its heading has no size.
    is_long = len(before.text) > 40 or not before.size
    # Smaller type is a footnote.
    is_alike = block.size == before.size
    is_cut = block.text[:1].islower() or (is_alike and bool(_OPEN_END.match(before.text)))
    return is_open and is_long and block.kind == "paragraph" and is_cut


def repeat_headers(pages: list[Page]) -> None:
    """Gives its header to the part of a table that goes on after a break."""
    blocks = (block for page in pages for block in page.blocks)
    for before, table in pairwise(blocks):
        if before.rows and table.rows and before.bold and not table.bold:
            header = before.rows[0]
            if len(header) == len(table.rows[0]) and abs(before.left - table.left) < _INDENT:
                table.rows.insert(0, header)
                table.bold = True
