"""Reads of the store, the request log and the deployment that commands make from anywhere."""

from itertools import dropwhile, islice
from typing import Annotated, Any, TypedDict, Unpack

from msgspec import Meta, structs

from evitrail.http_settings import Http
from evitrail.overrides import unknown
from evitrail.topology import Topology
from evitrail.traces import TraceEntry
from evitrail_workers.backend.base import Backend
from evitrail_workers.store.catalog import LOOKUPS
from evitrail_workers.store.reads import load_chunks
from evitrail_workers.store.records import Chunk
from evitrail_workers.streams.monitor import Status
from evitrail_workers.traces.log import FinishedRequest
from evitrail_workers.traces.totals import Totals

Count = Annotated[int, Meta(ge=0, le=2**31)]


class Conditions(TypedDict, total=False):
    """What chooses requests from the log. See `logged_requests.search`."""

    text: str
    principals: list[str]
    given: str
    status: str
    since: float
    before: float


def look_up(backend: Backend, *, name: str, argument: list[str]) -> Any:
    """One question of a `Catalog`."""
    if name not in LOOKUPS:
        raise unknown("lookup", name[:100], list(LOOKUPS))
    return LOOKUPS[name](backend.store, argument)


def chunks(backend: Backend, *, id: str) -> list[Chunk]:
    store = backend.store
    return load_chunks(store, store.state().generation, [id])[id]


def requests(
    backend: Backend,
    *,
    limit: Count,
    after: tuple[str, float] | None = None,
    **conditions: Unpack[Conditions],
) -> list[FinishedRequest]:
    """A page of past requests: those that follow the one with this key and time."""
    found = backend.requests(**conditions)
    if after is not None:
        found = islice(
            dropwhile(lambda each: (each.last.key, each.last.started_at) != after, found), 1, None
        )
    return list(islice(found, limit))


def trace_of(backend: Backend, *, request: str, wait: bool) -> list[TraceEntry]:
    return backend.trace_of(request, wait=wait)


def totals(backend: Backend, *, wait: bool) -> tuple[dict[str, Totals], int]:
    return backend.totals(wait=wait)


def all_totals(backend: Backend, *, wait: bool) -> tuple[dict[str, Totals], int]:
    return backend.totals(wait=wait, of_all=True)


def topology(backend: Backend) -> Topology:
    """Without the server's keys."""
    return structs.replace(backend.topology, http=Http())


def requires_acl(backend: Backend) -> bool:
    return backend.requires_acl


def status(backend: Backend) -> Status | None:
    return backend.status()
