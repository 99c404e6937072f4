"""What a process asks of Linux and its C library. Elsewhere, these do nothing."""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_STARVATION_SECONDS = 0.9


def die_with_parent() -> None:
    """Has Linux send SIGTERM to this process when its parent ends, even by SIGKILL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def is_stopped(child: int) -> bool:
    """Whether a signal such as SIGSTOP has stopped this child of ours."""
    if sys.platform != "linux":
        return False
    found = os.waitid(os.P_PID, child, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT)
    return found is not None and found.si_code == os.CLD_STOPPED


def return_freed_memory() -> None:
    """glibc otherwise keeps what loading a model or a bulk ingest has used."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Starvation:
    """Measures how much of its time this process loses to others that want the same cores."""

    def __init__(self) -> None:
        self._reading = (time.monotonic(), *_scheduled_seconds())
        self._share = 0.0

    def share(self) -> float:
        """Over the last second or so. It is 0 for a process that mostly sleeps."""
        then, ran_before, waited_before = self._reading
        now = time.monotonic()
        if now - then >= _STARVATION_SECONDS:
            ran, waited = _scheduled_seconds()
            self._reading = (now, ran, waited)
            lost = max(0.0, waited - waited_before)
            wanted = lost + max(0.0, ran - ran_before)
            self._share = round(lost / wanted, 2) if 2 * wanted > now - then else 0.0
        return self._share


def _scheduled_seconds() -> tuple[float, float]:
    """How long its threads have run, and how long they have waited for a core."""
    ran = waited = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        # The thread may have ended.
        with suppress(OSError, ValueError):
            running, waiting, _ = map(int, path.read_text().split())
            ran += running
            waited += waiting
    return ran / 1e9, waited / 1e9
