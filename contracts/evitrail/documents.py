"""Document events, and the receipts that answer them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from evitrail import limits, wire
from evitrail.errors import InvalidInput
from evitrail.feedback import Feedback, parse_feedback
from evitrail.lookalikes import refuse_misplaced_permissions, restricting_field
from evitrail.timestamps import format_timestamp, parse_timestamp

EVERYONE = "*"
CHUNK_SEPARATOR = "\n\n"
# The version of what no event has set. It loses to any other.
UNSTATED = -1

Markup = Literal["markdown", "plain", "paged"]
AclSource = Literal["default", "folder", "file", "event", "held"]
Version = Annotated[int, Meta(ge=0, le=2**63 - 1)]
StoredVersion = Annotated[int, Meta(ge=UNSTATED, le=2**63 - 1)]
Microseconds = Annotated[int, Meta(ge=0, le=2**62)]
Label = Annotated[str, Meta(max_length=limits.LABEL_CHARACTERS)]
Anchor = tuple[Annotated[int, Meta(ge=0)], Label]
Tag = Annotated[str, Meta(min_length=1, max_length=limits.TAG_CHARACTERS)]
Tags = Annotated[list[Tag], Meta(max_length=limits.TAGS)]
ReplyTo = Annotated[str, Meta(min_length=1, max_length=500)]


class Attributes(Struct, kw_only=True):
    """What a document says of itself. Its event, record, passages and evidence all inherit it.

    A new field needs a default, a column of the same name in the documents table, and a migration.
    """

    title: Label = ""
    source: Label = ""
    timestamp: str | None = None
    metadata: dict[str, Any] = {}

    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Attributes.__struct_fields__}


class Hold(Struct, frozen=True, forbid_unknown_fields=True):
    """Why nobody may read a text yet: it may come from documents with narrower permissions."""

    acl: list[str]
    # The innermost folder around both it and one of those. Its `--acl` wouldn't have opened them.
    within: str | None = None
    # What its place would give it, where it may as well be new there. That too outlives a move.
    or_acl: list[str] | None = None
    # The likeliest of them, for a message.
    source: str | None = None


class Origin(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The synced folder and the file that a document came from."""

    folder: Annotated[str, Meta(max_length=500)]
    file: Label
    path: Label
    # What `--acl` states in this sync, by the start of a file's path. The folder remembers it.
    acls: dict[str, Tags] = {}
    # The folder was never ingested as a whole, only files in it.
    files_only: bool = False
    # What the file itself states.
    acl: Tags | None = None
    # The sync of the whole folder found the file gone.
    is_missing: bool = False
    hold: Hold | None = None
    # `--acl` settles the permissions of a text that was held back.
    releases: bool = False
    # The document that had this text before its file was renamed. Its vectors are reused.
    moved_from: str | None = None
    # A hash of a PDF and of the text that it gave.
    pdf_digest: Annotated[str, Meta(max_length=64)] = ""


class Stamp(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An event's place in the order of its document's events."""

    # The highest version stated up to this event.
    counter: StoredVersion = UNSTATED
    accepted: Microseconds = 0
    is_stated: bool = False
    # The last event up to this one that came by a stream. Redis's clock may differ from a host's.
    streamed: Microseconds = 0
    # A version from format 1 that may be a stated one or a time of acceptance.
    old_version: StoredVersion = UNSTATED

    @property
    def version(self) -> int:
        """What receipts and evidence show."""
        return self.counter if self.is_stated or not self.accepted else self.accepted


class Edit(Struct, frozen=True, array_like=True):
    """A field of the metadata that was set without the text. None stands for its removal."""

    stamp: Stamp
    value: Any


class DocumentState(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What the store remembers of a document's past, to judge its next event."""

    text_stamp: Stamp = field(default_factory=Stamp)
    acl_stamp: Stamp = field(default_factory=Stamp)
    acl_from: AclSource = "default"
    # Stated by an event whose text isn't stored. The next text that states none gets them.
    pending_acl: list[str] | None = None
    pending_stamp: Stamp = field(default_factory=Stamp)
    # What its file last stated, and a hash of the text that it last gave.
    file_acl: list[str] | None = None
    file_digest: str = ""
    pdf_digest: str = ""
    is_missing: bool = False
    hold: Hold | None = None
    edits: dict[str, Edit] = {}
    # The id of the uploaded file that gave its text.
    uploaded_as: str | None = None


class Frame(Struct, frozen=True, array_like=True):
    """Text that is shown with any part of a block: a table's header, a term, a fence."""

    start: int
    text: str
    # The block's offsets in the document.
    block: tuple[int, int]
    line: int | None = None


class Structure(Struct, frozen=True, omit_defaults=True):
    """Where a chunk stands in its document, and what it can't be understood without."""

    # Of its first character, in a text file.
    line: int | None = None
    # A link's fragment.
    anchor: str = ""
    frames: tuple[Frame, ...] = ()
    is_code: bool = False
    # The classes and functions whose definitions begin in it.
    defines: tuple[str, ...] = ()


class Document(Attributes, omit_defaults=True):
    """Stores a document, deletes it, or without a text changes its permissions or metadata."""

    id: str
    text: str | None = None
    chunks: Annotated[list[str], Meta(max_length=limits.DOCUMENT_CHUNKS)] | None = None
    acl: Tags | None = None
    # Fields of the metadata to set, while the others stay. Null removes one.
    set_metadata: dict[str, Any] = {}
    markup: Markup | None = None
    # Places that a link can name: an offset into the text, and the fragment that holds from there.
    anchors: Annotated[list[Anchor], Meta(max_length=limits.DOCUMENT_CHUNKS)] = []
    # The line of its file at which the text starts. With it, evidence has `lines`.
    starts_at_line: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    deleted: bool = False
    version: Version | None = None
    # The event is superseded if the document has changed since this revision of the store.
    if_revision: Version | None = None
    # Exports carry these three.
    acl_version: StoredVersion | None = None
    store_state: DocumentState | None = None
    store_feedback: list[Feedback] = []
    # A field that seems to restrict the document, which therefore never becomes public unasked.
    acl_lookalike: Label | None = None
    synced_from: Origin | None = None
    # The id of the uploaded file that it was read from.
    store_upload: Annotated[str, Meta(min_length=1, max_length=limits.ID_BYTES)] | None = None
    reply_to: ReplyTo | None = None

    @property
    def body(self) -> str | None:
        """The text that spans refer to."""
        return self.text if self.chunks is None else CHUNK_SEPARATOR.join(self.chunks)


class Receipt(Struct, kw_only=True):
    """`stored` means committed, and searchable by every query sent from now on."""

    id: str
    status: Literal["stored", "superseded", "rejected"]
    error: str | None = None
    version: int | None = None
    revision: int | None = None
    embedded: int = 0
    # On streams, the language and embedder that this document made a new store choose.
    # For an uploaded file of records, how many rows the event reached.
    note: str | None = None


class NotStored(InvalidInput):
    """Some documents were rejected. The others were stored, and `receipts` tells which."""

    def __init__(self, receipts: list[Receipt]) -> None:
        self.receipts = receipts
        causes = [
            f"{each.id or 'no id'}: {each.error}" for each in receipts if each.status == "rejected"
        ]
        super().__init__(
            f"{len(causes)} of {len(receipts)} documents rejected; {'; '.join(causes[:5])}"
        )


_FIELDS = frozenset(Document.__struct_fields__)


def parse_document(event: Mapping[str, Any] | Document) -> Document:
    """Checks an event, and moves its other top-level fields into the metadata."""
    fields = wire.plain(event, "document")
    if not isinstance(fields, dict):
        raise InvalidInput('a document is an object, such as {"id": "a", "text": "…"}')
    if "_id" in fields and "id" not in fields:
        fields["id"] = fields.pop("_id")
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    if fields.get("acl", ()) is None:
        raise InvalidInput(
            "'acl' is null; give [\"*\"] for everyone or [] for nobody, or leave it out"
        )
    known = {key: value for key, value in fields.items() if key in _FIELDS and value is not None}
    with wire.refusing("document"):
        document = msgspec.convert(known, Document)
    others = {key: value for key, value in fields.items() if key not in _FIELDS}
    given = {name: value for name, value in document.set_metadata.items() if value is not None}
    names = document.metadata | given
    refuse_misplaced_permissions(others, names if document.acl is None else {})
    document.metadata = others | document.metadata
    stated = document.timestamp
    document.timestamp = format_timestamp(parse_timestamp(stated)) if stated else None
    document.store_feedback = list(map(parse_feedback, document.store_feedback))
    if not all(event.query for event in document.store_feedback):
        raise InvalidInput("each event of 'store_feedback' needs its 'query'")
    _check_kind(document)
    _check_sizes(document)
    if document.acl is None:
        document.acl_lookalike = document.acl_lookalike or restricting_field(
            others, document.metadata | given
        )
    return document


def may_read(principals: list[str], acl: list[str]) -> bool:
    return EVERYONE in acl or not set(acl).isdisjoint(principals)


def acl_for(file: str, acls: Mapping[str, list[str]]) -> list[str] | None:
    """The permissions of the innermost folder around a file that has any."""
    around = [prefix for prefix in acls if file.startswith(prefix)]
    return acls[max(around, key=len)] if around else None


def chunk_id(doc_id: str, ordinal: int) -> str:
    return f"{doc_id}#{ordinal}"


def document_of(chunk: str) -> str:
    return chunk.rpartition("#")[0]


def _check_kind(document: Document) -> None:
    if not document.id.strip():
        raise InvalidInput("the document's id is blank")
    if document.text is not None and document.chunks is not None:
        raise InvalidInput("give 'text' or 'chunks', not both")
    if document.deleted and document.set_metadata:
        raise InvalidInput("a deleted document has no metadata to set")
    if document.deleted or document.text is not None or document.chunks is not None:
        return
    is_bookkeeping = document.synced_from is not None or document.store_state is not None
    if document.acl is None and not document.set_metadata and not is_bookkeeping:
        raise InvalidInput(
            "a document needs 'text', 'chunks', 'acl', 'set_metadata' or '\"deleted\": true'"
        )
    if document.attributes() != Attributes().attributes():
        raise InvalidInput(
            "without 'text' or 'chunks', an event can change only 'acl', and the fields of the "
            "metadata that 'set_metadata' gives"
        )


def _check_sizes(document: Document) -> None:
    body = document.body or ""
    limits.at_most(limits.ID_BYTES, len(document.id.encode()), "the id", "bytes")
    limits.at_most(limits.DOCUMENT_CHARACTERS, len(body), "the text", "characters")
    limits.at_most(limits.ACL_CHARACTERS, sum(map(len, document.acl or ())), "'acl'", "characters")
    metadata = document.metadata | document.set_metadata
    limits.check_nesting(metadata, "the metadata")
    _check_names(metadata)
    with wire.refusing("metadata"):
        size = len(wire.encode(metadata))
    limits.at_most(limits.METADATA_BYTES, size, "the metadata", "bytes")
    origin = document.synced_from
    places = (origin.folder, origin.file, origin.path) if origin else ()
    values = (document.id, body, document.store_upload, *places, *document.attributes().values())
    if any(isinstance(value, str) and "\0" in value for value in values):
        raise InvalidInput("the document holds a NUL character, so it is probably not text")


def _check_names(value: object, outer: int = 0) -> None:
    """A nested field's name is `outer.inner`."""
    if isinstance(value, dict):
        for name, item in value.items():
            length = outer + len(name)
            limits.at_most(limits.FIELD_CHARACTERS, length, "a field's name", "characters")
            _check_names(item, length + 1)
    elif isinstance(value, list):
        for item in value:
            _check_names(item, outer)
