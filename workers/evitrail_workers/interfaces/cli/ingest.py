"""`evitrail ingest`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.document_options import add_reading_options, reading_options
from evitrail_workers.interfaces.cli.observer import Printer


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file, a folder, or - for JSON Lines on standard input",
    )
    add(
        "--acl",
        action="append",
        metavar="TAG",
        help="who may read documents that name nobody themselves",
    )
    add("--name", help="the first part of the ids; default: the folder's name")
    add(
        "--prune", action="store_true", help="delete the documents whose files have left the folder"
    )
    add("--dry-run", action="store_true", help="list what would change")
    add("--watch", action="store_true", help="keep going as files change")
    add_reading_options(parser)


def run(arguments: Namespace, config: Config) -> int:
    with closing(backend_for(config)) as backend:
        report = backend.sync(
            *arguments.paths,
            acl=arguments.acl,
            name=arguments.name,
            prune=arguments.prune,
            dry_run=arguments.dry_run,
            watch=arguments.watch,
            observer=Printer(),
            **reading_options(arguments),
        )
    return int(not report.ok)
