"""A stored document and its chunks, and what one event does to them."""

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


def with_content(stored: Record, event: Document, version: int) -> Record | None:
    """The record after a store or a delete, or None where a newer event got there first."""
    fresh = Record(id=stored.id) if event.deleted else _content_of(event)
    fresh = structs.replace(
        fresh,
        revision=stored.revision,
        version=version,
        acl=stored.acl,
        acl_version=stored.acl_version,
    )
    if not fresh.deleted and fresh.folder is None:
        fresh.folder, fresh.file = stored.folder, stored.file
    wins_tie = event.deleted or fresh == stored
    return fresh if version > stored.version or (version == stored.version and wins_tie) else None


def with_acl(stored: Record, acl: list[str], version: int) -> Record | None:
    is_repeat = version == stored.acl_version and stored.acl in (acl, None)
    if version > stored.acl_version or is_repeat:
        return structs.replace(stored, acl=acl, acl_version=version)
    return None


def looks_the_same(before: Record, after: Record) -> bool:
    """Whether the indexes can ignore the change. Bytes are compared, since 1 == True."""
    versions = {"version": before.version, "acl_version": before.acl_version}
    return wire.encode(structs.replace(after, **versions)) == wire.encode(before)


def _content_of(event: Document) -> Record:
    origin = event.synced_from
    return Record(
        id=event.id,
        deleted=False,
        title=event.title,
        source=event.source,
        timestamp=event.timestamp or None,
        metadata=event.metadata,
        digest=content_digest(event),
        folder=origin.folder if origin else None,
        file=origin.file if origin else None,
    )
