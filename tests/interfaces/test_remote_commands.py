"""Commands on a host that has no store: through the HTTP server, and through Redis."""

import json
import uuid
from pathlib import Path

import pytest

from evitrail import Client, Forbidden, InvalidInput, NotFound
from evitrail.calls import Call
from evitrail_workers.backend import operations
from evitrail_workers.interfaces.cli import main
from tests.interfaces.serving import secret_of
from tests.support.commands import HANDBOOK, ROOT

QUESTION = "How do returns work?"
PATIENT = ("--deadline", "60000")
LABELS = ROOT / "examples" / "labels.jsonl"


@pytest.fixture
def run(capfd):
    def run(*arguments, status=0):
        capfd.readouterr()
        ended = main(list(map(str, arguments)))
        out, err = capfd.readouterr()
        assert ended == status, err
        assert not Path(".evitrail/store.db").exists()
        return out if "--json" in arguments else out + err

    return run


@pytest.fixture
def through_server(on_streams, monkeypatch):
    monkeypatch.setenv("EVITRAIL_URL", on_streams.url)
    monkeypatch.setenv("EVITRAIL_KEY", secret_of("operator"))


@pytest.fixture
def through_redis(on_streams, monkeypatch):
    monkeypatch.setenv("EVITRAIL_REDIS_URL", on_streams.redis.url)


@pytest.fixture
def run_in_collection(run):
    name = uuid.uuid4().hex
    return lambda *arguments, **options: run(*arguments, "--collection", name, **options)


@pytest.mark.parametrize("way", ["through_server", "through_redis"])
def test_everyday_commands(request, run_in_collection, way):
    request.getfixturevalue(way)
    run = run_in_collection
    Path("kb").mkdir()
    Path("kb/returns.md").write_text("Returns are free for 30 days.")
    Path("kb/old.md").write_text("Trams ran until 1960.")
    assert "2 stored" in run("ingest", "kb")
    Path("kb/old.md").unlink()
    assert "1 deleted" in run("ingest", "kb", "--prune")
    assert [json.loads(line)["id"] for line in run("docs", "--json").splitlines()] == [
        "kb/returns.md"
    ]
    assert "free for 30 days" in run("docs", "returns", "--show")

    asked = json.loads(run("ask", QUESTION, "--json", *PATIENT))["id"]
    assert json.loads(run("requests", "--json"))["id"] == asked
    assert "\nfound" in run("why", "returns.md", "--query", QUESTION, *PATIENT)
    assert "Now: over_budget" in run("why", "returns.md", "--request", asked, "--budget", 1)
    assert "fusion" in run("stats")

    event = {"request": asked, "doc_id": "kb/returns.md", "useful": True}
    Path("feedback.jsonl").write_text(json.dumps(event))
    assert "stored 1" in run("feedback", "feedback.jsonl")
    assert json.loads(run("feedback", "--list"))["query"] == QUESTION
    assert "at once" in run("feedback", "--sources")
    assert QUESTION in run("export")
    assert "removed 1" in run("feedback", "--remove", "operator")
    assert "serving" in run("reindex", "--list")
    assert "deleted kb/returns.md" in run("delete", "kb/returns.md")


def test_commands_that_take_a_process_of_their_own(through_server, run_in_collection):
    run = run_in_collection
    run("ingest", HANDBOOK)
    run("ask", QUESTION, *PATIENT)
    assert "of 1 request" in run("gaps")
    assert json.loads(run("replay", "--set", "selection.budget_tokens=60", "--json"))["changed"]
    assert "from the request log" in run("labels", "--source", "log")
    Path("labels.jsonl").write_text("".join(LABELS.read_text().splitlines(keepends=True)[:12]))
    assert "nDCG@10" in run("eval", "labels.jsonl", "--run", "run.trec")
    assert "handbook/" in Path("run.trec").read_text()
    assert "Tried" in run("tune", "labels.jsonl", "--trials", 3)
    assert "generation 2 is serving" in run("reindex", "--set", "corpus.chunk_tokens=64")
    assert "erased deleted and replaced text" in run("compact")


def test_requests_come_in_pages_with_none_lost(through_server, on_streams, run):
    ids = [f"paged-{number}" for number in range(105)]
    with Client(on_streams.redis.url, collection="paged") as client:
        client.ingest({"id": "a", "text": "otters"})
        list(client.send_all({"id": id, "text": "otters", "deadline_ms": 60_000} for id in ids))
    listed = run("requests", "--json", "--collection", "paged").splitlines()
    assert sorted(json.loads(line)["id"] for line in listed) == sorted(ids)


def test_a_readers_key_asks_and_is_told_what_it_may_not_do(on_streams, run, monkeypatch):
    monkeypatch.setenv("EVITRAIL_KEY", secret_of("operator"))
    staff = ("--server", on_streams.url, "--key", secret_of("staff"))
    printed = run(*staff, "ask", "canteen", *PATIENT)
    assert "opens at noon" in printed and "closure" not in printed
    assert "sealed-7" not in run("docs", *staff)
    assert "not_ingested" in run("why", "sealed-7", "--query", "canteen", *PATIENT, *staff)
    assert "role operator" in run("requests", *staff, status=1)
    assert "needs a server" in run("docs", "--key", "k", status=1)
    assert "can't name a collection" in run("docs", "--collection", "", status=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"workers.rerank.use": "os:abort"},
        {"Workers": {"rerank": {"use": "os:abort"}}},
        {"models": {"embedder_endpoint": {"key_env": "HOME"}}},
        {"custom_retrievers.a.use": "os:abort"},
        {"models.embedder": "python:os:abort"},
        {"Models": {"Reranker": "python:os:abort"}},
        {"models.embedder": "/tmp"},
        {"models.embedder": "../model"},
        {"models.embedder": "kept/model"},
        {"corpus.snapshot_url": "file:///tmp/elsewhere"},
    ],
)
def test_a_caller_cannot_name_code_or_secrets_of_the_host(in_process, settings):
    (in_process.cli.folder / "kept" / "model").mkdir(parents=True, exist_ok=True)
    with Client(in_process.url, key=secret_of("operator")) as client:
        for name in ("replay", "reindex", "tune"):
            with pytest.raises(InvalidInput, match="only on the deployment's own hosts"):
                client.perform(Call(name, object, settings=settings))


def test_operations_are_for_operators_and_check_their_arguments(in_process):
    with Client(in_process.url, key=secret_of("oak")) as client, pytest.raises(Forbidden):
        client.perform(Call("look_up", object, name="texts", argument=["sealed-7"]))
    with Client(in_process.url, key=secret_of("operator")) as client:
        assert client.perform(Call("topology", dict))["http"]["keys"] == {}
        with pytest.raises(NotFound, match="no operation"):
            client.perform(Call("reloaded", object))
        for name in operations.OPERATIONS:
            response = in_process.post(f"/v1/operations/{name}", {"observer": 1})
            assert "unknown field `observer`" in response.json()["error"], name


def test_a_tenants_operator_runs_only_what_is_confined_to_its_collection(in_process, run):
    with in_process.new_key("tenant", role="operator", collections=["elm"]) as key:
        through = ("--server", in_process.url, "--key", key, "--collection", "elm")
        Path("a.md").write_text("Elms grow tall.")
        run("ingest", "a.md", *through)
        asked = json.loads(run("ask", "elms", "--json", *PATIENT, *through))["id"]
        assert "Then: found" in run("why", "a.md", "--request", asked, *through)
        assert "1 requests" in run("stats", *through)
        for command in (["reindex", "--list"], ["compact"], ["replay"], ["eval", LABELS]):
            assert "bound to some" in run(*command, *through, status=1)
