"""`evitrail tail`."""

import time
from argparse import ArgumentParser, Namespace
from datetime import datetime
from itertools import chain, islice
from typing import get_args

from evitrail.overrides import unknown
from evitrail.results import Status
from evitrail.traces import RESULT_STAGE, TraceEntry
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import note, print_json, printable
from evitrail_workers.interfaces.cli.status import note_lanes_down


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--stage", action="append", metavar="NAME", help="`result` is a request's last entry"
    )
    parser.add_argument("--request", metavar="ID")
    parser.add_argument("--status", choices=get_args(Status), help="only results with this status")
    parser.add_argument(
        "--slower-than", type=float, metavar="MS", default=0.0, help="queue wait and work together"
    )
    parser.add_argument(
        "-n",
        "--last",
        type=int,
        default=10,
        metavar="N",
        help="start this many matching entries back",
    )
    parser.add_argument("--no-follow", action="store_true", help="print what is there, and stop")
    parser.add_argument("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> None:
    backend = backend_for(config)
    with backend.monitor() as monitor:
        topology = monitor.topology(monitor.workers()) or config.topology
        stages = [*topology.stage_names, RESULT_STAGE]
        for stage in set(arguments.stage or ()) - set(stages):
            raise unknown("stage", stage, stages)
        note_lanes_down(monitor)
        after = monitor.newest_trace_id()
        earlier = (entry for entry in monitor.traces_back_from(after) if _matches(entry, arguments))
        for entry in reversed(list(islice(earlier, max(0, arguments.last)))):
            _print(entry, arguments.json)
    for entry in () if arguments.no_follow else chain.from_iterable(backend.follow(after, note)):
        if _matches(entry, arguments):
            _print(entry, arguments.json)


def _matches(entry: TraceEntry, arguments: Namespace) -> bool:
    return (
        entry.stage in (arguments.stage or [entry.stage])
        and arguments.request in (None, entry.request, entry.key)
        and arguments.status in (None, entry.outcome and entry.outcome.status)
        and entry.queued_ms + entry.elapsed_ms >= arguments.slower_than
    )


def _print(entry: TraceEntry, as_json: bool) -> None:
    if as_json:
        return print_json(entry)
    at = datetime.fromtimestamp(entry.started_at / 1000 or time.time()).strftime("%H:%M:%S.%f")[:-3]
    remark = (
        entry.notes.get("passed_over") or entry.notes.get("skipped") or " ".join(entry.top_ids[:3])
    )
    if entry.outcome:
        remark = f"{entry.outcome.status} {entry.outcome.error or remark}"
    counts = f"{entry.count_in:>4} → {entry.count_out:<4}"
    times = f"{entry.queued_ms:6.1f} + {entry.elapsed_ms:6.1f} ms"
    line = f"{at} {entry.request} {entry.stage:<13} {counts} {times}  {remark}"
    return print(printable(line.replace("\n", " ")), flush=True)
