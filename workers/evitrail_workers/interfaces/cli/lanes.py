"""`evitrail lanes`."""

from argparse import ArgumentParser, Namespace

from evitrail.connection import redacted
from evitrail.errors import InvalidInput
from evitrail.lanes import MOST_LANES, lane_keys, slot_of
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import print_json, table


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "count", type=int, nargs="?", help="raise their number to this; it can't be lowered"
    )
    parser.add_argument(
        "--planned", action="store_true", help="list those of the topology, without asking Redis"
    )
    parser.add_argument("--json", action="store_true", help="JSON Lines")


def run(arguments: Namespace, config: Config) -> None:
    count = arguments.count
    if count is not None and not 1 <= count <= MOST_LANES:
        raise InvalidInput(f"give a number of lanes from 1 to {MOST_LANES}")
    name = config.topology.name
    servers: dict[int, str] = {}
    if arguments.planned:
        count = count or config.topology.streams.lanes
    else:
        with backend_for(config).monitor() as monitor:
            if count:
                monitor.raise_lanes(count)
            name = monitor.name
            count = monitor.count
            servers = {lane: redacted(url) for lane, url in monitor.located.items()}
            servers |= dict.fromkeys(monitor.down, "down")
    header = ("lane", "prefix", "slot", "server")
    each_lanes = [lane_keys(name, lane) for lane in range(count)]
    rows = [(k.lane, k.prefix, slot_of(k.tag), servers.get(k.lane)) for k in each_lanes]
    if arguments.json:
        for row in rows:
            print_json(dict(zip(header, row, strict=True)))
    else:
        print(table(header, rows))
