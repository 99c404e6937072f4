"""The routes, as an operator uses them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from evitrail.results import STAGES
from tests.interfaces.serving import bearer
from tests.support.servers import eventually

ONE, TWO = ({"id": f"shapes/{name}", "text": f"{name} kiln"} for name in ("one", "two"))


def test_a_query_gives_what_the_command_line_gives(server):
    over_http = server.ask("lathe rota", id="r-1").json()
    direct = server.cli.json("ask", "lathe rota", "--deadline", 60_000)
    assert (over_http["id"], over_http["status"]) == ("r-1", "ok")
    assert (over_http["window"], over_http["evidence"]) == (direct["window"], direct["evidence"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"text": "a", "reply_to": "mine"}', "reply_to"),
        (b'{"text": " "}', "blank"),
        (b'{"text": "a", "principal": "b"}', "unknown field"),
        (b'{"text": "a", "profile": "fats"}', "did you mean 'fast'"),
        (b'{"text": "a", "filter": {"a": {"$like": 1}}}', "$like"),
        (b'{"text": "a", "settings": {"rerank.dept": 1}}', "rerank.dept"),
        (b'{"text": "a", "settings": {"rerank.depth": -1}}', "must be at least"),
        (b'{"text": "\\ud800"}', "invalid"),
        (b'{"text": "\xff"}', "invalid"),
        (b'{"text": "a", "filter": ' + b'{"a":' * 100_000, "nested"),
        (b"", "invalid"),
    ],
    ids=range(11),
)
def test_a_bad_query_is_rejected_with_its_cause(in_process, body, cause):
    response = in_process.post("/v1/query", content=body)
    assert (response.status_code, response.json()["status"]) == (400, "rejected")
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (json.dumps(ONE, indent=2), 1),
        (json.dumps([ONE, TWO]), 2),
        (json.dumps({"documents": [ONE, TWO]}), 2),
        (f"\ufeff{json.dumps(ONE)}\r\n\r\n{json.dumps(TWO)}\r\n", 2),
        ("[]", 0),
    ],
)
def test_documents_come_in_any_shape(server, body, count):
    response = server.post("/v1/documents", content=body.encode())
    assert response.status_code == 200
    assert [each["status"] for each in response.json()["receipts"]] == ["stored"] * count


def test_good_documents_are_stored_beside_bad_ones(server):
    body = (
        '{"id": "mixed/1", "text": "quince"}\n{"id": \n{"id": "mixed/3", "acls": [], "text": "a"}'
    )
    response = server.post("/v1/documents", content=body)
    first, second, third = response.json()["receipts"]
    assert (response.status_code, first["status"]) == (422, "stored")
    assert "line 2" in second["error"] and (third["id"], third["status"]) == ("mixed/3", "rejected")
    assert "mixed/1" in server.found("quince")


@pytest.mark.parametrize("body", ['{"documents": [], "acl": ["a"]}', "7", "", "{"])
def test_a_body_that_holds_no_documents_is_refused(in_process, body):
    assert in_process.post("/v1/documents", content=body).status_code == 400


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/v1/documents?limit=many", "`limit` must be a whole number"),
        ("/v1/documents?limit=1&limit=2", "'limit' is given 2 times"),
        ("/v1/documents?serach=a", "did you mean `search`?"),
        ("/v1/documents?filter=year>3", "parameter 'filter': it is not valid JSON"),
        ("/v1/documents/caf%E9", "not UTF-8"),
        ("/v1/collections/a%20b/documents", "can't name a collection"),
    ],
    ids=range(6),
)
def test_a_bad_address_is_refused_with_its_cause(in_process, address, cause):
    response = in_process.get(address)
    assert response.status_code == 400 and cause in response.json()["error"]


def test_a_collection_is_made_listed_and_dropped(server):
    def names(key):
        return [each["name"] for each in server.get("/v1/collections", key).json()["collections"]]

    path = "/v1/collections/ash"
    with server.new_key("ash", role="write", collections=["ash", "birch"]) as key:
        assert server.post(f"{path}/query", {"text": "a"}, key).json()["reason"] == "no_documents"
        assert names(key) == []
        assert server.call("PUT", path, key).json() == server.call("PUT", path, key).json()
        assert (names(key), names("staff")) == (["ash"], ["default"])
        server.post(f"{path}/documents", [{"id": id, "text": repr(id)} for id in ("a", "a\n")], key)
        assert server.get(f"{path}/documents/a%0A", key).json()["id"] == "a\n"
        assert server.call("DELETE", path, key).status_code == 403
        assert [server.call("DELETE", path).status_code for _ in range(2)] == [200, 404]
        assert server.get(f"{path}/documents/a", key).status_code == 404
    assert server.call("DELETE", "/v1/collections/default").status_code == 400


def test_a_long_body_is_refused_with_or_without_its_length(in_process):
    for content in (b" " * 1_000_001, iter([b" " * 100_001] * 10)):
        assert in_process.post("/v1/query", content=content).status_code == 413


def test_a_deadline_that_nothing_could_meet_is_not_the_servers_fault(server):
    statuses = {server.ask("rota", deadline_ms=1).status_code for _ in range(10)}
    assert statuses <= {200, 408, 429}
    assert server.why("p", "canteen", "staff", deadline_ms=1).json()["verdict"] == "found"


def test_why_takes_a_title_with_text_or_a_past_request(server):
    by_text = server.post("/v1/why", {"doc_id": "Canteen hours", "query": "canteen"}).json()
    assert (by_text["doc_id"], by_text["verdict"]) == ("p", "not_permitted")
    server.ask("lathe", id="tight", budget_tokens=1)
    past = server.post("/v1/why", {"doc_id": "manuals/lathe", "request": "tight"}).json()
    assert (past["verdict"], past["past"]["request"]) == ("over_budget", "tight")
    assert server.post("/v1/why", {"doc_id": "p", "request": "unheard"}).status_code == 404
    assert server.post("/v1/why", {"doc_id": "p"}).status_code == 400


def test_the_trace_stream_comes_as_events(server):
    with server.http.stream("GET", "/v1/trace?limit=8", headers=bearer("operator")) as response:
        lines = response.iter_lines()
        assert next(lines) == ": following"
        # Otherwise feedback has a span too, for as long as another test's collection is known.
        server.ask("rota\n\ndata: {}", id="followed", settings={"feedback.enabled": False})
        entries = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert sorted(entry["stage"] for entry in entries) == sorted([*STAGES, "result"])
    assert {(entry["request"], entry["detail"]) for entry in entries} == {("followed", None)}


def test_a_listener_that_leaves_takes_its_connection_to_redis_with_it(on_streams):
    def readers():
        return {
            each["id"] for each in on_streams.redis.client.client_list() if each["cmd"] == "xread"
        }

    on_streams.ask("rota")
    before = readers()
    with on_streams.http.stream("GET", "/v1/trace", headers=bearer("operator")):
        listening = eventually(lambda: readers() - before)
    eventually(lambda: not listening <= readers())


def samples(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_metrics_hold_the_collectors_totals(server):
    server.ask("rota")
    stats = server.cli.json("stats")
    found = eventually(
        lambda: (
            (now := samples(server))["evitrail_request_seconds_count",] >= stats["requests"] and now
        )
    )
    stats = server.get("/v1/status").json()["stats"]
    by_status = [value for (name, *_), value in found.items() if name == "evitrail_requests_total"]
    assert sum(by_status) == found["evitrail_request_seconds_bucket", "+Inf"] == stats["requests"]
    [fusion] = [row for row in stats["stages"] if row["stage"] == "fusion"]
    assert found["evitrail_stage_items_out_total", "fusion"] == fusion["count_out"]


def test_metrics_hold_what_status_shows(on_streams):
    # The collector reports its place only with its next heartbeat.
    eventually(lambda: not samples(on_streams)["evitrail_pool_backlog", "collector"])
    found, pools = samples(on_streams), on_streams.cli.json("status")["pools"]
    assert found["evitrail_healthy",] == 1
    for pool in pools:
        for name in ("replicas", "ready", "backlog"):
            assert found[f"evitrail_pool_{name}", pool["name"]] == pool[name]
    assert ("evitrail_pool_index_lag", "dense") in found


def test_labels_marked_at_once_are_all_kept(on_streams):
    def mark(id, correct=True):
        body = {"doc_id": id, "query": {"text": "rota", "profile": "fast"}, "correct": correct}
        return on_streams.post("/v1/labels", body).json()

    ids = [f"d{number}" for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(mark, ids))
    assert sorted(mark("d0", correct=False)["expect"]) == sorted(ids[1:])
    [label] = map(json.loads, (on_streams.cli.home / "labels.jsonl").read_text().splitlines())
    assert (label["text"], sorted(label["expect"])) == ("rota", sorted(ids[1:]))
