"""Builds another generation of chunks while the serving one goes on, then switches to it."""

from collections.abc import Callable

import sqlalchemy as sql

from evitrail.errors import InvalidInput
from evitrail_workers.corpus import tables
from evitrail_workers.corpus.reads import load_documents, records_in
from evitrail_workers.corpus.recipe import Recipe
from evitrail_workers.corpus.records import content_digest
from evitrail_workers.corpus.resources import Resources
from evitrail_workers.corpus.store import Store
from evitrail_workers.corpus.writes import insert_chunks
from evitrail_workers.database import pages
from evitrail_workers.ingest.preparer import Preparer

# Called with the number of documents just done, and the number that this pass found.
Progress = Callable[[int, int], None]
_BATCH = 64


class Reindexer:
    def __init__(self, resources: Resources, progress: Progress = lambda done, total: None) -> None:
        self._resources, self._store, self._progress = resources, resources.store, progress
        self._preparer = Preparer(self._store, resources.topology.models, resources.ingest_embedder)
        # The digests of documents that have no words, and so never get a chunk.
        self._blank: set[str] = set()

    def generation_for(self, recipe: Recipe) -> int:
        """An existing generation with this recipe, so that an interrupted build resumes."""
        for id, found in self._store.generations().items():
            if found.recipe == recipe:
                return id
        self._resources.ingest_embedder(0)
        return self._store.add_generation(recipe)

    def catch_up(self, generation: int) -> None:
        known(self._store, generation)
        with self._store.database.connection() as connection:
            missing = self._missing(connection, generation)
        for page in pages(missing, _BATCH):
            self._build(generation, list(page))
            self._progress(len(page), len(missing))

    def promote(self, generation: int) -> None:
        """Switches in a transaction that finds nothing missing, so no write is lost between."""
        while True:
            self.catch_up(generation)
            with self._store.writing() as (connection, head):
                if head.generation == generation:
                    return
                if not self._missing(connection, generation):
                    switch = {"generation": generation, "previous_generation": head.generation}
                    connection.execute(tables.head.update().values(switch))
                    return

    def _missing(self, connection: sql.Connection, generation: int) -> list[str]:
        document, chunk = tables.documents.c, tables.chunks.c
        has_chunks = sql.exists().where(chunk.doc_id == document.id, chunk.generation == generation)
        rows = connection.execute(
            sql.select(document.id, document.digest).where(~document.deleted, ~has_chunks)
        )
        return [id for id, digest in rows if digest not in self._blank]

    def _build(self, generation: int, ids: list[str]) -> None:
        documents = [found for found in load_documents(self._store, ids) if found.body is not None]
        prepared = self._preparer.prepare(generation, documents)
        with self._store.writing() as (connection, head):
            now, fresh = records_in(connection, ids), {}
            for document, (chunks, _) in zip(documents, prepared, strict=True):
                if not chunks:
                    self._blank.add(content_digest(document))
                elif now[document.id].digest == content_digest(document):
                    fresh[document.id] = chunks
            if fresh:
                # Another `reindex` may have got here first.
                chunk = tables.chunks.c
                stale = chunk.doc_id.in_(fresh) & (chunk.generation + 0 == generation)
                connection.execute(tables.chunks.delete().where(stale))
                insert_chunks(connection, generation, fresh)
                built = tables.generations.update().values(built_at=head.revision)
                connection.execute(built.where(tables.generations.c.id == generation))


def known(store: Store, generation: int) -> int:
    if generation not in (found := store.generations()):
        choices = ", ".join(map(str, found)) or "none yet"
        raise InvalidInput(f"there is no generation {generation}; choose from {choices}")
    return generation


def previous_generation(store: Store) -> int:
    [[previous]] = store.database.fetch(sql.select(tables.head.c.previous_generation))
    if not previous:
        raise InvalidInput("there is no earlier generation to roll back to")
    return previous


def drop_generation(store: Store, generation: int) -> None:
    """Frees its chunks. Its recipe stays, so promoting it builds it again."""
    known(store, generation)
    with store.writing() as (connection, head):
        if head.generation == generation:
            raise InvalidInput(f"generation {generation} is serving; promote another one first")
        connection.execute(tables.chunks.delete().where(tables.chunks.c.generation == generation))
        built = tables.generations.update().values(built_at=head.revision)
        connection.execute(built.where(tables.generations.c.id == generation))
