"""`evitrail schema`."""

from argparse import ArgumentParser, Namespace

import msgspec

from evitrail.documents import Document, Receipt
from evitrail.envelope import Envelope
from evitrail.queries import Query
from evitrail.results import Result
from evitrail.topology import Topology
from evitrail.traces import TraceEntry
from evitrail_workers.app.config import Config

MESSAGES = {
    "document": Document,
    "receipt": Receipt,
    "query": Query,
    "result": Result,
    "trace": TraceEntry,
    "envelope": Envelope,
    "topology": Topology,
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=MESSAGES, help="default: all of them, by name")


def run(arguments: Namespace, config: Config) -> None:
    schemas = {name: msgspec.json.schema(kind) for name, kind in MESSAGES.items()}
    print(msgspec.json.format(msgspec.json.encode(schemas.get(arguments.name, schemas))).decode())
