"""How a client's events reach the pipeline: over Redis streams, or within one process."""

from collections.abc import Callable, Sequence
from typing import Protocol

from evitrail.documents import Document, Receipt
from evitrail.queries import Query
from evitrail.results import Result

OnReceipt = Callable[[Receipt], None]


class Transport(Protocol):
    async def open(self) -> None: ...

    async def ask(self, query: Query) -> Result: ...

    async def publish(self, documents: Sequence[Document], on_receipt: OnReceipt) -> list[Receipt]:
        """Returns once each event is committed or refused. Later events get higher versions."""

    async def close(self) -> None: ...
