"""Consumes the feedback stream. An event is acknowledged only once the store has committed it.

It runs on a second thread of each ingest worker: that has the embedder, and a bulk load of
documents doesn't hold it up.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from evitrail import wire
from evitrail.errors import InvalidInput
from evitrail.feedback import (
    EVENT_BYTES,
    NOT_STORED,
    Feedback,
    FeedbackReceipt,
    parse_feedback,
    rejected,
)
from evitrail.traces import TraceEntry
from evitrail_workers.config.config import Config
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.pipeline.feedback_writer import FeedbackWriter
from evitrail_workers.store.collections import SENT_BEFORE_DROP, is_one_collections_fault
from evitrail_workers.store.request_log import open_log
from evitrail_workers.store.resources import Resources
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.follower import Follower
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.monitor import monitoring
from evitrail_workers.traces.log import TraceLog

log = logging.getLogger(__name__)

_STORE_RETRY_SECONDS = 1.0


class FeedbackConsumer(Follower):
    batch_limit = 500

    def __init__(self, leader: Consumer, config: Config, resources: Resources) -> None:
        super().__init__(leader, leader.keys.feedback)
        self._config = config
        self._resources = resources
        self._has_waited = False

    def process(self, entries: Sequence[Entry], attempts: int = 0) -> None:
        super().process(entries, attempts)
        self.should_claim = True

    def handle(self, entries: Sequence[Entry]) -> list[Handoff]:
        self._has_waited = False
        handoffs = []
        sound: dict[str, list[tuple[Entry, Feedback]]] = defaultdict(list)
        for entry in entries:
            try:
                event = parse_feedback(wire.decode_event(entry.data, EVENT_BYTES))
                sound[entry.collection].append((entry, event))
            except InvalidInput as error:
                handoffs.append(self._answer(entry, rejected(error)))
        for collection, events in sound.items():
            handoffs += self._patiently(collection, events)
        return handoffs

    def give_up(self, entry: Entry, error: str) -> Handoff:
        handoff = self._answer(entry, rejected(NOT_STORED + error))
        handoff.dead = entry.timed_dead_letter(self.part, error)
        return handoff

    def _patiently(self, collection: str, events: list[tuple[Entry, Feedback]]) -> list[Handoff]:
        """Waits for a store that is down. If the worker stops first, the events stay pending."""
        while True:
            try:
                return self._write(collection, events)
            except StoreUnavailable as error:
                if is_one_collections_fault(error, collection):
                    raise
                log.warning("%s", error)
                if self.is_stopping:
                    return []
                time.sleep(_STORE_RETRY_SECONDS)

    def _write(self, collection: str, events: list[tuple[Entry, Feedback]]) -> list[Handoff]:
        listed = self._resources.collections.find(collection)
        handoffs = []
        current = []
        for entry, event in events:
            if listed.was_dropped_after(entry.accepted_at / 1000):
                handoffs.append(self._answer(entry, rejected(SENT_BEFORE_DROP), keep=False))
            else:
                current.append((entry, event))
        writer = self._resources.of(collection).kept(FeedbackWriter, FeedbackWriter)
        trace_of = partial(self._trace_of, collection)
        receipts = writer.write([event for _, event in current], trace_of)
        for (entry, _), receipt in zip(current, receipts, strict=True):
            handoffs.append(self._answer(entry, receipt))
        return handoffs

    def _trace_of(self, collection: str, request: str) -> list[TraceEntry]:
        """Feedback may come before the collector has logged its request."""
        if not self._has_waited:
            self._has_waited = True
            with monitoring(self.connection.url, self.topology.name) as monitor:
                monitor.wait_for_collector(self._log)
        return self._log.of(collection).entries(request)

    @cached_property
    def _log(self) -> TraceLog:
        return open_log(self._config, self._resources.collections)

    def _answer(self, entry: Entry, receipt: FeedbackReceipt, keep: bool = True) -> Handoff:
        """A rejected event that nobody is waiting for becomes a dead letter, so it isn't lost."""
        handoff = Handoff(
            entry=entry,
            reply_to=entry.text(b"reply_to") or wire.Address.of(entry.data).reply_to,
            tag=entry.text(b"tag"),
            payload=wire.encode(receipt, wire.encoding_of(entry.data)),
        )
        if keep and receipt.error and not handoff.reply_to:
            handoff.dead = entry.timed_dead_letter(self.part, receipt.error)
        return handoff
