import os

import pytest

from tests.interfaces.otlp import receiving
from tests.interfaces.serving import DOCUMENTS, Server, keyed, serving, workplace
from tests.support.servers import RedisServer, eventually, free_port

# Set before the frameworks are imported, so that they call nobody.
os.environ |= {"HAYSTACK_TELEMETRY_ENABLED": "false", "LANGSMITH_TRACING": "false"}


@pytest.fixture(scope="package")
def in_process(tmp_path_factory):
    with serving(workplace(tmp_path_factory, keyed())) as server:
        yield server.store(DOCUMENTS)


@pytest.fixture(scope="package")
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def on_streams(tmp_path_factory, receiver):
    """`up`, with two HTTP replicas on one port, exporting to the receiver."""
    port = free_port()
    settings = keyed({"workers.http.replicas": 2, "http.port": port})
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        environment = receiver.environment | {"EVITRAIL_REDIS_URL": redis.url}
        cli = workplace(tmp_path_factory, settings, **environment)
        with cli.up():
            eventually(lambda: (cli.folder / "up.log").read_text().count("listening") == 2, 120)
            server = Server(cli, f"http://127.0.0.1:{port}")
            server.redis = redis
            with server.http:
                yield server.store(DOCUMENTS)


@pytest.fixture(params=["in_process", "on_streams"])
def server(request):
    return request.getfixturevalue(request.param)
