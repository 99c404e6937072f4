"""The operations on the HTTP server's keys. A key never reaches them: only its hash does."""

import hashlib
import re
import secrets
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, Struct

from evitrail import limits, wire
from evitrail.calls import Call
from evitrail.collection_names import NAME_PATTERN
from evitrail.errors import InvalidInput
from evitrail.http_settings import Grant
from evitrail.queries import parse_query
from evitrail_workers.backend.base import Backend
from evitrail_workers.store.keys import KeyInfo, KeyState, KeyStore

KEY_PREFIX = "evt_"

Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
_key_store = lru_cache(maxsize=8)(KeyStore)


class NewKey(Grant, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A misspelt field is refused, since leaving it out could widen the key."""

    name: str


class KeyList(Struct):
    keys: list[KeyInfo]


class FoundKeys(Struct):
    by_hash: dict[str, KeyInfo]


def new_secret() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def hash_of(secret: bytes) -> str:
    """A key is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


def issue_key(backend: Backend, key: NewKey) -> tuple[str, KeyInfo]:
    """Makes a key in this process, and has its hash stored."""
    secret = new_secret()
    call = Call("add_key", KeyInfo, key=key, sha256=hash_of(secret.encode()))
    return secret, backend.perform(call)


def keys(backend: Backend) -> KeyList:
    """Those of the store and those of the topology, by name."""
    stated = backend.config.topology.http.keys.items()
    fixed = [KeyInfo.of(key, name=name, kept_in="topology") for name, key in stated]
    stored = [] if backend.missing_store else _stored(backend).all()
    return KeyList(sorted(fixed + stored, key=lambda key: key.name))


def add_key(backend: Backend, *, key: NewKey, sha256: Sha256) -> KeyInfo:
    _check_name(key.name)
    if key.name in backend.config.topology.http.keys:
        raise InvalidInput(f"the topology has a key named {key.name!r}; choose another name")
    limits.at_most(limits.QUERY_EVENT_BYTES // 2, len(wire.encode(key, "json")), "the key", "bytes")
    # Otherwise each of the key's queries would be refused.
    parse_query({"text": "any", "principals": key.principals, "filter": key.filter})
    return _stored(backend).add(key.name, sha256, key)


def remove_key(backend: Backend, *, name: str) -> KeyInfo:
    backend.require_store()
    try:
        return _stored(backend).remove(_check_name(name))
    except InvalidInput:
        if name not in backend.config.topology.http.keys:
            raise
    raise InvalidInput(
        f"the key {name!r} is in the topology; remove it from http.keys, and restart the servers"
    )


def allow_keyless(backend: Backend) -> KeyState:
    """Lets a server on loopback start without keys again, once all have been removed."""
    backend.require_store()
    _stored(backend).allow_keyless()
    return key_state(backend)


def key_state(backend: Backend) -> KeyState:
    return _stored(backend).state()


def find_keys(backend: Backend, *, hashes: list[str]) -> FoundKeys:
    return FoundKeys(_stored(backend).find(hashes))


def _stored(backend: Backend) -> KeyStore:
    return _key_store(backend.stores.default.database)


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(
            f"{name[:140]!a} can't name a key: use 1 to 128 ASCII letters, digits or _ . : @ + -, "
            "and start with a letter, a digit or _"
        )
    return name
