"""Erases deleted documents, dropped collections and some principals' questions from the streams."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct

from evitrail import wire
from evitrail.compression import uncompressed
from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers.database import pages
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.reads import load_records
from evitrail_workers.store.records import Record
from evitrail_workers.store.versions import is_overtaken
from evitrail_workers.streams.handoff import Entry
from evitrail_workers.streams.lane_monitor import LaneMonitor
from evitrail_workers.traces.askers import Askers
from evitrail_workers.traces.log import TraceLog
from evitrail_workers.traces.totals import EntrySummary

T = TypeVar("T")
_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.1
# A caller that is waiting for its result has this long to read it.
_READING_MS = 1_000
# An event may be megabytes long.
_EVENTS_AT_ONCE = 20
_ENTRIES_AT_ONCE = 500
_FIELDS_WITHOUT_TEXT = {"id", "_id", "acl", "deleted", "version", "acl_version", "reply_to"}


class _Reply(Struct):
    """The fields of a result that tell what it quotes, and whom it answers."""

    class Evidence(Struct):
        doc_id: str

    class Span(Struct):
        started_at: float = 0.0

    id: str
    revision: int | None = None
    evidence: list[Evidence] = []
    trace: list[Span] = []


class StreamEraser:
    """Erases from one lane what was deleted or replaced before it was made, while workers go on."""

    def __init__(self, monitor: LaneMonitor, stores: Collections, askers: Askers) -> None:
        self._monitor = monitor
        self._redis = monitor.redis
        self._keys = monitor.keys
        self._stores = stores
        self._askers = askers
        self._find = cache(stores.find)
        self._began_at = int(monitor.now())

    def finish_requests(self) -> None:
        """Drops waiting events that are to go, and waits for the requests that hold passages.

        With no worker to finish them, those fail.
        """
        for stream in (self._keys.queries, self._keys.feedback):
            for event in self._entries(stream):
                if self._is_unwanted(event):
                    self._redis.xdel(stream, event.id)
        if under_way := self._redis.zrange(self._keys.due, 0, -1):
            self._wait_for("requests", lambda: any(self._redis.zmscore(self._keys.due, under_way)))
        for stream in self._streams(self._keys.input_of("")):
            self._redis.xtrim(stream, minid=self._began_at, approximate=False)

    def erase_dead_letters(self) -> int:
        """Keeps an event that is newer than its stored document, so that it can be requeued."""
        erased = 0
        for id, letter in self._monitor.dead_letters():
            fields = {name.encode(): value for name, value in letter.fields.items()}
            entry = Entry(letter.stream, letter.entry, fields)
            if letter.stream == self._keys.documents:
                goes = self._is_dropped(entry) or self._overtaker(entry) is not None
            elif letter.stream in (self._keys.queries, self._keys.feedback):
                goes = self._is_unwanted(entry)
            else:
                # An envelope that can't be read may hold anything, and can't be requeued.
                goes = True
            if goes:
                self._monitor.discard(id)
                erased += 1
        return erased

    def erase_waiting_documents(self) -> None:
        """An event whose permissions are still to be applied is left to an ingest worker."""
        for entry in self._entries(self._keys.documents, _EVENTS_AT_ONCE):
            if self._is_dropped(entry):
                self._erase_waiting_event(entry, Record(id="", deleted=True))
            elif record := self._overtaker(entry):
                self._erase_waiting_event(entry, record)

    def erase_traces(self, log: TraceLog) -> list[EntrySummary]:
        """Erases the trace entries of the askers and of dropped collections, and gives them."""
        # The collector could otherwise log entries that it had read before they were erased.
        newest = self._monitor.newest_trace_id()
        lane = self._keys.lane
        self._wait_for("traces", lambda: not log.position(lane).has_reached(newest), "collector")
        entries = self._entries(self._keys.trace)
        traces = {entry.id: each for entry in entries if (each := _decoded(entry, EntrySummary))}
        keys = {
            each.key
            for each in traces.values()
            if self._askers.asked(each) or self._was_dropped(each.collection, each.started_at)
        }
        doomed = {id: each for id, each in traces.items() if each.key in keys}
        for ids in pages(list(doomed)):
            self._redis.xdel(self._keys.trace, *ids)
        return list(doomed.values())

    def erase_results(self, requests: Sequence[EntrySummary]) -> int:
        """Erases the results of these requests, and any that quotes a document since changed."""
        # Callers' ids need not be unique, but with a stage's start they are.
        spans = {(asked.request, asked.started_at) for asked in requests}
        doomed = [
            (entry.stream, entry.id)
            for stream in self._streams(self._keys.results(""))
            for entry in self._entries(stream)
            if (reply := _decoded(entry, _Reply))
            and (
                any((reply.id, span.started_at) in spans for span in reply.trace)
                or self._is_outdated(entry, reply)
            )
        ]
        time.sleep(_READING_MS / 1000 if doomed else 0)
        for stream, id in doomed:
            self._redis.xdel(stream, id)
        return len(doomed)

    def _wait_for(self, what: str, is_pending: Callable[[], object], part: str = "") -> None:
        """Waits only while a worker, of `part` if one is named, is alive to do it."""
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while is_pending() and any(part in ("", beat.part) for beat in self._monitor.workers()):
            if time.monotonic() > give_up_at:
                raise Unavailable(f"earlier {what} are still under way; see `evitrail status`")
            time.sleep(_POLL_SECONDS)

    def _erase_waiting_event(self, entry: Entry, record: Record) -> None:
        def is_waiting() -> bool:
            return bool(self._redis.xrange(entry.stream, entry.id, entry.id))

        self._wait_for("document events", is_waiting, "ingest")
        acl = (_decoded(entry, dict[str, Any]) or {}).get("acl")
        if is_waiting() and not record.deleted and acl not in (None, record.acl):
            raise Unavailable(
                f"an older event for {record.id} states permissions, and waits for `evitrail up`"
            )
        self._redis.xdel(entry.stream, entry.id)

    def _overtaker(self, entry: Entry) -> Record | None:
        """The stored document, if it has since replaced this event's text or been deleted."""
        id = wire.Address.of(entry.fields.get(b"data", b"")).id
        event = _decoded(entry, dict[str, Any])
        if id is None or event is None or event.keys() <= _FIELDS_WITHOUT_TEXT:
            return None
        version = event["version"] if type(event.get("version")) is int else None
        record = self._records(entry, [id])[id]
        now = self._monitor.now() * 1000
        return record if is_overtaken(record, version, entry.accepted_at, now) else None

    def _is_outdated(self, entry: Entry, reply: _Reply) -> bool:
        began_at = min((span.started_at or entry.added_at for span in reply.trace), default=0.0)
        if not reply.evidence or self._was_dropped(_collection(entry), began_at):
            return bool(reply.evidence)
        quoted = self._records(entry, [evidence.doc_id for evidence in reply.evidence])
        return any(record.revision > (reply.revision or 0) for record in quoted.values())

    def _records(self, entry: Entry, ids: list[str]) -> dict[str, Record]:
        if not (name := _collection(entry)):
            return {id: Record(id=id) for id in ids}
        return load_records(self._stores.store(name), ids)

    def _is_unwanted(self, event: Entry) -> bool:
        return self._is_dropped(event) or _is_by(event, self._askers.within(_collection(event)))

    def _is_dropped(self, event: Entry) -> bool:
        return self._was_dropped(_collection(event), event.accepted_at / 1000)

    def _was_dropped(self, collection: str, since: float) -> bool:
        return self._find(collection).was_dropped_after(since)

    def _streams(self, prefix: str) -> set[str]:
        found = self._redis.scan_iter(f"{prefix}*", count=1_000, _type="stream")
        return {name.decode(errors="replace") for name in found}

    def _entries(self, stream: str, at_once: int = _ENTRIES_AT_ONCE) -> Iterator[Entry]:
        after = "-"
        last = int(self._monitor.now())
        while found := self._redis.xrange(stream, after, last, at_once):
            yield from (Entry(stream, id.decode(), fields) for id, fields in found)
            after = f"({found[-1][0].decode()}"


def _collection(entry: Entry) -> str:
    """Empty for a name that no collection can have."""
    try:
        return entry.collection
    except InvalidInput:
        return ""


def _is_by(query: Entry, principals: Sequence[str]) -> bool:
    """A malformed query goes if it holds one of the tags anywhere."""
    stated = (_decoded(query, dict[str, Any]) or {}).get("principals")
    if isinstance(stated, list):
        return any(tag in stated for tag in principals)
    return any(tag.encode() in query.fields.get(b"data", b"") for tag in principals)


def _decoded(entry: Entry, kind: type[T]) -> T | None:
    try:
        return wire.try_decode(uncompressed(entry.data), kind)
    except ValueError:
        return None
