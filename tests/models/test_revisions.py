"""Every host embeds with the model that made the stored vectors, whatever its name means now."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from tests.models.hub_server import NAME, running_hub
from tests.support.commands import Evitrail
from tests.support.models import TINY

from evitrail_workers.ingest.reindex import Reindexer
from evitrail_workers.retrievers.registry import ingest_hooks
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.resources import Resources

TEXTS = ["Trams run all night.", "The ferry takes bicycles.", "Otters live in the estuary."]
EVENTS = [{"id": f"d{number}", "text": text} for number, text in enumerate(TEXTS)]
LINES = "\n".join(map(json.dumps, EVENTS))
FIRST_RECIPE_KEYS = (
    *("embedder", "query_prefix", "passage_prefix", "embedder_endpoint", "embedder_tokenizer"),
    *("language", "chunk_tokens", "chunk_overlap", "parent_tokens", "llm_context"),
)


@pytest.fixture
def hub():
    with running_hub() as hub:
        yield hub


@pytest.fixture
def publish(hub, tiny_model):
    """Pushes a model with other weights for each seed, and gives its commit."""
    return lambda seed: hub.push(Path(tiny_model("BertModel", seed=seed)))


@pytest.fixture
def host(hub, tmp_path):
    """A machine with caches of its own, on the shared store."""

    def make(name, embedder=NAME, **variables):
        folder = tmp_path / name
        variables |= {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(folder / "hf"),
            "HF_HUB_CACHE": str(folder / "hf" / "hub"),
            "EVITRAIL_MODELS": str(folder / "models"),
            "EVITRAIL_STORE_URL": f"sqlite:///{tmp_path / 'store.db'}",
        }
        return Evitrail(folder, TINY | {"models.embedder": embedder}, **variables)

    return make


def stored(store, column, table):
    with closing(sqlite3.connect(store)) as database:
        return [value for (value,) in database.execute(f"select {column} from evitrail_{table}")]


def unpin(store):
    """Leaves the recipe as the first release wrote it."""
    [recipe] = map(json.loads, stored(store, "recipe", "generations"))
    recipe = {key: recipe[key] for key in FIRST_RECIPE_KEYS}
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("update evitrail_generations set recipe = ?", [json.dumps(recipe)])


def copy_of_first(machine, id):
    machine.run("ingest", "-", input=json.dumps({"id": id, "text": TEXTS[0]}))


def test_hosts_share_the_stored_commit_until_a_reindex(host, publish, tmp_path):
    store = tmp_path / "store.db"
    old = publish(0)
    first = host("first")
    first.run("ingest", "-", input=LINES)
    new = publish(1)
    second = host("second")
    copy_of_first(second, "from-second")
    assert len(set(stored(store, "vector", "chunks"))) == len(TEXTS)
    assert f"{NAME}@{old} is ready" in second.run("models", "pull").stderr

    shutil.rmtree(first.folder / "models" / "hub")
    assert "generation 2 is serving" in first.run("reindex").stderr
    copy_of_first(second, "after")
    assert len(set(stored(store, "vector", "chunks"))) == 2 * len(TEXTS)
    assert "generation 2 is serving" in second.run("reindex").stderr
    assert f"{NAME}@{new}" in second.run("reindex", "--list").stdout


def test_a_name_can_state_its_commit(host, publish):
    old = publish(0)
    new = publish(1)
    machine = host("first", f"{NAME}@{old}")
    machine.run("ingest", "-", input=LINES)
    assert "generation 1 is serving" in machine.run("reindex").stderr
    refusal = machine.run("ask", "tram", "--set", f"models.embedder={NAME}@{new}", status=1)
    assert f"indexed with models.embedder={NAME}@{old}" in refusal.stderr


def test_a_recipe_with_no_commit_gets_the_one_that_made_its_vectors(host, publish, tmp_path):
    store = tmp_path / "store.db"
    old = publish(0)
    host("first").run("ingest", "-", input=LINES)
    unpin(store)
    publish(1)
    second = host("second")
    assert "vectors were not made by" in second.run("ask", "tram", status=1).stderr
    assert "embedder_revision" not in stored(store, "recipe", "generations")[0]

    assert host("first").json("ask", "tram")["status"] == "ok"
    assert old in stored(store, "recipe", "generations")[0]
    unpin(store)
    assert second.json("ask", "tram", "--set", f"models.embedder={NAME}@{old}")["status"] == "ok"
    assert second.json("ask", "tram")["status"] == "ok"


def test_a_folder_whose_weights_changed_is_refused_until_a_reindex(tiny_model, embedded, tmp_path):
    settings = {"models.embedder": tiny_model("BertModel")}
    running = embedded(settings)
    running.ingest(EVENTS)
    newcomer = Evitrail(tmp_path, TINY | settings)
    os.utime(Path(settings["models.embedder"], "model.safetensors"))
    assert newcomer.json("ask", "tram")["status"] == "ok"

    tiny_model("BertModel", seed=1)
    assert "has changed since" in newcomer.run("ask", "tram", status=1).stderr
    refusal = newcomer.run("ingest", "-", input='{"id": "new", "text": "New."}', status=None)
    assert "has changed since" in refusal.stderr + refusal.stdout

    config = running.config
    with closing(Resources(config.topology, config.home, config.store_url)) as resources:
        reindexer = Reindexer(resources, ingest_hooks(resources))
        reindexer.promote(reindexer.generation_for(Recipe.of(config.topology)))
    running.ingest([{"id": "copy", "text": TEXTS[0]}])
    assert len(set(stored(config.home / "store.db", "vector", "chunks"))) == 2 * len(TEXTS)
    assert "has changed since" in newcomer.run("reindex", "--rollback", status=1).stderr


@pytest.mark.parametrize(
    ("fill", "works"),
    [
        ("snapshot_download(name)", True),
        ("[hf_hub_download(name, file, revision=commit) for file in files]", True),
        # Like transformers, which never asks for the file that says how an embedder pools.
        ("[hf_hub_download(name, file) for file in [*files, 'adapter_config.json']]", False),
    ],
)
def test_pull_works_offline_from_the_hub_client_s_cache(host, hub, publish, fill, works):
    commit = publish(0)
    values = f"name, commit, files = {NAME!r}, {commit!r}, {list(hub.commits[commit])}"
    program = f"from huggingface_hub import *\n{values}\n{fill}"
    subprocess.run([sys.executable, "-c", program], env=host("a").environment, capture_output=True)
    pulled = host("a", HF_HUB_OFFLINE="1").run("models", "pull", status=0 if works else 1)
    assert ("is ready" if works else "the cache doesn't hold all of it") in pulled.stderr


def test_a_modular_head_is_fetched_with_its_reranker(host, hub, modular_reranker):
    hub.push(Path(modular_reranker()))
    cli = host("first")
    cli.configure(TINY | {"models.reranker": NAME, "models.backend": "onnx"})
    assert f"Preparing {NAME}" in cli.run("models", "pull").stderr
