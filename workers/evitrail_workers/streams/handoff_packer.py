"""Lays hand-offs out as the KEYS and ARGV of the hand-off script."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.streams import GROUP, RESULT_LIFETIME_MS, Keys
from evitrail.topology import Streams
from evitrail_workers.streams.handoff import Handoff

# Far past any deadline, so a request is still answered after every worker was down for hours.
_STATE_LIFETIME_MS = 86_400_000
_encode = msgspec.msgpack.Encoder().encode


class _PackedHandoff(Struct, omit_defaults=True):
    source: int
    entry: str
    payload: int
    key: str | None = None
    state: int | None = None
    caller: int | None = None
    lost: bool = False
    to: list[int] = []
    join: int = 0
    due: str | None = None
    sooner: bool = False
    reply: int | None = None
    tag: str | None = None
    collection: str | None = None
    repeat_ms: str | None = None
    traces: list[int] = []
    # The stream of dead letters, and the letter.
    dead: tuple[int, int] | None = None


class _Batch(Struct, array_like=True):
    """A number that Redis gets from Lua is text here, since Lua is slow to print one."""

    handoffs: list[_PackedHandoff]
    counted: list[int]
    group: str
    sent_at: str
    limits: list[str]


def pack_handoffs(
    handoffs: Sequence[Handoff], keys: Keys, limits: Streams, now: float, counted: Sequence[str]
) -> tuple[list[str], list[Any]]:
    """`counted` names the streams whose lengths to ask for."""
    places = {keys.trace: 1, keys.sequence: 2, keys.due: 3}
    blobs = [b""]

    def key(name: str) -> int:
        return places.setdefault(name, len(places) + 1)

    def blob(data: bytes) -> int:
        blobs.append(data)
        return len(blobs)

    def packed(handoff: Handoff) -> _PackedHandoff:
        is_listed = handoff.is_due_sooner or not handoff.to
        is_named = handoff.collection != DEFAULT_COLLECTION
        return _PackedHandoff(
            source=key(handoff.entry.stream),
            entry=handoff.entry.id,
            payload=blob(handoff.payload),
            key=handoff.key if is_listed else None,
            state=key(keys.request(handoff.key)) if handoff.key else None,
            caller=blob(_encode(handoff.caller)) if handoff.caller else None,
            lost=handoff.lost,
            to=[key(keys.input_of(part)) for part in handoff.to],
            join=handoff.join,
            due=str(max(1, int(handoff.due_at))) if handoff.to else None,
            sooner=handoff.is_due_sooner,
            reply=key(keys.results(handoff.reply_to)) if handoff.reply_to else None,
            tag=handoff.tag if handoff.reply_to else None,
            collection=handoff.collection if handoff.reply_to and is_named else None,
            repeat_ms=str(handoff.repeat_ms) if handoff.repeat_ms else None,
            traces=[blob(entry) for entry in handoff.traces],
            dead=(key(keys.dead), blob(_encode(handoff.dead))) if handoff.dead else None,
        )

    bounds = [limits.trace_length, _STATE_LIFETIME_MS]
    if any(handoff.reply_to or handoff.dead for handoff in handoffs):
        oldest_reply = max(0, int(now) - RESULT_LIFETIME_MS)
        bounds += [limits.reply_length, RESULT_LIFETIME_MS, oldest_reply, limits.dead_length]
    batch = _Batch(
        handoffs=list(map(packed, handoffs)),
        counted=list(map(key, counted)),
        group=GROUP,
        sent_at=f"{now:.3f}",
        limits=list(map(str, bounds)),
    )
    blobs[0] = _encode(batch)
    return list(places), blobs
