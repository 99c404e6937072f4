"""The routes on the request log, and what they keep apart."""

import json
from pathlib import Path

import pytest

from tests.interfaces.serving import PATIENT, bearer

ELM = "/v1/collections/elm"


def ask_in_elm(server, text, **fields):
    return server.post(f"{ELM}/query", {"text": text, **PATIENT, **fields})


@pytest.fixture
def elm(server):
    server.post(f"{ELM}/documents", {"id": "bark", "text": "bark beetle"})
    return server


def test_pages_of_requests_hold_each_once_and_newest_first(elm):
    for n in range(5):
        ask_in_elm(elm, f"beetle paged {n}", principals=["ann"] if n % 2 else [])
    texts = []
    asked = {"text": "paged", "limit": 2, "since": "1h"}
    while True:
        page = elm.get(f"{ELM}/requests", params=asked).json()
        texts += [request["text"] for request in page["requests"]]
        if not page["next"]:
            break
        asked["cursor"] = page["next"]
    assert texts == [f"beetle paged {n}" for n in (4, 3, 2, 1, 0)]
    by_ann = elm.get(f"{ELM}/requests", params={"principal": "ann", "given": "bark"}).json()
    assert [request["text"][-1] for request in by_ann["requests"]] == ["3", "1"]


def test_a_collections_requests_and_labels_show_in_no_other(elm):
    with elm.http.stream("GET", "/v1/trace?limit=1", headers=bearer("operator")) as feed:
        lines = filter(None, feed.iter_lines())
        assert next(lines) == ": following"
        ask_in_elm(elm, "beetle kept apart", id="elm/1")
        elm.ask("canteen", id="own")
        assert json.loads(next(lines).removeprefix("data: "))["request"] == "own"
    record = elm.get(f"{ELM}/requests/elm/1").json()
    assert [given["doc_id"] for given in record["given"]] == ["bark"]
    assert record["trace"][0]["stage"] == "understanding"
    assert elm.get("/v1/requests/elm/1").status_code == 404
    for route in ("requests", "activity", "gaps?text=beetle"):
        assert "kept apart" not in elm.get(f"/v1/{route}").text
    elm.post(f"{ELM}/labels", {"query": "beetle", "doc_id": "bark"})
    assert elm.post(f"{ELM}/labels", {"query": "beetle"}).json()["expect"] == ["bark"]
    assert elm.post("/v1/labels", {"query": "beetle"}).json()["expect"] == []


def test_labels_go_with_their_collection(in_process):
    yew = "/v1/collections/yew"
    mark = {"query": "berries", "doc_id": "a"}
    assert in_process.post(f"{yew}/labels", mark).status_code == 404
    in_process.call("PUT", yew)
    file = Path(in_process.post(f"{yew}/labels", mark).json()["file"])
    assert "berries" in file.read_text()
    in_process.call("DELETE", yew)
    in_process.call("PUT", yew)
    assert in_process.post(f"{yew}/labels", {"query": "berries"}).json()["labels"] == 0
    assert not file.exists()


@pytest.mark.parametrize("route", ["requests", "requests/any", "activity", "gaps"])
def test_the_log_is_for_operators(in_process, route):
    assert in_process.get(f"/v1/{route}", "oak").status_code == 403


def test_a_bad_time_is_named(in_process):
    response = in_process.get("/v1/gaps?since=lately")
    assert response.status_code == 400
    assert "'lately' is not a time" in response.json()["error"]
