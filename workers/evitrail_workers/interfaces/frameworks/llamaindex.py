"""The LlamaIndex retriever."""

from evitrail.frameworks.llamaindex import EvitrailRetriever

__all__ = ["EvitrailRetriever"]
