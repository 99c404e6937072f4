"""Recorded requests: finding them, and reading what happened then."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from msgspec import structs

from evitrail.documents import EVERYONE
from evitrail.errors import InvalidInput
from evitrail.queries import Query
from evitrail.settings import Settings
from evitrail.traces import Outcome, TraceEntry
from evitrail_workers.diagnosis.eligibility import ineligibility
from evitrail_workers.diagnosis.loss import Loss
from evitrail_workers.diagnosis.target import Target
from evitrail_workers.diagnosis.trace import Trace
from evitrail_workers.diagnosis.verdicts import follow
from evitrail_workers.store.records import Record
from evitrail_workers.traces.log import FinishedRequest, TraceLog

NOT_IN_THE_LOG = "no such request is in the log; `evitrail requests` lists those that are"
_STORED_LATER = Loss(
    "not_ingested",
    "ingest",
    "Its present version was stored after the request, and no earlier version, if there was one, "
    "was a candidate.",
)
_GRANTED_LATER = (
    "It was not a candidate then and is one now, and its permissions were changed in between: "
    "most likely the caller could not read it."
)


class LoggedRequest:
    """What happened to a past request, as far as its trace and today's store can tell."""

    def __init__(self, entries: Sequence[TraceEntry]) -> None:
        self.query = query_of(entries)
        self.last = entries[-1]
        self.outcome: Outcome = self.last.outcome or Outcome(status="failed")
        self.trace = Trace(entries, self.outcome.given)
        self.revision = self.outcome.revision or 0

    @property
    def got_a_window(self) -> bool:
        """And whether its trace is whole: the stream may have been trimmed before it was read."""
        is_whole = {"understanding", "selection"} <= self.trace.spans.keys()
        return self.outcome.status in ("ok", "degraded") and is_whole

    def has_changed(self, record: Record) -> bool:
        return record.revision > self.revision

    def has_new_text(self, record: Record) -> bool:
        """Whether its text was stored or deleted after the request, and not only its acl set."""
        if not self.has_changed(record):
            return False
        if given := {item.version for item in self.outcome.given if item.doc_id == record.id}:
            return given != {record.version}
        # A version is, by default, the time of its event in microseconds.
        return record.version >= record.acl_version or record.version > self.last.started_at * 1000

    def whole(self, target: Target) -> Target:
        """The document with the chunks that it had then, for when today's can't be compared."""
        prefix = f"{target.record.id}#"
        then = {
            id: (0, 0)
            for ranking in self.trace.rankings.values()
            for id in ranking
            if id.startswith(prefix) and id.removeprefix(prefix).isdecimal()
        }
        return Target(target.record, target.text, then)

    def judge(self, target: Target, settings: Settings, replay: Trace) -> Loss:
        """The store keeps only a document's present state, so that is used only where it held."""
        record = target.record
        loss = follow(target, self.trace, settings)
        if self._ranked(target.holders()):
            return loss
        if not self.has_changed(record):
            return ineligibility(target, self.query, self.trace) or loss
        if record.deleted:
            unknown = " It has been deleted since, so whether it was searchable then is not known."
            return replace(loss, sentence=loss.sentence + unknown)
        if self.has_new_text(record):
            return _STORED_LATER
        public = replace(target, record=structs.replace(record, acl=[EVERYONE]))
        if ruled_out := ineligibility(public, self.query, self.trace):
            return ruled_out
        if self._ranked(target.chunks):
            return loss
        if replay.rank("fusion", target.holders()):
            return Loss("not_permitted", loss.stage, _GRANTED_LATER)
        unknown = " Its permissions have changed since, so the caller may not have had access then."
        return replace(loss, sentence=loss.sentence + unknown)

    def _ranked(self, chunks: Collection[str]) -> bool:
        return any(self.trace.rank(stage, chunks) for stage in self.trace.rankings)


def query_of(entries: Sequence[TraceEntry]) -> Query:
    outcome = entries[-1].outcome if entries else None
    if outcome is None:
        raise InvalidInput(NOT_IN_THE_LOG)
    if outcome.query is None:
        raise InvalidInput(
            f"that request was {outcome.status} before it could run: {outcome.error}"
        )
    return outcome.query


def search(
    log: TraceLog,
    *,
    text: str = "",
    principals: Sequence[str] = (),
    given: str | None = None,
    status: str | None = None,
    since: float = 0.0,
    before: float | None = None,
) -> Iterator[FinishedRequest]:
    """Requests that meet every condition, newest first. Times are milliseconds since the epoch."""
    for last, outcome in log.requests(text, since):
        if (
            set(principals) <= set(outcome.query.principals if outcome.query else ())
            and (given is None or any(item.doc_id == given for item in outcome.given))
            and status in (None, outcome.status)
            and (before is None or last.started_at < before)
        ):
            yield FinishedRequest(last, outcome)


def moment(entry: TraceEntry) -> str:
    return datetime.fromtimestamp(entry.started_at / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
