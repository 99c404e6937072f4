"""Turns a path into document events, and tells which documents have left it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from evitrail.documents import Document, Origin, acl_for, parse_document
from evitrail.errors import InvalidInput
from evitrail_workers.ingest.readers import (
    ReadEvent,
    ReadProblem,
    SourceFile,
    holds_records,
    may_hold_records,
    read_file,
    walk,
)
from evitrail_workers.ingest.readers.kinds import Kind, kind_of
from evitrail_workers.ingest.sync.holds import Holds, Located
from evitrail_workers.ingest.sync.known_pdfs import PdfReading
from evitrail_workers.ingest.sync.options import SyncOptions
from evitrail_workers.ingest.sync.origins import Origins, synced_around
from evitrail_workers.ingest.sync.whole_tables import why_not_whole
from evitrail_workers.store.catalog import Catalog
from evitrail_workers.store.records import Folder, Record


class Changes(NamedTuple):
    items: Iterator[Located | ReadProblem]
    # Unknown where a file may hold many documents.
    total: int | None = None


@dataclass
class _Read:
    """What one file gave, so that watching reads it again only once it has changed."""

    signature: tuple[int, ...]
    ids: set[str] = field(default_factory=set)
    is_whole: bool = True


class Source:
    """A file or folder. The data folder `home` is never read as part of it."""

    origins: Origins

    def __init__(self, path: Path, catalog: Catalog, options: SyncOptions, home: Path) -> None:
        self.path = path
        self.is_folder = path.is_dir()
        self._catalog = catalog
        self._options = options
        self._acl = options.acl
        own = path.resolve()
        home = home.resolve()
        self._home = f"{home.relative_to(own).as_posix()}/" if own in home.parents else None
        self._files: dict[str, _Read] = {}
        self._problems: list[ReadProblem] = []
        self._holds: Holds | None = None
        # `--acl` is one statement. Repeated at every change, it would undo later ones.
        self._has_stated = False
        self._stated_of: set[str] = set()

    def locate(self, known: Mapping[str, Folder]) -> None:
        """Comes before each pass."""
        if not self.is_folder and synced_around(self.path.resolve().parent, known):
            self.path = self.path.resolve()
        acl = None if self.is_folder and self._has_stated else self._acl
        self.origins = Origins(self.path, known, self._catalog, self._options, acl)

    def changes(self) -> Changes:
        """The events of every file that has appeared or changed since the last call."""
        earlier = self._files
        reported = set(self._problems)
        self._files = {}
        self._problems = []
        changed = []
        for found in map(self._unless_linked_across, walk(self.path, name=self.origins.name)):
            relative = found.where if isinstance(found, ReadProblem) else found.relative
            if self._home and relative.startswith(self._home):
                continue
            if isinstance(found, ReadProblem):
                self._problems.append(found)
                continue
            place = self.origins.prefix + relative
            signature = _signature(found.path)
            if (read := earlier.get(place)) is None or read.signature != signature:
                read = _Read(signature)
                changed.append(replace(found, relative=place))
            self._files[place] = read
        problems = [problem for problem in self._problems if problem not in reported]
        items = chain(problems, chain.from_iterable(map(self._read, changed)))
        has_ids = self.origins.is_synced or not holds_records(self.path, self._options)
        self._holds = (
            Holds(self.origins, self._catalog, self._is_read) if changed and has_ids else None
        )
        has_records = any(may_hold_records(file.path) for file in changed)
        return Changes(
            self._holds.checked(items) if self._holds else items,
            None if has_records else len(changed),
        )

    @property
    def ids(self) -> set[str]:
        return {id for read in self._files.values() for id in read.ids}

    def end_pass(self) -> None:
        self._stated_of |= self.ids
        self._has_stated = True

    def read_again(self, ids: set[str] | None = None) -> None:
        """The next call of `changes` reads the files of these documents, or all files."""
        for read in self._files.values():
            if ids is None or read.ids & ids:
                read.signature = (-1,)

    def renamed(self, rejected: set[str]) -> list[str]:
        """The old ids of the files that are now served under a new name."""
        if self._holds is None:
            return []
        unserved = rejected | self._holds.held
        return sorted(old for new, old in self._holds.renamed.items() if new not in unserved)

    def departed(self) -> list[str]:
        """The stored documents that are certainly gone from the folder."""
        if not any(read.ids for read in self._files.values()):
            raise InvalidInput(f"{self.path} has no readable documents, so nothing was pruned")
        if unlisted := [problem.where for problem in self._problems if not problem.skipped]:
            raise InvalidInput(f"{unlisted[0]} can't be listed, so nothing was pruned")
        return sorted(
            record.id
            for record, place in self._unseen()
            if not record.deleted and (place not in self._files or self._files[place].is_whole)
        )

    def unread(self, rejected: set[str]) -> Iterator[Located]:
        """Events for documents that got no text: a new `--acl` reaches them, and some are gone."""
        if self._acl is not None and not (self.ids or self._has_stated):
            yield from self._statement(self._acl)
        is_whole = not self.origins.prefix and all(each.skipped for each in self._problems)
        awaited = set(self._holds.renamed.values() if self._holds else ()) - {
            *self.renamed(rejected)
        }
        for record, place in self._unseen(rejected) if self.is_folder else ():
            is_missing = record.state.is_missing or (
                is_whole and place not in self._files and record.id not in awaited
            )
            origin = structs.replace(self.origins.of(place), is_missing=is_missing)
            acl = acl_for(origin.file, origin.acls)
            if is_missing != record.state.is_missing or (acl is not None and acl != record.acl):
                yield Located(place, Document(id=record.id, synced_from=origin))

    def _statement(self, acl: list[str]) -> Iterator[Located]:
        """`--acl` holds even where nothing could be read yet."""
        if self.is_folder:
            origin = self.origins.of(self.origins.prefix)
            yield Located(str(self.path), Document(id=f"{origin.folder}/", synced_from=origin))
        is_one_document = not (self.is_folder or holds_records(self.path, self._options))
        for place in self._files if is_one_document else ():
            origin = self.origins.of(place)
            yield Located(place, Document(id=f"{origin.folder}/{origin.file}", acl=acl))

    def _unseen(self, rejected: set[str] | None = None) -> Iterator[tuple[Record, str]]:
        """The named folder's documents and tombstones that no file gave, each with its place."""
        present = self.ids - (rejected or set())
        for record in self.origins.stored.values():
            place = self.origins.place_of(record.folder, record.file)
            if record.id not in present and place.startswith(self.origins.prefix):
                yield record, place

    def _is_read(self, place: str) -> bool:
        if self.is_folder and place.startswith(self.origins.prefix):
            return place in self._files
        return os.path.exists(self.origins.root / place)

    def _unless_linked_across(self, found: SourceFile | ReadProblem) -> SourceFile | ReadProblem:
        """A link to a hidden or ignored file must not take it out of a restricted folder."""
        if isinstance(found, ReadProblem) or found.target is None:
            return found
        origins = [
            self.origins.of(self.origins.prefix + at) for at in (found.relative, found.target)
        ]
        here, there = (
            acl_for(each.file, self.origins.folders[each.folder].acls) for each in origins
        )
        if here == there:
            return found
        return ReadProblem(
            found.relative, "is a link into a folder with other permissions", skipped=True
        )

    def _read(self, file: SourceFile) -> Iterator[Located | ReadProblem]:
        read = self._files[file.relative]
        origin = self.origins.of(file.relative)
        file = replace(file, id=f"{origin.folder}/{origin.file}")
        pdf = PdfReading(file.path) if kind_of(file.path) is Kind.PDF else None
        if pdf and (stored := self.origins.stored.get(file.id)):
            file = replace(file, known_text=pdf.known_text(stored, self._catalog))
        is_table = may_hold_records(file.path)
        for item in map(parsed, read_file(file, self._options)):
            if isinstance(item, Located) and item.document.id == file.id and is_table:
                cause = why_not_whole(item.document, origin, self._catalog)
                item = ReadProblem(item.where, cause) if cause else item
            if isinstance(item, ReadProblem):
                read.is_whole &= item.skipped
            else:
                if pdf and item.document.text:
                    origin.pdf_digest = pdf.digest(item.document.text)
                self._place(item.document, file, origin)
                read.ids.add(item.document.id)
            yield item

    def _place(self, document: Document, file: SourceFile, origin: Origin) -> None:
        """A folder's `--acl` travels in the origin. One for a single file is the event's own."""
        is_export = document.synced_from is not None or document.store_state is not None
        if not is_export and (self.origins.is_synced or document.id == file.id):
            is_plain = document.body is not None and document.version is None
            document.synced_from = structs.replace(origin, acl=document.acl if is_plain else None)
        is_named = is_export or not self.is_folder
        if self._acl is None or not is_named or document.deleted or document.id in self._stated_of:
            return
        stored = self.origins.stored.get(document.id) if self._holds else None
        if stored and stored.state.acl_from == "held" and document.synced_from and not is_export:
            document.synced_from.releases = True
            document.acl = self._acl
        elif document.acl is None:
            document.acl = self._acl


def parsed(item: ReadEvent | ReadProblem) -> Located | ReadProblem:
    if isinstance(item, ReadProblem):
        return item
    try:
        return Located(item.where, parse_document(item.event))
    except InvalidInput as error:
        return ReadProblem(item.where, str(error))


def _signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
