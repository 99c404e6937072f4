"""`evitrail docs`."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from evitrail.documents import chunk_id
from evitrail.errors import InvalidInput
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import note, print_json, printable, table
from evitrail_workers.text.sentences import heading_path

if TYPE_CHECKING:
    from evitrail_workers.store.records import Chunk

_FIELDS = ("id", "title", "acl", "version", "source", "timestamp", "metadata")
_CHUNK_FIELDS = ("start", "tokens", "headings", "page", "structure", "text")
_NAMED = 10


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", default="", help="part of an id or a title")
    parser.add_argument(
        "--show",
        action="store_true",
        help="print one document as it was read, and where it was cut",
    )
    parser.add_argument("--json", action="store_true", help="JSON Lines")


def run(arguments: Namespace, config: Config) -> None:
    backend = backend_for(config)
    if arguments.show:
        _show(backend, arguments.search, as_json=arguments.json)
        return
    if backend.missing_store:
        note(f"evitrail: {backend.missing_store}")
        return
    documents = backend.all_documents(search=arguments.search)
    if arguments.json:
        for record in documents:
            print_json(
                {name: getattr(record, name) for name in _FIELDS} | {"chunks": record.chunk_count}
            )
    elif rows := [
        (r.id, ", ".join(r.acl or ["(nobody)"]), r.chunk_count, r.title[:60]) for r in documents
    ]:
        print(table(("id", "acl", "chunks", "title"), rows))
    else:
        note(f"no documents {'match in' if arguments.search else 'in'} {backend.place}")


def _show(backend: Backend, name: str, *, as_json: bool) -> None:
    id = _only_id(backend, name)
    chunks = backend.chunks(id)
    if not chunks:
        note(f"{id} has no text, so it has no chunks")
    for chunk in chunks:
        if as_json:
            fields = {name: getattr(chunk, name) for name in _CHUNK_FIELDS}
            print_json({"id": chunk_id(id, chunk.ordinal)} | fields)
        else:
            print(printable("\n".join([*_about(id, chunk), chunk.text.rstrip(), ""])))


def _only_id(backend: Backend, name: str) -> str:
    if not name:
        raise InvalidInput("--show needs a document: evitrail docs ID --show")
    backend.require_store()
    ids = [record.id for record in backend.all_documents(search=name)]
    if name in ids:
        return name
    if not ids:
        raise InvalidInput(f"no document in {backend.place} matches {name!r}")
    if len(ids) > 1:
        some = ", ".join(ids[:_NAMED])
        raise InvalidInput(f"{len(ids)} documents match {name!r}; give an id, such as {some}")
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
