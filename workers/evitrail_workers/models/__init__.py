"""Embedders, cross-encoders and the optional LLM. Heavy libraries load with the first model."""

from .embedder import Embedder
from .loading import load_embedder, load_llm, load_reranker, pull
from .protocols import Llm, Tokens
from .reranker import Reranker
from .tokens import load_tokens

__all__ = [
    "Embedder",
    "Llm",
    "Reranker",
    "Tokens",
    "load_embedder",
    "load_llm",
    "load_reranker",
    "load_tokens",
    "pull",
]
