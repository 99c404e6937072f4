"""`evitrail models pull`."""

from argparse import ArgumentParser, Namespace

from evitrail_workers.app.config import Config
from evitrail_workers.interfaces.cli.output import note
from evitrail_workers.models import pull


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["pull"], help="after this, they load with no network")


def run(arguments: Namespace, config: Config) -> None:
    for name in pull(config.topology.models):
        note(f"{name} is ready")
