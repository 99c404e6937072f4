"""Lets deletes and revocations pass the texts that are waiting to be embedded."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from evitrail import wire
from evitrail.documents import EVERYONE
from evitrail.errors import InvalidInput
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.permissions import is_within
from evitrail_workers.store.reads import load_records
from evitrail_workers.streams.handoff import Entry, Handoff
from evitrail_workers.streams.waiting_collections import stated_collection
from evitrail_workers.streams.worker_connection import WorkerConnection

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.05
_AT_ONCE = 64


class _Content(msgspec.Struct):
    text: msgspec.Raw = msgspec.Raw()
    chunks: msgspec.Raw = msgspec.Raw()


class PriorityEvents:
    """While a batch is embedded, a second thread reads ahead in the stream.

    It claims nothing. Storing an event twice is harmless, and only the first hand-off answers it.
    """

    def __init__(
        self, collections: Collections, answer: Callable[[Sequence[Entry]], list[Handoff]]
    ) -> None:
        self._collections = collections
        self._answer = answer
        self._looked_up_to = (0, 0)
        # For each collection and document, the last entry that was passed.
        self._passed: dict[tuple[bytes, str | None], tuple[int, ...]] = {}

    @contextmanager
    def running(self, connection: WorkerConnection, unfinished: Sequence[Entry]) -> Iterator[None]:
        """`unfinished` are the stream's oldest entries, up to the batch's last."""
        done = threading.Event()
        thread = threading.Thread(
            target=self._run, args=[connection, unfinished, done], daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _run(
        self, connection: WorkerConnection, unfinished: Sequence[Entry], done: threading.Event
    ) -> None:
        if done.wait(_LOOK_SECONDS):
            return
        oldest = unfinished[0].position
        self._passed = {id: at for id, at in self._passed.items() if at >= oldest}
        if not self._passed:
            self._looked_up_to = (0, 0)
        entries = [entry for entry in unfinished if entry.position > self._looked_up_to]
        try:
            while True:
                connection.hand_off(self._answer(list(filter(self._may_pass, entries))))
                if done.wait(0 if len(entries) >= _AT_ONCE else _LOOK_SECONDS):
                    return
                after = "{}-{}".format(*self._looked_up_to)
                entries = connection.entries_after(unfinished[0].stream, after, _AT_ONCE)
        except Exception:
            log.debug("the events that were read ahead wait for their turn", exc_info=True)

    def _may_pass(self, entry: Entry) -> bool:
        self._looked_up_to = entry.position
        try:
            if not _has_text(entry) and self._is_safe(entry):
                return True
        except InvalidInput:
            pass
        self._passed[stated_collection(entry), wire.Address.of(entry.data).id] = entry.position
        return False

    def _is_safe(self, entry: Entry) -> bool:
        """Wider permissions are meant for the text before them, not for the one it replaces."""
        event = entry.document()
        if event.deleted or (stated_collection(entry), event.id) not in self._passed:
            return True
        # Metadata can bring a document into a key's filter, and so give it readers too.
        if event.set_metadata:
            return False
        stored = load_records(self._collections.store(entry.collection), [event.id])[event.id].acl
        return event.acl is not None and is_within(
            event.acl, [EVERYONE] if stored is None else stored
        )


def _has_text(entry: Entry) -> bool:
    content = entry.peek(_Content)
    return bool(len(content.text) or len(content.chunks))
