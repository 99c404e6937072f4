"""The names of a deployment's keys, and what its workers say about themselves."""

import re
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

GROUP = "workers"
RESULT_LIFETIME_MS = 600_000


class Keys:
    """One lane's. All share a hash tag, so that scripts work on a Redis Cluster."""

    def __init__(self, tag: str) -> None:
        """The first lane's tag is the deployment's name. `lane_keys` gives the others."""
        self.tag = tag
        numbered = re.fullmatch(r"[^/]+/(\d+)/\d+", tag)
        self.lane = int(numbered[1]) if numbered else 0
        self.prefix = f"{{{tag}}}:"
        self.queries = self.prefix + "queries"
        self.documents = self.prefix + "documents"
        self.feedback = self.prefix + "feedback"
        self.calls = self.prefix + "calls"
        self.trace = self.prefix + "trace"
        self.dead = self.prefix + "dead"
        self.due = self.prefix + "due"
        self.sequence = self.prefix + "sequence"
        self.workers = self.prefix + "workers"
        # How many lanes there are, if more than one. It never falls, so no lane is forgotten.
        self.lanes = self.prefix + "lanes"
        # Exists while some worker has a lease in this lane.
        self.open = self.prefix + "open"
        # What `evitrail up` finds wrong with workers that can't say so themselves.
        self.problems = self.prefix + "problems"

    def results(self, reply_to: str) -> str:
        return f"{self.prefix}results:{reply_to}"

    def request(self, key: str) -> str:
        return f"{self.prefix}request:{key}"

    def topology(self, fingerprint: str) -> str:
        return f"{self.prefix}topology:{fingerprint}"

    def stuck(self, part: str, entry: str) -> str:
        return f"{self.prefix}stuck:{part}:{entry}"

    def input_of(self, part: str) -> str:
        entries = {"understanding": self.queries, "ingest": self.documents}
        return entries.get(part) or f"{self.prefix}stage:{part}"

    def part_of(self, stream: str) -> str:
        if stream in (self.documents, self.feedback, self.calls):
            return "ingest"
        if stream == self.queries:
            return "understanding"
        return stream.removeprefix(f"{self.prefix}stage:")


class Beat(Struct, kw_only=True, omit_defaults=True):
    """A worker's heartbeat, kept under its name in the `workers` hash."""

    part: str
    host: str
    pid: int
    parent: int = 0
    ready: bool = False
    # A supplementary retriever's: it has something to add, so requests should go to it.
    is_wanted: bool = False
    # Fingerprints of its topology, and of the store that it uses.
    topology: str = ""
    store: str | None = None
    # How far its index has followed the store.
    revision: int | None = None
    # The last revision that it committed, and the number of the last trace entry that it counted.
    stored_revision: int | None = None
    collected: int | None = None
    # The time that one entry lately takes, and how long it has been at the present one.
    cost_ms: float = 0.0
    busy_ms: float = 0.0
    # How long it has got no further with that entry.
    stalled_ms: float = 0.0
    # A rerank worker's: the share of its time that it lately waited for a core.
    starved: float = 0.0
    # Why it can't do its work, though it is running.
    trouble: str | None = None
    # Set by the heartbeat script, on Redis's clock.
    expires_at: float = 0.0


class DeadLetter(Struct):
    worker: str
    error: str
    # The entry's id, and the fields with which to add the event again.
    entry: str
    stream: str
    fields: dict[str, bytes]


_BEAT = msgspec.json.Decoder(Beat)


def live_workers(beats: Mapping[bytes, bytes], now_ms: float) -> dict[str, Beat]:
    decoded = {name.decode(): _BEAT.decode(beat) for name, beat in beats.items()}
    return {name: beat for name, beat in sorted(decoded.items()) if beat.expires_at > now_ms}


def milliseconds(redis_time: Sequence[int | bytes]) -> float:
    seconds, microseconds = map(int, redis_time)
    return seconds * 1000 + microseconds / 1000


def pairs(flat: Sequence[bytes]) -> dict[bytes, bytes]:
    """A hash, or an entry's fields, as Redis sends them."""
    return dict(zip(flat[::2], flat[1::2], strict=True))
