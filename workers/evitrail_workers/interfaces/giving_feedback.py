"""Takes feedback from a caller of the HTTP or MCP server, and says whose it is."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from evitrail import limits
from evitrail.documents import Receipt
from evitrail.errors import Forbidden, InvalidInput
from evitrail.feedback import (
    NOT_STORED,
    OPERATOR,
    Feedback,
    FeedbackReceipt,
    parse_feedback,
    rejected,
)
from evitrail_workers.backend.base import Backend
from evitrail_workers.interfaces.access import Caller

# Each may have to be embedded.
_MOST_EVENTS_OF_A_KEY = 5_000


def give_feedback(caller: Caller, backend: Backend, events: Sequence[Any]) -> list[FeedbackReceipt]:
    if not caller.is_operator:
        limits.at_most(_MOST_EVENTS_OF_A_KEY, len(events), "the feedback", "events")
    checked = [_checked(caller, event) for event in events]
    sound = [item for item in checked if isinstance(item, Feedback)]
    stored = iter(backend.feedback(sound, check=False))
    return [
        _shown(caller, next(stored)) if isinstance(item, Feedback) else item for item in checked
    ]


def _checked(caller: Caller, event: Any) -> Feedback | FeedbackReceipt:
    if isinstance(event, Receipt):
        return rejected(event.error)
    try:
        return _attributed(caller, parse_feedback(event))
    except (InvalidInput, Forbidden) as error:
        return rejected(error)


def _attributed(caller: Caller, event: Feedback) -> Feedback:
    if event.reply_to is not None:
        raise InvalidInput("'reply_to' can't be set here: the receipts are the response")
    if caller.is_operator:
        source = caller.name if caller.name and event.source == OPERATOR else event.source
        return structs.replace(event, source=source, filter=caller.filter or event.filter)
    if event.source != OPERATOR or event.timestamp or event.filter:
        caller.require("operator", "'source', 'timestamp' or 'filter'")
    # A delegate's user is known from the request, where the event doesn't name one.
    is_logged = event.query is None or event.citation is not None
    is_left_open = bool(caller.delegate) and is_logged and not event.principals
    principals = [] if is_left_open else caller.stating(event.principals)
    return structs.replace(
        event, principals=principals, source=caller.name, trusted=False, filter=caller.filter
    )


def _shown(caller: Caller, receipt: FeedbackReceipt) -> FeedbackReceipt:
    is_failure = receipt.error and receipt.error.startswith(NOT_STORED)
    return rejected(caller.told(receipt.error or "")) if is_failure else receipt
