"""What the bodies and parameters of several routes share."""

from typing import Annotated, Any

from msgspec import Meta

from evitrail import limits
from evitrail.queries import Query, parse_query

Name = Annotated[str, Meta(min_length=1, max_length=limits.LABEL_CHARACTERS, pattern=r"^[^\x00]*$")]
# In a field named `query`, the OpenAPI document gives it the schema of a query event.
QueryOrText = str | dict[str, Any]

SOME_REJECTED = {422: "Some were rejected, and the rest stored."}


def as_query(stated: QueryOrText) -> Query:
    return parse_query({"text": stated} if isinstance(stated, str) else stated)
