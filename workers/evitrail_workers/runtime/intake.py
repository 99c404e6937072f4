"""The documents stream's role. An event is acknowledged only after the store has committed it."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from evitrail import limits, wire
from evitrail.documents import Document, Receipt, acl_for, parse_document
from evitrail.errors import InvalidInput
from evitrail.streams import Beat, DeadLetter
from evitrail_workers.database import StoreUnavailable
from evitrail_workers.ingest.ingestor import Ingestor
from evitrail_workers.runtime.context import Context
from evitrail_workers.runtime.moves import Entry, Move
from evitrail_workers.runtime.process import return_freed_memory
from evitrail_workers.runtime.roles import Role
from evitrail_workers.runtime.session import Session

log = logging.getLogger(__name__)

_BATCH, _STORE_RETRY_SECONDS = 64, 1.0


class IntakeRole(Role):
    def __init__(self, ingestor: Ingestor, context: Context) -> None:
        super().__init__("ingest", context)
        self._ingestor = ingestor
        self._revision: int | None = None
        self._has_worked = False
        self._held_by_others: list[Entry] = []

    def warm(self) -> None:
        self._ingestor.warm()

    def batch_limit(self) -> int:
        return _BATCH

    def rest(self) -> None:
        if self._has_worked:
            self._has_worked, self._held_by_others = False, []
            return_freed_memory()

    def describe(self, state: Beat) -> None:
        state.stored_revision = self._revision

    def look_around(self, session: Session, entries: Sequence[Entry]) -> None:
        self._held_by_others = session.unfinished_before(entries[0])

    def handle(self, entries: Sequence[Entry]) -> list[Move]:
        moves, valid, self._has_worked = [], [], True
        for entry in entries:
            try:
                valid.append((entry, _document(entry)))
            except InvalidInput as error:
                moves.append(self._refuse(entry, str(error)))
        overtaken = self._overtaken_permissions([document for _, document in valid])
        events = [(document, accepted_at(entry)) for entry, document in valid]
        receipts = self._store(overtaken + events)[len(overtaken) :]
        self._revision = max(
            (receipt.revision for receipt in receipts if receipt.revision), default=self._revision
        )
        answers = zip(valid, receipts, strict=False)
        return moves + [
            self._answer(entry, document.reply_to, receipt)
            for (entry, document), receipt in answers
        ]

    def give_up(self, entry: Entry, error: str) -> Move:
        move = self._refuse(entry, error)
        move.dead = self._dead_letter(entry, error)
        return move

    def _overtaken_permissions(self, documents: list[Document]) -> list[tuple[Document, int]]:
        """An update with no `acl` would make its document public by overtaking the one with it."""
        unstated = {each.id for each in documents if each.acl is None and not each.deleted}
        overtaken = []
        for entry in self._held_by_others if unstated else ():
            if wire.Address.of(entry.fields.get(b"data", b"")).id in unstated:
                with suppress(InvalidInput):
                    overtaken += _permissions_of(_document(entry), accepted_at(entry))
        return overtaken

    def _store(self, events: list[tuple[Document, int]]) -> list[Receipt]:
        """Waits for a store that is down: that is no fault of these events."""
        while events:
            try:
                return self._ingestor.store(events)
            except StoreUnavailable as error:
                log.warning("%s", error)
                if self.context.is_stopping:
                    break
                time.sleep(_STORE_RETRY_SECONDS)
        return []

    def _refuse(self, entry: Entry, error: str) -> Move:
        address = wire.Address.of(entry.fields.get(b"data", b""))
        return self._answer(
            entry, address.reply_to, Receipt(id=address.id or "", status="rejected", error=error)
        )

    def _answer(self, entry: Entry, reply_to: str | None, receipt: Receipt) -> Move:
        """A rejected event that nobody is waiting for becomes a dead letter, so it isn't lost."""
        encoding = wire.encoding_of(entry.fields.get(b"data", b""))
        move = Move(
            entry=entry,
            reply_to=entry.text(b"reply_to") or reply_to,
            tag=entry.text(b"tag"),
            payload=wire.encode(receipt, encoding),
        )
        if receipt.error and not move.reply_to:
            move.dead = self._dead_letter(entry, receipt.error)
        return move

    def _dead_letter(self, entry: Entry, error: str) -> DeadLetter:
        return entry.dead_letter(self.part, error, accepted=b"%d" % accepted_at(entry))


def _document(entry: Entry) -> Document:
    data = entry.fields.get(b"data", b"")
    return parse_document(wire.decode_event(data, limits.DOCUMENT_EVENT_BYTES))


def _permissions_of(event: Document, accepted: int) -> list[tuple[Document, int]]:
    """Without its text, which may be what its own worker is stuck on."""
    origin = event.synced_from
    acl = acl_for(origin.file, origin.acls) if origin and event.acl is None else event.acl
    bare = Document(id=event.id, acl=acl, version=event.version, acl_version=event.acl_version)
    return [] if acl is None else [(bare, accepted)]


def accepted_at(entry: Entry) -> int:
    """Microseconds on Redis's clock. A resent or requeued event keeps its first time."""
    stated = entry.fields.get(b"accepted", b"")
    if stated.isdigit() and len(stated) < 19:
        return int(stated)
    milliseconds, _, sequence = entry.id.partition("-")
    return min(int(milliseconds) * 1000 + int(sequence), 2**63 - 1)
