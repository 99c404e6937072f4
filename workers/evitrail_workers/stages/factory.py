"""Opens a deployment's resources, and builds its stages from the topology."""

import logging

from evitrail.errors import InvalidInput
from evitrail.retrievers import SUPPLEMENTARY
from evitrail.topology import Topology, split_part
from evitrail_workers.config.config import Config
from evitrail_workers.models import load_llm
from evitrail_workers.retrievers.registry import imported, open_retriever
from evitrail_workers.stages.assembly import AssemblyStage
from evitrail_workers.stages.fusion import FusionStage
from evitrail_workers.stages.rerank import RerankStage
from evitrail_workers.stages.retrieval import RetrievalStage
from evitrail_workers.stages.selection import SelectionStage
from evitrail_workers.stages.stage import Stage
from evitrail_workers.stages.understanding import UnderstandingStage
from evitrail_workers.store.collections import Collections
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.resources import Resources
from evitrail_workers.text.analyser import analyser_for

log = logging.getLogger(__name__)


def open_resources(
    config: Config, generation: int | None = None, collections: Collections | None = None
) -> Resources:
    """Those of the config's collection."""
    analyser_for(config.topology.corpus.language)
    store = collections or config.store_url
    return Resources(
        config.topology, config.home, store, generation, config.stated, config.collection
    )


def check_recipe(config: Config, resources: Resources) -> None:
    """Queries and ingest follow the store's recipe. Settings that ask for another are refused.

    A recipe that is being built, or that was rolled back from, is known to the store and passes.
    """
    stated = {
        key: value
        for key, value in Recipe.of(config.topology).settings().items()
        if key in config.stated
    }
    serving = resources.generation or resources.store.state().generation
    if not serving:
        return
    recipe = resources.store.recipe(serving)
    built = recipe.settings() | {"models.embedder": recipe.pinned_embedder}
    changed = [f"{key}={built[key]}, not {stated[key]}" for key in recipe.conflicts(stated)]
    if not changed:
        return
    if all(found.recipe.conflicts(stated) for found in resources.store.generations().values()):
        raise InvalidInput(
            f"the corpus was indexed with {'; '.join(changed)}. "
            "Run `evitrail reindex` with these settings to rebuild it, or leave them out"
        )
    log.warning(
        "generation %d serves, and has %s; see `evitrail reindex --list`",
        serving,
        "; ".join(changed),
    )


def build_stage(part: str, resources: Resources) -> Stage:
    topology = resources.topology
    name, _ = split_part(part)
    if name not in topology.custom_retrievers and (use := getattr(topology.workers, name).use):
        stage = imported(use)(resources)
        if not isinstance(stage, Stage):
            raise InvalidInput(
                f"workers.{name}.use: {use} must return an evitrail_workers.stages.stage.Stage"
            )
        stage.name = name
        return stage
    if name in (*topology.retriever_names, *SUPPLEMENTARY):
        return RetrievalStage(open_retriever(part, resources))
    return _built_in(name, resources)


def depends_on_collection(name: str, topology: Topology) -> bool:
    """The other stages work on the envelope alone, so their batches may mix collections."""
    reads_store = name in (*topology.retriever_names, *SUPPLEMENTARY, "fusion")
    return reads_store or bool(getattr(topology.workers, name).use)


def _built_in(name: str, resources: Resources) -> Stage:
    models = resources.topology.models

    def tokenizer() -> str:
        return resources.recipe(
            resources.generation or resources.store.state().generation
        ).tokenizer

    match name:
        case "understanding":
            return UnderstandingStage(load_llm(models))
        case "fusion":
            return FusionStage(resources)
        case "rerank":
            return RerankStage(resources.reranker, models)
        case "selection":
            return SelectionStage(tokenizer, load_llm(models))
    return AssemblyStage(tokenizer)
