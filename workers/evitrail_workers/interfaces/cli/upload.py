"""`evitrail upload`."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from evitrail.corpus import Uploaded
from evitrail.errors import InvalidInput
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.document_options import (
    add_reading_options,
    json_object,
    reading_options,
)
from evitrail_workers.interfaces.cli.output import note, print_json

_NAMED = 20


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="- is standard input")
    add("--id", help="its extension says how the file is read; default: the file's name")
    add("--acl", action="append", metavar="TAG", help="who may read it; default: as before")
    add("--metadata", metavar="JSON", default="{}", help='such as \'{"site": "south"}\'')
    add_reading_options(parser)
    add("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> int:
    is_piped = arguments.file == "-"
    if is_piped and arguments.id is None:
        raise InvalidInput("standard input needs --id, such as --id notes.md")
    if Path(arguments.file).is_dir():
        raise InvalidInput(f"{arguments.file} is a folder, which `evitrail ingest` syncs")
    with closing(backend_for(config)) as backend:
        uploaded = backend.upload(
            Path(arguments.file).name if arguments.id is None else arguments.id,
            sys.stdin.buffer if is_piped else arguments.file,
            acl=arguments.acl,
            metadata=json_object(arguments.metadata, "--metadata"),
            check=False,
            **reading_options(arguments),
        )
    if arguments.json:
        print_json(uploaded)
    else:
        _tell(uploaded)
    return int(uploaded.error is not None)


def _tell(uploaded: Uploaded) -> None:
    rejected = [receipt for receipt in uploaded.receipts if receipt.error]
    for receipt in rejected[:_NAMED]:
        note(f"{receipt.id}: {receipt.error}")
    for warning in uploaded.warnings[:_NAMED]:
        note(warning)
    counts: Counter[str] = Counter(receipt.status for receipt in uploaded.receipts)
    counts["removed"] = len(uploaded.removed)
    note(f"{uploaded.id}: " + ", ".join(f"{count:,} {what}" for what, count in (+counts).items()))
