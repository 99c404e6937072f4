"""What a worker does with an entry, as data for the hand-off script."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from evitrail.streams import GROUP, RESULT_LIFETIME_MS, DeadLetter, Keys
from evitrail.topology import Topology

# Far past any deadline, so a request is still answered after every worker was down for hours.
_STATE_LIFETIME_MS = 86_400_000


class Entry(NamedTuple):
    stream: str
    id: str
    fields: dict[bytes, bytes]

    @property
    def added_at(self) -> float:
        """Milliseconds on Redis's clock."""
        return float(self.fields.get(b"sent_at") or self.id.partition("-")[0])

    def text(self, name: bytes) -> str | None:
        return self.fields[name].decode(errors="replace") if self.fields.get(name) else None


class Move(Struct, kw_only=True):
    """With `to`, the payload goes on to those parts. Without, it is the reply, and the end."""

    entry: Entry
    # The request, where the entry belongs to one.
    key: str | None = None
    admit: bool = False
    payload: bytes = b""
    to: Sequence[str] = ()
    join: bool = False
    due_at: float = 0.0
    reply_to: str | None = None
    tag: str | None = None
    repeat_ms: int = 0
    traces: Sequence[bytes] = ()
    dead: DeadLetter | None = None


class _Packed(Struct, omit_defaults=True):
    source: int
    entry: str
    payload: int
    key: str | None = None
    state: int | None = None
    admit: bool = False
    to: list[int] = []
    join: bool = False
    due: int = 0
    reply: int | None = None
    tag: str | None = None
    repeat_ms: int = 0
    traces: list[int] = []
    dead: int | None = None


class MovePacker:
    """Lays moves out as the script's KEYS and ARGV."""

    def __init__(self, topology: Topology) -> None:
        self._keys = keys = Keys(topology.name)
        streams = [
            keys.input_of(part) for name in topology.stage_names for part in topology.parts(name)
        ]
        fixed = (keys.trace, keys.due, keys.sequence, keys.dead, keys.input_of("rerank"), *streams)
        self._places = {key: at for at, key in enumerate(dict.fromkeys(fixed), 1)}
        self._limits = {
            "group": GROUP,
            "reply_ms": RESULT_LIFETIME_MS,
            "state_ms": _STATE_LIFETIME_MS,
            "reply_length": topology.streams.reply_length,
            "trace_length": topology.streams.trace_length,
            "dead_length": topology.streams.dead_length,
        }

    def pack(self, moves: Sequence[Move]) -> tuple[list[str], list[Any]]:
        keys, places, blobs = self._keys, dict(self._places), [b""]

        def key(name: str) -> int:
            return places.setdefault(name, len(places) + 1)

        def blob(data: bytes) -> int:
            blobs.append(data)
            return len(blobs)

        packed = [
            _Packed(
                source=key(move.entry.stream),
                entry=move.entry.id,
                payload=blob(move.payload),
                key=move.key,
                state=key(keys.request(move.key)) if move.key else None,
                admit=move.admit,
                to=[key(keys.input_of(part)) for part in move.to],
                join=move.join,
                due=int(move.due_at),
                reply=key(keys.results(move.reply_to)) if move.reply_to else None,
                tag=move.tag,
                repeat_ms=move.repeat_ms,
                traces=[blob(entry) for entry in move.traces],
                dead=blob(msgspec.msgpack.encode(move.dead)) if move.dead else None,
            )
            for move in moves
        ]
        blobs[0] = msgspec.json.encode(self._limits | {"moves": packed})
        return list(places), blobs
