"""Works through a stream's entries for a role: in batches, then alone, then as dead letters."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from statistics import median

from evitrail_workers.runtime.moves import Entry, Move
from evitrail_workers.runtime.roles import Context, Role
from evitrail_workers.runtime.session import Session

log = logging.getLogger(__name__)

ATTEMPTS = 3
_TIMED_BATCHES, _RECOVERY_SECONDS = 15, 1.0


class Consumer:
    def __init__(self, name: str, role: Role, context: Context) -> None:
        self._name, self._role, self._context = name, role, context
        self._costs: deque[float] = deque(maxlen=_TIMED_BATCHES)

    @property
    def cost_ms(self) -> float:
        """A median, so that one pause doesn't look like overload."""
        return round(median(tuple(self._costs) or (0.0,)), 4)

    def process(self, session: Session, entries: Sequence[Entry], attempts: int = 0) -> None:
        started = time.perf_counter()
        session.hand_off(self._moves(entries, attempts))
        self._costs.append((time.perf_counter() - started) * 1000 / len(entries))

    def recover(self, session: Session, stream: str) -> None:
        """Each dead worker's entry runs alone, so one that kills workers takes no other with it."""
        until = time.monotonic() + _RECOVERY_SECONDS
        while time.monotonic() < until and (claimed := session.claim(stream, self._name)):
            entry, attempts = claimed
            if attempts < ATTEMPTS:
                self.process(session, [entry], attempts)
            else:
                error = f"its worker died {attempts} times while holding it"
                session.hand_off([self._role.give_up(entry, error, self._context)])

    def _moves(self, entries: Sequence[Entry], attempts: int) -> list[Move]:
        try:
            return self._role.handle(entries, self._context)
        except Exception as error:
            if attempts + 1 < ATTEMPTS or len(entries) > 1:
                return [move for entry in entries for move in self._moves([entry], attempts + 1)]
            log.exception("giving up on entry %s", entries[0].id)
            return [
                self._role.give_up(entries[0], f"{type(error).__name__}: {error}", self._context)
            ]
