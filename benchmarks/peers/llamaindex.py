"""LlamaIndex, with its simple vector store and its BM25 retriever."""

from functools import cached_property

from llama_index.core import StorageContext, VectorStoreIndex, load_index_from_storage
from llama_index.core.llms import MockLLM
from llama_index.core.postprocessor import SentenceTransformerRerank
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import TextNode
from llama_index.embeddings.huggingface import HuggingFaceEmbedding
from llama_index.retrievers.bm25 import BM25Retriever

from benchmarks.peers import CANDIDATES, DEPTH, EMBEDDER, RERANKER


class Peer:
    def __init__(self):
        self.embedder = HuggingFaceEmbedding(EMBEDDER)

    @cached_property
    def reranker(self):
        return SentenceTransformerRerank(model=RERANKER, top_n=CANDIDATES)

    def build(self, records, vectors, folder):
        given = [None] * len(records) if vectors is None else vectors.tolist()
        nodes = [
            TextNode(id_=record["id"], text=record["text"], embedding=vector)
            for record, vector in zip(records, given, strict=True)
        ]
        VectorStoreIndex(nodes, embed_model=self.embedder).storage_context.persist(folder / "dense")
        BM25Retriever.from_defaults(nodes=nodes, similarity_top_k=DEPTH).persist(
            str(folder / "bm25")
        )

    def open(self, folder):
        storage = StorageContext.from_defaults(persist_dir=str(folder / "dense"))
        index = load_index_from_storage(storage, embed_model=self.embedder)
        lexical = BM25Retriever.from_persist_dir(str(folder / "bm25"))
        # With one query it never calls the LLM, but it insists on having one.
        self.retriever = QueryFusionRetriever(
            [index.as_retriever(similarity_top_k=DEPTH), lexical],
            llm=MockLLM(),
            mode="reciprocal_rerank",
            similarity_top_k=CANDIDATES,
            num_queries=1,
            use_async=False,
        )

    def hybrid(self, query):
        return [found.node_id for found in self.retriever.retrieve(query)]

    def reranked(self, query):
        ranked = self.reranker.postprocess_nodes(self.retriever.retrieve(query), query_str=query)
        return [found.node_id for found in ranked]
