"""`evitrail up`: the whole topology on this host, with a Redis of its own unless one is named."""

import gc
import logging
import os
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial

from evitrail.connection import redacted
from evitrail.errors import Unavailable
from evitrail_workers.config.config import Config
from evitrail_workers.streams.monitor import Monitor, monitoring
from evitrail_workers.streams.private_redis import PrivateRedis
from evitrail_workers.streams.replica import name_prefix
from evitrail_workers.streams.supervisor import Supervisor
from evitrail_workers.streams.up_state import HttpReplicas, Running, UpState
from evitrail_workers.streams.worker_connection import check_lanes

log = logging.getLogger(__name__)

RunWorker = Callable[[Config, str, str, int], None]
_POLL_SECONDS = 0.25
_PROBLEMS_LIFETIME_MS = 2_000


def up(config: Config, run_worker: RunWorker) -> None:
    """Returns after a stop signal, with every process ended. A second signal skips draining."""
    signals: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: signals.append(number))
    state = UpState(config.home)
    topology = config.topology
    with ExitStack() as cleanup:
        cleanup.enter_context(state.claimed())
        megabytes = topology.streams.redis_megabytes
        private = None if config.redis_url else PrivateRedis(config.home / "redis", megabytes)
        if private:
            cleanup.callback(private.stop)
            private.ensure_running()
        url = private.url if private else str(config.redis_url)
        check_lanes(url, topology)
        running = Running(
            os.getpid(),
            topology.name,
            url,
            {name: pool.replicas for name, pool in topology.pools.items()},
        )
        state.write(running)
        supervisor = Supervisor(
            partial(run_worker, config, url),
            partial(_end_lease, running),
            topology.streams.stuck_ms / 1000,
        )
        cleanup.callback(supervisor.stop, lambda: len(signals) > 1)
        # Collecting garbage would write to every object, and so copy the pages that workers share.
        gc.freeze()
        reporter = _Reporter(state, running, supervisor)
        while not signals:
            running = state.read() or running
            wanted = {
                part: count
                for name, count in running.replicas.items()
                for part in topology.parts(name)
            }
            if private:
                private.ensure_running()
            supervisor.reconcile(wanted)
            reporter.report(wanted)
            supervisor.wait(_POLL_SECONDS if reporter.is_ready else 0.05)


class _Reporter:
    """Tells the user, `scale` and `status` what the supervisor sees."""

    def __init__(self, state: UpState, running: Running, supervisor: Supervisor) -> None:
        self._state = state
        self._running = running
        self._supervisor = supervisor
        self._http = HttpReplicas()
        self._problems: list[str] = []
        self.is_ready = False

    def report(self, wanted: dict[str, int]) -> None:
        http = HttpReplicas(self._supervisor.readiness("http"), self._supervisor.refusals["http"])
        if http != self._http:
            # A full disk is no reason to stop the workers.
            with suppress(OSError):
                self._state.write_http(http)
                self._http = http
        if self.is_ready:
            self._publish(self._supervisor.problems())
        else:
            self._announce_if_ready(wanted)

    def _publish(self, problems: list[str]) -> None:
        if problems or self._problems:
            with suppress(Unavailable), _monitoring(self._running) as monitor:
                for lane in monitor.lanes.values():
                    told = "\n".join(problems)
                    lane.redis.set(lane.keys.problems, told, px=_PROBLEMS_LIFETIME_MS)
        self._problems = problems

    def _announce_if_ready(self, wanted: dict[str, int]) -> None:
        if refused := next(iter(self._supervisor.refusals), None):
            raise Unavailable(f"the {refused} worker could not start")
        url = self._running.redis_url
        with suppress(Unavailable), _monitoring(self._running) as monitor:
            beats = monitor.workers()
            ready = sum(beat.ready and beat.pid in self._supervisor.pids for beat in beats)
            if ready + sum(self._supervisor.readiness("http")) >= sum(wanted.values()):
                log.info("ready: %d workers on %s", sum(wanted.values()), redacted(url))
                self.is_ready = True


def _end_lease(running: Running, pid: int) -> None:
    """We know that it is dead, so its entries needn't wait for its lease to run out."""
    prefix = name_prefix(pid).encode()
    with suppress(Unavailable), _monitoring(running) as monitor:
        for lane in monitor.lanes.values():
            for name in lane.redis.hkeys(lane.keys.workers):
                if name.startswith(prefix):
                    lane.redis.hdel(lane.keys.workers, name)


def _monitoring(running: Running) -> AbstractContextManager[Monitor]:
    return monitoring(running.redis_url, running.name)
