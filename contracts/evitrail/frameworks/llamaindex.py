"""A LlamaIndex retriever."""

import asyncio
from typing import Any

from evitrail.base_client import BaseClient
from evitrail.extras import needing
from evitrail.frameworks import asking_for, check, metadata_of, retrieve
from evitrail.results import Evidence

with needing("llamaindex"):
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import (
        NodeRelationship,
        NodeWithScore,
        QueryBundle,
        RelatedNodeInfo,
        TextNode,
    )

# LlamaIndex puts a node's metadata into the prompt, so the rest is kept out of it.
_FOR_PROMPTS = ("title", "source")


class EvitrailRetriever(BaseRetriever):  # type: ignore[misc]
    def __init__(self, client: BaseClient, *, top_k: int | None = None, **fields: Any) -> None:
        """`fields` are those of a query event, such as `principals` and `filter`."""
        super().__init__(callback_manager=fields.pop("callback_manager", None))
        self._client = client
        self._top_k = top_k
        self._fields = asking_for(top_k, fields)
        check(client, self._fields)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        result = retrieve(self._client, query_bundle.query_str, self._fields)
        found = result.evidence[: self._top_k]
        return [NodeWithScore(node=_node(item), score=item.relevance) for item in found]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(item: Evidence) -> TextNode:
    metadata = metadata_of(item)
    hidden = [name for name in metadata if name not in _FOR_PROMPTS]
    return TextNode(
        id_=item.chunk_ids[0],
        text=item.text,
        metadata=metadata,
        excluded_llm_metadata_keys=hidden,
        excluded_embed_metadata_keys=hidden,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=item.doc_id)},
    )
