"""A stored document and its chunks."""

import hashlib

import numpy as np
from msgspec import Struct, field, structs

from evitrail import wire
from evitrail.documents import UNSTATED, Attributes, Document, DocumentState, Stamp, Structure

# Of a stored vector.
HALF = np.dtype("<f2")


class Record(Attributes, kw_only=True):
    """A row of the documents table. An id that was never seen is a tombstone with no version."""

    id: str
    revision: int = 0
    deleted: bool = True
    version: int = UNSTATED
    acl: list[str] | None = None
    digest: str = ""
    folder: str | None = None
    file: str | None = None
    state: DocumentState = field(default_factory=DocumentState)

    @property
    def acl_version(self) -> int:
        return self.state.acl_stamp.version

    @property
    def stated_acl(self) -> list[str] | None:
        """Its permissions, or else those that are waiting for its first text."""
        return self.state.pending_acl if self.acl is None else self.acl


class Folder(Struct):
    """A row of the folders table, less its name."""

    path: str
    acls: dict[str, list[str]] = {}
    files_only: bool = True
    stamps: dict[str, Stamp] = {}


class Chunk(Struct, kw_only=True):
    """A row of the chunks table, less its generation and document."""

    ordinal: int
    start: int
    text: str
    headings: list[str] = []
    page: int | None = None
    structure: Structure = Structure()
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
    """A text that names no places has the digest that format 1 gave it."""
    places = (document.anchors, document.starts_at_line)
    content = (document.text, document.chunks, document.title, document.markup)
    return digest(*content, *places) if any(places) else digest(*content)


def text_digest(text: str) -> str:
    """Tells a file's text again under another name. Blank text is nobody's secret, and has none."""
    return digest(words) if (words := text.strip()) else ""


def looks_the_same(before: Record, after: Record) -> bool:
    """Whether the indexes can ignore the change. Bytes are compared, since 1 == True."""
    indexed = structs.replace(after, version=before.version, state=before.state)
    return wire.encode(indexed) == wire.encode(before)
