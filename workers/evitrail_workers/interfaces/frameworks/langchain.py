"""A LangChain retriever."""

import asyncio
from typing import Any

from evitrail.client import Client
from evitrail.filters import narrowed
from evitrail_workers.interfaces.extras import needing
from evitrail_workers.interfaces.frameworks import retrieve

with needing("langchain"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever


class EvitrailRetriever(BaseRetriever):
    """`invoke` also takes `k`, a `filter` that narrows this one, and other fields of a query."""

    # A misspelt `filter` must not be passed over.
    model_config = {"arbitrary_types_allowed": True, "extra": "forbid"}

    client: Client
    principals: list[str] = []
    filter: dict[str, Any] | None = None
    budget_tokens: int | None = None
    profile: str = "default"
    k: int | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **stated: Any
    ) -> list[Document]:
        k, filter = stated.pop("k", self.k), narrowed(self.filter, stated.pop("filter", None))
        stated.pop("verbose", None)
        fields = self.model_dump(include={"principals", "budget_tokens", "profile"})
        found = retrieve(self.client, query, fields | stated | {"filter": filter}, k)
        return [Document(id=f.id, page_content=f.text, metadata=f.metadata) for f in found]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **stated: Any
    ) -> list[Document]:
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=None, **stated
        )
