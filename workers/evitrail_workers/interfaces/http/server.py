"""Runs the HTTP server until it is told to stop."""

import asyncio
import logging
import signal
import socket
from contextlib import closing
from functools import partial

import uvicorn
import uvloop
from starlette.types import ASGIApp

from evitrail.calls import Call
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.collections import CollectionList
from evitrail.errors import InvalidInput
from evitrail.http_settings import Http
from evitrail_workers.backend import backend_for, redis_of
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.http.app import build_app
from evitrail_workers.interfaces.http.guard import is_loopback
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.http.port import Port
from evitrail_workers.interfaces.http.rates import Rates
from evitrail_workers.interfaces.http.routing import ServerState
from evitrail_workers.interfaces.http.shared_redis import SharedRedis
from evitrail_workers.interfaces.http.stored_keys import StoredKeys
from evitrail_workers.interfaces.http.usage import Usage
from evitrail_workers.models import watchdog
from evitrail_workers.streams import liveness

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 20
# Longer than a proxy usually keeps an idle connection, so that it never reuses a closed one.
_KEEP_ALIVE_SECONDS = 75


def serve(config: Config, *, is_replica: bool = False, needs_key: bool = False) -> None:
    """A deployment's replicas may share a port. With `needs_key`, every caller must have one."""
    config = config.in_collection(DEFAULT_COLLECTION)
    exposure = _exposure(config.topology.http)
    backend = backend_for(config)
    stored = StoredKeys(backend)
    keyring = Keyring(config.topology.http, stored, needs_key=needs_key or bool(exposure))
    url, name = redis_of(config)
    shared = SharedRedis(url, name) if url else None
    usage = Usage(shared, partial(_collection_names, backend))
    with closing(Port(config, is_shared=is_replica)) as port, closing(stored):
        # A taken port is told at once, though this listens only when the models are warm.
        port.check()
        # Only workers that have started can say which store is theirs.
        backend.topology  # noqa: B018
        stored.start()
        if stored.is_required is False and not config.topology.http.keys:
            _without_keys(exposure, needs_key)
        state = ServerState(backend, keyring, Rates(shared), usage, lambda: server.should_exit)
        server: _Server = _Server(_uvicorn_config(build_app(state)), port)
        uvloop.run(_serve(server, state, shared, port))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, port: Port) -> None:
        super().__init__(config)
        self._port = port

    async def on_tick(self, counter: int) -> bool:
        watchdog.feed()
        return await super().on_tick(counter)

    async def main_loop(self) -> None:
        liveness.announce_ready()
        with watchdog.watching():
            await super().main_loop()
        self._port.close()


def _uvicorn_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )


async def _serve(
    server: uvicorn.Server, state: ServerState, shared: SharedRedis | None, port: Port
) -> None:
    async with state.backend.serving(warm=True):
        # Uvicorn raises the signal again when it has drained, and the log is yet to be flushed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        counting = [asyncio.create_task(each.run()) for each in (state.usage, shared) if each]
        with port.listen() as listener, closing(state.keyring.stored):
            access = "with keys" if state.keyring.is_closed else "no keys"
            log.info("listening on %s (%s, %s)", _url(listener), state.backend.mode, access)
            await server.serve([listener])
            await state.usage.flush()
        for task in counting:
            task.cancel()


def _collection_names(backend: Backend) -> list[str]:
    return [each.name for each in backend.perform(Call("collections", CollectionList)).collections]


def _exposure(settings: Http) -> str | None:
    """A setting that lets in callers from beyond this machine."""
    wider = {
        f"http.host={settings.host}": not is_loopback(settings.host),
        "http.allowed_hosts": settings.allowed_hosts,
        "http.allowed_origins": settings.allowed_origins,
    }
    return next((setting for setting, is_stated in wider.items() if is_stated), None)


def _without_keys(exposure: str | None, needs_key: bool) -> None:
    if exposure:
        raise InvalidInput(
            f"{exposure} needs keys, since without them every caller is the operator; "
            "make one with `evitrail keys add NAME`"
        )
    if needs_key:
        log.warning("every key has been removed, so every call is refused until one is added")


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
