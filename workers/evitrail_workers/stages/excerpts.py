"""Cuts a passage down without changing what it says.

An excerpt holds what governs each of its pieces. It skips text only after a heading, or before a
piece that opens an entry of its own, so no sentence lands beside another's subject.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from evitrail_workers.text.structure import (
    Piece,
    PieceKind,
    is_entry,
    is_finished,
    orphans,
    pieces_of,
)

Spans = list[tuple[int, int]]

_QUALIFIES = r"However|But|Except|Unless|Otherwise|Instead|Yet|Only"
_QUALIFIES_PREVIOUS = re.compile(rf"(?:{_QUALIFIES})\b")
_REFERS_BACK = re.compile(
    rf"[a-z]|(?:{_QUALIFIES}|Its?|Th(?:is|at|ese|ose|ey|eir|en|us|erefore)|S?[Hh]e|His|Her|Such"
    r"|Both|So|And|Or|Also|If (?:so|not|it|this|that|they)|In (?:this|that|which)|For example)\b"
)
# Bounds the work on a huge passage.
_MOST_TRIES = 40
# Written prose seldom goes on for so many characters with no punctuation.
_RUN_ON = 300
_PUNCTUATION = re.compile(r"[.,;:!?|。，、；]")
_FEW_WORDS = re.compile(r".{1,32}(?:\s|\Z)|.{32}", re.DOTALL)
_CLOSING_FENCE = re.compile(r"\n[ \t]*+(?:```++|~~~++)(?=\s*+\Z)")


class Excerpts:
    def __init__(self, text: str, *, is_detached: bool) -> None:
        """`is_detached` says that the document has text before this, which the reader won't see."""
        self._text = text
        self._pieces = pieces_of(text)
        self._orphans = orphans(text, self._pieces) if is_detached else 0
        parts = [_parts(text, piece) for piece in self._pieces]
        # What callers score and choose, and the place of the whole piece that each is of.
        self.pieces = [part for each in parts for part in each]
        self._owners = [at for at, each in enumerate(parts) for _ in each]

    def holding(self, wanted: Iterable[int]) -> Spans:
        """The smallest excerpt with the pieces at these places, or all where there is none."""
        places = [self._owners[at] for at in wanted]
        if any(at < self._orphans for at in places):
            return [(0, len(self._text))]
        return self._spans(self._completed(places))

    def within(self, room: int, part_scores: Sequence[float]) -> Spans:
        """The best pieces that fit so many characters, and then what lies next to them."""
        scores = [0.0] * len(self._pieces)
        for owner, score in zip(self._owners, part_scores, strict=True):
            scores[owner] = max(scores[owner], score)
        best = scores.index(max(scores))
        if best < self._orphans:
            return []
        places = sorted(range(len(scores)), key=lambda at: (-scores[at], abs(at - best), -at))
        kept: list[int] = []
        for at in places[:_MOST_TRIES]:
            goes_on = self._pieces[at].kind >= PieceKind.ITEM and (at - 1 in kept or at + 1 in kept)
            if (scores[at] or at == best or goes_on) and at >= self._orphans and at not in kept:
                grown = self._completed([*kept, at])
                if sum(end - start for start, end in self._spans(grown)) <= room:
                    kept = grown
        return self._spans(kept)

    def opening(self, room: int, scores: Sequence[float]) -> Spans:
        """Part of the best piece, with what governs it. A clipped sentence can lose its "unless".

        So this gives the first lines of code or of a list, or what is around a run-on's match.
        """
        best = self._owners[scores.index(max(scores))]
        piece = self._pieces[best]
        words = self._text[piece.start : piece.end]
        parts = [at for at, owner in enumerate(self._owners) if owner == best]
        is_sentence = piece.kind != PieceKind.CODE and is_finished(words) and len(parts) == 1
        if is_sentence or best < self._orphans:
            return []
        spans = self._spans([at for at in self._completed([best]) if at < best])
        room = max(0, room - sum(end - start for start, end in spans))
        start = self._start_around_match(parts, scores, room)
        shown = self._text[start : min(piece.end, start + room)]
        if start + room < piece.end:
            by_lines = shown.rpartition("\n")[0] if len(parts) == 1 else ""
            by_words = "" if piece.kind == PieceKind.CODE else shown.rpartition(" ")[0] or shown
            shown = by_lines or by_words
        if not shown.strip():
            return []
        spans.append((start, start + len(shown)))
        if piece.kind == PieceKind.CODE and (fence := _CLOSING_FENCE.search(words)):
            spans.append((piece.start + fence.start(), piece.start + fence.end()))
        return spans

    def _start_around_match(self, parts: list[int], scores: Sequence[float], room: int) -> int:
        """Where so many characters start, to have the best of a piece's parts in their middle."""

        def with_neighbours(at: int) -> float:
            return scores[at] + sum(scores[max(parts[0], at - 1) : min(parts[-1], at + 1) + 1])

        best = self.pieces[max(parts, key=with_neighbours)]
        centred = min((best.start + best.end - room) // 2, self.pieces[parts[-1]].end - room)
        starts = (self.pieces[at].start for at in parts)
        return next(start for start in starts if start >= min(centred, best.start))

    def _completed(self, wanted: Iterable[int]) -> list[int]:
        todo = list(wanted)
        # A heading says nothing by itself.
        if todo and all(self._pieces[at].kind == PieceKind.HEADING for at in todo):
            todo.append(min(max(todo) + 1, len(self._pieces) - 1))
        needed: set[int] = set()
        while todo:
            if (at := todo.pop()) not in needed:
                needed.add(at)
                todo += self._needs(at)
        for before, after in pairwise(sorted(needed)):
            if not self._may_skip(before, after):
                needed.update(range(before, after))
        return sorted(needed)

    def _needs(self, at: int) -> Iterator[int]:
        piece = self._pieces[at]
        if piece.parent is not None:
            yield piece.parent
        is_sentence = piece.kind in (PieceKind.SENTENCE, PieceKind.DEFINITION)
        refers_back = _REFERS_BACK.match(self._text, piece.start) and not is_entry(
            self._text, piece
        )
        if at and is_sentence and refers_back:
            yield at - 1
        if at + 1 < len(self._pieces):
            following = self._pieces[at + 1]
            introduces = following.parent == at and piece.kind in (
                PieceKind.TERM,
                PieceKind.LEAD_IN,
            )
            # Terms in a row share one description.
            is_alias = piece.kind == following.kind == PieceKind.TERM
            if introduces or is_alias or _QUALIFIES_PREVIOUS.match(self._text, following.start):
                yield at + 1

    def _may_skip(self, before: int, after: int) -> bool:
        first = self._pieces[before]
        second = self._pieces[after]
        return (
            second.kind in (PieceKind.HEADING, PieceKind.TERM, PieceKind.ITEM)
            or is_entry(self._text, second)
            or (first.kind == PieceKind.HEADING and second.parent == before)
            or (first.kind == second.kind == PieceKind.CODE and second.parent is None)
        )

    def _spans(self, places: Iterable[int]) -> Spans:
        return [(self._pieces[at].start, self._pieces[at].end) for at in places]


def _parts(text: str, piece: Piece) -> list[Piece]:
    """A run-on, as in a transcript, is scored a few words at a time. Any other piece is whole."""
    words = text[piece.start : piece.end]
    longest_clause = max(map(len, _PUNCTUATION.split(words)))
    is_endless = len(words) > 2 * _RUN_ON and not is_finished(words) and "|" not in words
    if piece.kind == PieceKind.CODE or not (longest_clause > _RUN_ON or is_endless):
        return [piece]
    found = _FEW_WORDS.finditer(text, piece.start, piece.end)
    return [replace(piece, start=part.start(), end=part.end()) for part in found]
