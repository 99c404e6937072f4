"""The LangChain retriever."""

from evitrail.frameworks.langchain import EvitrailRetriever

__all__ = ["EvitrailRetriever"]
