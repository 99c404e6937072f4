"""What carries a client's events and calls, chosen by its URL."""

import os
from collections.abc import Sequence
from typing import Protocol, TypeVar

from evitrail.base_client import OnReceipt
from evitrail.calls import Call
from evitrail.documents import Document, Receipt
from evitrail.errors import InvalidInput
from evitrail.feedback import Feedback, FeedbackReceipt
from evitrail.queries import Query
from evitrail.results import Result

T = TypeVar("T")

URL_VARIABLE = "EVITRAIL_URL"
KEY_VARIABLE = "EVITRAIL_KEY"


class Transport(Protocol):
    """The clients of all collections share one."""

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    async def ask(self, query: Query, collection: str) -> Result: ...

    async def publish(
        self, documents: Sequence[Document], on_receipt: OnReceipt, collection: str
    ) -> list[Receipt]: ...

    async def send_feedback(
        self, events: Sequence[Feedback], collection: str
    ) -> list[FeedbackReceipt]: ...

    async def perform(self, call: Call[T], collection: str) -> T: ...


def with_defaults(url: str | None, key: str | None) -> tuple[str, str | None]:
    """A stated URL never gets the environment's key, which may be for another host or role."""
    if url:
        return url, key
    if url := os.environ.get(URL_VARIABLE):
        return url, (os.environ.get(KEY_VARIABLE) or None) if key is None else key
    return os.environ.get("EVITRAIL_REDIS_URL") or "redis://localhost:6379", key


def transport_for(url: str, key: str | None, name: str) -> Transport:
    """Imports only the library that the URL needs."""
    if is_http(url):
        from evitrail.http_transport import HttpTransport

        return HttpTransport(url, key)
    if key is not None:
        raise InvalidInput("a key needs the server's http:// or https:// URL; Redis checks no keys")
    from evitrail.stream_transport import StreamTransport

    return StreamTransport(url, name)


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))
