"""`evitrail delete`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing, suppress

from evitrail.errors import Forbidden, InvalidInput, Unavailable
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.document_options import json_object
from evitrail_workers.interfaces.cli.output import note, printable


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", metavar="DOC_ID")
    add("--filter", metavar="JSON", help='delete all that meet it, such as \'{"tenant": "oak"}\'')
    add("--dry-run", action="store_true", help="with --filter, list what would be deleted")


def run(arguments: Namespace, config: Config) -> int:
    if bool(arguments.ids) == (arguments.filter is not None):
        raise InvalidInput("give either ids or --filter")
    if arguments.ids and arguments.dry_run:
        raise InvalidInput("--dry-run goes with --filter; nothing was deleted")
    with closing(backend_for(config)) as backend:
        if arguments.ids:
            return _delete(backend, arguments.ids)
        _delete_where(backend, arguments.filter, dry_run=arguments.dry_run)
        return 0


def _delete(backend: Backend, ids: list[str]) -> int:
    backend.open()
    absent = set()
    with suppress(Unavailable, Forbidden, InvalidInput, UnicodeError):
        absent = {id for id, record in backend.records(ids).items() if record.deleted}
    receipts = backend.delete(ids)
    for receipt in receipts:
        if receipt.status == "superseded":
            note(f"{receipt.id} was not deleted: it has the higher version {receipt.version}")
        elif receipt.note:
            note(f"deleted {receipt.id}, {receipt.note}")
        elif receipt.id in absent:
            note(f"{receipt.id} was not in the corpus")
        else:
            note(f"deleted {receipt.id}")
    return any(receipt.status != "stored" for receipt in receipts)


def _delete_where(backend: Backend, filter: str, *, dry_run: bool) -> None:
    backend.require_store()
    deletion = backend.delete_where(json_object(filter, "--filter"), dry_run=dry_run)
    for id in deletion.ids:
        print(printable(id))
    for warning in deletion.warnings:
        note(warning)
    count = deletion.count
    some = f", of which {len(deletion.ids):,} are listed" if count > len(deletion.ids) else ""
    did = "would delete" if dry_run else "deleted"
    note(f"{did} {count:,} {'document' if count == 1 else 'documents'}{some}")
