"""Suits a new store to the language of its first documents, and notices when that has changed."""

from collections.abc import Sequence

import sqlalchemy as sql

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Document
from evitrail.errors import EvitrailError, Unavailable
from evitrail.model_settings import MULTILINGUAL_EMBEDDER, is_checkpoint
from evitrail_workers.config.languages import for_language
from evitrail_workers.models import load_tokens
from evitrail_workers.store import tables
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.resources import Resources
from evitrail_workers.store.store import Store
from evitrail_workers.text.detection import SAMPLE_DOCUMENTS, foreign_language
from evitrail_workers.text.language import reads_only_english

# The shares of foreign documents at which a new store chooses, and an old one's owner is told.
_TO_CHOOSE = 1 / 3
_TO_ADVISE = 0.1


def start_store(resources: Resources, documents: Sequence[Document]) -> str | None:
    """Makes the first generation. Says what was chosen, if the documents changed the defaults."""
    configured = Recipe.of(resources.topology)
    recipe = configured
    is_stated = "corpus.language" in resources.stated and configured.language != "none"
    texts = {each.id: each.body for each in documents if each.body}
    if not is_stated and (language := foreign_language(texts.values(), _TO_CHOOSE)):
        recipe = Recipe.of(for_language(resources.topology, language, resources.stated))
    # A model that can't be loaded must fail here, before the store remembers it.
    try:
        pinned = recipe.pinned()
        resources.embedder_for(pinned)
    except EvitrailError as error:
        if recipe.embedder == configured.embedder:
            raise
        raise Unavailable(
            f"the documents are not English, and the multilingual embedder can't be loaded: {error}"
            " To fetch it, run `evitrail models pull --set corpus.language=mixed`. To do without"
            f" it, set models.embedder={configured.embedder}"
        ) from error
    generation = resources.store.add_generation(pinned, only_first=True)
    # Another process may have been first.
    if recipe == configured or resources.store.recipe(generation) != pinned:
        return None
    return (
        f"the first documents are not English, so this store uses corpus.language={recipe.language}"
        f" and models.embedder={recipe.embedder}; `{_reindex(resources.store)}` can change them"
    )


def outgrown(store: Store) -> str | None:
    """Advice, if the embedder reads only English and a sample of the corpus is something else."""
    if not (generation := store.state().generation):
        return None
    recipe = store.recipe(generation)
    if not is_checkpoint(recipe.embedder, recipe.embedder_endpoint):
        return None
    language = foreign_language(_sample(store, generation), _TO_ADVISE)
    if not language or not reads_only_english(load_tokens(recipe.tokenizer).count):
        return None
    return (
        f"part of the corpus is not English, and {recipe.embedder} reads only English; run "
        f"`{_reindex(store)} --set corpus.language={language} "
        f"--set models.embedder={MULTILINGUAL_EMBEDDER}`"
    )


def _reindex(store: Store) -> str:
    is_named = store.collection != DEFAULT_COLLECTION
    return f"evitrail reindex --collection {store.collection}" if is_named else "evitrail reindex"


def _sample(store: Store, generation: int) -> list[str]:
    """The first chunks of some documents. The order of their digests is as good as random."""
    document = tables.documents.c
    chunk = tables.chunks.c
    some = sql.select(document.id).where(~document.deleted).order_by(document.digest)
    firsts = sql.select(chunk.text).where(
        chunk.doc_id.in_(some.limit(SAMPLE_DOCUMENTS)),
        chunk.generation == generation,
        chunk.ordinal == 0,
    )
    return [text for (text,) in store.database.fetch(firsts)]
