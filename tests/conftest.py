import os
import signal

import pytest
from hypothesis import settings

from evitrail_workers import Embedded
from tests.support.commands import Evitrail
from tests.support.models import TINY
from tests.support.servers import RedisServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A run in the background would hand down an ignored SIGINT to commands, but not a handled one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the developer's topology, data folder or servers."""
    for name in ("HOME", "REDIS_URL", "STORE_URL", "URL", "KEY"):
        monkeypatch.delenv(f"EVITRAIL_{name}", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def embedded(tmp_path):
    """Opens the pipeline in this process, with tiny models unless the settings name others."""
    opened = []

    def open_with(settings=None, **options):
        options.setdefault("home", tmp_path / ".evitrail")
        opened.append(Embedded(TINY | (settings or {}), **options))
        return opened[-1]

    yield open_with
    for trail in opened:
        trail.close()


@pytest.fixture
def trail(embedded):
    return embedded()


@pytest.fixture
def cli(tmp_path):
    """The command line with tiny models. It shares its data folder with `embedded`."""
    return Evitrail(tmp_path, TINY)


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis", program=os.environ.get("TEST_REDIS_SERVER")) as server:
        yield server
