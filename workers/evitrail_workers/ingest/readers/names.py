"""Field names, matched without regard to case or spacing."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from evitrail.errors import InvalidInput

from .shapes import Fields

# A leading underscore counts, since `_id` and `id` can stand side by side.
_SPACING = re.compile(r"(?<=.)[\s_-]+")


class Names:
    """The names that a reader knows."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = {name_key(name): name for name in known}

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._known

    def spelling(self, name: str) -> str:
        return self._known.get(name_key(name), name)

    def respell(self, fields: Fields) -> Fields:
        return unique_fields([(self.spelling(name), value) for name, value in fields.items()])


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    return _SPACING.sub("", name.strip().casefold())


def unique_fields(pairs: Sequence[tuple[str, Any]]) -> Fields:
    """Parsers keep the last of two equal keys, which could swap a private `acl` for a public."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                raise InvalidInput(f"has the field {name!r} twice; keep one")
            seen.add(name)
    return fields


def listed(names: Iterable[str]) -> str:
    return ", ".join(name[:40] for name in list(names)[:30]) or "none"
