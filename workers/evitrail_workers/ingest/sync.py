"""Turns a path into document events, and tells which documents have left it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from evitrail.documents import Document, Origin, acl_for, parse_document
from evitrail.errors import InvalidInput
from evitrail_workers.corpus.records import Record
from evitrail_workers.corpus.versions import is_within
from evitrail_workers.ingest.origins import Origins
from evitrail_workers.ingest.readers import (
    Problem,
    ReadOptions,
    SourceFile,
    holds_records,
    read_file,
    walk,
)


class Located(NamedTuple):
    where: str
    document: Document


class Changes(NamedTuple):
    items: Iterator[Located | Problem]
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

    def __init__(
        self, path: Path, origins: Origins, options: ReadOptions, acl: list[str] | None, home: Path
    ) -> None:
        if not path.exists():
            raise InvalidInput(f"{path} does not exist")
        self.path, self.is_folder, self._origins = path, path.is_dir(), origins
        self._options, self._acl = options, acl
        own, home = path.resolve(), home.resolve()
        self._home = f"{home.relative_to(own).as_posix()}/" if own in home.parents else None
        self._files: dict[str, _Read] = {}
        self._problems: list[Problem] = []
        if self.is_folder:
            self._check_name()

    def changes(self) -> Changes:
        """The events of every file that has appeared or changed since the last call."""
        earlier, reported = self._files, set(self._problems)
        self._files, self._problems, changed = {}, [], []
        for found in walk(self.path, name=self._origins.name):
            relative = found.where if isinstance(found, Problem) else found.relative
            if self._home and relative.startswith(self._home):
                continue
            if isinstance(found, Problem):
                self._problems.append(found)
                continue
            relative, signature = self._origins.prefix + relative, _signature(found.path)
            if (read := earlier.get(relative)) is None or read.signature != signature:
                read = _Read(signature)
                changed.append(replace(found, relative=relative))
            self._files[relative] = read
        problems = [problem for problem in self._problems if problem not in reported]
        has_records = any(holds_records(file.path) for file in changed)
        return Changes(self._items(problems, changed), None if has_records else len(changed))

    def read_again(self, ids: set[str] | None = None) -> None:
        """The next call of `changes` reads the files of these documents, or all files."""
        for read in self._files.values():
            if ids is None or read.ids & ids:
                read.signature = (-1,)

    def departed(self) -> list[str]:
        """The stored documents that are certainly gone from the folder."""
        if not any(read.ids for read in self._files.values()):
            raise InvalidInput(f"{self.path} has no readable documents, so nothing was pruned")
        if unlisted := [problem.where for problem in self._problems if not problem.skipped]:
            raise InvalidInput(f"{unlisted[0]} can't be listed, so nothing was pruned")
        return sorted(
            id
            for id, file in self.unseen().items()
            if file not in self._files or self._files[file].is_whole
        )

    def unseen(self) -> dict[str, str]:
        """The folder's stored documents that no file gave this time, each with its file."""
        present = {id for read in self._files.values() for id in read.ids}
        return {id: file for id, file in self._origins.stored().items() if id not in present}

    def restrictions(self, unseen: Iterable[tuple[Record, str]]) -> Iterator[Located]:
        """A folder's new permissions also reach the documents whose files weren't read."""
        for record, file in unseen:
            origin = self._origins.of(file)
            remembered = self._origins.remembered(origin.folder)
            acl = acl_for(origin.file, origin.acls)
            if (
                acl is None
                or acl == record.acl
                or acl != acl_for(origin.file, remembered | origin.acls)
            ):
                continue
            had_the_folders = record.acl == record.synced_acl == acl_for(origin.file, remembered)
            if had_the_folders or is_within(acl, record.acl or []):
                origin = structs.replace(origin, acl=acl)
                yield Located(file, Document(id=record.id, acl=acl, synced_from=origin))

    def _items(
        self, problems: list[Problem], files: list[SourceFile]
    ) -> Iterator[Located | Problem]:
        yield from problems
        for file in files:
            yield from self._read(file, self._files[file.relative])

    def _read(self, file: SourceFile, read: _Read) -> Iterator[Located | Problem]:
        origin = self._origins.of(file.relative)
        file = replace(file, id=f"{origin.folder}/{origin.file}")
        for item in read_file(file, self._options):
            if not isinstance(item, Problem):
                try:
                    document = self._placed(parse_document(item.event), file, origin)
                    read.ids.add(document.id)
                    yield Located(item.where, document)
                    continue
                except InvalidInput as error:
                    item = Problem(item.where, str(error))
            read.is_whole &= item.skipped
            yield item

    def _placed(self, document: Document, file: SourceFile, origin: Origin) -> Document:
        """A folder's `--acl` travels in the origin. One for a single file is the event's own."""
        is_export = document.synced_from is not None
        if not is_export and (self._origins.is_synced or document.id == file.id):
            self._check_name()
            is_plain = document.body is not None and document.version is None
            document.synced_from = structs.replace(origin, acl=document.acl if is_plain else None)
        if document.acl is None and not document.deleted and (is_export or not self.is_folder):
            document.acl = self._acl
        return document

    def _check_name(self) -> None:
        if rival := self._origins.rival:
            raise InvalidInput(
                f"the name {self._origins.name!r} belongs to {rival}; "
                f"choose another for {self.path} with --name"
            )


def _signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
