"""Finds the headings of Markdown, reStructuredText and AsciiDoc, and leaves the text as it is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# What may stand before a fence, which may be in a list's item or a term's description.
FENCE_MARGIN = r"[ \t]*+(?:(?:[-*+:]|\d{1,3}[.)])[ ]++)?"
# It ends at a fence, in which `<!--` may be code.
COMMENT = r"[ ]{0,3}(?P<head><!--)(?:(?!-->|<!--|```)[^\f])*+(?P<foot>-->)"
_MARKDOWN = re.compile(
    r"(?P<page>\f)"
    rf"|(?:^|(?<=\f))(?:{FENCE_MARGIN}(?P<fence>`{{3,}}+(?![^`\n]*+`)|~{{3,}})(?P<info>[ \t]*+\S)?"
    rf"|{COMMENT}"
    r"|[ ]{0,3}(?P<hashes>#{1,6})[ \t]+(?P<title>[^\s][^\n\f]{0,300})(?=\n|\f|\Z)"
    r"|(?:\A|(?<=\A\n)|(?<=\n\n))(?P<underlined>[\w`\[][^\n\f]{0,300})\n"
    r"(?P<rule>={2,}|-{2,})[ \t\r]*$)",
    re.MULTILINE,
)
_BLANK_LINE_BEFORE = re.compile(r"\n\r?\n\Z")
_BLANK_LINE_AFTER = re.compile(r"\r?\n\r?\n")

_PUNCTUATION = r"[!-/:-@\[-`{-~]"
_RST = re.compile(
    rf"^(?:(?P<over>(?P<o>{_PUNCTUATION})(?P=o)++)[ \r]*+\n[ ]*+)?"
    rf"(?P<title>\S.{{0,300}}+)\n(?P<under>(?P<u>{_PUNCTUATION})(?P=u)++)[ \r]*+$",
    re.MULTILINE,
)
# docutils takes a shorter underline than its title for text, unless it has this many marks.
_RST_UNDERLINE = 4

_ASCIIDOC = re.compile(
    r"^(?:(?P<delimiter>-{4,}+|\.{4,}+|/{4,}+|\+{4,}+|```)(?:(?<=`)\w*+)?[ \r]*+$"
    r"|(?P<marks>={1,6}+|#{1,6}+)[ \t]++(?P<title>\S.{0,300}+)$"
    r"|(?P<underlined>\w.{0,300}+)\n(?P<rule>(?P<r>[=~^+-])(?P=r)++)[ \r]*+$)",
    re.MULTILINE,
)
_ASCIIDOC_RULES = "=-~^+"


class Mark(NamedTuple):
    """A heading, or with level 0 a page break."""

    start: int
    end: int
    level: int
    title: str = ""


def markdown_marks(text: str, *, is_paged: bool, is_certain: bool) -> Iterator[Mark]:
    """Page breaks, and the headings that stand outside code fences and comments."""
    fence = None
    for mark in _MARKDOWN.finditer(text):
        if mark["page"]:
            if is_paged:
                yield Mark(*mark.span(), level=0)
        elif mark["fence"]:
            if fence is None:
                fence = mark["fence"]
            elif mark["fence"].startswith(fence) and not mark["info"]:
                fence = None
        elif mark["head"]:
            continue
        elif fence is None and (is_certain or _stands_alone(text, mark)):
            yield _markdown_heading(mark)


def rst_headings(text: str) -> Iterator[Mark]:
    """A style of underline gets its level when it first appears."""
    levels: dict[tuple[str, bool], int] = {}
    previous_end = 0
    for found in _RST.finditer(text):
        title = found["title"].strip()
        is_set_off = _follows_blank_line(text, found.start()) or found.start() == previous_end + 1
        is_underlined = len(found["under"]) >= min(len(title), _RST_UNDERLINE)
        is_text = any(map(str.isalnum, title))
        if is_set_off and is_underlined and is_text and found["o"] in (None, found["u"]):
            level = levels.setdefault((found["u"], bool(found["over"])), len(levels) + 1)
            previous_end = found.end()
            yield Mark(*found.span(), level, title)


def asciidoc_headings(text: str) -> Iterator[Mark]:
    """Of both forms, outside listings, literal blocks and comments."""
    delimiter = None
    at = 0
    while found := _ASCIIDOC.search(text, at):
        at = found.end()
        if found["delimiter"]:
            if delimiter in (None, found["delimiter"]):
                delimiter = None if delimiter else found["delimiter"]
        elif found["marks"]:
            if delimiter is None:
                title = found["title"].strip().removesuffix(f" {found['marks']}")
                yield Mark(*found.span(), len(found["marks"]), title)
        elif delimiter is None and abs(len(found["underlined"].strip()) - len(found["rule"])) <= 1:
            level = _ASCIIDOC_RULES.index(found["r"]) + 1
            yield Mark(*found.span(), level, found["underlined"].strip())
        else:
            # The rule may open or close a block.
            at = found.start("rule")


def _follows_blank_line(text: str, at: int) -> bool:
    """Or follows nothing. `at` is the start of a line."""
    return not text[text.rfind("\n", 0, max(0, at - 1)) + 1 : at].strip()


def _stands_alone(text: str, mark: re.Match[str]) -> bool:
    """In text of unknown markup, only blank lines tell a heading from a comment in code."""
    before = text[max(0, mark.start() - 3) : mark.start()]
    is_set_off = not before or _BLANK_LINE_BEFORE.search(before)
    return bool(is_set_off and _BLANK_LINE_AFTER.match(text, mark.end()))


def _markdown_heading(mark: re.Match[str]) -> Mark:
    if mark["hashes"]:
        title = re.sub(r"\s#+$", "", mark["title"].strip()).strip()
        return Mark(*mark.span(), len(mark["hashes"]), title)
    return Mark(*mark.span(), 1 if mark["rule"][0] == "=" else 2, mark["underlined"].strip())
