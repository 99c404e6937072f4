"""A stream's entry, and what a worker makes of it, as data for the hand-off script."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from evitrail import limits, wire
from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.documents import Document, parse_document
from evitrail.streams import GROUP, RESULT_LIFETIME_MS, DeadLetter, Keys, pairs
from evitrail.topology import Topology

# Far past any deadline, so a request is still answered after every worker was down for hours.
_STATE_LIFETIME_MS = 86_400_000
T = TypeVar("T")
_json = msgspec.json.Encoder().encode
_msgpack = msgspec.msgpack.Encoder().encode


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
    join: bool = False
    due_at: float = 0.0
    reply_to: str | None = None
    tag: str | None = None
    repeat_ms: int = 0
    traces: Sequence[bytes] = ()
    dead: DeadLetter | None = None


class _PackedHandoff(Struct, omit_defaults=True):
    source: int
    entry: str
    payload: int
    key: str | None = None
    state: int | None = None
    caller: int | None = None
    lost: bool = False
    to: list[int] = []
    join: bool = False
    due: int = 0
    reply: int | None = None
    tag: str | None = None
    repeat_ms: int = 0
    traces: list[int] = []
    dead: int | None = None


class HandoffPacker:
    """Lays hand-offs out as the script's KEYS and ARGV."""

    def __init__(self, topology: Topology) -> None:
        self._keys = keys = Keys(topology.name)
        stage_streams = map(keys.input_of, stage_parts(topology))
        fixed = (keys.trace, keys.due, keys.sequence, keys.dead, *stage_streams)
        self._places = {key: at for at, key in enumerate(fixed, 1)}
        self._limits = {
            "group": GROUP,
            "reply_ms": str(RESULT_LIFETIME_MS),
            "state_ms": str(_STATE_LIFETIME_MS),
            "reply_length": str(topology.streams.reply_length),
            "trace_length": str(topology.streams.trace_length),
            "dead_length": str(topology.streams.dead_length),
        }

    def pack(self, handoffs: Sequence[Handoff], backlogs: int) -> tuple[list[str], list[Any]]:
        """`backlogs` is how many of the stages' streams' lengths to ask for."""
        keys = self._keys
        places = dict(self._places)
        blobs = [b""]

        def key(name: str) -> int:
            return places.setdefault(name, len(places) + 1)

        def blob(data: bytes) -> int:
            blobs.append(data)
            return len(blobs)

        packed = [
            _PackedHandoff(
                source=key(handoff.entry.stream),
                entry=handoff.entry.id,
                payload=blob(handoff.payload),
                key=handoff.key,
                state=key(keys.request(handoff.key)) if handoff.key else None,
                caller=blob(_msgpack(handoff.caller)) if handoff.caller else None,
                lost=handoff.lost,
                to=[key(keys.input_of(part)) for part in handoff.to],
                join=handoff.join,
                due=max(1, int(handoff.due_at)),
                reply=key(keys.results(handoff.reply_to)) if handoff.reply_to else None,
                tag=handoff.tag,
                repeat_ms=handoff.repeat_ms,
                traces=[blob(entry) for entry in handoff.traces],
                dead=blob(_msgpack(handoff.dead)) if handoff.dead else None,
            )
            for handoff in handoffs
        ]
        blobs[0] = _json({**self._limits, "backlogs": backlogs, "handoffs": packed})
        return list(places), blobs


def stage_parts(topology: Topology) -> list[str]:
    return [part for name in topology.stage_names for part in topology.parts(name)]
