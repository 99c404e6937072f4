"""What apps import: the messages, and clients for a running deployment."""

from typing import TYPE_CHECKING, Any

from evitrail.answers import feedback_from_answer
from evitrail.corpus import Deletion, DocumentPage, ListedDocument, StoredDocument, Uploaded
from evitrail.documents import Document, NotStored, Receipt
from evitrail.errors import EvitrailError, Forbidden, InvalidInput, NotFound, Unavailable
from evitrail.explanations import Explanation
from evitrail.feedback import Feedback, FeedbackNotStored, FeedbackReceipt
from evitrail.queries import Query, Turn
from evitrail.results import Evidence, Result, Span

if TYPE_CHECKING:
    from evitrail.client import AsyncClient, Client

__all__ = [
    "AsyncClient",
    "Client",
    "Deletion",
    "Document",
    "DocumentPage",
    "Evidence",
    "EvitrailError",
    "Explanation",
    "Feedback",
    "FeedbackNotStored",
    "FeedbackReceipt",
    "Forbidden",
    "InvalidInput",
    "ListedDocument",
    "NotFound",
    "NotStored",
    "Query",
    "Receipt",
    "Result",
    "Span",
    "StoredDocument",
    "Turn",
    "Unavailable",
    "Uploaded",
    "feedback_from_answer",
]


def __getattr__(name: str) -> Any:
    # The clients load asyncio, which a command such as `evitrail --help` never needs.
    if name in ("AsyncClient", "Client"):
        from evitrail import client

        return getattr(client, name)
    raise AttributeError(f"module 'evitrail' has no attribute {name!r}")
