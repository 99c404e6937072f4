"""Runs workers on this host: it replaces those that die or hang, and adds or drains replicas."""

import logging
import multiprocessing
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from evitrail_workers.streams.handoff import Entry
from evitrail_workers.streams.liveness import Liveness
from evitrail_workers.streams.process import die_with_parent, is_stopped

log = logging.getLogger(__name__)

# A worker exits with this when it refuses to start, so that starting it again is no use.
REFUSED = 3
_DRAIN_SECONDS = 30
# A worker that dies sooner than this is restarted after a pause, which doubles up to the limit.
_SHORT_LIFE_SECONDS = 2.0
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 5.0
# A worker that is silent for this long is reported, well before it is replaced.
_NOTICEABLE_SECONDS = 2.0
# Loading a large model can keep a worker's other threads from running.
_STARTING_ALLOWANCE = 10


@dataclass
class _Child:
    part: str
    process: BaseProcess
    liveness: Liveness
    started_at: float
    kill_at: float | None = None
    is_hung: bool = False
    stuck_in: Entry | None = None


class Supervisor:
    def __init__(
        self,
        run_worker: Callable[[str, int], None],
        on_death: Callable[[int], None],
        stuck_seconds: float,
    ) -> None:
        """`run_worker` gets a part and its number of replicas, and `on_death` a pid."""
        self._run_worker = run_worker
        self._on_death = on_death
        # Forked workers start at once, and share the memory of the libraries loaded here.
        self._starter = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._children: list[_Child] = []
        self._pauses: dict[str, float] = {}
        self._start_after: dict[str, float] = {}
        self._stuck_seconds = stuck_seconds
        self._looked_at = self._watching_since = time.monotonic()
        # For each part, the entries that its next workers must make dead letters of.
        self._stuck_entries: dict[str, list[Entry]] = {}
        # How often each part has refused to start, and the parts whose last worker did.
        self.refusals: Counter[str] = Counter()
        self._refusing: set[str] = set()

    @property
    def pids(self) -> set[int | None]:
        return {child.process.pid for child in self._children}

    def readiness(self, part: str) -> list[bool]:
        """For each of the part's processes, whether it is ready and not draining."""
        children = (child for child in self._children if child.part == part)
        return [child.liveness.is_ready and child.kill_at is None for child in children]

    def problems(self) -> list[str]:
        """What is wrong with the workers that can't say so themselves."""
        refusing = [f"{part} can't start; `evitrail up` prints why" for part in self._refusing]
        silent = [
            f"{child.part} (pid {child.process.pid}) has been silent for {seconds:.0f} s"
            for child in self._children
            if child.liveness.is_ready
            and (seconds := child.liveness.silent_seconds()) > _NOTICEABLE_SECONDS
        ]
        return sorted(refusing) + silent

    def reconcile(self, wanted: Mapping[str, int]) -> None:
        self._kill_hung()
        self._reap()
        for part, count in wanted.items():
            if sum(self.readiness(part)) >= count:
                self._refusing.discard(part)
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
        stuck_entries = self._stuck_entries.get(part)
        liveness = Liveness(stuck_entries.pop() if stuck_entries else None)
        arguments = (self._run_worker, part, replicas, liveness)
        process = self._starter.Process(target=_in_child, args=arguments)  # type: ignore[attr-defined]
        # Held until the child has put away our handler, which would swallow it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._children.append(_Child(part, process, liveness, time.monotonic()))

    def _kill_hung(self) -> None:
        now = time.monotonic()
        # When the whole host or container was paused, no worker is to blame.
        if now - self._looked_at > self._stuck_seconds / 2:
            self._watching_since = now
        self._looked_at = now
        if now - self._watching_since < self._stuck_seconds:
            return
        for child in self._children:
            limit = self._stuck_seconds * (1 if child.liveness.is_ready else _STARTING_ALLOWANCE)
            if not child.is_hung and child.liveness.hung_seconds() > limit:
                self._kill(child)

    def _kill(self, child: _Child) -> None:
        if not child.process.is_alive():
            return
        # A worker that was stopped from outside is not its entry's doing.
        is_frozen = is_stopped(child.process.pid or 0)
        child.is_hung = True
        child.stuck_in = None if is_frozen else child.liveness.entry()
        child.process.kill()
        state = "frozen" if is_frozen else "stuck"
        log.warning("%s (pid %s) is %s; replacing it", child.part, child.process.pid, state)

    def _reap(self) -> None:
        for child in list(self._children):
            if child.process.is_alive():
                if child.kill_at and time.monotonic() > child.kill_at:
                    child.process.kill()
                continue
            self._children.remove(child)
            # Left to run out, its lease keeps other replicas from the entry until it is given up.
            if child.stuck_in:
                self._stuck_entries.setdefault(child.part, []).append(child.stuck_in)
            else:
                self._on_death(child.process.pid or 0)
            if child.kill_at is None and not child.is_hung:
                self._note_death(child)
            child.process.close()

    def _note_death(self, child: _Child) -> None:
        part = child.part
        status = child.process.exitcode
        if status == REFUSED:
            self.refusals[part] += 1
            self._refusing.add(part)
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


def _in_child(
    run_worker: Callable[[str, int], None], part: str, replicas: int, liveness: Liveness
) -> None:
    # In its own group, Ctrl-C reaches a worker only through the supervisor, before Redis stops.
    # Not a session: Linux may give each an equal share of the cores, whatever its priority.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    die_with_parent()
    liveness.start()
    run_worker(part, replicas)
