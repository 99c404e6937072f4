"""One suite for every way to reach Evitrail: the same methods, answers and errors."""

import asyncio
import inspect
import io
import uuid
from contextlib import closing

import pytest

from evitrail import (
    AsyncClient,
    Client,
    Explanation,
    FeedbackNotStored,
    InvalidInput,
    NotFound,
    NotStored,
    feedback_from_answer,
)
from evitrail.base_client import BaseClient
from evitrail_workers import Embedded
from tests.interfaces.serving import PATIENT, SETTINGS, secret_of

DOCUMENTS = [
    {"id": "kb/otters", "title": "Census", "text": "Ninety otters live here.", "year": 2026},
    {"id": "kb/herons", "text": "Four herons nest by the weir.", "year": 2020},
    {"id": "plan", "text": "The otters will be moved.", "year": 2026, "acl": ["board"]},
]
AWKWARD_IDS = ["..", ".", "a/../b", "/a//b/", "a?b=c", "a#b", "a%2Fb", "a b+c", "a\n", "a", "é/😀"]


class Awaiting:
    """Runs an `AsyncClient`'s methods to their end."""

    def __init__(self, client, runner):
        self._client = client
        self._runner = runner

    def collection(self, name):
        return Awaiting(self._client.collection(name), self._runner)

    def __getattr__(self, name):
        async def finish(*arguments, **keywords):
            started = getattr(self._client, name)(*arguments, **keywords)
            return (
                [each async for each in started] if inspect.isasyncgen(started) else await started
            )

        return lambda *arguments, **keywords: self._runner.run(finish(*arguments, **keywords))


@pytest.fixture(scope="module", params=["in_process", "redis", "http", "async_redis", "async_http"])
def deployment(request, tmp_path_factory):
    """HTTP is tried with the pipeline on streams, and for the async client in the server."""
    key = secret_of("operator")
    with asyncio.Runner() as runner:
        match request.param:
            case "in_process":
                client = Embedded(SETTINGS, home=tmp_path_factory.mktemp("embedded"))
            case "redis":
                client = Client(request.getfixturevalue("on_streams").redis.url)
            case "http":
                client = Client(request.getfixturevalue("on_streams").url, key=key)
            case "async_redis":
                url = request.getfixturevalue("on_streams").redis.url
                client = Awaiting(AsyncClient(url), runner)
            case "async_http":
                url = request.getfixturevalue("in_process").url
                client = Awaiting(AsyncClient(url, key=key), runner)
        with closing(client):
            yield client


@pytest.fixture
def empty(deployment):
    return deployment.collection(f"t:{uuid.uuid4().hex}@x.org")


@pytest.fixture(scope="module")
def filled(deployment):
    """For tests that change no document."""
    client = deployment.collection(uuid.uuid4().hex)
    client.ingest(DOCUMENTS)
    return client


def found(client, text, **fields):
    result = client.ask(text, **PATIENT, **fields)
    assert result.status == "ok", result
    return {item.doc_id for item in result.evidence}


def ids(documents):
    return [document.id for document in documents]


def test_the_async_client_has_every_method_with_the_same_arguments():
    public = {name for name in dir(BaseClient) if not name.startswith("_")}
    for name in public - {"send_all", "submit", "has_key"}:
        blocking, awaited = (
            inspect.signature(getattr(each, name)) for each in (Client, AsyncClient)
        )
        assert blocking.parameters.keys() == awaited.parameters.keys(), name


def test_asking(filled):
    assert "plan" not in found(filled, "otters")
    assert {"kb/otters", "plan"} <= found(filled, "otters", principals=["board"])
    assert found(filled, "otters herons", filter={"year": 2020}) == {"kb/herons"}
    result = filled.send({"text": "ninety otters", "id": "r-1", "limit": 1, **PATIENT})
    [item] = result.evidence
    assert (result.id, item.doc_id, item.highlights[0]) == ("r-1", "kb/otters", (0, 6))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"text": " "}, "blank"), ({"k": 1}, "unknown field"), ({"profile": "fats"}, "fast")],
)
def test_a_bad_query_gets_a_rejected_result(filled, fields, cause):
    result = filled.send({"id": "r-2", "text": "otters", **PATIENT} | fields)
    assert (result.id, result.status, result.retry_after_ms) == ("r-2", "rejected", None)
    assert cause in result.error


def test_ingesting_and_deleting(empty):
    seen = []
    with pytest.raises(NotStored, match="1 of 2") as refused:
        empty.ingest([{"id": "broken"}, DOCUMENTS[0]], on_receipt=seen.append)
    assert [each.status for each in refused.value.receipts] == ["rejected", "stored"]
    assert seen == refused.value.receipts
    assert found(empty, "otters") == {"kb/otters"}
    empty.ingest({"id": "v", "text": "second", "version": 2})
    assert empty.ingest({"id": "v", "text": "first", "version": 1})[0].status == "superseded"
    assert [each.status for each in empty.delete("kb/otters")] == ["stored"]
    assert ids(empty.all_documents()) == ["v"]


def test_feedback(filled):
    result = filled.ask("ninety otters", **PATIENT)
    [receipt] = filled.feedback(feedback_from_answer("Ninety [1].", result))
    assert (receipt.status, receipt.doc_id) == ("stored", "kb/otters")
    with pytest.raises(FeedbackNotStored):
        filled.feedback({"query": "otters", "doc_id": "missing", "useful": True})


def test_why(filled):
    explanation = filled.why("Census", "ninety otters", quote="Ninety", **PATIENT)
    assert isinstance(explanation, Explanation)
    assert (explanation.verdict, explanation.doc_id) == ("found", "kb/otters")
    assert explanation.steps[-1].stage == "assembly"
    assert filled.why("plan", {"text": "otters", **PATIENT}).verdict == "not_permitted"
    past = filled.ask("otters", filter={"year": 2020}, **PATIENT)
    explanation = filled.why("kb/otters", request=past.id)
    assert (explanation.verdict, explanation.past.request) == ("filtered", past.id)


def test_reading_a_document(filled):
    whole = filled.document("kb/otters")
    assert (whole.title, whole.metadata, whole.acl) == ("Census", {"year": 2026}, ["*"])
    assert whole.text == DOCUMENTS[0]["text"]
    part = filled.document("kb/otters", start=7, length=6)
    assert (part.text, part.start, part.characters) == ("otters", 7, len(whole.text))
    assert filled.document("plan", principals=["board"]).id == "plan"


def test_listing(filled):
    first = filled.documents(limit=2)
    last = filled.documents(limit=2, cursor=first.next)
    assert (ids(first.documents), ids(last.documents), last.next) == (
        ["kb/herons", "kb/otters"],
        ["plan"],
        None,
    )
    assert ids(filled.all_documents(filter={"year": 2026})) == ["kb/otters", "plan"]
    assert ids(filled.all_documents(search="census")) == ["kb/otters"]
    for principals in ([], ["staff"]):
        assert ids(filled.all_documents(principals=principals)) == ["kb/herons", "kb/otters"]


def test_updating_and_deleting_by_filter(empty):
    empty.ingest(DOCUMENTS)
    assert empty.update("kb/otters", {"year": None, "site": "weir"}).status == "stored"
    assert empty.document("kb/otters").metadata == {"site": "weir"}
    planned = empty.delete_where({"id": {"$prefix": "kb/"}}, dry_run=True)
    assert (planned.count, planned.ids) == (2, ["kb/herons", "kb/otters"])
    assert empty.delete_where({"site": "weir"}).ids == ["kb/otters"]
    assert ids(empty.all_documents()) == ["kb/herons", "plan"]


def test_uploading(empty, tmp_path):
    (tmp_path / "page").write_text("<h1>Voles</h1><p>Voles dig &amp; swim.</p>")
    uploaded = empty.upload("a/v.html", tmp_path / "page", acl=["a", "b,c"], metadata={"n": [1]})
    assert [(each.id, each.status) for each in uploaded.receipts] == [("a/v.html", "stored")]
    stored = empty.document("a/v.html")
    assert (stored.acl, stored.metadata["n"]) == (["a", "b,c"], [1])
    assert "dig & swim" in stored.text
    rows = b'{"sku": "k1", "about": "Kingfishers dive."}\nnot a record\n'
    with pytest.raises(NotStored, match="1 of 2"):
        empty.upload("rows.jsonl", io.BytesIO(rows), id_field="sku", text_fields=["about"])
    assert len(found(empty, "kingfishers")) == 1


def test_an_export_rebuilds_a_collection(filled, empty):
    events = list(filled.export())
    assert sorted(ids(events)) == sorted(each["id"] for each in DOCUMENTS)
    empty.ingest(events)
    assert list(empty.all_documents()) == list(filled.all_documents())


def test_collections(deployment):
    name = f"oak-{uuid.uuid4().hex}"
    oak = deployment.collection(name)

    def exists():
        return name in [each.name for each in deployment.collections()]

    assert oak.ask("otters", **PATIENT).reason == "no_documents"
    assert (oak.documents().documents, list(oak.export()), exists()) == ([], [], False)
    oak.ingest({"id": "only-in-oak", "text": "Acorns."})
    oak.close()
    assert exists()
    with pytest.raises(NotFound):
        deployment.document("only-in-oak")
    deployment.drop_collection(name)
    assert (exists(), oak.documents().documents) == (False, [])


def test_an_id_is_only_text(empty):
    empty.ingest({"id": id, "text": f"I am {id!r}."} for id in AWKWARD_IDS)
    for number, id in enumerate(AWKWARD_IDS):
        empty.update(id, {"number": number})
    read = [empty.document(id) for id in AWKWARD_IDS]
    assert [each.text for each in read] == [f"I am {id!r}." for id in AWKWARD_IDS]
    assert [each.metadata["number"] for each in read] == list(range(len(AWKWARD_IDS)))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda client: client.document("missing"), NotFound),
        (lambda client: client.document("plan", principals=[]), NotFound),
        (lambda client: client.update("missing", {"a": 1}), NotFound),
        (lambda client: client.why("plan", request="missing"), NotFound),
        (lambda client: client.drop_collection("missing"), NotFound),
        (lambda client: client.document(""), InvalidInput),
        (lambda client: client.document(None), InvalidInput),
        (lambda client: client.document("\ud800"), InvalidInput),
        (lambda client: client.document("plan", start=-1), InvalidInput),
        (lambda client: client.document("plan", principals="board"), InvalidInput),
        (lambda client: client.documents(limit=0), InvalidInput),
        (lambda client: client.documents(filter={"year": {"$near": 1}}), InvalidInput),
        (lambda client: client.update("plan", {"when": object()}), InvalidInput),
        (lambda client: client.delete_where(None), InvalidInput),
        (lambda client: client.delete_where({}), InvalidInput),
        (lambda client: client.upload("a.pdf", b"not a PDF"), InvalidInput),
        (lambda client: client.upload("a.md", b"Text.", acl=[]), InvalidInput),
        (lambda client: client.upload("a.md", b"Text.", acls=["board"]), InvalidInput),
        (lambda client: client.why("plan"), InvalidInput),
        (lambda client: client.why("plan", " "), InvalidInput),
        (lambda client: client.collection("../default"), InvalidInput),
        (lambda client: client.collection(None), InvalidInput),
        (lambda client: client.drop_collection("a/../b"), InvalidInput),
    ],
)
def test_bad_input_gets_the_same_error_and_changes_nothing(filled, call, error):
    with pytest.raises(error) as raised:
        call(filled)
    assert type(raised.value) is error
    assert ids(filled.all_documents()) == ["kb/herons", "kb/otters", "plan"]


def test_a_wrong_url_is_not_taken_for_a_missing_document(in_process):
    client = Client(f"{in_process.url}/v1", key=secret_of("operator"))
    with closing(client), pytest.raises(InvalidInput, match="without /v1") as raised:
        client.document("p")
    assert not isinstance(raised.value, NotFound)
