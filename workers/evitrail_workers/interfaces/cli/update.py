"""`evitrail update`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.document_options import json_object
from evitrail_workers.interfaces.cli.output import note


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", metavar="DOC_ID")
    add(
        "--metadata",
        metavar="JSON",
        required=True,
        help='the fields to set; null removes one: \'{"site": "south", "draft": null}\'',
    )
    add("--version", type=int, metavar="N", help="your own counter, of which the highest wins")


def run(arguments: Namespace, config: Config) -> int:
    metadata = json_object(arguments.metadata, "--metadata")
    with closing(backend_for(config)) as backend:
        receipt = backend.update(arguments.id, metadata, version=arguments.version)
    if receipt.status == "superseded":
        note(f"{receipt.id} was not updated in full: it has the version {receipt.version}")
        return 1
    note(f"updated {receipt.id}" + (f", {receipt.note}" if receipt.note else ""))
    return 0
