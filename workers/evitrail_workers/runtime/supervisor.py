"""Runs workers on this host: it restarts those that die, and adds or drains replicas."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from evitrail_workers.runtime.process import die_with_parent

log = logging.getLogger(__name__)

# A worker exits with this when it refuses to start, so that starting it again is no use.
REFUSED = 3
_DRAIN_SECONDS = 30
# A worker that dies sooner than this is restarted after a pause, which doubles up to the limit.
_SHORT_LIFE_SECONDS, _FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 0.05, 5.0


@dataclass
class _Child:
    part: str
    process: BaseProcess
    started_at: float
    kill_at: float | None = None


class Supervisor:
    def __init__(
        self, run_worker: Callable[[str, int], None], on_death: Callable[[int], None]
    ) -> None:
        """`run_worker` gets a part and its number of replicas, and `on_death` a pid."""
        self._run_worker, self._on_death = run_worker, on_death
        # Forked workers start at once, and share the memory of the libraries loaded here.
        self._context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._children: list[_Child] = []
        self._pauses: dict[str, float] = {}
        self._start_after: dict[str, float] = {}
        self.refused: list[str] = []

    @property
    def pids(self) -> set[int | None]:
        return {child.process.pid for child in self._children}

    def reconcile(self, wanted: Mapping[str, int]) -> None:
        self._reap()
        for part, count in wanted.items():
            serving = [
                child for child in self._children if child.part == part and child.kill_at is None
            ]
            for child in serving[count:]:
                _drain(child)
            if time.monotonic() >= self._start_after.get(part, 0):
                for _ in range(count - len(serving)):
                    self._start(part, count)

    def wait(self, seconds: float) -> None:
        """Returns early when a worker dies."""
        wait([child.process.sentinel for child in self._children], seconds)

    def stop(self, is_urgent: Callable[[], bool]) -> None:
        for child in self._children:
            _drain(child)
        while self._children:
            self.wait(0.1)
            for child in self._children if is_urgent() else ():
                child.process.kill()
            self._reap()

    def _start(self, part: str, replicas: int) -> None:
        process = self._context.Process(target=_in_child, args=(self._run_worker, part, replicas))  # type: ignore[attr-defined]
        # Held until the child has put away our handler, which would swallow it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._children.append(_Child(part, process, time.monotonic()))

    def _reap(self) -> None:
        for child in list(self._children):
            if child.process.is_alive():
                if child.kill_at and time.monotonic() > child.kill_at:
                    child.process.kill()
                continue
            self._children.remove(child)
            self._on_death(child.process.pid or 0)
            if child.kill_at is None:
                self._note_death(child)
            child.process.close()

    def _note_death(self, child: _Child) -> None:
        part, status = child.part, child.process.exitcode
        if status == REFUSED:
            self.refused = [*self.refused[-10:], part]
        else:
            log.warning("%s ended with status %s; starting it again", part, status)
        was_brief = time.monotonic() - child.started_at < _SHORT_LIFE_SECONDS
        self._pauses[part] = (
            min(_LONGEST_PAUSE, 2 * self._pauses.get(part, 0) or _FIRST_PAUSE) if was_brief else 0
        )
        self._start_after[part] = time.monotonic() + self._pauses[part]


def _drain(child: _Child) -> None:
    if child.kill_at is None:
        child.kill_at = time.monotonic() + _DRAIN_SECONDS
        child.process.terminate()


def _in_child(run_worker: Callable[[str, int], None], part: str, replicas: int) -> None:
    # In its own group, Ctrl-C reaches a worker only through the supervisor, before Redis stops.
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    die_with_parent()
    run_worker(part, replicas)
