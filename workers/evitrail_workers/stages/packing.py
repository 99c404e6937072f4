"""Fills a token budget with spans of passages, joining those that touch."""

from itertools import pairwise
from typing import NamedTuple

from evitrail.envelope import Passage
from evitrail.results import Evidence
from evitrail_workers.stages.excerpts import Spans
from evitrail_workers.stages.layout import Layout
from evitrail_workers.stages.quoting import (
    Quotation,
    are_one_place,
    link,
    quotation,
    shared_headings,
)


class _Block(NamedTuple):
    passages: list[Passage]
    # Offsets into the document, with their white space, so that neighbours touch.
    spans: Spans
    evidence: Evidence
    cost: int


class Packer:
    def __init__(self, layout: Layout, budget: int, counts_hold: bool) -> None:
        """`counts_hold` says that the passages' stored counts are in the budget's tokens."""
        self._layout = layout
        self._counts_hold = counts_hold
        self._blocks: list[_Block] = []
        # The last block needs no separator.
        self.room = budget + layout.separator_tokens

    def add(self, passage: Passage, spans: Spans | None = None) -> bool:
        """Adds spans of the passage's text, or all of it, if they fit."""
        added = merged(_shifted(spans or [(0, len(passage.text))], passage.start))
        places = [at for at, block in enumerate(self._blocks) if _adjoins(block, passage, added)]
        joined = [self._blocks[at] for at in places]
        place = places[0] if places else len(self._blocks)
        passages = [known for block in joined for known in block.passages if known is not passage]
        held = [span for block in joined for span in block.spans]
        block = self._block([*passages, passage], merged(held + added), citation=place + 1)
        room = self.room + sum(each.cost for each in joined) - block.cost
        if room >= 0:
            self._blocks = [kept for at, kept in enumerate(self._blocks) if at not in places]
            self._blocks.insert(place, block)
            self.room = room
        return room >= 0

    def alone(self, passage: Passage, citation: int) -> Evidence:
        """A whole passage as evidence of its own, outside the budget."""
        whole = [(passage.start, passage.start + len(passage.text))]
        return self._block([passage], whole, citation).evidence

    def frame_cost(self, passage: Passage) -> int:
        """What a passage costs before its first word."""
        whole = [(passage.start, passage.start + len(passage.text))]
        if any(_adjoins(block, passage, whole) for block in self._blocks):
            return 0
        return self._layout.cost(_evidence([passage], len(self._blocks) + 1, Quotation([], ""), 0))

    def leads_up_to(self, passage: Passage) -> bool:
        """Whether the window has what a passage's first words belong to, if there is any."""
        frames = passage.structure.frames
        if passage.structure.is_code or any(frame.start < passage.start for frame in frames):
            return True
        opening = [(passage.start, passage.start)]
        return not passage.start or any(_adjoins(block, passage, opening) for block in self._blocks)

    def evidence(self) -> list[Evidence]:
        for number, block in enumerate(self._blocks, 1):
            block.evidence.citation = block.evidence.rank = number
        return [block.evidence for block in self._blocks]

    def _block(self, passages: list[Passage], spans: Spans, citation: int) -> _Block:
        shown = quotation(passages, spans)
        known = self._stored_count(passages) if self._counts_hold and shown.is_whole else 0
        tokens = self._layout.text_tokens(shown.text, known)
        evidence = _evidence(passages, citation, shown, tokens)
        return _Block(passages, spans, evidence, self._layout.cost(evidence))

    def _stored_count(self, passages: list[Passage]) -> int:
        """From the chunks' own counts, or 0 where they overlap or a word runs through one."""
        in_order = sorted(passages, key=lambda each: each.start)
        texts = [each.text for each in in_order]
        overlap = any(one.start + len(one.text) > other.start for one, other in pairwise(in_order))
        are_apart = not overlap and all(" " in text.strip() for text in texts[1:-1])
        if not are_apart or not all(each.tokens for each in passages):
            return 0
        seams = sum(self._layout.seam_tokens(*pair) for pair in pairwise(texts))
        return sum(each.tokens for each in passages) + seams


def _shifted(spans: Spans, by: int) -> Spans:
    return [(start + by, end + by) for start, end in spans]


def merged(spans: Spans) -> Spans:
    result: Spans = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


def _adjoins(block: _Block, passage: Passage, spans: Spans) -> bool:
    """One citation names one version, heading and page, so only such passages join.

    Nor do they join across a gap, which may hold the term that the later text is about.
    """
    return (
        are_one_place(block.passages[0], passage)
        and block.spans[0][0] <= spans[-1][1]
        and spans[0][0] <= block.spans[-1][1]
    )


def _evidence(passages: list[Passage], citation: int, shown: Quotation, tokens: int) -> Evidence:
    first = passages[0]
    return Evidence(
        **first.attributes(),
        citation=citation,
        rank=citation,
        doc_id=first.doc_id,
        chunk_ids=[
            passage.chunk_id for passage in sorted(passages, key=lambda passage: passage.ordinal)
        ],
        headings=shared_headings(passages),
        page=first.page,
        link=link(passages, shown.lines),
        lines=shown.lines,
        spans=shown.spans,
        text=shown.text,
        tokens=tokens,
        found_by=[hit for passage in passages for hit in passage.found_by],
    )
