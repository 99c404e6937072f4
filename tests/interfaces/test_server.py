"""Starting, exposure, overload and outages."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.interfaces.serving import DOCUMENTS, SETTINGS, bearer, keyed, serving
from tests.support.commands import Evitrail
from tests.support.models import OverlapReranker, named
from tests.support.servers import eventually


def test_without_keys_the_caller_on_loopback_is_the_operator(cli):
    with serving(cli) as server:
        assert server.url.startswith("http://127.0.0.1:")
        assert server.get("/v1/me", None).json()["role"] == "operator"
        for headers in (
            {"Host": "rebound.example"},
            {"Host": "localhost.rebound.example:80"},
            {"Origin": "https://other.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"X-Forwarded-For": "192.0.2.1"},
        ):
            assert server.post("/v1/documents", DOCUMENTS, None, headers=headers).status_code == 403
        listed = server.get("/v1/documents", None, headers={"Origin": server.url})
        assert listed.json() == {"documents": [], "next": None, "warnings": []}
        assert "default-src 'none'" in server.get("/", None).headers["Content-Security-Policy"]
        assert server.get("/static/../__init__.py", None).status_code == 404


def test_named_hosts_and_origins_are_let_in(cli):
    origin = {"Origin": "https://app.example"}
    cli.configure(
        keyed(
            {"http.allowed_hosts": ["Search.example"], "http.allowed_origins": [origin["Origin"]]}
        )
    )
    with serving(cli) as server:
        assert server.get("/v1/me", headers={"Host": "search.example:443"}).status_code == 200
        assert server.get("/v1/me", headers={"Host": "other.example"}).status_code == 403
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            asking = {
                "Access-Control-Request-Method": method,
                "Access-Control-Request-Headers": "authorization,content-type",
            }
            assert server.http.options("/v1/files/a", headers=origin | asking).status_code == 200
        assert (
            server.get("/v1/me", headers=origin).headers["Access-Control-Allow-Origin"]
            == origin["Origin"]
        )


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("http.host=0.0.0.0", "needs keys"),
        ("http.host=", "needs keys"),
        ("http.allowed_origins=https://app.example", "needs keys"),
        ("http.keys.a.env=EVITRAIL_UNSET", "set EVITRAIL_UNSET"),
        ("http.keys.a.key=in-clear", "unknown setting"),
        ("http.keys.a.role=write", "either env or sha256"),
    ],
)
def test_an_unsafe_start_is_refused(cli, setting, cause):
    assert cause in cli.run("serve", "--port", 0, "--set", setting, status=1).stderr


def test_a_taken_port_is_named(in_process, cli):
    port = in_process.url.rpartition(":")[2]
    assert f"port {port}" in cli.run("serve", "--port", port, status=1).stderr


def test_new_keys_and_keys_from_the_environment_work(tmp_path):
    cli = Evitrail(tmp_path, SETTINGS, OPERATOR_KEY="the-test-key-of-operator")
    made = cli.run("serve", "--new-key", "app", "--filter", '{"year": {"$gte": 2026}}')
    lines = yaml.safe_load(made.stderr.split("\n\n")[1])
    lines["http"]["keys"]["operator"] = {"env": "OPERATOR_KEY", "role": "operator"}
    cli.configure(SETTINGS | lines)
    with serving(cli) as server:
        header = {"Authorization": f"Bearer {made.stdout.strip()}"}
        result = server.store(DOCUMENTS).post("/v1/query", {"text": "rota"}, headers=header).json()
    assert {item["doc_id"] for item in result["evidence"]} == {"manuals/lathe", "payroll/rates"}
    assert made.stdout.strip() not in made.stderr


def holding(server, path, key):
    """A request whose body never comes. The server asks for the body once it has let it in."""
    held = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))
    head = f"Host: localhost\r\nAuthorization: {bearer(key)['Authorization']}"
    head += "\r\nExpect: 100-continue\r\nContent-Length: 9"
    held.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    assert held.recv(100).startswith(b"HTTP/1.1 100")
    return held


def test_a_full_server_says_when_to_come_back_and_one_tenant_cannot_fill_it(cli):
    cli.configure(keyed({"http.max_in_flight": 2}))
    with serving(cli) as server:
        tenant = server.add_key("tenant", collections=["oak"])
        assert server.get("/v1/me", tenant).status_code == 200
        with holding(server, "/v1/collections/oak/query", tenant), ExitStack() as stack:
            eventually(
                lambda: server.get("/v1/collections/oak/documents", tenant).status_code == 429
            )
            assert server.ask("a").status_code == 200
            stack.enter_context(holding(server, "/v1/query", "staff"))
            refused = eventually(lambda: (r := server.ask("a")).status_code == 503 and r)
            assert refused.headers["Retry-After"] == "1"
            assert server.get("/health").status_code == server.get("/metrics").status_code == 200
        eventually(lambda: server.ask("a").status_code == 200)


class HeldReranker(OverlapReranker):
    """Waits while the working folder has a file named `hold`."""

    def score(self, pairs):
        if Path("hold").exists():
            Path("held").touch()
            eventually(lambda: not Path("hold").exists(), 60)
        return super().score(pairs)


def test_a_stop_drains_queries_ends_streams_and_keeps_the_log(cli):
    cli.configure(SETTINGS | {"models.reranker": named(HeldReranker)})
    with serving(cli) as server, ThreadPoolExecutor() as pool:
        server.store(DOCUMENTS)
        (cli.folder / "hold").touch()
        with server.http.stream("GET", "/v1/trace") as following:
            asking = pool.submit(server.ask, "rota", id="last")
            eventually((cli.folder / "held").exists)
            server.process.send_signal(signal.SIGTERM)
            following.read()
        (cli.folder / "hold").unlink()
        assert asking.result().json()["status"] == "ok"
        assert server.process.wait(60) == 0
    assert "last" in cli.run("requests").stdout


def test_in_process_a_query_that_would_wait_too_long_is_refused(cli):
    cli.configure(SETTINGS | {"models.reranker": named(HeldReranker)})
    with serving(cli) as server, ThreadPoolExecutor(32) as pool:
        server.store(DOCUMENTS)
        (cli.folder / "hold").touch()
        waiting = [pool.submit(server.ask, "rota") for _ in range(32)]
        hurried = partial(server.ask, "rota", profile="fast", deadline_ms=100)
        refused = eventually(lambda: (answer := hurried()).status_code == 429 and answer)
        (cli.folder / "hold").unlink()
        assert refused.headers["Retry-After"] == "1" and "overloaded" in refused.json()["error"]
        assert {each.result().status_code for each in waiting} == {200}


def test_an_outage_is_a_503_that_tells_a_reader_no_address(tmp_path, redis_server):
    cli = Evitrail(tmp_path, keyed(), EVITRAIL_REDIS_URL=redis_server.url)
    with cli.up(), serving(cli) as server:
        server.store(DOCUMENTS)
        redis_server.stop()
        with ThreadPoolExecutor() as pool:
            told = [
                pool.submit(server.post, "/v1/query", {"text": "a"}, key)
                for key in ("staff", "operator")
            ]
        reader, operator = (each.result() for each in told)
        assert reader.status_code == operator.status_code == 503 and reader.headers["Retry-After"]
        assert "127.0.0.1" in operator.text and "127.0.0.1" not in reader.text
        assert server.get("/health", None).status_code == 503
        assert "evitrail_healthy 0.0" in server.get("/metrics").text
        redis_server.start()
        eventually(lambda: server.get("/health", None).json() == {"status": "ok"}, 60)
        assert "p" in server.found("canteen", "staff")
