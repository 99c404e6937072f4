"""Runs an operation for a caller in another process, on Redis or over HTTP."""

import threading
from contextlib import closing
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from evitrail.calls import Call, answering, failing
from evitrail.errors import EvitrailError, InvalidInput, Unavailable
from evitrail.overrides import flatten, is_query_time, spelling
from evitrail_workers.backend import backend_for, operations
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.store import background

# Any other setting could name code to import, or an address to send this host's secrets to.
_MODEL_SETTINGS = ("embedder", "reranker", "query_prefix", "passage_prefix")
_SETTABLE = ("corpus.", *(f"models.{name}." for name in _MODEL_SETTINGS))
# Each may load models of its own.
_SLOW_AT_ONCE = 2
_slow_room = threading.Semaphore(_SLOW_AT_ONCE)


def answer(backend: Backend, name: str, arguments: dict[str, Any]) -> Any:
    """A slow operation gets a process of its own, so that this one's work goes on at full speed."""
    _check_settings(arguments.get("settings"))
    if not operations.named(name).is_slow:
        return operations.run(backend, name, arguments)
    operations.checked(name, arguments)
    if not _slow_room.acquire(blocking=False):
        raise Unavailable(f"{_SLOW_AT_ONCE} long operations are running there; try again later")
    try:
        # The other process must find the latest requests in the log.
        backend.totals(wait=True)
        return _in_another_process(backend.config, Call(name, object, **arguments))
    finally:
        _slow_room.release()


def reply_to(backend: Backend, data: bytes, collection: str) -> bytes:
    """The reply to an entry of the calls stream."""
    call = operations.decode(data)
    return answering(answer(backend.collection(collection), call.operation, call.arguments))


def write_reply(config: Config, data: bytes, file: Path) -> None:
    """What the other process runs."""
    call = operations.decode(data)
    try:
        with closing(backend_for(config)) as backend:
            reply = answering(operations.run(backend, call.operation, call.arguments))
    except (EvitrailError, OSError) as error:
        reply = failing(error)
    file.write_bytes(reply)


def _in_another_process(config: Config, call: Call[Any]) -> Any:
    with NamedTemporaryFile(prefix="evitrail-reply-") as file:
        function = f"{__name__}:write_reply"
        stated = (config, call.encode(), Path(file.name))
        with background.start(function, *stated, ends_with_parent=True) as process:
            process.wait()
        if not (reply := file.read()):
            raise Unavailable(f"{call.name} ended with status {process.returncode}; see the log")
    return call.answer_in(reply)


def _check_settings(settings: object) -> None:
    for key, _ in flatten(settings) if isinstance(settings, dict) else ():
        if not (is_query_time(key) or f"{spelling(key)}.".startswith(_SETTABLE)):
            raise InvalidInput(f"{key[:100]} can be set only on the deployment's own hosts")
