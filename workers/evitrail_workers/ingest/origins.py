"""Which synced folder a file belongs to. One file is one document, by whatever path it is met."""

import unicodedata
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from evitrail.documents import Origin, acl_for
from evitrail_workers.corpus.reads import Folder
from evitrail_workers.corpus.versions import is_within

# Given a folder's name, the file that each of its live documents came from.
FilesOf = Callable[[str], Mapping[str, str]]


class _Inner(NamedTuple):
    """A folder inside this one that was synced on its own, or from which `files` were."""

    name: str
    files: frozenset[str] | None


class Origins:
    """Paths here are relative to `root`, the synced folder around the path that was named."""

    def __init__(
        self,
        path: Path,
        known: Mapping[str, Folder],
        files_of: FilesOf,
        name: str | None,
        acl: list[str] | None,
    ) -> None:
        is_folder = path.is_dir()
        own = path.resolve() if is_folder else path.parent.resolve()
        outer = None if name else _synced_around(own, known)
        self._known, self._files_of = known, files_of
        self.root = Path(known[outer].path) if outer else own
        self.name = _composed(name or outer or own.name)
        self.prefix = _prefix(own, self.root)
        self.is_synced = is_folder or bool(outer)
        earlier = known.get(self.name)
        self.rival = None if name or not earlier else _rival(Path(earlier.path), self.root)
        self._given = {self.prefix: acl} if acl is not None and is_folder else {}
        self._inner = {
            _prefix(Path(found.path), self.root): _Inner(
                each, frozenset(files_of(each).values()) if found.files_only else None
            )
            for each, found in known.items()
            if is_folder and own in Path(found.path).parents and each != self.name
        }

    @property
    def folder(self) -> Folder:
        return Folder(str(self.root), self.remembered(self.name), not self.is_synced)

    def remembered(self, name: str) -> dict[str, list[str]]:
        return self._known[name].acls if name in self._known else {}

    def of(self, relative: str) -> Origin:
        for prefix in sorted(filter(relative.startswith, self._inner), key=len, reverse=True):
            (name, files), file = self._inner[prefix], relative.removeprefix(prefix)
            if files is None or file in files:
                path, _, files_only = self._known[name]
                return Origin(name, file, path, self._handed_down(name, prefix), files_only)
        return Origin(self.name, relative, str(self.root), self._given, not self.is_synced)

    def stored(self) -> dict[str, str]:
        """The live documents from the named folder, each with its file."""
        folders = {"": self.name} | {prefix: inner.name for prefix, inner in self._inner.items()}
        return {
            id: prefix + file
            for prefix, name in folders.items()
            for id, file in self._files_of(name).items()
            if (prefix + file).startswith(self.prefix)
        }

    def _handed_down(self, name: str, prefix: str) -> dict[str, list[str]]:
        """An inner folder takes this one's permissions if it has none, or if they are narrower."""
        ours = acl_for(prefix, self.remembered(self.name) | self._given)
        theirs = self.remembered(name).get("")
        if ours is None or (theirs is not None and not (self._given and is_within(ours, theirs))):
            return {}
        return {"": ours}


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


def _prefix(folder: Path, root: Path) -> str:
    return _composed("".join(f"{part}/" for part in folder.relative_to(root).parts))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
