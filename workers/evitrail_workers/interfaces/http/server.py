"""Runs the HTTP server until it is told to stop."""

import logging
import signal
import socket

import uvicorn
import uvloop

from evitrail.errors import InvalidInput, Unavailable
from evitrail.http_settings import Http
from evitrail_workers.app.config import Config
from evitrail_workers.interfaces.http.api import Api
from evitrail_workers.interfaces.http.app import build_app
from evitrail_workers.interfaces.http.guard import is_loopback
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.service import Service

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 20
# Longer than a proxy usually keeps an idle connection, so that it never reuses a closed one.
_KEEP_ALIVE_SECONDS = 75


def serve(config: Config, *, shares_port: bool = False) -> None:
    """With `shares_port`, other replicas on this host may listen on the same one."""
    settings = config.topology.http
    _check_exposure(settings)
    keyring = Keyring(settings)
    # Bound now, so that a taken port is told at once. It listens only when the models are warm.
    with _bind(settings, shares_port) as listener:
        uvloop.run(_serve(Service(config), keyring, listener))


async def _serve(service: Service, keyring: Keyring, listener: socket.socket) -> None:
    settings = service.config.topology.http
    api = Api(service, lambda: server.should_exit)
    server: uvicorn.Server = uvicorn.Server(
        uvicorn.Config(
            build_app(api, keyring, settings),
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
    )
    async with service.running():
        # Uvicorn raises the signal again when it has drained, and the log is yet to be flushed.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
        listener.listen()
        mode = "in process" if service.in_process else "on streams"
        log.info("listening on %s (%s, %d keys)", _url(listener), mode, len(settings.keys))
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


def _bind(settings: Http, shares_port: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shares_port)
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise Unavailable(
            f"can't listen on {settings.host} port {settings.port}: {error.strerror}"
        ) from None
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
