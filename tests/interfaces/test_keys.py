"""What each kind of key may ask for and see."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evitrail.errors import Forbidden
from evitrail.queries import Query
from evitrail_workers.interfaces.access import Caller
from tests.interfaces.serving import secret_of

MARKS = ("sealed-7", "Zugzwang", "closure", "board")


def test_an_unreadable_document_leaves_no_mark(server):
    answers = [
        server.ask("canteen", "staff", expect=["sealed-7"], profile="thorough"),
        server.why("p", "canteen", "staff"),
        server.why("p", "canteen", "staff", budget_tokens=1),
        server.get("/v1/documents", "staff"),
        server.get("/v1/documents", "staff", params={"search": "Zugzwang"}),
        server.ask(
            "canteen",
            principals=["staff"],
            explain=True,
            settings={"selection.expand": "parents", "understanding.variants": 3},
        ),
    ]
    assert [answer.status_code for answer in answers] == [200] * 6
    assert answers[0].json()["evidence"][0]["doc_id"] == "p"
    assert [mark for mark in MARKS for answer in answers if mark in answer.text] == []


@pytest.mark.parametrize("name", ["sealed-7", "Zugzwang"])
def test_why_answers_for_an_unreadable_document_as_for_a_missing_one(server, name):
    hidden, missing = (server.why(each, "canteen", "staff") for each in (name, "never-stored"))
    assert (hidden.status_code, hidden.text) == (missing.status_code, missing.text)
    assert hidden.json()["verdict"] == "not_ingested"
    assert server.why(name, "canteen", principals=["staff"]).json()["verdict"] == "not_permitted"


def test_a_request_can_only_narrow_its_keys_filter(server):
    assert server.found("rota", "manuals") == {"manuals/lathe", "manuals/drill"}
    assert server.found("rota", "manuals", filter={"set": "payroll"}) == set()
    assert server.found("rota", "manuals", filter={"year": 2026}) == {"manuals/lathe"}
    either = {"$or": [{"set": "payroll"}, {"year": 2020}]}
    assert server.found("rota", "manuals", filter=either) == {"manuals/drill"}
    outside, missing = (server.why(id, "rota", "manuals") for id in ("payroll/rates", "nothing"))
    assert outside.text == missing.text
    assert "payroll" not in server.get("/v1/documents", "manuals").text


def test_principals_come_from_the_key(server):
    assert "p" in server.found("canteen", "staff")
    assert "p" not in server.found("canteen", "manuals")
    assert server.ask("canteen", "staff", principals=["board"]).status_code == 403
    assert server.why("sealed-7", "canteen", "staff", principals=["board"]).status_code == 403
    assert server.get("/v1/documents", "staff", params={"principal": "board"}).status_code == 403


def test_a_delegate_states_principals_within_its_set(server):
    notes = {"notes/ann", "notes/bo"}
    assert server.found("locker", "backend", principals=["user:1"]) & notes == {"notes/ann"}
    assert server.found("locker", "backend", principals=["user:2"]) & notes == {"notes/bo"}
    assert server.found("locker", "backend") & notes == set()
    assert server.ask("locker", "backend", principals=["user:1", "board"]).status_code == 403


def test_only_operators_see_scores_and_traces(server):
    reader, operator = (server.ask("rota", key).json() for key in ("staff", "operator"))
    assert reader["trace"] == [] and "score" not in json.dumps(reader)
    assert operator["trace"] and "score" in operator["evidence"][0]["found_by"][0]
    for path in ("/v1/trace", "/v1/status", "/metrics"):
        assert server.get(path, "staff").status_code == server.get(path, "oak").status_code == 403
    assert server.post("/v1/labels", {"doc_id": "p", "query": "x"}, "oak").status_code == 403
    assert server.post("/v1/why", {"doc_id": "p", "request": "r"}, "staff").status_code == 403


@pytest.mark.parametrize(
    "field",
    [{"record": False}, {"explain": True}, {"until": "fusion"}, {"settings": {"dense.depth": 9}}],
)
def test_a_reader_cannot_change_how_a_query_runs(in_process, field):
    assert in_process.ask("rota", "staff", **field).status_code == 403
    assert in_process.why("p", "rota", "staff", **field).status_code == 403
    assert in_process.ask("rota", **field).status_code == 200


def test_a_readers_why_is_in_the_request_log(in_process):
    in_process.why("p", "canteen", "staff", id="asked-why")
    past = in_process.post("/v1/why", {"doc_id": "p", "request": "asked-why"}).json()
    assert past["query"] == "canteen"


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Basic {secret_of('staff')}"])
def test_a_call_needs_a_key(in_process, header):
    response = in_process.post("/v1/query", {"text": "a"}, None, headers={"Authorization": header})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert in_process.get("/health", None).json() == {"status": "ok"}


def test_a_key_past_its_rate_waits_alone(in_process):
    assert in_process.ask("rota", "slow").status_code == 200
    refused = in_process.ask("rota", "slow")
    assert refused.status_code == 429 and 0 < int(refused.headers["Retry-After"]) <= 1000
    assert in_process.ask("rota", "staff").status_code == 200


def write(server, *events):
    return server.post("/v1/documents", list(events), "oak").json()["receipts"]


def test_a_write_keys_documents_are_its_principals(server):
    assert server.post("/v1/documents", {"id": "a", "text": "b"}, "staff").status_code == 403
    [receipt] = write(server, {"id": "oak/1", "text": "acorn store", "tenant": "oak"})
    assert receipt["status"] == "stored"
    assert server.ask("acorn", "oak").json()["evidence"][0]["acl"] == ["oak"]
    assert "oak/1" not in server.found("acorn", "staff")
    assert write(server, {"id": "oak/1", "deleted": True})[0]["status"] == "stored"
    assert server.found("acorn", "oak") == set()


@pytest.mark.parametrize(
    "change", [{"deleted": True}, {"acl": ["oak"]}, {"text": "mine now", "tenant": "oak"}]
)
def test_a_write_key_neither_changes_nor_detects_other_documents(in_process, change):
    in_process.store([{"id": "oak/held", "text": "held", "tenant": "oak", "acl": ["board"]}])
    before = in_process.cli.run("export").stdout
    there, absent, held = write(
        in_process, *({"id": id} | change for id in ("sealed-7", "no", "oak/held"))
    )
    assert there | {"id": "no"} == absent
    assert there["status"] == held["status"] == "rejected"
    assert in_process.cli.run("export").stdout == before


@pytest.mark.parametrize(
    "field",
    [
        {"tenant": "elm"},
        {"acl": ["*"]},
        {"acl": ["oak", "board"]},
        {"acl": []},
        {"version": 2**63 - 1},
        {"version": time.time_ns() // 1000 + 86_400_000_000},
        {"acl": ["oak"], "acl_version": 5},
        {"synced_from": {"folder": "handbook", "file": "a", "path": "a", "acls": {"": ["*"]}}},
        {"reply_to": "elsewhere"},
    ],
)
def test_a_write_key_stays_within_its_scope(in_process, field):
    [receipt] = write(in_process, {"id": "oak/2", "text": "gall", "tenant": "oak"} | field)
    assert receipt["status"] == "rejected"
    assert in_process.why("oak/2", "gall").json()["verdict"] == "not_ingested"


TAGS = st.lists(st.sampled_from(["a", "b", "user:1", "user:", "users", "*", "user:*"]), max_size=3)


@given(TAGS)
def test_no_request_runs_with_a_principal_that_its_key_lacks(stated):
    caller = Caller(principals=["a"], delegate=["user:*"])
    if all(tag == "a" or tag.startswith("user:") for tag in stated):
        assert caller.scoped(Query(text="q", principals=stated)).principals == (stated or ["a"])
    else:
        with pytest.raises(Forbidden):
            caller.scoped(Query(text="q", principals=stated))
