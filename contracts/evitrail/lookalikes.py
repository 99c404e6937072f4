"""Recognises fields that were meant as permissions, so that a misspelling publishes nothing."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from evitrail.errors import InvalidInput

# Each pattern is matched against a name in lower case, without its separators.
_PERMISSIONS = re.compile(
    r"(?!principal$)(doc|document|read|user|group)?"
    r"(acls?|alc|permissions?|permisions?|perms|principals?)(list|tags?|groups?|users?)?"
    r"|(allow|allowed|permitted|authori[sz]ed|denied|deny|restricted|access|security|read)"
    r"(groups?|users?|roles?|teams?|principals?|list|tags?|to|control|controllist)"
    r"|readers|visibleto|readableby|sharedwith|readaccess"
)
# `acl` with a letter doubled or added, or with one swapped for its neighbour or its look-alike.
_MISSPELT_ACL = re.compile(r"a+c+l+[a-z]?|ac[i1kop]|a[xvd]l|[qsz]cl")
# These restrict a document, unless their value says that it is open.
_RESTRICTIONS = re.compile(
    r"(is)?(private|restricted|confidential|secret|internal|protected)(only)?"
    r"|visibility|privacy|viewers|allow|allowed|access|accesslevel|roles|groups|security|principal"
)
# A loan has a principal too.
_AMOUNT = re.compile(r"[^\w\[]{0,3}[\d.,' ]{1,30}\W{0,3}")
_OPEN_VALUES = {"", "*", "false", "no", "0", "none", "public", "open", "everyone", "anyone"}


def refuse_misplaced_permissions(others: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
    """`others` are an event's unknown top-level fields."""
    for name in filter(is_permissions, others):
        raise InvalidInput(
            f"the field {name!r} looks like permissions, which belong in 'acl'; "
            "if it is something else, put it inside 'metadata'"
        )
    if "acl" in metadata:
        raise InvalidInput("'acl' inside 'metadata' protects nothing; put it at the top level")


def restricting_field(others: Mapping[str, Any], metadata: Mapping[str, Any]) -> str | None:
    """The name of a field that seems to keep readers out, though only `acl` does."""
    restricting = (name for name, value in others.items() if restricts(name, value))
    return next(restricting, None) or _nested_acl(metadata)


def is_permissions(name: str) -> bool:
    """Whether a field of this name can hardly be anything else."""
    return _matches(_PERMISSIONS, name)


def restricts(name: str, value: Any) -> bool:
    if _matches(_MISSPELT_ACL, name):
        return True
    if _plain(name) in ("public", "ispublic"):
        return str(value).lower() in ("false", "no", "0")
    if _plain(name) == "principal" and _AMOUNT.fullmatch(str(value)):
        return False
    if not _matches(_RESTRICTIONS, name):
        return False
    values = value if isinstance(value, list) else [value]
    return any(str(each).strip().lower() not in _OPEN_VALUES for each in values)


def _nested_acl(fields: Mapping[str, Any]) -> str | None:
    for name, value in fields.items():
        if _plain(name) in ("acl", "acls"):
            return name[:100]
        if isinstance(value, dict) and (inner := _nested_acl(value)):
            return f"{name[:100]}.{inner}"
    return None


def _matches(pattern: re.Pattern[str], name: str) -> bool:
    return len(name) < 100 and bool(pattern.fullmatch(_plain(name)))


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
