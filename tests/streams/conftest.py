import os
import shutil
from contextlib import ExitStack

import pytest
from tests.streams.deployed import KEYS, deployed
from tests.streams.stand_ins import Obedient, everywhere
from tests.support.servers import RedisServer, eventually

_INSTALLED = [name for name in ("redis-server", "valkey-server") if shutil.which(name)]
_PROGRAMS = [os.environ["TEST_REDIS_SERVER"]] if os.environ.get("TEST_REDIS_SERVER") else _INSTALLED
# What these test is the same on either server.
_ON_ONE_SERVER = ("test_clients.py", "test_commands.py")


def pytest_generate_tests(metafunc):
    """A test that needs `program` runs on Redis and on Valkey, where both are installed."""
    if "program" in metafunc.fixturenames:
        programs = _PROGRAMS[:1] if metafunc.definition.path.name in _ON_ONE_SERVER else _PROGRAMS
        metafunc.parametrize("program", programs, scope="module")


@pytest.fixture(scope="module")
def _shared(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with (
        RedisServer(folder / "redis", program=program) as server,
        deployed(folder, everywhere(Obedient), server.url) as deployment,
    ):
        yield deployment


@pytest.fixture
def obedient(_shared):
    """One deployment of stand-in stages for a module's tests, each of which must leave it clean."""
    workers = len(_shared.pids())
    yield _shared
    eventually(lambda: len(_shared.pids()) >= workers, 60)
    _shared.assert_clean()
    _shared.redis.delete(KEYS.dead)


@pytest.fixture
def deploy(tmp_path):
    """Starts a deployment for one test, which must leave it clean. Stages are stand-ins."""
    with ExitStack() as running:

        def start(settings=None, server=None, stages=Obedient):
            url = server if isinstance(server, str | None) else running.enter_context(server).url
            settings = (everywhere(stages) if stages else {}) | (settings or {})
            deployment = running.enter_context(deployed(tmp_path, settings, url))
            running.callback(deployment.assert_clean)
            return deployment

        start.keep = running.enter_context
        yield start
