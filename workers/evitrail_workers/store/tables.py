"""The store's schema. Any change to it raises FORMAT and comes with a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from evitrail_workers.database.compressed_text import CompressedText

FORMAT = 2

schema = MetaData()
# Compared byte by byte, so that no change of the server's locale can damage an index.
_Id = Text().with_variant(Text(collation="C"), "postgresql")

# One row. Every write increments `revision` first, so revisions are in commit order.
head = Table(
    "evitrail_head",
    schema,
    Column("format", Integer, nullable=False),
    Column("store_id", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("stamp", BigInteger, key="nonce", nullable=False),
    # The generation that serves queries, or 0 before the first ingest.
    Column("generation", Integer, nullable=False),
    Column("previous_generation", Integer, nullable=False),
    # The generation that is about to be promoted, or 0. Processes that search get it ready.
    Column("upcoming_generation", Integer, nullable=False),
    # The last revision that deleted or changed a document, and so left something to erase.
    Column("removed_at", BigInteger, nullable=False),
)

# A random nonce for each recent revision. A store that is restored from a backup uses revision
# numbers again, but not their nonces, so an index can tell that its history is another.
commits = Table(
    "evitrail_commits",
    schema,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", BigInteger, key="nonce", nullable=False),
)

# The processes that are still getting the upcoming generation ready. `beat` rises while they live.
warmups = Table(
    "evitrail_standbys",
    schema,
    Column("id", Text, primary_key=True),
    Column("beat", Integer, nullable=False),
)

# Rows are never removed: a tombstone keeps a late, older event from bringing its document back.
documents = Table(
    "evitrail_documents",
    schema,
    Column("id", _Id, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("deleted", Boolean, nullable=False),
    # As evidence shows it. The stamps in `state` decide which event wins.
    Column("version", BigInteger, nullable=False),
    Column("acl", JSON(none_as_null=True)),
    # One for each field of `Attributes`.
    Column("title", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("timestamp", Text),
    Column("metadata", JSON, nullable=False),
    # Of all that chunks are made from: its row of `texts`, and the title.
    Column("digest", Text, nullable=False),
    Column("folder", Text),
    Column("file", Text),
    # A `DocumentState`.
    Column("state", JSON, nullable=False),
)

texts = Table(
    "evitrail_texts",
    schema,
    Column("id", _Id, primary_key=True),
    Column("markup", Text),
    Column("chunk_lengths", JSON(none_as_null=True)),
    Column("anchors", JSON(none_as_null=True)),
    Column("first_line", Integer),
    Column("text", CompressedText, nullable=False),
)

# The live documents, which a listing goes through without passing tombstones.
listed = Table(
    "evitrail_listed",
    schema,
    Column("id", _Id, primary_key=True),
    # Its id and title, in folded case.
    Column("name", Text, nullable=False),
    sqlite_with_rowid=False,
)

# Each live document's keys for filters and permissions, and for the file that it was uploaded in.
fields = Table(
    "evitrail_fields",
    schema,
    Column("key", _Id, primary_key=True),
    Column("doc_id", _Id, primary_key=True),
    Index("evitrail_fields_of_document", "doc_id", "key"),
    sqlite_with_rowid=False,
)

chunks = Table(
    "evitrail_chunks",
    schema,
    Column("generation", Integer, primary_key=True),
    Column("id", _Id, primary_key=True),
    Column("doc_id", _Id, nullable=False),
    Column("ordinal", Integer, nullable=False),
    Column("start", Integer, nullable=False),
    Column("page", Integer),
    Column("tokens", Integer, nullable=False),
    Column("parent_first", Integer, nullable=False),
    Column("parent_last", Integer, nullable=False),
    Column("headings", JSON, nullable=False),
    # A `Structure`. Chunks that were cut for format 1 have none.
    Column("structure", JSON(none_as_null=True)),
    # Indexed before the text: the title, the headings, its frames and any LLM-written context.
    Column("context", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("text", Text, nullable=False),
    # Little-endian half-precision floats, of unit length.
    Column("vector", LargeBinary, nullable=False),
    Index("evitrail_chunks_of_document", "doc_id", "generation", "ordinal"),
)

generations = Table(
    "evitrail_generations",
    schema,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("recipe", JSON, nullable=False),
    # The revision at which `reindex` last changed it in bulk. Snapshots from before it are void.
    Column("built_at", BigInteger, nullable=False),
)

folders = Table(
    "evitrail_folders",
    schema,
    Column("name", Text, primary_key=True),
    Column("path", Text, nullable=False),
    Column("acls", JSON, nullable=False),
    Column("files_only", Boolean, nullable=False),
    # A `Stamp` for each of `acls`, so that a resent event can't bring an older one back.
    Column("stamps", JSON, nullable=False),
)

# A `Mark` in each row. A source has one for each question, passage and set of principals.
feedback = Table(
    "evitrail_feedback",
    schema,
    Column("id", _Id, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    # A hash of the question, whatever its letter case and spacing.
    Column("question_id", _Id, nullable=False),
    Column("question", Text, nullable=False),
    Column("request", Text),
    Column("doc_id", _Id, nullable=False, index=True),
    Column("chunk_id", Text),
    Column("generation", Integer, nullable=False),
    Column("offset", Integer),
    Column("digest", Text, nullable=False),
    Column("useful", Boolean, nullable=False),
    Column("source", Text, nullable=False),
    Column("principals", JSON, nullable=False),
    Column("trusted", Boolean, nullable=False),
    Column("at", Double, nullable=False),
    Index("evitrail_feedback_on_question", "question_id", "trusted", "at", "id"),
)

# The vectors of the questions that have feedback. A missing one is made when it is needed.
questions = Table(
    "evitrail_questions",
    schema,
    Column("id", _Id, primary_key=True),
    Column("generation", Integer, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)
