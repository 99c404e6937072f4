"""`evitrail status`."""

import socket
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from evitrail.errors import Unavailable
from evitrail.streams import Beat
from evitrail.topology import split_part
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import note, print_json, table
from evitrail_workers.streams.monitor import Monitor, Status
from evitrail_workers.streams.parts import expanded
from evitrail_workers.streams.status import stuck


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits with 1 when the deployment is not healthy."
    probe = parser.add_mutually_exclusive_group().add_argument
    probe("--ready", nargs="+", metavar="NAME", help="only check that these are ready on this host")
    probe(
        "--alive",
        nargs="+",
        metavar="NAME",
        help="only check that these are not stuck or silent on this host; passes if Redis is away",
    )
    parser.add_argument("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> int:
    backend = backend_for(config)
    if arguments.ready:
        return _check_ready(backend, expanded(config.topology, arguments.ready))
    if arguments.alive:
        return _check_alive(backend, expanded(config.topology, arguments.alive))
    status = backend.status() if config.server_url else _from_redis(backend, arguments.json)
    if status is None:
        note("that server runs the pipeline in its own process, and has no workers")
        return 0
    if arguments.json:
        print_json(status)
    else:
        _print(status)
    return not status.healthy


def note_lanes_down(monitor: Monitor) -> None:
    for lane, cause in monitor.down.items():
        note(f"lane {lane} is down, and is left out: {cause}")


def _from_redis(backend: Backend, as_json: bool) -> Status:
    _advise(backend, note if as_json else print)
    with backend.monitor() as monitor:
        return monitor.status(backend.config.topology)


def _advise(backend: Backend, tell: Callable[[str], None]) -> None:
    """It needs only the store, so it is told even where no workers run."""
    # Imported here, so that a readiness probe starts fast.
    from evitrail_workers.backend.reindexing import language_advice

    if advice := language_advice(backend):
        tell(advice)


def _check_ready(backend: Backend, names: list[str]) -> int:
    with backend.monitor() as monitor:
        workers = monitor.workers()
    is_ready = {name: any(beat.ready for beat in _here(workers, name)) for name in names}
    for name in names:
        note(f"{name} is {'ready' if is_ready[name] else 'not ready'}")
    return not all(is_ready.values())


def _check_alive(backend: Backend, names: list[str]) -> int:
    """Fails only where a restart would help."""
    try:
        with backend.monitor() as monitor:
            workers = monitor.workers()
            # A worker that has only the first lane can't beat while that is down.
            expected = [name for name in names if name != "ingest" or 0 in monitor.lanes]
    except Unavailable as error:
        note(f"can't tell: {error}")
        return 0
    topology = backend.config.topology
    problems = [f"{name} has no lease" for name in expected if not _here(workers, name)]
    stalls = (stuck(beat, topology) for name in names for beat in _here(workers, name))
    problems += filter(None, stalls)
    note("; ".join(problems) or "alive")
    return bool(problems)


def _here(workers: list[Beat], name: str) -> list[Beat]:
    here = (beat for beat in workers if beat.host == socket.gethostname())
    return [beat for beat in here if name in (beat.part, split_part(beat.part)[0])]


def _print(status: Status) -> None:
    rows = [
        (p.name, p.replicas, p.ready, p.backlog, p.oldest_wait_ms, p.cost_ms, p.index_lag)
        for p in status.pools
    ]
    print(
        table(
            ("worker", "replicas", "ready", "backlog", "oldest wait ms", "ms each", "index lag"),
            rows,
        )
    )
    print(f"\n{status.in_flight} requests in flight, {status.dead_letters} dead letters")
    if len(status.lanes) > 1:
        print(f"{sum(lane.is_up for lane in status.lanes)} of {len(status.lanes)} lanes are up")
    print(f"bottleneck: {status.bottleneck or 'none'}")
    print(*status.problems or ["healthy"], sep="\n")
