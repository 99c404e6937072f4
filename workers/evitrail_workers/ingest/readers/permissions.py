"""Recognises permissions in places where they can't be read, so that nothing is published."""

import re
from functools import lru_cache

from evitrail.documents import parse_document
from evitrail.errors import InvalidInput

from .names import name_key
from .shapes import EVENT_FIELDS

_KEY = re.compile(r"""(?:^|["'{,])[ \t]{0,40}(\w[\w -]{1,40})["']?\s{0,40}[:=]""", re.MULTILINE)


@lru_cache(maxsize=4096)
def is_permission_name(name: str) -> bool:
    """`acl`, or a name that the contract refuses as a misspelling of it."""
    if name in EVENT_FIELDS or name_key(name) == "acl":
        return name_key(name) == "acl"
    try:
        parse_document({"id": "probe", "text": "", name: ""})
    except InvalidInput:
        return True
    return False


def permission_key(text: str) -> str | None:
    """The first key of some JSON or YAML, however broken, that looks like a permission field."""
    keys = (match[1].strip() for match in _KEY.finditer(text))
    return next(filter(is_permission_name, keys), None)
