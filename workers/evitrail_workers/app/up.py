"""`evitrail up`: the whole topology on this host, with a Redis of its own unless one is named."""

import gc
import logging
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from evitrail.connection import connected, redacted
from evitrail.errors import Unavailable
from evitrail.streams import Keys
from evitrail_workers.app.config import Config
from evitrail_workers.app.local import LocalDeployment, Running
from evitrail_workers.runtime.context import name_prefix
from evitrail_workers.runtime.monitor import Monitor
from evitrail_workers.runtime.private_redis import PrivateRedis
from evitrail_workers.runtime.session import check_server
from evitrail_workers.runtime.supervisor import Supervisor

log = logging.getLogger(__name__)

RunWorker = Callable[[Config, str, str, int], None]
_POLL_SECONDS = 0.25


def up(config: Config, run_worker: RunWorker) -> None:
    """Returns after a stop signal, with every process ended. A second signal skips draining."""
    signals: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: signals.append(number))
    local, topology = LocalDeployment(config.home), config.topology
    with ExitStack() as cleanup:
        cleanup.enter_context(local.claimed())
        private = None if config.redis_url else PrivateRedis(config.home / "redis")
        if private:
            cleanup.callback(private.stop)
            private.ensure_running()
        url = private.url if private else str(config.redis_url)
        with connected(url, Keys(topology.name)) as client:
            check_server(client)
        running = Running(
            os.getpid(),
            topology.name,
            url,
            {name: pool.replicas for name, pool in topology.pools.items()},
        )
        local.write(running)
        supervisor = Supervisor(partial(run_worker, config, url), partial(_end_lease, running))
        cleanup.callback(supervisor.stop, lambda: len(signals) > 1)
        # Collecting garbage would write to every object, and so copy the pages that workers share.
        gc.freeze()
        is_ready = False
        while not signals:
            running = local.read() or running
            wanted = {
                part: count
                for name, count in running.replicas.items()
                for part in topology.parts(name)
            }
            if private:
                private.ensure_running()
            supervisor.reconcile(wanted)
            is_ready = is_ready or _announce_if_ready(running, supervisor, wanted)
            supervisor.wait(_POLL_SECONDS if is_ready else 0.05)


def _announce_if_ready(running: Running, supervisor: Supervisor, wanted: dict[str, int]) -> bool:
    if supervisor.refused:
        raise Unavailable(f"the {supervisor.refused[0]} worker could not start")
    with suppress(Unavailable), connected(running.redis_url, Keys(running.name)) as client:
        ready = [
            beat
            for beat in Monitor(client, running.name).workers()
            if beat.ready and beat.pid in supervisor.pids
        ]
        if len(ready) >= sum(count for part, count in wanted.items() if part != "http"):
            log.info("ready: %d workers on %s", sum(wanted.values()), redacted(running.redis_url))
            return True
    return False


def _end_lease(running: Running, pid: int) -> None:
    """We know that it is dead, so its entries needn't wait for its lease to run out."""
    keys, prefix = Keys(running.name), name_prefix(pid).encode()
    with suppress(Unavailable), connected(running.redis_url, keys) as client:
        for name in client.hkeys(keys.workers):
            if name.startswith(prefix):
                client.hdel(keys.workers, name)
