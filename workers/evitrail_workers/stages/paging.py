"""Search results: one page of a ranking that is the same whichever page is asked for.

The ranking opens with the shortlist, which is reranked as for a window. The other candidates follow
in their fused order, and then what the retrievers find past their depth.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

from msgspec import structs

from evitrail.envelope import Envelope, Passage, Request, Shortlist
from evitrail.overrides import override
from evitrail.queries import MOST_RESULTS
from evitrail.results import Cut, Evidence
from evitrail.settings import retriever_key
from evitrail_workers.database import pages
from evitrail_workers.stages.diversity import copy_key
from evitrail_workers.stages.focus import Focus
from evitrail_workers.stages.layout import layout_for
from evitrail_workers.stages.packing import Packer
from evitrail_workers.stages.relevance import Relevance
from evitrail_workers.stages.stage import needed
from evitrail_workers.text.highlights import highlights

_LOADED_AT_ONCE = 50


def deepened(request: Request, *retrievers: str) -> Request:
    """The request with these retrievers searching as far as its last page may reach."""
    if request.limit is None:
        return request
    depths = {
        retriever_key(name, "depth"): max(MOST_RESULTS, request.settings.retriever(name).depth)
        for name in retrievers
    }
    return structs.replace(request, settings=override(request.settings, depths))


def further_passages(
    request: Request,
    shortlist: Shortlist,
    focus: Focus,
    order: list[str],
    load: Callable[[list[str]], dict[str, Passage]],
) -> list[Passage]:
    """Enough of the `order` past the shortlist to fill the page, and to tell if one follows."""

    def loaded() -> Iterator[Passage]:
        for ids in pages(order, _LOADED_AT_ONCE):
            found = load(list(ids))
            yield from (found[id] for id in ids if id in found)

    listing = Listing(request, focus)
    listed = len(listing.kept(shortlist.passages))
    # Selection may list fewer of the shortlist, once it has put each copy's newest first.
    wanted = _end(request) + 1 - (0 if request.settings.selection.per_document else listed)
    return list(islice(filter(listing.admits, loaded()), max(0, wanted)))


class Listing:
    """Goes down a ranking, and leaves out copies and what is past a document's cap."""

    def __init__(self, request: Request, focus: Focus) -> None:
        self._settings = request.settings.selection
        self._focus = focus
        self._seen: set[Hashable] = set()
        self._per_document = Counter[str]()
        self._copies: list[str] = []
        self._capped: list[str] = []

    def kept(self, passages: Iterable[Passage]) -> list[Passage]:
        return list(filter(self.admits, passages))

    def admits(self, passage: Passage) -> bool:
        key = copy_key(passage, self._focus) if self._settings.drop_duplicates else passage.chunk_id
        if key in self._seen:
            self._copies.append(passage.chunk_id)
            return False
        if 0 < self._settings.per_document <= self._per_document[passage.doc_id]:
            self._capped.append(passage.chunk_id)
            return False
        self._seen.add(key)
        self._per_document[passage.doc_id] += 1
        return True

    def cuts(self) -> list[Cut]:
        cuts = [
            Cut("redundant", "selection.drop_duplicates", None, self._copies),
            Cut(
                "document_cap", "selection.per_document", self._settings.per_document, self._capped
            ),
        ]
        return [cut for cut in cuts if cut.chunk_ids]


def page_of(
    envelope: Envelope, listed: list[Passage], tokenizer: str, relevance: Relevance
) -> list[Evidence]:
    """Each passage of the request's page, whole, and numbered by its place in the ranking."""
    request = envelope.request
    shortlist = needed(envelope.shortlist, "fusion")
    layout = layout_for(request.settings.assembly, tokenizer)
    packer = Packer(layout, request.budget_tokens, tokenizer == shortlist.tokenizer)
    page = []
    for rank, passage in enumerate(listed[request.offset : _end(request)], request.offset + 1):
        item = packer.alone(passage, rank)
        item.relevance = relevance.of(passage)
        item.highlights = highlights(item.text, relevance.terms, shortlist.language)
        page.append(item)
    return page


def next_offset(request: Request, listed: list[Passage]) -> int | None:
    end = _end(request)
    return end if end < min(len(listed), MOST_RESULTS) else None


def _end(request: Request) -> int:
    return request.offset + (request.limit or 0)
