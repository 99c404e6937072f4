"""Whose questions and feedback an erasure takes."""

from collections.abc import Sequence
from typing import NamedTuple

from evitrail_workers.traces.totals import EntrySummary


class Askers(NamedTuple):
    principals: Sequence[str] = ()
    # One tag may mean different people in two collections. None takes it in all of them.
    collection: str | None = None

    def within(self, collection: str) -> Sequence[str]:
        return self.principals if self.collection in (None, collection) else ()

    def asked(self, entry: EntrySummary) -> bool:
        return entry.is_by(self.within(entry.collection))


NOBODY = Askers()
