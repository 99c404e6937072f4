"""Keys in the store: making them, revoking them, and what no failure may open."""

import asyncio
import json
import socket
import sqlite3
import time
from contextlib import closing

import pytest

from evitrail.calls import Call
from evitrail.errors import InvalidInput, NotFound, Unavailable
from evitrail.http_settings import Http
from evitrail.overrides import build
from evitrail_workers.backend.keys import KeyList, NewKey, hash_of, issue_key
from evitrail_workers.interfaces.http import stored_keys
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.http.refusals import Refusal
from evitrail_workers.interfaces.http.stored_keys import StoredKeys
from evitrail_workers.store.keys import KeyInfo
from tests.interfaces.serving import SETTINGS, Secret, bearer, secret_of, serving
from tests.store.conftest import postgres, store_url  # noqa: F401
from tests.support.servers import eventually


def test_a_key_made_over_http_works_at_once_and_only_its_hash_is_kept(server):
    with server.new_key("shop", principals=["staff"]) as key:
        assert "p" in server.found("canteen", key)
        assert server.get("/v1/me", key).json()["collections"] == ["default"]
        listed = server.get("/v1/keys")
        kept = {each["name"]: each["kept_in"] for each in listed.json()["keys"]}
        assert (kept["shop"], kept["staff"]) == ("store", "topology")
        assert key not in listed.text and hash_of(key.encode()) not in listed.text
        files = [file for file in server.cli.folder.rglob("*") if file.is_file()]
        assert [file for file in files if key.encode() in file.read_bytes()] == []
    eventually(lambda: server.get("/v1/me", key).status_code == 401)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"name": "staff"}, "the topology has a key named 'staff'"),
        ({"name": "a/b"}, "can't name a key"),
        ({"name": "a", "role": "admin"}, "choose from metrics, operator, read, write"),
        ({"name": "a", "role": "operator", "collection": "oak"}, "did you mean `collections`?"),
        ({"name": "a", "role": "operator", "collections": []}, "collections is empty"),
        ({"name": "a", "collections": "oak"}, "`collections` must be a list, not a string"),
        ({"name": "a", "collections": [""]}, "can't name a collection"),
        ({"name": "a", "role": "write"}, "needs a prefix"),
        ({"name": "a", "role": "metrics", "collections": ["oak"]}, "give only its role"),
        ({"name": "a", "filter": {"a": {"$like": 1}}}, "$like"),
        ({"name": "a", "principals": [""]}, "principals"),
        ({"name": "a", "requests_per_second": -1}, "must be at least 0"),
        ({}, "the field `name` is missing"),
    ],
    ids=range(13),
)
def test_a_bad_key_is_refused_with_its_cause(in_process, stated, cause):
    response = in_process.post("/v1/keys", stated)
    assert response.status_code == 400 and cause in response.json()["error"]


def test_the_command_works_through_a_server(in_process, cli):
    through = ("--server", in_process.url, "--key", secret_of("operator"))
    made = cli.json("keys", "add", "remote", "--rate", 7, *through)
    assert in_process.get("/v1/me", Secret(made["key"])).json()["key"] == "remote"
    assert cli.json("keys", "remove", "remote", *through)["requests_per_second"] == 7
    assert not cli.home.exists()


def test_only_stored_keys_can_be_removed(in_process):
    assert in_process.call("DELETE", "/v1/keys/nobody").status_code == 404
    assert "remove it from http.keys" in in_process.call("DELETE", "/v1/keys/staff").text
    assert in_process.call("DELETE", "/v1/keys/staff", "oak").status_code == 403


def test_a_key_that_names_no_collection_reaches_only_the_default_one(in_process):
    for key, status in (("staff", 403), ("oak", 403), ("operator", 200)):
        assert in_process.get("/v1/collections/elm/documents", key).status_code == status
    assert in_process.get("/v1/collections/default/documents", "staff").status_code == 200


def test_a_bound_operator_changes_no_setting_that_reaches_beyond_its_collection(in_process):
    with in_process.new_key("tenant", role="operator", collections=["default"]) as key:
        assert in_process.ask("rota", key, settings={"rerank.depth": 5}).status_code == 200
        for settings in ({"selection.tokenizer": "/srv/other"}, {"Selection": {"Tokenizer": "x"}}):
            assert in_process.ask("rota", key, settings=settings).status_code == 403


def test_revocation_ends_a_trace_stream_and_an_upload_in_progress(server):
    address = ("127.0.0.1", int(server.url.rpartition(":")[2]))
    body = json.dumps({"id": "late", "text": "sent with a revoked key"}).encode()
    key = server.add_key("watcher", role="operator")
    head = f"Host: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}"
    with (
        socket.create_connection(address) as upload,
        server.http.stream("GET", "/v1/trace?seconds=60", headers=bearer(key)) as following,
    ):
        upload.sendall(f"POST /v1/documents HTTP/1.1\r\n{head}\r\n\r\n".encode() + body[:5])
        lines = following.iter_lines()
        assert next(lines) == ": following"
        server.call("DELETE", "/v1/keys/watcher")
        assert "event: refused" in lines
        # It may have gone to the other replica.
        time.sleep(1)
        upload.sendall(body[5:])
        assert upload.recv(100).startswith(b"HTTP/1.1 401")
    assert "late" not in server.get("/v1/documents?search=late").text


def test_the_first_key_closes_a_running_server_and_removing_the_last_does_not_open_it(cli):
    cli.configure(SETTINGS)
    with serving(cli) as server:
        assert server.get("/v1/me", None).json()["role"] == "operator"
        made = cli.run("keys", "add", "app", "--collection", "oak", "--collection", "shop-*")
        key = Secret(made.stdout.strip())
        assert "every caller of the server needs a key" in made.stderr
        assert server.get("/v1/me", key).json()["collections"] == ["oak", "shop-*"]
        assert server.get("/v1/me", None).status_code == 401
        assert "oak shop-*" in cli.run("keys", "list", "--collection", "shop-7").stdout
        assert "remove every key first" in cli.run("keys", "open", status=1).stderr
        cli.run("keys", "remove", "app")
        eventually(lambda: server.get("/v1/me", key).status_code == 401)
        assert server.get("/v1/me", None).status_code == 401
    with serving(cli) as server:
        assert server.get("/v1/me", None).status_code == 401
        cli.run("keys", "open")
        time.sleep(2 * stored_keys.POLL_SECONDS)
        assert server.get("/v1/me", None).status_code == 401
    with closing(sqlite3.connect(cli.home / "store.db")) as store:
        assert store.execute("SELECT is_required FROM evitrail_key_state").fetchall() == [(0,)]


def test_either_kind_of_store_keeps_keys(embedded, store_url):  # noqa: F811
    trail = embedded(store_url=store_url)
    keyring = Keyring(Http(), StoredKeys(trail))
    keyring.stored.refresh()
    secret, info = issue_key(trail, NewKey(name="app", filter={"site": "south"}))
    with pytest.raises(InvalidInput, match="there is a key named 'app'"):
        issue_key(trail, NewKey(name="app"))
    assert trail.perform(Call("keys", KeyList)).keys == [info]
    assert role_or_status(keyring, secret) == "read"
    assert trail.perform(Call("remove_key", KeyInfo, name="app")) == info
    with pytest.raises(NotFound):
        trail.perform(Call("remove_key", KeyInfo, name="app"))
    keyring.stored.refresh()
    assert role_or_status(keyring, secret) == role_or_status(keyring, "") == 401


class Link:
    """A server's way to its store, which counts calls and can be cut."""

    def __init__(self, backend):
        self.backend, self.is_cut, self.calls = backend, False, 0

    def perform(self, call):
        self.calls += 1
        if self.is_cut:
            raise Unavailable("the store at db.internal can't be used")
        return self.backend.perform(call)


def role_or_status(keyring, secret, is_monitoring=False):
    try:
        return asyncio.run(keyring.holder(f"Bearer {secret}", is_monitoring)).caller.role
    except Refusal as refusal:
        assert not (keyring.is_closed and "db.internal" in str(refusal))
        return refusal.status


def test_without_the_store_its_keys_last_only_a_while_and_the_topologys_go_on(trail, monkeypatch):
    link = Link(trail)
    fixed = {"ops": {"sha256": hash_of(b"in-the-topology"), "role": "operator"}}
    keyring = Keyring(build(Http, {"keys": fixed}), StoredKeys(link))
    used, unused = (issue_key(trail, NewKey(name=name))[0] for name in ("used", "unused"))
    keyring.stored.refresh()
    assert role_or_status(keyring, used) == "read"
    link.is_cut, link.calls = True, 0
    assert (role_or_status(keyring, used), link.calls) == ("read", 0)
    assert role_or_status(keyring, unused) == 503
    monkeypatch.setattr(stored_keys, "GRACE_SECONDS", 0)
    assert role_or_status(keyring, used) == role_or_status(keyring, used, is_monitoring=True) == 503
    assert role_or_status(keyring, "in-the-topology") == "operator"
    assert role_or_status(keyring, "") == 401


def test_a_store_that_cannot_be_read_neither_opens_a_server_nor_keeps_it_open(trail, monkeypatch):
    link = Link(trail)
    link.is_cut = True
    with closing(StoredKeys(link)) as stored:
        keyring = Keyring(Http(), stored)
        stored.start()
        assert role_or_status(keyring, "") == role_or_status(keyring, "", is_monitoring=True) == 503
        link.is_cut = False
        eventually(lambda: role_or_status(keyring, "") == "operator")
        link.is_cut = True
        monkeypatch.setattr(stored_keys, "GRACE_SECONDS", 0.3)
        eventually(lambda: role_or_status(keyring, "") == 503)
        assert role_or_status(keyring, "", is_monitoring=True) == "operator"
        issue_key(trail, NewKey(name="first"))
        link.is_cut = False
        eventually(lambda: role_or_status(keyring, "") == 401)
