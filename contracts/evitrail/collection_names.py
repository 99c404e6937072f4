"""What a collection may be called. Names are compared exactly, so `Oak` is not `oak`."""

import re

from evitrail.errors import InvalidInput

DEFAULT_COLLECTION = "default"
# Takes UUIDs, slugs, e-mail addresses and other systems' ids, and needs no escaping in a URL.
NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.:@+-]{0,127}"
_NAME = re.compile(NAME_PATTERN)


def check_collection(name: object) -> str:
    """The name, unchanged. An empty one is refused, so that a missing tenant is never `default`."""
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    raise InvalidInput(
        f"{repr(name)[:140]} can't name a collection: use 1 to 128 ASCII letters, digits or "
        "_ . : @ + -, and start with a letter, a digit or _"
    )
