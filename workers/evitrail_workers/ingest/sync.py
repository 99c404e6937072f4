"""Turns a path into document events, and tells which documents have left it."""

import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from evitrail.documents import Document, Origin, acl_for, parse_document
from evitrail.errors import InvalidInput
from evitrail_workers.corpus.reads import Folder
from evitrail_workers.ingest.readers import Problem, ReadOptions, SourceFile, read_file, walk


class Located(NamedTuple):
    where: str
    document: Document


@dataclass
class _Read:
    """What one file gave, so that watching reads it again only once it has changed."""

    signature: tuple[int, ...]
    ids: set[str]
    is_whole: bool = True


class Source:
    """A file or folder. One inside a folder that was synced before keeps that folder's ids."""

    def __init__(
        self,
        path: Path,
        known: Mapping[str, Folder],
        options: ReadOptions,
        name: str | None,
        acl: list[str] | None,
    ) -> None:
        if not path.exists():
            raise InvalidInput(f"{path} does not exist")
        self.path, self.is_folder, self._options, self._acl = path, path.is_dir(), options, acl
        own = path.resolve() if self.is_folder else path.parent.resolve()
        outer = None if name else _synced_around(own, known)
        self._root = Path(known[outer].path) if outer else own
        self.name = unicodedata.normalize("NFC", name or outer or own.name)
        self._prefix = unicodedata.normalize(
            "NFC", "".join(f"{part}/" for part in own.relative_to(self._root).parts)
        )
        earlier = known.get(self.name)
        self._rival = None if name or not earlier else _rival(Path(earlier.path), self._root)
        self._remembered = earlier.acls if earlier else {}
        self._is_synced = self.is_folder or bool(outer)
        self._files: dict[str, _Read] = {}
        self._unreadable: list[str] = []

    @property
    def folder(self) -> Folder:
        return Folder(str(self._root), self._remembered, not self._is_synced)

    def changes(self) -> Iterator[Located | Problem]:
        """The events of every file that has appeared or changed since the last call."""
        earlier, self._files, self._unreadable = self._files, {}, []
        for found in walk(self.path, name=self.name):
            if isinstance(found, Problem):
                self._unreadable += [] if found.skipped else [found.where]
                yield found
                continue
            relative = self._prefix + found.relative
            file, signature = (
                replace(found, id=f"{self.name}/{relative}", relative=relative),
                _signature(found.path),
            )
            if relative in earlier and earlier[relative].signature == signature:
                self._files[relative] = earlier[relative]
            else:
                self._files[relative] = _Read(signature, set())
                yield from self._read(file, self._files[relative])

    def departed(self, stored: Mapping[str, str]) -> list[str]:
        """Of the folder's stored ids and their files, those that are certainly gone from it."""
        present = {id for read in self._files.values() for id in read.ids}
        if not present:
            raise InvalidInput(f"{self.path} has no readable documents, so nothing was pruned")
        if self._unreadable:
            raise InvalidInput(f"{self._unreadable[0]} can't be listed, so nothing was pruned")
        return sorted(
            id
            for id, file in stored.items()
            if file.startswith(self._prefix)
            and id not in present
            and (file not in self._files or self._files[file].is_whole)
        )

    def _read(self, file: SourceFile, read: _Read) -> Iterator[Located | Problem]:
        for item in read_file(file, self._options):
            if not isinstance(item, Problem):
                try:
                    document = self._document(file, parse_document(item.event))
                    read.ids.add(document.id)
                    yield Located(item.where, document)
                    continue
                except InvalidInput as error:
                    item = Problem(item.where, str(error))
            read.is_whole &= item.skipped
            yield item

    def _document(self, file: SourceFile, document: Document) -> Document:
        given = {self._prefix: self._acl} if self._acl is not None and self.is_folder else {}
        # A subfolder that was given permissions of its own keeps them.
        is_ours = (
            not self.is_folder or acl_for(file.relative, self._remembered | given) is self._acl
        )
        if document.acl is None and not document.deleted and is_ours:
            document.acl = self._acl
        if document.synced_from is None and (self._is_synced or document.id == file.id):
            if self._rival:
                raise InvalidInput(
                    f"the name {self.name!r} belongs to {self._rival}; choose another with --name"
                )
            document.synced_from = Origin(
                self.name, file.relative, str(self._root), given, not self._is_synced
            )
        return document


def _synced_around(folder: Path, known: Mapping[str, Folder]) -> str | None:
    around = [
        name
        for name, found in known.items()
        if not found.files_only and folder.is_relative_to(found.path)
    ]
    return max(around, key=lambda name: len(known[name].path), default=None)


def _rival(earlier: Path, root: Path) -> Path | None:
    """Another folder of the same name. One that is gone has moved, or was on another machine."""
    return earlier if earlier != root and earlier.is_dir() else None


def _signature(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size
