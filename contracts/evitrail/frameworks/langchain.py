"""A LangChain retriever."""

import asyncio
from typing import Any

from evitrail.base_client import BaseClient
from evitrail.extras import needing
from evitrail.filters import narrowed
from evitrail.frameworks import asking_for, metadata_of, retrieve
from evitrail.results import Evidence

with needing("langchain"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever


class EvitrailRetriever(BaseRetriever):
    """`invoke` also takes `k`, a `filter` that narrows this one, and other fields of a query."""

    # A misspelt `filter` must not be passed over.
    model_config = {"arbitrary_types_allowed": True, "extra": "forbid"}

    client: BaseClient
    principals: list[str] = []
    filter: dict[str, Any] | None = None
    budget_tokens: int | None = None
    profile: str = "default"
    k: int | None = None
    # Adds the passage's relevance as `score`. LangChain then no longer merges equal passages.
    with_score: bool = False

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **stated: Any
    ) -> list[Document]:
        k = stated.pop("k", self.k)
        filter = narrowed(self.filter, stated.pop("filter", None))
        stated.pop("verbose", None)
        fields = self.model_dump(include={"principals", "budget_tokens", "profile"})
        result = retrieve(self.client, query, asking_for(k, fields | stated | {"filter": filter}))
        return [self._document(item) for item in result.evidence[:k]]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **stated: Any
    ) -> list[Document]:
        return await asyncio.to_thread(
            self._get_relevant_documents, query, run_manager=None, **stated
        )

    def _document(self, item: Evidence) -> Document:
        metadata = metadata_of(item) | ({"score": item.relevance} if self.with_score else {})
        return Document(id=item.chunk_ids[0], page_content=item.text, metadata=metadata)
