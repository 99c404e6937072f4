"""Sends a document's attributes once, however many of its passages a section holds."""

from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct, structs

from evitrail.envelope import Chosen, Shortlist
from evitrail.results import StoredAttributes

S = TypeVar("S", Shortlist, Chosen)
_BLANK = StoredAttributes().attributes()
_values = attrgetter(*_BLANK)


class Packed(Struct, Generic[S]):
    """A section whose passages have blank attributes, which `documents` holds for them."""

    section: S
    documents: list[StoredAttributes]
    # For each passage in turn, its place in `documents`.
    places: list[int]

    def unpacked(self) -> S:
        documents = [document.attributes() for document in self.documents]
        places = iter(self.places)
        lists = {
            name: [structs.replace(item, **documents[next(places)]) for item in items]
            for name, items in _lists(self.section).items()
        }
        return structs.replace(self.section, **lists)


def packed(section: S) -> Packed[S]:
    documents: list[tuple[Any, ...]] = []
    places = []
    latest: dict[str, int] = {}
    blanked: dict[str, list[Any]] = {}
    for name, items in _lists(section).items():
        for item in items:
            attributes = _values(item)
            # A write between two reads, or a user's own stage, can make a document's differ.
            if item.doc_id not in latest or documents[latest[item.doc_id]] != attributes:
                latest[item.doc_id] = len(documents)
                documents.append(attributes)
            places.append(latest[item.doc_id])
        blanked[name] = [structs.replace(item, **_BLANK) for item in items]
    named = [StoredAttributes(**dict(zip(_BLANK, each, strict=True))) for each in documents]
    return Packed(structs.replace(section, **blanked), named, places)


def _lists(section: Shortlist | Chosen) -> dict[str, list[Any]]:
    if isinstance(section, Chosen):
        return {"evidence": section.evidence}
    return {
        "passages": section.passages,
        "surroundings": section.surroundings,
        "further": section.further,
    }
