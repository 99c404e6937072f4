"""The routes that watch the deployment: its health, status and metrics."""

import asyncio
import time
from functools import partial
from typing import Literal

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from evitrail.errors import Unavailable
from evitrail_workers.interfaces.http.metrics import MEDIA_TYPE, Snapshot
from evitrail_workers.interfaces.http.refusals import json_response, retry_after
from evitrail_workers.interfaces.http.routing import Context, Route, ServerState
from evitrail_workers.streams.monitor import Status
from evitrail_workers.traces.totals import Stats, summarise

_HEALTH_SECONDS = 1.0


class Health(Struct):
    status: Literal["ok", "degraded", "unavailable"]


class Overview(Struct):
    # Null in process, where there are no workers.
    status: Status | None
    stats: Stats


@Route(
    "GET",
    "/v1/status",
    "operator",
    Overview,
    "Workers, backlogs and totals",
    scope="deployment",
    is_watching=True,
)
def status(context: Context) -> Overview:
    return Overview(context.backend.status(), summarise(*context.backend.totals(of_all=True)))


@Route(
    "GET",
    "/metrics",
    "metrics",
    "text/plain",
    "The status and use, for Prometheus",
    scope="deployment",
    is_watching=True,
)
async def metrics(context: Context) -> Response:
    """Still answers while Redis or the store is down, which is when it is needed."""
    snapshot = Snapshot(None, None, True, dict(context.server.responses), {})
    try:
        snapshot.usage = await context.server.usage.totals()
    except Unavailable:
        snapshot.is_reachable = False
    totals = partial(context.backend.totals, of_all=True)
    for name, read in (("status", context.backend.status), ("totals", totals)):
        try:
            setattr(snapshot, name, await run_in_threadpool(read))
        except Unavailable:
            snapshot.is_reachable = False
    return Response(snapshot.text(), media_type=MEDIA_TYPE)


@Route(
    "GET",
    "/health",
    None,
    Health,
    "Whether queries can be answered",
    scope="caller",
    is_watching=True,
)
async def health(context: Context) -> Response:
    check = context.server.kept("health", lambda: _HealthCheck(context.server))
    health = await check.latest()
    if health.status == "unavailable":
        return json_response(health, 503, retry_after(_HEALTH_SECONDS))
    return json_response(health)


class _HealthCheck:
    """`/health` needs no key, so callers share one check a second."""

    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._checking: asyncio.Future[Health] | None = None
        self._due = 0.0

    async def latest(self) -> Health:
        if not self._checking or (self._checking.done() and time.monotonic() > self._due):
            self._checking = asyncio.ensure_future(run_in_threadpool(self._check))
            self._due = time.monotonic() + _HEALTH_SECONDS
        return await asyncio.shield(self._checking)

    def _check(self) -> Health:
        keyring = self._server.keyring
        try:
            status = self._server.backend.health() if keyring.admits_anyone else "unavailable"
        except Unavailable:
            return Health("unavailable")
        return Health("degraded" if status == "ok" and not keyring.stored.is_current else status)
