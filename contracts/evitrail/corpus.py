"""What the operations on stored documents give back: a page, a text, an upload and a deletion."""

from msgspec import Struct

from evitrail.documents import Document, Markup, Receipt
from evitrail.results import StoredAttributes


class ListedDocument(StoredAttributes, kw_only=True):
    """A stored document, without its text."""

    id: str
    chunk_count: int = 0
    # The id under which its file was uploaded. A file of records gives several documents.
    file: str | None = None


class DocumentPage(Struct):
    """Documents in the order of their ids."""

    documents: list[ListedDocument]
    # The cursor of the following page. Null on the last.
    next: str | None = None
    # For operators: each field of the filter that no document has, with the nearest name.
    warnings: list[str] = []


class ChunkPlace(Struct):
    """Where a chunk lies in its document's text."""

    id: str
    start: int
    end: int
    headings: list[str] = []
    page: int | None = None


class StoredDocument(ListedDocument, kw_only=True):
    """A document with its text, or a part of it. Offsets count code points, as `spans` do."""

    text: str
    # Where `text` begins in the whole text, which has `characters`.
    start: int = 0
    characters: int
    markup: Markup | None = None
    # Those that overlap `text`.
    chunks: list[ChunkPlace] = []


class ReadingOptions(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """How an upload is read. They are the flags of `evitrail ingest`."""

    id_field: str | None = None
    text_fields: list[str] = []
    title_field: str | None = None
    url_prefix: str | None = None
    date_order: str | None = None
    encoding: str | None = None


class Uploaded(Struct, kw_only=True):
    """What became of an uploaded file."""

    id: str
    # One for each of its documents. An unreadable row has its place as its id: `a.csv:4`.
    receipts: list[Receipt]
    # The documents that its last upload gave and this one doesn't. They were deleted.
    removed: list[str] = []
    # What was left out of it, or applied only in part.
    warnings: list[str] = []
    # Set when any document was rejected. The others were stored.
    error: str | None = None


class Deletion(Struct, kw_only=True):
    """The documents that a filter deleted, or in a dry run would delete."""

    count: int
    # The first thousand.
    ids: list[str]
    dry_run: bool = False
    # For operators: each field of the filter that no document has, with the nearest name.
    warnings: list[str] = []


class ExportPage(Struct):
    """Some of the events that rebuild a collection."""

    documents: list[Document]
    next: str | None = None
