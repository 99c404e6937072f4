"""How much one event may hold. Past a limit it is refused, and the message names the limit."""

from evitrail.errors import InvalidInput

QUERY_EVENT_BYTES = 1_000_000
QUERY_CHARACTERS = 32_000
HISTORY_TURNS = 500
TAGS = 10_000
TAG_CHARACTERS = 1_000
EXPECTED_DOCUMENTS = 5_000
BUDGET_TOKENS = 2_000_000
DEADLINE_MS = 600_000
FILTER_CONDITIONS = 1_000
NESTING = 32
# The filter index repeats a field's name for each of its values.
FIELD_CHARACTERS = 1_000

DOCUMENT_EVENT_BYTES = 128_000_000
DOCUMENT_CHARACTERS = 20_000_000
DOCUMENT_CHUNKS = 200_000
METADATA_BYTES = 256_000
ACL_CHARACTERS = 1_000_000
LABEL_CHARACTERS = 8_000
# PostgreSQL indexes keys of about 2,700 bytes at most.
ID_BYTES = 2_000

PAGE_DOCUMENTS = 1_000
# What reading one uploaded file may take, in processor time and memory, and what it may give.
UPLOAD_SECONDS = 300
UPLOAD_MEMORY_BYTES = 2_000_000_000
UPLOAD_RECORDS = 500_000
UPLOAD_CHARACTERS = 200_000_000


def at_most(limit: int, size: int, what: str, unit: str) -> None:
    if size > limit:
        raise InvalidInput(f"{what} has {size:,} {unit}; the limit is {limit:,}")


def check_nesting(value: object, what: str) -> None:
    level = [value]
    for _ in range(NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list | tuple)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise InvalidInput(f"{what} is nested more than {NESTING} levels deep")
