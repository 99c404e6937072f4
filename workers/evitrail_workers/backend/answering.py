"""Runs an operation for a caller in another process, on Redis or over HTTP."""

import os
import re
import threading
from contextlib import closing
from operator import attrgetter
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

# Any other setting could name code to import, or an address to send documents or secrets to.
_SETTABLE = {
    *("corpus.language", "corpus.llm_context"),
    *("corpus.chunk_tokens", "corpus.chunk_overlap", "corpus.parent_tokens"),
    *("models.query_prefix", "models.passage_prefix"),
}
_MODELS = ("models.embedder", "models.reranker")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w+)?")
_ONLY_THERE = "can be set only on the deployment's own hosts"
# Each may load models of its own.
_SLOW_AT_ONCE = 2
_slow_room = threading.Semaphore(_SLOW_AT_ONCE)


def answer(backend: Backend, name: str, arguments: dict[str, Any]) -> Any:
    """A slow operation gets a process of its own, so that this one's work goes on at full speed."""
    _check_settings(arguments.get("settings"), backend.config)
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


def _check_settings(settings: object, config: Config) -> None:
    for stated, value in flatten(settings) if isinstance(settings, dict) else ():
        key = spelling(stated)
        if key in _MODELS:
            if not (_is_hub_name(value) or value == attrgetter(key)(config.topology)):
                raise InvalidInput(
                    f"{key} takes a hub name here; a folder or a python: model {_ONLY_THERE}"
                )
        elif not (is_query_time(key) or key in _SETTABLE):
            raise InvalidInput(f"{key[:100]} {_ONLY_THERE}")


def _is_hub_name(value: object) -> bool:
    """A relative path looks like one, and a folder of that name would be loaded in its place."""
    if not (isinstance(value, str) and _HUB_NAME.fullmatch(value)):
        return False
    return not any(map(os.path.exists, (value, value.partition("@")[0])))
