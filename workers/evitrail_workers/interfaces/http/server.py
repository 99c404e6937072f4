"""Runs the HTTP server until it is told to stop."""

import logging
import signal
import socket
from contextlib import closing

import uvicorn
import uvloop
from starlette.types import ASGIApp

from evitrail.errors import InvalidInput
from evitrail.http_settings import Http
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.http.app import build_app
from evitrail_workers.interfaces.http.guard import is_loopback
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.http.port import Port
from evitrail_workers.interfaces.http.routing import ServerState
from evitrail_workers.models import watchdog
from evitrail_workers.streams import liveness

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 20
# Longer than a proxy usually keeps an idle connection, so that it never reuses a closed one.
_KEEP_ALIVE_SECONDS = 75


def serve(config: Config, *, is_replica: bool = False, needs_key: bool = False) -> None:
    """A deployment's replicas may share a port. With `needs_key`, every caller must have one."""
    settings = config.topology.http
    _check_exposure(settings)
    keyring = Keyring(settings, needs_key=needs_key)
    if needs_key and not settings.keys:
        log.warning("every key has been removed, so every call is refused until one is added")
    with closing(Port(config, is_shared=is_replica)) as port:
        # A taken port is told at once, though this listens only when the models are warm.
        port.check()
        backend = backend_for(config)
        state = ServerState(backend, lambda: server.should_exit)
        server: _Server = _Server(_uvicorn_config(build_app(state, keyring)), port)
        uvloop.run(_serve(server, backend, port))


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


async def _serve(server: uvicorn.Server, backend: Backend, port: Port) -> None:
    keys = len(backend.config.topology.http.keys)
    async with backend.serving(warm=True):
        # Uvicorn raises the signal again when it has drained, and the log is yet to be flushed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        with port.listen() as listener:
            log.info("listening on %s (%s, %d keys)", _url(listener), backend.mode, keys)
            await server.serve([listener])


def _check_exposure(settings: Http) -> None:
    wider = {
        f"http.host={settings.host}": not is_loopback(settings.host),
        "http.allowed_hosts": settings.allowed_hosts,
        "http.allowed_origins": settings.allowed_origins,
    }
    for setting, is_stated in wider.items():
        if is_stated and not settings.keys:
            raise InvalidInput(
                f"{setting} needs keys, since without them every caller is the operator; "
                "make one with `evitrail serve --new-key NAME`"
            )


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
