"""`evitrail ingest`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evitrail.documents import Document, parse_document
from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers.app.config import Config
from evitrail_workers.app.deployment import Deployment
from evitrail_workers.corpus.reads import Folder, files_of_folder, load_folders
from evitrail_workers.ingest.readers import Problem, ReadOptions, read_lines
from evitrail_workers.ingest.sync import Located, Source
from evitrail_workers.interfaces.cli.loading import DryRun, Load, Loader
from evitrail_workers.interfaces.cli.output import note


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
    add("--url-prefix", metavar="URL", help="turns each file's path into a link")
    add(
        "--prune", action="store_true", help="delete the documents whose files have left the folder"
    )
    add("--dry-run", action="store_true", help="list what would change")
    add("--watch", action="store_true", help="keep going as files change")
    add("--id-field", metavar="NAME")
    add("--text-field", action="append", metavar="NAME", default=[])
    add("--title-field", metavar="NAME")
    add("--date-order", choices=("dmy", "mdy"), help="how to read a date such as 01/02/2026")
    add("--encoding", help="default: UTF-8")


def run(arguments: Namespace, config: Config) -> int:
    deployment = Deployment(config)
    sources = _sources(arguments, deployment)
    if arguments.dry_run:
        return _sync(sources, arguments, deployment, DryRun(deployment.store))
    with deployment.client() as trail:
        if not arguments.watch:
            return _sync(sources, arguments, deployment, Load(trail))
        for _ in _now_and_on_changes([source.path for source in sources]):
            try:
                _sync(sources, arguments, deployment, Load(trail), quiet=True)
            except Unavailable as error:
                note(f"evitrail: {error}")
                sources = _sources(arguments, deployment)
    return 0


def _sources(arguments: Namespace, deployment: Deployment) -> list[Source]:
    paths = [Path(path) for path in arguments.paths if path != "-"]
    if arguments.name and len(paths) > 1:
        raise InvalidInput("--name takes one path at a time")
    if arguments.watch and "-" in arguments.paths:
        raise InvalidInput("--watch takes files and folders, not standard input")
    known = _known_folders(deployment, needed=arguments.prune)
    sources = []
    for path in paths:
        sources.append(
            source := Source(path, known, _options(arguments), arguments.name, arguments.acl)
        )
        if arguments.prune and not source.is_folder:
            raise InvalidInput(f"--prune takes folders, and {path} is a file")
        known.setdefault(source.name, source.folder)
    return sources


def _known_folders(deployment: Deployment, *, needed: bool) -> dict[str, Folder]:
    """A host that reaches only Redis can still publish: workers apply folders' permissions."""
    try:
        return load_folders(deployment.store)
    except Unavailable:
        if needed or deployment.redis_url is None:
            raise
        return {}


def _options(arguments: Namespace) -> ReadOptions:
    return ReadOptions(
        id_field=arguments.id_field,
        text_fields=tuple(arguments.text_field),
        title_field=arguments.title_field,
        url_prefix=arguments.url_prefix,
        date_order=arguments.date_order,
        encoding=arguments.encoding,
    )


def _sync(
    sources: list[Source],
    arguments: Namespace,
    deployment: Deployment,
    loader: Loader,
    quiet: bool = False,
) -> int:
    if "-" in arguments.paths:
        loader.load(_from_standard_input(arguments))
    for source in sources:
        loader.load(source.changes())
    for source in sources if arguments.prune else ():
        try:
            loader.prune(source.departed(files_of_folder(deployment.store, source.name)))
        except InvalidInput as error:
            loader.load([Problem("--prune", str(error))])
    if not quiet and not loader.counts:
        loader.load([Problem(" ".join(arguments.paths), "no documents were found")])
    if loader.counts:
        note(loader.summary())
    return bool(loader.counts["rejected"])


def _from_standard_input(arguments: Namespace) -> Iterator[Located | Problem]:
    for row in read_lines(sys.stdin.buffer, "stdin", _options(arguments)):
        try:
            yield (
                row
                if isinstance(row, Problem)
                else Located(row.where, _with_acl(row.values, arguments.acl))
            )
        except InvalidInput as error:
            yield Problem(row.where, str(error))


def _with_acl(event: dict[str, Any], acl: list[str] | None) -> Document:
    document = parse_document(event)
    if document.acl is None and not document.deleted:
        document.acl = acl
    return document


def _now_and_on_changes(paths: list[Path]) -> Iterator[object]:
    """Also every few seconds, which covers changes that no event reports, as on a network drive."""
    import watchfiles

    yield None
    note("watching for changes")
    yield None
    yield from watchfiles.watch(
        *paths, debounce=500, rust_timeout=5_000, yield_on_timeout=True, watch_filter=_is_visible
    )


def _is_visible(_: object, path: str) -> bool:
    return not any(part in (".git", ".evitrail") for part in Path(path).parts)
