"""A LlamaIndex retriever."""

import asyncio
from typing import Any

from evitrail.client import Client
from evitrail_workers.interfaces.extras import needing
from evitrail_workers.interfaces.frameworks import Found, retrieve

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
    def __init__(self, client: Client, *, top_k: int | None = None, **fields: Any) -> None:
        """`fields` are those of a query event, such as `principals` and `filter`."""
        super().__init__(callback_manager=fields.pop("callback_manager", None))
        self._client, self._top_k, self._fields = client, top_k, fields

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        found = retrieve(self._client, query_bundle.query_str, self._fields, self._top_k)
        return [NodeWithScore(node=_node(each), score=each.score) for each in found]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _node(found: Found) -> TextNode:
    hidden = [name for name in found.metadata if name not in _FOR_PROMPTS]
    return TextNode(
        id_=found.id,
        text=found.text,
        metadata=found.metadata,
        excluded_llm_metadata_keys=hidden,
        excluded_embed_metadata_keys=hidden,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=found.metadata["doc_id"])},
    )
