"""A labelled set in the making, and the check that every label must pass."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec

from evitrail.overrides import fingerprint
from evitrail.queries import Query
from evitrail_workers.diagnosis.chatter import is_chatter
from evitrail_workers.store.feedback import question_id
from evitrail_workers.text.analyser import analyser_for

SOURCES = ("feedback", "log", "llm")
MODEL_LABELLED = "model-labelled"

_ASKED = ("text", "history", "principals", "filter")
# A few words in a row are a name or a term, which a fair question also uses.
_FEWEST_PAIRS = 3
_COPIED_SHARE = 0.7


class Drafted(msgspec.Struct):
    """A finished draft: its lines, their number by source, and what was left out by the reason."""

    labels: list[dict[str, Any]]
    counts: dict[str, int]
    dropped: dict[str, int]


class Draft:
    def __init__(self, limit: int) -> None:
        # Of the labels from each source.
        self.limit = limit
        # Lines of a labelled set.
        self.labels: list[dict[str, Any]] = []
        self.counts: Counter[str] = Counter()
        # Questions that were left out, by the reason.
        self.dropped: Counter[str] = Counter()
        self._ids: set[str] = set()

    def is_full(self, source: str) -> bool:
        return self.counts[source] >= self.limit

    def add(
        self,
        source: str,
        query: Query,
        answers: Sequence[tuple[str, str]],
        notes: dict[str, Any],
        context: str = "",
    ) -> None:
        """`answers` are document ids with quotes, and `context` is text around a quote."""
        event = msgspec.to_builtins(query)
        asked = {name: event[name] for name in _ASKED if name in event}
        id = f"q-{fingerprint(asked | {'text': question_id(query.text)})[:10]}"
        if id in self._ids:
            self.dropped["repeats"] += 1
        elif is_chatter(query.text):
            self.dropped["small talk"] += 1
        elif any(copies(query.text, context or quote) for _, quote in answers):
            self.dropped["copies of their passage"] += 1
        else:
            self._ids.add(id)
            self.counts[source] += 1
            self.labels.append(
                {
                    "id": id,
                    **asked,
                    "expect": list(dict.fromkeys(doc_id for doc_id, _ in answers)),
                    "quotes": list(dict.fromkeys(quote for _, quote in answers)),
                    "metadata": {"source": source, **notes},
                }
            )


def copies(question: str, passage: str) -> bool:
    """Whether the question is the passage's own words in their order, which any search finds."""
    terms = analyser_for("english").terms
    pairs = set(pairwise(terms(question)))
    shared = pairs.intersection(pairwise(terms(passage)))
    return len(pairs) >= _FEWEST_PAIRS and len(shared) >= _COPIED_SHARE * len(pairs)
