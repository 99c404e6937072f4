"""Divides a passage into pieces, and finds the heading, term or lead-in that governs each.

It reads layout alone, so it serves any markup. When in doubt it makes a piece larger.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from evitrail_workers.text.sentences import sentence_spans


class PieceKind(IntEnum):
    """At one indentation, a piece governs the pieces of later kinds that follow it."""

    HEADING = 0
    # Stands alone and is no sentence: a term, a signature, a title.
    TERM = 1
    # A question, a table's header, or what introduces a list or an example.
    LEAD_IN = 2
    # An item of a list, or a row of a table.
    ITEM = 3
    # A sentence that opens with its term.
    DEFINITION = 4
    SENTENCE = 5
    CODE = 6


@dataclass
class Piece:
    start: int
    end: int
    kind: PieceKind
    # Compared with another's, the lower governs.
    level: tuple[int, int]
    # The place of the piece that governs this one.
    parent: int | None = None


_FENCE = re.compile(r"[ \t]*+(?:```|~~~)")
_CODE_LINE = re.compile(
    r"[;{}(\[]$|\):$| [-+:]?= |^\s*+(?:def|return|import|(?:else|try)(?=:))\b|^\s*+[\w.]++\(.*\)$"
)
_SIGNATURE = re.compile(
    r"\s*+(?:(?:async|pub|public|private|protected|static|export|default) ){0,4}"
    r"(?:def|class|fn|func|function|impl|struct|interface) (?:\w++ ?[(:{<]|\()"
    r"|[ \t]*+(?!(?:if|else|for|while|switch|catch)\b)\w[\w:<>*&, ]{0,120}\(.*\{$"
)
_HEADING = re.compile(r"(#{1,6})[ \t]")
_MARKER = r"(?:[-*+•]|\(?\d{1,3}(?:\.\d{1,3}){0,4}[.)]|\(?[a-z]\))"
# As `--help` lists one: indented, and with its description beside it or further in below it.
_OPTION = re.compile(r"(?<=[ \t]{2})--?\w(?:[^\n]{0,80}?  |[^\n]{0,80}\n {8})")
# A term of a definition list, with its description below it.
_TERM_AND_COLON = re.compile(r"(?<![^\n])[^\n]{1,200}\n: ")
_ITEM = re.compile(rf"{_MARKER}[ \t]|\|")
_ONLY_MARKER = re.compile(_MARKER)
_OPENS_WITH_TERM = re.compile(r"[^\n]{1,80}?(?::\s|：| [-–—] |\t)|[*_`]|[^\n]{1,50}\n")
_STOPS = tuple(".!?。！？।؟")
_CLOSERS = "\"'”’)]*_」』"


def pieces_of(text: str) -> list[Piece]:
    """Pieces that tile the text. A sentence, a row and a block of code are never divided."""
    pieces: list[Piece] = []
    for start, end, is_code in _stretches(text):
        if is_code:
            pieces.append(_piece(start, end, PieceKind.CODE, 0))
        else:
            pieces += _prose(text, start, end)
    _link(pieces)
    return pieces


def orphans(text: str, pieces: list[Piece]) -> int:
    """Of a text that continues another, how many first pieces belong to a term or signature there.

    They are the rest of a definition in code, or what precedes the first term of a list.
    """
    first = pieces[0]
    if first.kind == PieceKind.HEADING:
        return 0
    if first.kind == PieceKind.CODE and not _FENCE.match(text):
        line, _, rest = text[: first.end].partition("\n")
        is_body = "\n " in f"\n{rest}" or "\n\t" in f"\n{rest}"
        return int(is_body and not _SIGNATURE.match(line.rstrip()) and not line.startswith("@"))
    # A last line with no full stop is more often a sign-off than a term.
    return next((at for at, piece in enumerate(pieces[:-1]) if piece.kind == PieceKind.TERM), 0)


def is_entry(text: str, piece: Piece) -> bool:
    """Whether a piece opens with a term of its own, and so continues nothing."""
    return any(each.match(text, piece.start, piece.end) for each in (_OPTION, _TERM_AND_COLON))


def is_finished(text: str) -> bool:
    """Whether it ends as a sentence does."""
    bare = text.rstrip().rstrip(_CLOSERS)
    return bare.endswith(_STOPS) and not bare.endswith("...")


def _stretches(text: str) -> Iterator[tuple[int, int, bool]]:
    """Each block of code, and the prose between them."""
    prose_from = 0
    for start, end in _blocks(text):
        if _is_code(text[start:end]):
            if prose_from < start:
                yield prose_from, start, False
            yield start, end, True
            prose_from = end
    if prose_from < len(text) or not text:
        yield prose_from, len(text), False


def _is_code(block: str) -> bool:
    lines = [line.rstrip() for line in block.split("\n") if line.strip()]
    if _FENCE.match(block) or any(map(_SIGNATURE.match, lines)):
        return True
    if len(_OPTION.findall(block)) > 1:
        return False
    is_comment = len(lines) > 1 and all(line.startswith(("# ", "//")) for line in lines[:2])
    marked = sum(bool(_CODE_LINE.search(line)) for line in lines if not is_finished(line))
    return is_comment or 4 * marked >= max(1, len(lines))


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    """A block starts at the margin after a blank line, and holds all that is indented under it."""
    start = at = 0
    may_start = is_fenced = False
    for line in text.splitlines(keepends=True):
        is_fence = bool(_FENCE.match(line))
        at_margin = not line[0].isspace() and line[0] not in ")]}"
        if at > start and at_margin and not is_fenced and (may_start or is_fence):
            yield start, at
            start = at
        is_fenced ^= is_fence
        may_start = is_fence or (line.isspace() and at > start)
        at += len(line)
    yield start, len(text)


def _prose(text: str, start: int, end: int) -> Iterator[Piece]:
    indent = 0
    was_row = False
    for first, last in _sentences(text, start, end):
        words = text[first:last].strip()
        margin = _margin(text, first)
        kind = _kind(words, opens_line=margin is not None)
        if margin and _OPTION.match(text, first):
            kind = PieceKind.DEFINITION
            # It belongs to no sentence above it, however far in it is aligned.
            margin = 0
        is_row = words.startswith("|")
        if margin is not None:
            indent = margin
        if kind == PieceKind.HEADING:
            yield Piece(first, last, kind, (-1, len(words) - len(words.lstrip("#"))))
        else:
            yield _piece(first, last, PieceKind.LEAD_IN if is_row and not was_row else kind, indent)
        # The rest of an item's line belongs to the item.
        indent += kind == PieceKind.ITEM
        was_row = is_row


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A line's end divides the text only where the sentence, term or row ends too."""
    spans = [(start + first, start + last) for first, last in sentence_spans(text[start:end])]
    opening = start
    for (first, last), (_, after) in pairwise(spans):
        if _is_boundary(text, opening, first, last, after):
            yield opening, last
            opening = last
    yield opening, end


def _is_boundary(text: str, opening: int, first: int, last: int, after: int) -> bool:
    """Between the spans that meet at `last`, in a piece that starts at `opening`."""
    before = text[first:last]
    following = text[last:after]
    starts_line = _margin(text, last) is not None
    if before.isspace() or (_ONLY_MARKER.fullmatch(before.strip()) and not starts_line):
        return False
    if text[opening] == "|" or _HEADING.match(text, opening):
        return starts_line
    if is_finished(before):
        return True
    if _ITEM.match(following) or _HEADING.match(following) or _OPTION.match(text, last):
        return True
    is_set_off = before.count("\n") > 1 or before.rstrip().endswith(":")
    if text[opening] in "-*•" and _ITEM.match(text, opening):
        return is_set_off
    # Several terms in a row share one description, and an example stays with its lead-in.
    is_term_next = not is_finished(following) and following.count("\n") > 1
    return is_set_off and not is_term_next


def _margin(text: str, at: int) -> int | None:
    """The indentation before this place, or None if it is not a line's first."""
    first = at
    while first and text[first - 1] in " \t":
        first -= 1
    return len(text[first:at].expandtabs()) if not first or text[first - 1] == "\n" else None


def _kind(words: str, *, opens_line: bool) -> PieceKind:
    if opens_line and _HEADING.match(words):
        return PieceKind.HEADING
    if opens_line and _ITEM.match(words):
        return PieceKind.ITEM
    if words.endswith(("?", "？", ":", "：")) and not words.endswith("::"):
        return PieceKind.LEAD_IN
    if not is_finished(words):
        is_example = ":\n" in words.replace("::", "")
        is_table = "\n" in words and " | " in words
        return (
            PieceKind.TERM if opens_line and not is_example and not is_table else PieceKind.LEAD_IN
        )
    return PieceKind.DEFINITION if _OPENS_WITH_TERM.match(words) else PieceKind.SENTENCE


def _piece(start: int, end: int, kind: PieceKind, indent: int) -> Piece:
    return Piece(start, end, kind, (indent, min(kind, PieceKind.SENTENCE)))


def _link(pieces: list[Piece]) -> None:
    """Each piece's parent is the nearest one before it that is of a lower level."""
    governing: list[int] = []
    for at, piece in enumerate(pieces):
        opens_list = piece.kind == PieceKind.ITEM and governing
        if opens_list and not any(pieces[each].kind == PieceKind.ITEM for each in governing):
            # Whatever stands before a list introduces it.
            before = pieces[at - 1]
            before.level = min(before.level, (piece.level[0], PieceKind.LEAD_IN))
        while governing and pieces[governing[-1]].level >= piece.level:
            governing.pop()
        piece.parent = governing[-1] if governing else None
        governing.append(at)
