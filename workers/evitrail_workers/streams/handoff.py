"""A stream's entry, and what a worker makes of it, as data for the hand-off script."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from evitrail import limits, wire
from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.documents import Document, parse_document
from evitrail.streams import DeadLetter, pairs
from evitrail.topology import Topology

T = TypeVar("T")


class Entry(NamedTuple):
    stream: str
    id: str
    fields: dict[bytes, bytes]

    @classmethod
    def of(cls, stream: str, id: bytes, flat: Sequence[bytes]) -> "Entry":
        return cls(stream, id.decode(), pairs(flat))

    @property
    def data(self) -> bytes:
        return self.fields.get(b"data", b"")

    @property
    def collection(self) -> str:
        """Raises for a bad name, an empty one included: it must not fall to the default."""
        if b"collection" not in self.fields:
            return DEFAULT_COLLECTION
        return check_collection(self.fields[b"collection"].decode(errors="replace"))

    @property
    def position(self) -> tuple[int, int]:
        """Its id, in the stream's order: milliseconds on Redis's clock, and a sequence number."""
        milliseconds, _, sequence = self.id.partition("-")
        return int(milliseconds), int(sequence)

    @property
    def added_at(self) -> float:
        return float(self.position[0])

    @property
    def accepted_at(self) -> int:
        """In microseconds. A resent or requeued document event keeps its first time."""
        stated = self.fields.get(b"accepted", b"")
        if stated.isdigit() and len(stated) < 19:
            return int(stated)
        milliseconds, sequence = self.position
        return min(milliseconds * 1000 + sequence, 10**18)

    def document(self) -> Document:
        return parse_document(wire.decode_event(self.data, limits.DOCUMENT_EVENT_BYTES))

    def peek(self, fields: type[T]) -> T:
        """Decodes only those fields of its event that this struct has."""
        codec = msgspec.json if wire.encoding_of(self.data) == "json" else msgspec.msgpack
        with wire.refusing("event"):
            return codec.decode(self.data, type=fields)

    def text(self, name: bytes) -> str | None:
        return self.fields[name].decode(errors="replace") if self.fields.get(name) else None

    def dead_letter(self, worker: str, error: str, **extra: bytes) -> DeadLetter:
        fields = {name.decode(errors="replace"): value for name, value in self.fields.items()}
        return DeadLetter(worker, error, self.id, self.stream, extra | fields)

    def timed_dead_letter(self, worker: str, error: str) -> DeadLetter:
        """Of a write, which keeps its first time so that a requeue can't undo a later one."""
        return self.dead_letter(worker, error, accepted=b"%d" % self.accepted_at)


class ReplyAddress(Struct):
    """Kept in a request's state, so that it is answered even if its envelope is lost."""

    id: str
    reply_to: str
    tag: str
    encoding: wire.Encoding
    accepted_at: float
    deadline_at: float
    record: bool
    collection: str = DEFAULT_COLLECTION


class Handoff(Struct, kw_only=True):
    """With `to`, the payload goes on to those parts. Without, it is the reply, and the end."""

    entry: Entry
    # The request, where the entry belongs to one.
    key: str | None = None
    # Set on a request's first hand-off, which admits it.
    caller: ReplyAddress | None = None
    # Ends the request wherever it is.
    lost: bool = False
    payload: bytes = b""
    to: Sequence[str] = ()
    # How many parts must arrive before the request goes on, where this is one of them.
    join: int = 0
    due_at: float = 0.0
    # That time may be before the last step's.
    is_due_sooner: bool = False
    reply_to: str | None = None
    tag: str | None = None
    # Named beside a result.
    collection: str = DEFAULT_COLLECTION
    repeat_ms: int = 0
    traces: Sequence[bytes] = ()
    dead: DeadLetter | None = None


def stage_parts(topology: Topology) -> list[str]:
    return [part for name in topology.stage_names for part in topology.parts(name)]
