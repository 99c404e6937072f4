"""Git's ignore rules, as they apply at one place in a folder tree."""

import codecs
import io
import os
from dataclasses import dataclass
from pathlib import Path

from dulwich.ignore import IgnoreFilter, read_ignore_patterns


@dataclass(frozen=True)
class IgnoreRules:
    """Each set of patterns with the folder that it is relative to, outermost first."""

    layers: tuple[tuple[Path, IgnoreFilter], ...] = ()

    @classmethod
    def above(cls, folder: Path) -> "IgnoreRules":
        """The rules that a named folder inherits, up to the root of its repository."""
        lineage = [folder, *folder.parents]
        roots = (index for index, path in enumerate(lineage) if os.path.exists(path / ".git"))
        rules = cls()
        for depth in range(next(roots, 0), 0, -1):
            rules = rules.entering(lineage[depth])
            # The user asked for this folder, so rules that would hide all of it don't count.
            inner = lineage[depth - 1]
            if rules.ignores(inner, is_folder=True):
                rules = cls()
        visible = (path for path in folder.iterdir() if not path.name.startswith("."))
        hides_all = all(rules.ignores(path, is_folder=os.path.isdir(path)) for path in visible)
        return cls() if hides_all else rules

    def entering(self, folder: Path) -> "IgnoreRules":
        files = (folder / ".git" / "info" / "exclude", folder / ".gitignore")
        found = [(folder, _patterns(file)) for file in files if os.path.isfile(file)]
        return IgnoreRules((*self.layers, *found))

    def ignores(self, path: Path, *, is_folder: bool) -> bool:
        for base, patterns in reversed(self.layers):
            relative = path.relative_to(base).as_posix() + ("/" if is_folder else "")
            if matches := list(patterns.find_matching(os.fsencode(relative))):
                return matches[-1].is_exclude
        return False


def _patterns(file: Path) -> IgnoreFilter:
    # Git skips a byte-order mark, and dulwich doesn't.
    content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    return IgnoreFilter(read_ignore_patterns(io.BytesIO(content)))
