"""The Haystack retriever. A saved pipeline names a class by its module, so this has its own."""

from evitrail.frameworks import haystack


@haystack.component  # type: ignore[attr-defined]
class EvitrailRetriever(haystack.EvitrailRetriever):
    pass
