"""Fills one window, best passage first, and records why the others were left out."""

from collections import Counter, defaultdict

from evitrail.envelope import Passage, Request, Shortlist
from evitrail.results import Cut, Evidence
from evitrail_workers.stages.cutoff import Cutoff
from evitrail_workers.stages.excerpts import Excerpts, Spans
from evitrail_workers.stages.focus import Focus, characters
from evitrail_workers.stages.fusion import around
from evitrail_workers.stages.layout import arranged, layout_for
from evitrail_workers.stages.packing import Packer
from evitrail_workers.stages.relevance import Relevance

# Less room than this holds no useful sentence.
_LEAST_ROOM = 24
# Whole sentences and blocks leave room over, which the next passages may fit.
_MOST_MISFITS = 3


class Filling:
    def __init__(
        self, request: Request, shortlist: Shortlist, tokenizer: str, focus: Focus, cutoff: Cutoff
    ) -> None:
        self._request = request
        self._focus = focus
        self._cutoff = cutoff
        self._known = {p.chunk_id: p for p in (*shortlist.passages, *shortlist.surroundings)}
        self._settings = request.settings.selection
        self._layout = layout_for(request.settings.assembly, tokenizer)
        self._packer = Packer(self._layout, request.budget_tokens, tokenizer == shortlist.tokenizer)
        self._per_document = Counter[str]()
        self._dropped: dict[str, list[str]] = defaultdict(list)
        self._misfits = 0
        self.chosen: list[str] = []

    def consider(self, copies: list[Passage], compressed: dict[str, Spans] | None) -> None:
        """Takes the newest of a passage's copies whose document has room for it."""
        passage = next((each for each in copies if not self._is_capped(each)), copies[0])
        sentences = None if compressed is None else compressed.get(passage.chunk_id, [])
        reason = None
        if passage.chunk_id not in self.chosen:
            reason = "weak_evidence" if self._are_weak(copies) else self._take(passage, sentences)
        left_out = [each.chunk_id for each in copies if reason or each is not passage]
        self._dropped[reason or "redundant"] += left_out

    def evidence(self, relevance: Relevance) -> list[Evidence]:
        """A last, exact count: some tokenizers count a window as more than its parts."""
        evidence, assembly = self._packer.evidence(), self._request.settings.assembly
        while self._layout.total(arranged(evidence, assembly)) > self._request.budget_tokens:
            lost = evidence.pop().chunk_ids
            self._dropped["over_budget"] += lost
            self.chosen = [id for id in self.chosen if id not in lost]
        for item in evidence:
            item.relevance = max(relevance.of(self._known[id]) for id in item.chunk_ids)
        return evidence

    def cuts(self) -> list[Cut]:
        limits = {
            "over_budget": ("selection.budget_tokens", self._request.budget_tokens),
            "weak_evidence": ("selection.cutoff", self._settings.cutoff),
            "document_cap": ("selection.per_document", self._settings.per_document),
            "redundant": ("selection.drop_duplicates", None),
            "compressed_away": ("selection.compress", None),
        }
        chosen = set(self.chosen)
        left_out = {
            reason: [id for id in ids if id not in chosen] for reason, ids in self._dropped.items()
        }
        return [Cut(reason, *limits[reason], ids) for reason, ids in left_out.items() if ids]

    @property
    def _is_full(self) -> bool:
        is_cramped = self._misfits > 0 and self._packer.room < _LEAST_ROOM
        return is_cramped or self._misfits >= _MOST_MISFITS

    def _are_weak(self, copies: list[Passage]) -> bool:
        """Once the window is full, that is the reason, and nothing more need be read."""
        return bool(self.chosen) and not self._is_full and all(map(self._cutoff.is_weak, copies))

    def _expand(self, hit: Passage) -> None:
        """Adds the text around a hit, nearest first, while the budget allows."""
        for id in () if self._is_full else around(hit, self._settings.expand):
            extra = self._known.get(id)
            is_new = extra and extra.revision == hit.revision and id not in self.chosen
            if extra and is_new and self._packer.add(extra):
                self.chosen.append(id)

    def _take(self, passage: Passage, sentences: Spans | None) -> str | None:
        """Gives the reason if it can't."""
        if self._is_capped(passage):
            return "document_cap"
        if sentences == []:
            return "compressed_away"
        if self._is_full or not self._place(passage, sentences):
            return "over_budget"
        self.chosen.append(passage.chunk_id)
        self._per_document[passage.doc_id] += 1
        self._expand(passage)
        return None

    def _is_capped(self, passage: Passage) -> bool:
        return 0 < self._settings.per_document <= self._per_document[passage.doc_id]

    def _place(self, passage: Passage, sentences: Spans | None) -> bool:
        """A passage that doesn't fit gives an excerpt. A few of those close the window."""
        if self._packer.add(passage, sentences):
            return True
        is_placed = self._place_excerpt(passage, is_best=not self.chosen)
        if is_placed or self.chosen:
            self._misfits += 1
        return is_placed

    def _place_excerpt(self, passage: Passage, is_best: bool) -> bool:
        """Only the best passage is worth a part of a piece, or a scrap of room."""
        room = self._packer.room - self._packer.frame_cost(passage)
        least = 1 if is_best else _LEAST_ROOM
        if room < least:
            return False
        excerpts = Excerpts(passage.text, is_detached=not self._packer.leads_up_to(passage))
        scores = self._focus.scores(passage.text, excerpts)
        while room >= least:
            length = characters(passage, room)
            spans = excerpts.within(length, scores)
            if not spans and is_best:
                spans = excerpts.opening(length, scores)
            if not spans:
                return False
            if self._packer.add(passage, spans):
                return True
            room = room * 4 // 5
        return False
