"""The request log's schema. It holds ids, ranks and query text, and never passage text."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

FORMAT = 2

schema = MetaData()

# One row: how far the trace stream has been read. It moves in the transaction that counts.
cursor = Table(
    "evitrail_trace_cursor",
    schema,
    Column("format", Integer, nullable=False),
    Column("entry_id", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("missed", BigInteger, nullable=False),
    # The number of the next row of the log.
    Column("next_row", BigInteger, nullable=False),
    # How many finished requests, and how many bytes, were ever logged.
    Column("requests", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
)

# The same place for each lane after the first.
lanes = Table(
    "evitrail_trace_lanes",
    schema,
    Column("lane", Integer, primary_key=True, autoincrement=False),
    Column("entry_id", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
)

# Of the whole deployment, so they never fall.
totals = Table(
    "evitrail_trace_totals",
    schema,
    Column("stage", Text, primary_key=True),
    Column("totals", LargeBinary, nullable=False),
)

# The totals of all of one collection's stages.
collection_totals = Table(
    "evitrail_trace_collection_totals",
    schema,
    Column("collection", Text, primary_key=True),
    Column("totals", LargeBinary, nullable=False),
)

# A request's entries may take several rows. Only its last row has a status.
log = Table(
    "evitrail_trace_log",
    schema,
    Column(
        "row", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    Column("key", Text, nullable=False, index=True),
    Column("request", Text, nullable=False, index=True),
    Column("at", Double, nullable=False),
    # The cursor's two counts before this row, so that pruning reads only what it deletes.
    Column("requests", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("status", Text),
    # The query in lower case, for searching.
    Column("words", Text),
    # A JSON array of trace entries.
    Column("entries", LargeBinary, nullable=False),
    # An id and not a name, so that a collection that is made again starts with no requests.
    Column("collection", Text, nullable=False),
)
log_by_collection = Index("evitrail_trace_log_of_collection", log.c.collection, log.c.row)
