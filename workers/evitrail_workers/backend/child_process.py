"""Calls a function in a process of its own, at low priority, and gives back its answer."""

import os
import resource
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

from evitrail.calls import Call, answering, failing
from evitrail.errors import EvitrailError, Unavailable
from evitrail_workers.store import background

T = TypeVar("T")

_POLL_SECONDS = 0.02
# At low priority, a process may have to wait for much longer than it works.
_WAITING = 4


class Limits(NamedTuple):
    # Of processor time.
    seconds: int
    memory: int


class Ended(Exception):
    """The process gave no answer."""


class TookTooLong(Ended):
    pass


def call(
    function: str,
    arguments: tuple[object, ...],
    gives: type[T],
    folder: Path,
    is_stopping: Callable[[], bool],
    limits: Limits | None = None,
) -> T:
    """Calls `module:function`, and raises what it raises on purpose. `folder` is for scratch."""
    reply = folder / "reply"
    reply.unlink(missing_ok=True)
    started = time.monotonic()
    job = (function, arguments, reply, limits)
    with background.start(f"{__name__}:_run", *job, ends_with_parent=True) as process:
        try:
            while process.poll() is None:
                if is_stopping():
                    raise Unavailable("the server is stopping; send the request again")
                if limits and time.monotonic() - started > limits.seconds * _WAITING:
                    raise TookTooLong
                time.sleep(_POLL_SECONDS)
        finally:
            _end_group(process)
    if process.returncode:
        raise TookTooLong if process.returncode == -signal.SIGXCPU else Ended
    return Call(function, gives).answer_in(reply.read_bytes())


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    """A reader may have started a program of its own."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _run(function: str, arguments: tuple[object, ...], reply: Path, limits: Limits | None) -> None:
    # Each thread of BLAS reserves memory, and spins on a core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if limits:
        _lower(resource.RLIMIT_CORE, 0)
        _lower(resource.RLIMIT_CPU, limits.seconds)
        _lower(resource.RLIMIT_DATA, limits.memory)
    try:
        answer = answering(resolve_name(function)(*arguments))
    except EvitrailError as error:
        answer = failing(error)
    reply.write_bytes(answer)
    # What it wrote is committed, and the caller waits. Tidying up is for the process that stays.
    os._exit(0)


def _lower(kind: int, limit: int) -> None:
    _, hard = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))
