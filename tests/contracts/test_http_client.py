"""What the HTTP client does when a server, or a proxy before it, refuses, redirects or hangs up."""

import json
import subprocess
import sys
import threading
import traceback
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.servers import free_port

from evitrail import Client, EvitrailError, Forbidden, InvalidInput, Unavailable, http_session

KEY = "evt_the-secret-of-these-tests"
PAGE = (200, {"documents": []})
HANG_UP = None


class Scripted(ThreadingHTTPServer):
    """Gives the responses of `script` in turn, and the last one from then on."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.seen = []


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers.get("Authorization"), body))
        script = self.server.script
        step = script.pop(0) if len(script) > 1 else script[0]
        if step is HANG_UP:
            return
        status, answer, *headers = step(body) if callable(step) else step
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(data)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def _running():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        client = Client(server.url, key=KEY)
        yield server, client
        client.close()
        server.shutdown()


@pytest.fixture
def server(_running):
    _running[0].seen.clear()
    return _running[0]


@pytest.fixture
def client(_running):
    return _running[1]


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The client's waits between attempts, which pass on its clock and take no time."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(http_session, "sleep", sleep)
    monkeypatch.setattr(http_session, "monotonic", lambda: sum(waited))
    return waited


def problem(status, *headers):
    return status, {"error": f"refused with {status}"}, *headers


WRITES = [
    lambda client: client.ingest({"id": "a", "text": "b"}),
    lambda client: client.update("a", {"b": 1}),
    lambda client: client.upload("a.md", b"b"),
    lambda client: client.delete_where({"b": 1}),
    lambda client: client.drop_collection("oak"),
    lambda client: client.feedback({"query": "a", "doc_id": "b", "useful": True}),
]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_never_followed(server, client, status):
    server.script = [(status, b"", ("Location", f"{server.url}/elsewhere?token={KEY}"))]
    for call in (lambda client: client.ask("a"), lambda client: client.documents(), WRITES[0]):
        with pytest.raises(InvalidInput, match=r"redirects to '\S+/elsewhere'"):
            call(client)
    assert [path for path, _, _ in server.seen] == ["/v1/query", "/v1/documents", "/v1/documents"]


@pytest.mark.parametrize(
    "response",
    [
        (401, {"error": f"{KEY} is unknown"}),
        (400, f"<html>Authorization: Bearer {KEY}</html>".encode()),
        (200, {"documents": KEY}),
        (302, b"", ("Location", f"/{KEY}")),
        (200, b"", (f"bad name {KEY}", "")),
        HANG_UP,
    ],
)
def test_no_error_holds_the_key(server, client, response):
    server.script = [response]
    with pytest.raises(EvitrailError) as raised:
        client.documents()
    assert KEY not in "".join(traceback.format_exception(raised.value))
    assert server.seen[0][1] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("http://127.0.0.1", f"{KEY}\nHost: other"),
        ("http://127.0.0.1", f"{KEY}é"),
        ("http://127.0.0.1", ""),
        (f"http://user:{KEY}@127.0.0.1", None),
        (f"http://127.0.0.1/?key={KEY}", None),
        (f"http://127.0.0.1:{KEY}", None),
        ("redis://127.0.0.1", KEY),
    ],
)
def test_a_misplaced_key_is_refused_and_not_repeated(url, key):
    with pytest.raises(InvalidInput) as raised:
        Client(url, key=key)
    assert KEY not in "".join(traceback.format_exception(raised.value))


def test_the_environments_key_goes_only_to_the_environments_url(server, monkeypatch):
    server.script = [PAGE]
    monkeypatch.setenv("EVITRAIL_URL", f"{server.url}/behind/a/proxy/")
    monkeypatch.setenv("EVITRAIL_KEY", f"{KEY}\n")
    for client in (Client(), Client(server.url)):
        client.documents()
        client.close()
    assert [each[:2] for each in server.seen] == [
        ("/behind/a/proxy/v1/documents", f"Bearer {KEY}"),
        ("/v1/documents", None),
    ]


def test_a_server_on_this_host_is_not_reached_through_a_proxy(server, monkeypatch):
    server.script = [PAGE]
    monkeypatch.setenv("http_proxy", server.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with closing(Client(server.url, key=KEY)) as client:
        client.documents()
    # A proxy is sent the whole URL.
    assert server.seen[0][0] == "/v1/documents"


@settings(max_examples=60)
@given(id=st.text("./?#%&+ \n\\;a2é", min_size=1), tag=st.text("&=,+% a", min_size=1))
def test_an_id_is_one_segment_of_the_path(_running, id, tag):
    server, client = _running
    server.script = [(200, {"id": id, "receipts": []})]
    client.collection("a.b@c+d").upload(id, b"", acl=[tag])
    address = urlsplit(server.seen[-1][0])
    segments = address.path.split("/")
    assert list(map(unquote, segments)) == ["", "v1", "collections", "a.b@c+d", "files", id]
    assert not {".", ".."} & set(segments)
    assert parse_qs(address.query) == {"acl": [tag]}


def test_a_read_is_repeated_a_few_times(server, client):
    server.script = [HANG_UP, (502, b"Bad gateway"), problem(503), PAGE]
    assert client.documents().documents == []
    server.script = [problem(503)]
    with pytest.raises(Unavailable, match="refused with 503"):
        client.documents()
    assert len(server.seen) == 2 * http_session.ATTEMPTS


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("response", [HANG_UP, problem(503, ("Retry-After", 1)), (504, b"")])
def test_a_write_that_may_have_been_done_is_not_repeated(server, client, write, response):
    server.script = [response]
    with pytest.raises(Unavailable):
        write(client)
    assert len(server.seen) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_write_over_the_keys_rate_waits_as_it_is_told(server, client, waits, as_date):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=10), usegmt=True)
    stored = (200, {"id": "a", "status": "stored"})
    server.script = [problem(429, ("Retry-After", date if as_date else 10)), stored]
    assert client.update("a", {"b": 1}).status == "stored"
    [waited] = waits
    assert 5 < waited <= 12.5


@pytest.mark.parametrize("wait", [3_600, 0, -1, "soon", "nan"])
def test_the_waits_of_one_call_are_bounded(server, client, waits, wait):
    server.script = [problem(429, ("Retry-After", wait))]
    with pytest.raises(Unavailable, match="refused with 429"):
        client.documents()
    assert sum(waits) <= http_session.PATIENCE_SECONDS
    assert len(server.seen) == 1 if wait == 3_600 else 1 < len(server.seen) < 30


def test_a_query_waits_only_within_its_deadline(server, client, waits):
    server.script = [problem(429, ("Retry-After", 7))]
    result = client.ask("otters", id="r", deadline_ms=5_000)
    assert (result.id, result.status, result.retry_after_ms, waits) == ("r", "rejected", 7_000, [])
    server.script.append((200, {"id": "r", "status": "ok"}))
    assert client.ask("otters", deadline_ms=10_000).status == "ok"


def test_a_query_that_the_workers_shed_is_not_sent_again(server, client):
    shed = {"id": "r", "status": "rejected", "error": "overloaded", "retry_after_ms": 250}
    server.script = [(429, shed, ("Retry-After", 1))]
    assert (client.ask("otters").retry_after_ms, len(server.seen)) == (250, 1)


def test_a_batch_that_is_too_large_goes_in_parts(server, client):
    def limited(body):
        receipts = [{"id": each["id"], "status": "stored"} for each in json.loads(body)]
        return problem(413) if len(body) > 200 else (200, {"receipts": receipts})

    server.script = [limited]
    documents = [{"id": str(n), "text": "x" * (500 if n == 3 else 50)} for n in range(8)]
    receipts = client.ingest(documents, check=False)
    assert [each.id for each in receipts] == list("01234567")
    assert {each.id: each.error for each in receipts if each.error} == {"3": "refused with 413"}


def test_opening_says_why_it_cannot_work(server):
    server.script = [problem(401)]
    with pytest.raises(Forbidden), Client(server.url, key=KEY):
        pass
    server.script = [(200, b"<html>Welcome</html>")]
    with pytest.raises(Unavailable, match="no answer of Evitrail's"), Client(server.url):
        pass
    with pytest.raises(Unavailable, match="can't use the server"):
        Client(f"http://127.0.0.1:{free_port()}").ask("otters")


@pytest.mark.parametrize(("url", "unused"), [("http://h", "redis"), ("redis://h", "httpx2")])
def test_a_client_imports_only_its_transport_and_nothing_that_windows_lacks(url, unused):
    absent = ["uvloop", "fcntl", "resource", "termios", "pwd", "grp", "numpy", "evitrail_workers"]
    code = (
        f"import sys; sys.modules |= dict.fromkeys({[*absent, unused]}); "
        f"from evitrail import Client; print(Client({url!r}).ask(' ').status)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "rejected\n"
