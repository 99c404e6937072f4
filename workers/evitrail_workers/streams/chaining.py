"""Lets a worker go on with the light stages that follow its own, which saves trips through Redis.

Their own pools take whatever it doesn't: so they share a load, and deal with every error.
"""

import logging
import time
from collections.abc import Callable

from evitrail.envelope import Envelope
from evitrail.topology import Topology
from evitrail_workers.pipeline.running import Clock, run_stage
from evitrail_workers.stages.stage import Stage

log = logging.getLogger(__name__)

_FOLLOWING = {"fusion": ("selection", "assembly"), "selection": ("assembly",)}
# A worker whose entries wait longer than this has enough to do.
_KEEPING_UP_MS = 40
# What failed may be slow to fail, as is a tokenizer that this host can't download.
_PAUSE_SECONDS = 60


class Chain:
    """Joins only built-in stages, since a user's own may run on hosts of another kind."""

    def __init__(self, part: str, topology: Topology, build: Callable[[str], Stage]) -> None:
        names = _FOLLOWING.get(part, ()) if topology.streams.chain else ()
        if names and any(getattr(topology.workers, name).use for name in (part, *names)):
            names = ()
        self._stages = {name: build(name) for name in names}
        self.reads = {section for stage in self._stages.values() for section in stage.reads}
        self._paused_until = 0.0

    def warm(self) -> None:
        try:
            for stage in self._stages.values():
                stage.warm()
        except Exception as error:
            log.warning("leaving %s to other workers: %s", " and ".join(self._stages), error)
            self._stages = {}

    def run(self, part: str, envelope: Envelope, ready_at: float, clock: Clock) -> Envelope | None:
        """None leaves the part to its pool. `ready_at` is when this worker's entry was sent."""
        stage = self._stages.get(part)
        now = clock()
        if (
            stage is None
            or stage.calls_llm(envelope.request)
            or now > min(ready_at + _KEEPING_UP_MS, envelope.request.deadline_at)
            or time.monotonic() < self._paused_until
        ):
            return None
        try:
            return run_stage(stage, part, [envelope], [now], clock)[0]
        except Exception:
            log.debug("%s is left to its own workers", part, exc_info=True)
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            return None
