"""A stored document and its chunks."""

import hashlib
from typing import Any

from msgspec import Struct, structs

from evitrail import wire
from evitrail.documents import Document

UNSTATED = -1


class Record(Struct, kw_only=True):
    """A row of the documents table. An id that was never seen is a tombstone with no version."""

    id: str
    revision: int = 0
    deleted: bool = True
    version: int = UNSTATED
    acl_version: int = UNSTATED
    acl: list[str] | None = None
    title: str = ""
    source: str = ""
    timestamp: str | None = None
    metadata: dict[str, Any] = {}
    digest: str = ""
    folder: str | None = None
    file: str | None = None
    synced_acl: list[str] | None = None


class Chunk(Struct, kw_only=True):
    """A row of the chunks table, less its generation and document."""

    ordinal: int
    start: int
    text: str
    headings: list[str] = []
    page: int | None = None
    tokens: int = 0
    parent_first: int = 0
    parent_last: int = 0
    context: str = ""
    digest: str = ""
    vector: bytes = b""


def indexed_text(context: str, text: str) -> str:
    return f"{context}\n{text.strip()}" if context else text.strip()


def digest(*parts: object) -> str:
    return hashlib.blake2b(wire.encode(parts), digest_size=16).hexdigest()


def content_digest(document: Document) -> str:
    return digest(document.text, document.chunks, document.title, document.markup)


def looks_the_same(before: Record, after: Record) -> bool:
    """Whether the indexes can ignore the change. Bytes are compared, since 1 == True."""
    unindexed = {name: getattr(before, name) for name in ("version", "acl_version", "synced_acl")}
    return wire.encode(structs.replace(after, **unindexed)) == wire.encode(before)
