"""Finds what loses its meaning when it is cut: tables, fences, comments, and descriptions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evitrail_workers.ingest.headings import COMMENT, FENCE_MARGIN
from evitrail_workers.ingest.outline import Syntax

_ROW = r"(?=[^|\n]*+\|).*+"
_INDENTED = r"(?:\n++[ \t].*+)"
_PARAGRAPH = r"(?:\n[ \t]*+\S.*+)"
_AFTER_BLANK = r"(?:\A|(?<=\n\n))"
_TERM = r"[^\s#:|].{0,200}+"

# Each pattern has a `head`, which the rest can't be understood without.
_PIPE_TABLE = rf"^(?P<head>{_ROW}\n(?=[^-\n]*+-)(?=[^|\n]*+\|)[ \t|:-]++\r?$)(?:\n{_ROW})*+"
_GRID_TABLE = (
    r"^(?P<head>[ ]*+\+-[-+]++\n(?:[ ]*+\|.*+\n){1,5}+[ ]*+\+=[=+]++$)(?:\n[ ]*+[|+].*+)*+"
)
_ASCIIDOC_TABLE = r"^(?P<head>\|={3,}+[ ]*+\n++\|.*+)(?:\n(?!\|===).*+)*+(?:\n.*+)?"
_COLON_TERM = (
    rf"^(?P<head>(?:{_TERM}\n){{0,3}}{_TERM})\n\n?:[ \t].*+(?:\n\n?:[ \t].*+|{_INDENTED})*+"
)
_NESTED_TERM = (
    rf"^(?P<head>(?P<margin>[ ]{{2,12}}+){_TERM})\n(?P=margin):[ \t].*+"
    r"(?:\n++(?P=margin)(?:[ \t]|: ).*+)*+"
)
_MARKED_TERM = (
    rf"{_AFTER_BLANK}(?P<head>\*\*{_TERM}(?<=\*\*)|`{_TERM}(?<=`))"
    r"\n\n?(?![ \t]*+(?:[#|]|```|~~~))\S.*+(?:\n(?![ \t]*+(?:[#|]|```|~~~))[ \t]*+\S.*+)*+"
)
_ASCIIDOC_TERM = rf"^(?P<head>(?:{_TERM}(?<=::)\n){{0,3}}{_TERM}(?<=::))\n?{_PARAGRAPH}++"
_INDENTED_TERM = rf"{_AFTER_BLANK}(?P<head>{_TERM}(?<![.!?]))(?=\n\n?[ \t]++\S){_INDENTED}++"

_TABLES = {
    "rst": (_GRID_TABLE,),
    "asciidoc": (_ASCIIDOC_TABLE,),
    "plain": (_GRID_TABLE, _PIPE_TABLE),
}
_TERMS = {
    "rst": (_INDENTED_TERM,),
    "asciidoc": (_ASCIIDOC_TERM,),
    "plain": (_ASCIIDOC_TERM, _INDENTED_TERM),
    "unknown": (_COLON_TERM,),
}
_BACKTICKS = r"`{3,}+(?![^`\n]*+`)"
# Elsewhere a row of tildes underlines a heading.
_FENCES = {
    "rst": _BACKTICKS,
    "asciidoc": rf"{_BACKTICKS}|(?<![^\n])(?:----|\.\.\.\.)$",
    "plain": _BACKTICKS,
}
# Of a longer head, only the start is repeated.
_LONGEST_HEAD = 2_000


class Block(NamedTuple):
    """Its head and its foot, which may be empty, are shown with any part of it."""

    start: int
    end: int
    head_end: int
    foot_start: int
    is_cut_at_lines: bool = True


def blocks_of(text: str, syntax: Syntax) -> list[Block]:
    """In order. Only a description or a comment holds other blocks."""
    # A block may open a page.
    text = text.replace("\f", "\n")
    fences = list(_fences(text, syntax))
    tables = _matching(text, _TABLES.get(syntax, (_PIPE_TABLE,)), fences)
    terms = _matching(text, _TERMS.get(syntax, (_COLON_TERM, _NESTED_TERM, _MARKED_TERM)), fences)
    comments = _matching(text, (f"^{COMMENT}",) if syntax == "markdown" else (), fences)
    prose = (each._replace(is_cut_at_lines=False) for each in (*terms, *comments))
    return sorted([*fences, *tables, *prose])


def _fences(text: str, syntax: Syntax) -> Iterator[Block]:
    marks = _FENCES.get(syntax, rf"{_BACKTICKS}|~{{3,}}+")
    opening = None
    for line in re.finditer(rf"^{FENCE_MARGIN}({marks})(.*+)", text, re.MULTILINE):
        if opening is None:
            opening = line
        elif line[1].startswith(opening[1]) and not line[2].strip():
            if max(len(opening[0]), len(line[0])) <= _LONGEST_HEAD:
                yield Block(opening.start(), line.end(), opening.end() + 1, line.start() - 1)
            opening = None


def _matching(text: str, patterns: tuple[str, ...], fences: list[Block]) -> Iterator[Block]:
    """The matches that start outside code fences."""
    for pattern in patterns:
        ahead = iter(fences)
        fence = next(ahead, None)
        for found in re.finditer(pattern, text, re.MULTILINE):
            start, end = found.span()
            while fence and fence.end <= start:
                fence = next(ahead, None)
            if not fence or start < fence.start:
                head_end = min(found.end("head") + 1, end, start + _LONGEST_HEAD)
                foot_start = found.start("foot") if "foot" in found.re.groupindex else end
                yield Block(start, end, head_end, foot_start)
