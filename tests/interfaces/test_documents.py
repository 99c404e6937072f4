"""The routes on documents and files, as keys see them."""

import json
from urllib.parse import quote

import pytest

OAK = {"metadata": json.dumps({"tenant": "oak"})}


@pytest.fixture
def api(in_process):
    yield in_process
    in_process.post("/v1/deletions", {"filter": {"id": {"$prefix": "oak/"}}})


def put(server, id, content, key="oak", headers=(), **parameters):
    path = f"/v1/files/{id}"
    return server.call("PUT", path, key, content=content, params=parameters, headers=dict(headers))


def patch(server, id, key="oak", **metadata):
    return server.call("PATCH", f"/v1/documents/{id}", key, json={"metadata": metadata})


def listed(server, key="operator", filter=None, **parameters):
    parameters |= {"filter": json.dumps(filter)} if filter else {}
    response = server.get("/v1/documents", key, params=parameters)
    assert response.status_code == 200, response.text
    return [each["id"] for each in response.json()["documents"]]


def under_oak(server):
    return listed(server, filter={"id": {"$prefix": "oak/"}})


def test_a_key_uploads_reads_changes_and_deletes(server):
    response = put(server, "oak/a b/rota.md", "# Rota\n\nThe tram leaves at noon.", **OAK)
    assert response.status_code == 200, response.text
    assert server.found("tram", "oak") == {"oak/a b/rota.md"}
    assert patch(server, "oak/a b/rota.md", draft=True).json()["status"] == "stored"
    part = server.get("/v1/documents/oak/a b/rota.md?start=12&length=4", "oak").json()
    assert (part["text"], part["acl"], part["title"]) == ("tram", ["oak"], "Rota")
    assert part["metadata"] == {"tenant": "oak", "draft": True}
    for dry_run, left in ((True, ["oak/a b/rota.md"]), (False, [])):
        asked = {"filter": {"draft": True}, "dry_run": dry_run}
        assert server.post("/v1/deletions", asked, "oak").json()["ids"] == ["oak/a b/rota.md"]
        assert listed(server, "oak") == left


def test_a_listing_holds_what_the_key_may_read(api):
    everything = {"id": {"$in": ["p", "sealed-7", "manuals/lathe", "payroll/rates", "notes/bo"]}}
    assert len(listed(api, filter=everything)) == 5
    assert listed(api, "manuals", everything) == ["manuals/lathe"]
    assert listed(api, "staff", everything) == ["manuals/lathe", "p", "payroll/rates"]
    public = ["manuals/lathe", "payroll/rates"]
    assert listed(api, filter=everything, principal="") == public
    assert listed(api, "backend", everything, principal="user:2") == sorted([*public, "notes/bo"])
    assert api.get("/v1/documents?principal=board", "staff").status_code == 403


def test_what_a_key_may_not_read_looks_missing(api):
    def answers():
        responses = [
            api.get("/v1/documents/oak/x.md", "oak"),
            patch(api, "oak/x.md", tenant="oak"),
            api.post("/v1/documents", {"id": "oak/x.md", "set_metadata": {"tenant": "oak"}}, "oak"),
            api.post("/v1/deletions", {"filter": {"zugzwang": 1}}, "oak"),
            api.get("/v1/documents", "oak", params={"filter": '{"zugzwang": 1}'}),
        ]
        return [(response.status_code, response.text) for response in responses]

    missing = answers()
    assert [status for status, _ in missing] == [404, 404, 422, 200, 200]
    for hidden in ({"acl": ["board"], "tenant": "oak"}, {"acl": ["oak"], "tenant": "elm"}):
        api.store({"id": "oak/x.md", "text": "plan", "zugzwang": 1} | hidden)
        assert answers() == missing
        assert put(api, "oak/x.md", "mine", **OAK).status_code == 403
        assert under_oak(api) == ["oak/x.md"]


def test_only_an_operator_is_told_of_an_unknown_field(api):
    told = ["no document has the field 'yaer'; did you mean 'year'?"]
    filter = {"yaer": 2026}
    for key, expected in (("operator", told), ("staff", [])):
        page = api.get("/v1/documents", key, params={"filter": json.dumps(filter)})
        assert page.json()["warnings"] == expected
        assert api.ask("rota", key, filter=filter).json()["warnings"] == expected


def test_nothing_takes_a_document_out_of_a_keys_scope(api):
    moved = "---\ntenant: elm\n---\ntram"
    assert "this key's filter" in put(api, "oak/a.md", moved).json()["error"]
    assert put(api, "oak/a.md", moved, **OAK).status_code == 200
    assert put(api, "oak/a.md", moved + " and bus").status_code == 200
    assert put(api, "oak/a.md", "---\nacl: ['*']\n---\nbus").status_code == 200
    refused = [
        put(api, "oak/a.md", "bus", acl="*"),
        put(api, "elm/a.md", "bus", **OAK),
        put(api, "oak/a.md", "bus", "staff"),
        patch(api, "oak/a.md", tenant="elm"),
        patch(api, "oak/a.md", tenant=None),
        patch(api, "manuals/lathe", tenant="oak"),
    ]
    assert [response.status_code for response in refused] == [403] * 6
    assert put(api, "oak/a.md", "bus", metadata='{"tenant": "elm"}').status_code == 422
    stored = api.get("/v1/documents/oak/a.md").json()
    assert (stored["acl"], stored["metadata"]) == (["oak"], {"tenant": "oak"})


def test_a_files_rows_stay_within_the_key(api):
    table = "id,text\np,tram\noak/2,bus\n"
    assert put(api, "oak/faq.csv", table, **OAK).status_code == 200
    assert put(api, "oak/faq.csv", table, metadata='{"tenant": "elm"}').status_code == 422
    assert put(api, "oak/faq.csv", table + "3,ferry\n").status_code == 200
    assert put(api, "oak/faq.csv", table).json()["removed"] == ["oak/3"]
    assert under_oak(api) == ["oak/2", "oak/p"]
    api.store({"id": "oak/2", "acl": ["board"]})
    deletion = {"id": "oak/faq.csv", "deleted": True}
    assert api.post("/v1/documents", deletion, "oak").status_code == 422
    assert put(api, "oak/faq.csv", "id,text\np,tram\n").status_code == 403
    api.store({"id": "oak/2", "acl": ["oak"]})
    assert api.post("/v1/documents", deletion, "oak").status_code == 200
    assert under_oak(api) == []


def test_any_id_can_be_addressed(api):
    ids = ["oak/a", "oak/a\n", "oak//a/", "oak/../a", "oak/é?#%2F"]
    api.store([{"id": id, "text": "tram"} for id in ids])
    for id in ids:
        assert api.get(f"/v1/documents/{quote(id, safe='')}").json()["id"] == id
    assert api.get("/v1/documents/oak/a%00").status_code == 404


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"headers": {"Content-Type": "multipart/form-data; boundary=x"}}, "not a form"),
        ({"headers": {"Content-Encoding": "gzip"}}, "Content-Encoding"),
        ({"acls": "hr"}, "acls"),
        ({"acl": ""}, "acl"),
        ({"metadata": '{"acl": ["hr"]}'}, "protects nothing"),
        ({"encoding": "klingon"}, "klingon"),
    ],
)
def test_a_wrong_upload_names_its_cause(api, options, cause):
    response = put(api, "oak/a.md", "tram", "operator", **options)
    assert (response.status_code, under_oak(api)) == (400, [])
    assert cause in response.json()["error"]


def test_a_large_file_keeps_to_its_key_and_collection(server):
    """Another process stores it."""
    rows = [{"id": "1", "text": "tram" + " " * 250_000}, {"id": "2", "text": "bus", "acl": ["x"]}]
    content = "\n".join(map(json.dumps, rows))
    grant = {"role": "write", "prefix": "a/", "principals": ["a"], "collections": ["large"]}
    with server.new_key("large", **grant) as key:
        response = server.call("PUT", "/v1/collections/large/files/a/b.jsonl", key, content=content)
    page = server.get("/v1/collections/large/documents").json()
    server.call("DELETE", "/v1/collections/large")
    assert [each["status"] for each in response.json()["receipts"]] == ["stored", "rejected"]
    assert [(each["id"], each["acl"]) for each in page["documents"]] == [("a/1", ["a"])]
