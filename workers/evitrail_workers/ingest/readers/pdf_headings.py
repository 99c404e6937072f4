"""Settles which of a PDF's blocks are headings, and their levels, from its outline and its type."""

import re
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from .pdf_blocks import Block, Page, letters, split_after

_SECTION_NUMBER = re.compile(
    r"(?:(?i:chapter|section|part|appendix) )?(?:\d++|[IVX]++\b|[A-Z]\b)((?:\.\d++)*+)[.:)]? ++"
)
_PAGE_BOOKMARK = re.compile(r"(?:page|slide|sheet|folie|seite)?\d*|.*pdf")
_CAPTION = re.compile(r"(?:fig(?:ure|\.)|table|listing) ?[\dIVX]", re.IGNORECASE)
_RUN_IN_TITLE = re.compile(r"(\d++(?:\.\d++)++\.? [^.?]{2,100}+[.?]++) (.+)", re.DOTALL)
_MAX_CHARACTERS = 250
_FULL_LINE = 60
_MAX_ENTRIES_A_PAGE = 100
_MAX_LINES = 5
_SHORT_LINE = 100
_LARGE = 1.2


class OutlineEntry(NamedTuple):
    title: str
    level: int
    page: int
    top: float | None
    """How far down the page it points."""


def mark_headings(pages: list[Page], outline: list[OutlineEntry], body_size: float) -> None:
    entry_counts = [0] * len(pages)
    for entry in outline:
        entry_counts[entry.page] += 1
        if entry_counts[entry.page] <= _MAX_ENTRIES_A_PAGE:
            for title in (entry.title, _unnumbered(entry.title)):
                _gather(letters(title), pages[entry.page].blocks)
            _place(entry, pages[entry.page].blocks)
    for page in pages:
        for block, following in zip_longest(page.blocks, page.blocks[1:]):
            if not block.in_outline:
                _judge(block, following, page, body_size)
        pairs = zip_longest(page.blocks, page.blocks[1:])
        page.blocks = [part for pair in pairs for part in _parted(*pair, body_size)]


def _runs_on(block: Block, following: Block | None) -> bool:
    """Whether it is the first line of a paragraph, which may open with a title in bold."""
    is_open = len(block.text) > _FULL_LINE and not block.text.endswith(tuple(".?:"))
    below = following.text if following and following.kind == "paragraph" else ""
    return is_open and below[:1].islower()


def _parted(block: Block, following: Block | None, body_size: float) -> list[Block]:
    """Of a paragraph's first line, only a numbered title is a heading."""
    is_doubtful = block.kind == "heading" and block.size < body_size * _LARGE
    if block.in_outline or not (is_doubtful and _runs_on(block, following)):
        return [block]
    line = replace(block, kind="paragraph", bold=False)
    if found := _RUN_IN_TITLE.fullmatch(block.text):
        return [replace(block, text=found[1]), replace(line, text=found[2], size=0)]
    return [line]


def _judge(block: Block, following: Block | None, page: Page, body_size: float) -> None:
    opens_prose = following is not None and following.kind == "paragraph"
    if block.kind == "list_item" and block.marker != "-" and opens_prose:
        line = replace(block, kind="paragraph", text=f"{block.marker} {block.text}")
        if _looks_like_heading(line, body_size):
            block.kind = "heading"
            block.text = line.text
    elif page.scanned and block.kind == "paragraph":
        if following and opens_prose and _stands_alone(block.text, following.text):
            block.kind = "heading"
    elif block.kind in ("heading", "paragraph"):
        block.kind = "heading" if _looks_like_heading(block, body_size) else "paragraph"


def _stands_alone(line: str, following: str) -> bool:
    """OCR tells neither weight nor exact size, so a scan's heading is a short line above prose."""
    is_phrase = _unnumbered(line)[:1].isupper() and not line.endswith(tuple(".,:;"))
    is_short = len(line) < _SHORT_LINE and len(line) < len(following) / 2
    return is_phrase and is_short and following[0].isupper() and not _CAPTION.match(line)


def _gather(title: str, blocks: list[Block]) -> None:
    """Joins the blocks over which a title has wrapped."""
    for at, block in enumerate(blocks):
        words = letters(_unnumbered(block.text[:_MAX_CHARACTERS]))
        if block.in_outline or not words or words == title or not title.startswith(words):
            continue
        for end, following in enumerate(blocks[at + 1 : at + _MAX_LINES], at + 2):
            words += letters(following.text[:_MAX_CHARACTERS])
            if following.in_outline or len(following.rows) > 1:
                break
            if words.startswith(title):
                text = " ".join(part.text for part in blocks[at:end])
                items = [item for part in blocks[at:end] for item in part.items]
                blocks[at:end] = [replace(block, text=text, items=items, bold=False)]
                return


def _place(entry: OutlineEntry, blocks: list[Block]) -> None:
    """Makes a heading of the entry's words on its page, or adds them where it points."""
    found = [
        (length < len(letters(block.text)), abs(block.top - (entry.top or 0)), at, length)
        for at, (block, following) in enumerate(zip_longest(blocks, blocks[1:]))
        if not block.in_outline and (length := _title_length(entry, block, following))
    ]
    if found:
        *_, at, length = min(found)
        block = blocks[at]
        title, rest = split_after(block.text, length)
        if block.kind == "list_item" and block.marker != "-":
            title = f"{block.marker} {title}"
        heading = replace(block, kind="heading", text=title, level=entry.level, in_outline=True)
        body = [replace(block, kind="paragraph", text=rest, bold=False, size=0)] if rest else []
        blocks[at : at + 1] = [heading, *body]
    elif blocks and not _PAGE_BOOKMARK.fullmatch(letters(entry.title)):
        below = (at for at, block in enumerate(blocks) if block.top >= (entry.top or 0) - 5)
        at = next(below, len(blocks))
        while at < len(blocks) and blocks[at].in_outline:
            at += 1
        if at < len(blocks) and blocks[at].kind == "heading":  # Worded otherwise on the page.
            blocks[at] = replace(blocks[at], level=entry.level, in_outline=True)
        else:
            blocks.insert(at, Block("heading", entry.title, level=entry.level, in_outline=True))


def _title_length(entry: OutlineEntry, block: Block, following: Block | None) -> int:
    """How many of the block's first letters are the entry's title, numbered or not."""
    if len(block.rows) > 1:
        return 0
    start = block.text[: 2 * _MAX_CHARACTERS]
    for title in (letters(entry.title), letters(_unnumbered(entry.title))):
        for text in (start, _unnumbered(start)):
            if not title or not letters(text).startswith(title):
                continue
            words, rest = split_after(text, len(title))
            is_title = block.kind == "heading" and len(block.text) <= _MAX_CHARACTERS and block.bold
            if is_title and not _runs_on(block, following):
                return len(letters(start))
            # A sentence may open with the same words, and then goes on in lower case.
            if letters(words) == title and (is_title or not rest[:1].islower()):
                return len(letters(start)) - len(letters(rest))
    return 0


def _unnumbered(title: str) -> str:
    number = _SECTION_NUMBER.match(title)
    return title[number.end() :] if number else title


def _looks_like_heading(block: Block, body_size: float) -> bool:
    text = block.text.strip()
    if len(text) > _MAX_CHARACTERS or text.endswith((",", ";")) or _CAPTION.match(text):
        return False
    if sum(map(str.isalpha, text)) < 2 or "@" in text:
        return False
    if block.size >= body_size * _LARGE:
        return block.kind == "heading" or (len(text) < _SHORT_LINE and not text.endswith("."))
    is_numbered = bool(_SECTION_NUMBER.match(text)) and not text.startswith(("A ", "I "))
    if block.kind != "heading":
        is_set_off = is_numbered or text.isupper() or text.startswith("Appendix")
        return block.bold and is_set_off and len(text) < _SHORT_LINE and not text.endswith(".")
    is_larger = block.size > body_size + 0.5
    return is_larger or text.isupper() or is_numbered or (block.bold and not text[0].islower())


def set_levels(pages: list[Page]) -> None:
    """The outline's levels hold. Other headings rank by size, then by the depth of their number."""
    headings = [block for page in pages for block in page.blocks if block.kind == "heading"]
    outline_levels: dict[tuple[float, int], int] = {}
    for block in headings:
        if block.in_outline and block.size:
            outline_levels.setdefault(_rank(block), block.level)
    outline_level = 0
    open_ranks: list[tuple[float, int]] = []
    for block in headings:
        rank = _rank(block)
        if block.in_outline or rank in outline_levels:
            outline_level = block.level if block.in_outline else outline_levels[rank]
            open_ranks.clear()
        else:
            while open_ranks and open_ranks[-1] >= rank:
                open_ranks.pop()
            open_ranks.append(rank)
        block.level = outline_level + len(open_ranks)


def _rank(heading: Block) -> tuple[float, int]:
    number = _SECTION_NUMBER.match(heading.text)
    return -heading.size, number[1].count(".") if number else 9
