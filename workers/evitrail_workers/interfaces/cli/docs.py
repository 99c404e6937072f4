"""`evitrail docs`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from typing import TYPE_CHECKING, Any

from evitrail.documents import chunk_id
from evitrail.errors import InvalidInput
from evitrail.filters import narrowed
from evitrail.limits import PAGE_DOCUMENTS
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.document_options import json_object
from evitrail_workers.interfaces.cli.output import note, print_json, printable, table
from evitrail_workers.text.sentences import heading_path

if TYPE_CHECKING:
    from evitrail_workers.store.records import Chunk

_FIELDS = ("id", "title", "acl", "version", "source", "timestamp", "metadata", "file")
_CHUNK_FIELDS = ("start", "tokens", "headings", "page", "structure", "text")
_NAMED = 10


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("search", nargs="?", default="", help="part of an id or a title")
    add("--filter", metavar="JSON", help='such as \'{"id": {"$prefix": "kb/"}}\'')
    add("--principal", action="append", metavar="TAG", help="only what these may read")
    add("--limit", type=int, metavar="N", help="list one page, and print the next one's cursor")
    add("--cursor", help="go on from where a page ended")
    one = parser.add_mutually_exclusive_group().add_argument
    one(
        "--show",
        action="store_true",
        help="print one document as it was read, and where it was cut",
    )
    one("--text", action="store_true", help="print one document's text")
    add("--start", type=int, metavar="N", help="with --text, the characters to skip")
    add("--length", type=int, metavar="N", help="with --text, the characters to print")
    add("--json", action="store_true", help="JSON Lines")


def run(arguments: Namespace, config: Config) -> None:
    if not arguments.text and (arguments.start, arguments.length) != (None, None):
        raise InvalidInput("--start and --length go with --text")
    conditions = {
        "search": arguments.search,
        "filter": None if arguments.filter is None else json_object(arguments.filter, "--filter"),
        "principals": arguments.principal,
    }
    with closing(backend_for(config)) as backend:
        if arguments.show:
            _show(backend, _only_id(backend, conditions, "--show"), as_json=arguments.json)
        elif arguments.text:
            _print_text(backend, _only_id(backend, conditions, "--text"), arguments)
        elif backend.missing_store:
            note(f"evitrail: {backend.missing_store}")
        else:
            _list(backend, conditions, arguments)


def _list(backend: Backend, conditions: dict[str, Any], arguments: Namespace) -> None:
    limit = PAGE_DOCUMENTS if arguments.limit is None else arguments.limit
    cursor = arguments.cursor
    rows = []
    while True:
        page = backend.documents(limit=limit, cursor=cursor, **conditions)
        for each in page.documents:
            if arguments.json:
                fields = {name: getattr(each, name) for name in _FIELDS}
                print_json(fields | {"chunks": each.chunk_count})
            else:
                acl = ", ".join(each.acl or ["(nobody)"])
                rows.append((each.id, acl, each.chunk_count, each.title[:60]))
        cursor = page.next
        if cursor is None or arguments.limit is not None:
            break
    if rows:
        print(table(("id", "acl", "chunks", "title"), rows))
    elif not arguments.json:
        note(f"no documents {'match in' if any(conditions.values()) else 'in'} {backend.place}")
    for warning in page.warnings:
        note(warning)
    if cursor:
        note(f"more follow: --cursor {cursor}")


def _print_text(backend: Backend, id: str, arguments: Namespace) -> None:
    document = backend.document(
        id, start=arguments.start, length=arguments.length, principals=arguments.principal
    )
    if arguments.json:
        print_json(document)
    else:
        print(printable(document.text.replace("\f", "\n")))


def _show(backend: Backend, id: str, *, as_json: bool) -> None:
    chunks = backend.chunks(id)
    if not chunks:
        note(f"{id} has no text, so it has no chunks")
    for chunk in chunks:
        if as_json:
            fields = {name: getattr(chunk, name) for name in _CHUNK_FIELDS}
            print_json({"id": chunk_id(id, chunk.ordinal)} | fields)
        else:
            print(printable("\n".join([*_about(id, chunk), chunk.text.rstrip(), ""])))


def _only_id(backend: Backend, conditions: dict[str, Any], option: str) -> str:
    if not (name := conditions["search"]):
        raise InvalidInput(f"{option} needs a document: evitrail docs ID {option}")
    backend.require_store()
    exact: dict[str, Any] = conditions | {
        "search": "",
        "filter": narrowed(conditions["filter"], {"id": name}),
    }
    page = backend.documents(**exact)
    if not page.documents:
        page = backend.documents(limit=_NAMED, **conditions)
    ids = [document.id for document in page.documents]
    if not ids:
        raise InvalidInput(f"no document in {backend.place} matches {name!r}")
    if len(ids) > 1:
        count = f"more than {len(ids)}" if page.next else len(ids)
        raise InvalidInput(
            f"{count} documents match {name!r}; give an id, such as {', '.join(ids)}"
        )
    return ids[0]


def _about(id: str, chunk: "Chunk") -> list[str]:
    """The lines that mark a cut."""
    structure = chunk.structure
    details = [chunk_id(id, chunk.ordinal), f"{chunk.tokens} tokens"]
    if chunk.page:
        details.append(f"page {chunk.page}")
    if structure.line:
        last = structure.line + chunk.text.rstrip().count("\n")
        details.append(f"lines {structure.line}-{last}")
    if structure.anchor:
        details.append(f"at #{structure.anchor}")
    lines = [" · ".join(details)]
    if chunk.headings:
        lines.append(f"under: {heading_path(*chunk.headings)}")
    heads = [frame.text.strip() for frame in structure.frames if frame.start < chunk.start]
    lines += ["continues: " + head.partition("\n")[0] for head in heads if head]
    return [f"── {line}" for line in lines]
