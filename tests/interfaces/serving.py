"""Real servers for these tests, and the documents and keys that they share."""

import hashlib
import re
import signal
from contextlib import contextmanager

import httpx

from tests.support.commands import Evitrail
from tests.support.models import TINY
from tests.support.servers import eventually

DOCUMENTS = [
    {"id": "p", "title": "Canteen hours", "text": "canteen opens at noon", "acl": ["staff"]},
    {"id": "sealed-7", "title": "Zugzwang", "text": "canteen closure plan", "acl": ["board"]},
    {"id": "manuals/lathe", "text": "lathe rota and oiling", "set": "manuals", "year": 2026},
    {"id": "manuals/drill", "text": "drill rota and bits", "set": "manuals", "year": 2020},
    {"id": "payroll/rates", "text": "payroll rota and rates", "set": "payroll", "year": 2026},
    {"id": "notes/ann", "text": "locker code for one person", "acl": ["user:1"]},
    {"id": "notes/bo", "text": "locker code for another", "acl": ["user:2"]},
]
KEYS = {
    "operator": {"role": "operator"},
    "staff": {"principals": ["staff"]},
    "manuals": {"filter": {"set": {"$in": ["manuals"]}}},
    "backend": {"principals": ["staff"], "delegate": ["user:*"]},
    "oak": {"role": "write", "prefix": "oak/", "principals": ["oak"], "filter": {"tenant": "oak"}},
    "slow": {"requests_per_second": 0.001},
}
# Results must not depend on the ranking's defaults, nor on how busy the machine is.
SETTINGS = TINY | {"rerank.skip": False, "rerank.depth": 20, "http.requests_per_second": 0}
PATIENT = {"deadline_ms": 60_000}


def secret_of(name):
    return f"the-test-key-of-{name}"


def keyed(settings=None):
    keys = {
        name: key | {"sha256": hashlib.sha256(secret_of(name).encode()).hexdigest()}
        for name, key in KEYS.items()
    }
    return SETTINGS | {"http": {"keys": keys}} | (settings or {})


class Secret(str):
    """A key itself. Any other string is the name of one of `KEYS`."""


class Server:
    def __init__(self, cli, url, process=None):
        self.cli, self.url, self.process = cli, url, process
        self.http = httpx.Client(base_url=url, timeout=120, trust_env=False)

    def get(self, path, key="operator", **options):
        return self.http.get(path, headers=bearer(key) | options.pop("headers", {}), **options)

    def post(self, path, body=None, key="operator", **options):
        headers = bearer(key) | options.pop("headers", {})
        return self.http.post(path, json=body, headers=headers, **options)

    def call(self, method, path, key="operator", **options):
        headers = bearer(key) | options.pop("headers", {})
        return self.http.request(method, path, headers=headers, **options)

    def add_key(self, name, **grant):
        response = self.post("/v1/keys", {"name": name, **grant})
        assert response.status_code == 200, response.text
        return Secret(response.json()["key"])

    @contextmanager
    def new_key(self, name, **grant):
        key = self.add_key(name, **grant)
        try:
            yield key
        finally:
            self.call("DELETE", f"/v1/keys/{name}")

    def ask(self, text, key="operator", **fields):
        return self.post("/v1/query", {"text": text, **PATIENT, **fields}, key)

    def why(self, doc_id, text, key="operator", **fields):
        query = {"text": text, **PATIENT, **fields}
        return self.post("/v1/why", {"doc_id": doc_id, "query": query}, key)

    def found(self, text, key="operator", **fields):
        response = self.ask(text, key, **fields)
        assert response.status_code == 200, response.text
        return {item["doc_id"] for item in response.json()["evidence"]}

    def store(self, documents):
        response = self.post("/v1/documents", documents)
        assert response.status_code == 200, response.text
        return self


def bearer(key):
    secret = key if isinstance(key, Secret) else secret_of(key)
    return {"Authorization": f"Bearer {secret}"} if key else {}


@contextmanager
def serving(cli, *arguments):
    log = cli.folder / "serve.log"
    with (
        log.open("w") as errors,
        cli.start("serve", "--port", 0, *arguments, stderr=errors) as process,
    ):
        try:
            eventually(lambda: "listening" in log.read_text() or process.poll() is not None, 180)
            assert process.poll() is None, log.read_text()
            server = Server(cli, re.search(r"http://\S+", log.read_text())[0], process)
            with server.http:
                yield server
        finally:
            process.send_signal(signal.SIGTERM)
    assert "Traceback" not in log.read_text(), log.read_text()


def workplace(tmp_path_factory, settings, **environment):
    return Evitrail(tmp_path_factory.mktemp("interfaces"), settings, **environment)
