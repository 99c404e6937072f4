"""Recognises permissions in places where they can't be read, so that nothing is published."""

import re
from functools import lru_cache

_NAME = re.compile(r"acl|permission|allowed|access|visib|restrict|readers|principals|roles|groups")
_KEY = re.compile(r"""([\w -]{2,40})["']?[ \t]*[:=]""")


@lru_cache(maxsize=4096)
def is_permission_name(name: str) -> bool:
    return bool(_NAME.search(name.lower()))


def mentions_permissions(text: str) -> bool:
    """Whether JSON or YAML, however broken, has a key that looks like a permission field."""
    return any(is_permission_name(key[1].strip()) for key in _KEY.finditer(text))
