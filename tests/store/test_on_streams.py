"""The corpus behind real workers."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from evitrail import Client
from evitrail.connection import connect
from evitrail_workers.streams.lane_monitor import LaneMonitor
from tests.readers.reading import write
from tests.store.searching import NarrowEmbedder, texts, traffic
from tests.support.commands import Evitrail
from tests.support.models import TINY, named
from tests.support.servers import RedisServer, eventually


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    replicas = {
        "workers.ingest.replicas": 3,
        "workers.dense.replicas": 2,
        "workers.lexical.shards": 2,
    }
    cli = Evitrail(tmp_path_factory.mktemp("up"), TINY | replicas)
    with cli.up(), Client(cli.redis_url) as trail:
        yield cli, trail
    assert "Traceback" not in (cli.folder / "up.log").read_text()


def test_several_ingest_workers_agree_on_the_newest_version(running):
    _, trail = running
    history = [{"text": "old"}, {"acl": ["old"]}, {"deleted": True}, {"acl": ["new"]}]
    events = [
        {
            "id": f"v{n}",
            "version": version,
            "metadata": {"kind": "v"} if "text" in event else {},
            **event,
        }
        for n in range(40)
        for version, event in enumerate(
            [*history, {"text": f"new {n}"}, {"deleted": True}][: 5 + n % 2]
        )
    ] * 2
    random.Random(0).shuffle(events)
    trail.ingest(events)
    expected = {f"v{n}": f"new {n}" for n in range(0, 40, 2)}
    assert texts(trail, "new", principals=["new"], filter={"kind": "v"}) == expected
    assert texts(trail, "new", principals=["old"], filter={"kind": "v"}) == {}


def test_events_without_versions_take_effect_in_the_order_of_publishing(running):
    cli, trail = running
    redis, stream = connect(cli.redis_url), "{evitrail}:documents"
    for step in range(150):
        event = {"id": f"p{step % 3}", "text": f"step {step}", "kind": "p", "reply_to": "me"}
        redis.xadd(stream, {"data": json.dumps(event | {"deleted": step == 149})})
    eventually(lambda: redis.xlen("{evitrail}:results:me") == 150, 60)
    assert texts(trail, "step", filter={"kind": "p"}) == {"p0": "step 147", "p1": "step 148"}


def test_a_host_with_only_redis_publishes_under_the_folders_permissions(running, tmp_path):
    cli, trail = running
    folder = write(tmp_path / "kb" / "a.md", "otter").parent
    cli.run("ingest", folder, "--acl", "staff")
    write(folder / "b.md", "hazel")
    publisher = Evitrail(tmp_path / "publisher", {}, EVITRAIL_REDIS_URL=cli.redis_url)
    publisher.run("ingest", folder)
    ours = {"filter": {"id": {"$in": ["kb/a.md", "kb/b.md", "kb/board/c.md", "kb/c.md"]}}}
    assert texts(trail, "otter", **ours) == {}
    assert texts(trail, "otter", principals=["staff"], **ours).keys() == {"kb/a.md", "kb/b.md"}
    secret = write(folder / "board" / "c.md", "kestrel")
    publisher.run("ingest", secret.parent, "--acl", "board")
    secret.rename(folder / "c.md")
    (folder / "b.md").unlink()
    assert "c.md: is held back" in publisher.run("ingest", folder, "--prune", status=1).stderr
    assert texts(trail, "otter", principals=["staff"], **ours).keys() == {"kb/a.md"}


def test_reindex_and_rollback_fail_no_query(running):
    cli, trail = running
    trail.ingest({"id": "first", "text": "tram"})
    for generation, arguments in (
        (2, ["--set", f"models.embedder={named(NarrowEmbedder)}"]),
        (1, ["--rollback"]),
    ):
        with traffic(trail):
            assert f"generation {generation} is serving" in cli.run("reindex", *arguments).stderr
        assert texts(trail, "tram")["first"] == "tram"


def isolated(folder, command):
    """With no network but its own, and a private, empty file system at `folder`."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    script = 'mount -t tmpfs none "$0" && exec "$@"'
    return ["unshare", *as_root, "--net", "--mount", "sh", "-c", script, folder, *command]


def test_workers_in_two_network_namespaces_share_only_the_servers(
    postgres, tmp_path, tmp_path_factory
):
    home, socket = tmp_path / "home", tmp_path_factory.mktemp("redis") / "socket"
    home.mkdir()
    if not shutil.which("unshare") or subprocess.run(isolated(home, ["true"])).returncode:
        pytest.skip("this user may not make namespaces")
    servers = {
        "EVITRAIL_REDIS_URL": f"unix://{socket}",
        "EVITRAIL_STORE_URL": postgres.new_database(over_socket=True),
    }
    cli = Evitrail(tmp_path, TINY, EVITRAIL_HOME=str(home), **servers)
    # The indexes are on both hosts. Every other hop crosses from one to the other.
    absent = [
        ("fusion", "selection", "ingest"),
        ("understanding", "rerank", "assembly", "collector"),
    ]
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(socket.parent, "--unixsocket", socket))
        for names in absent:
            none = [f"--set=workers.{name}.replicas=0" for name in names]
            command = isolated(home, [sys.executable, "-m", "evitrail_workers", "up", *none])
            host = stack.enter_context(subprocess.Popen(command, env=cli.environment))
            stack.callback(host.send_signal, signal.SIGINT)
        monitor, trail = (
            LaneMonitor(redis.client, "evitrail"),
            stack.enter_context(Client(redis.url)),
        )
        eventually(lambda: sum(beat.ready for beat in monitor.workers()) == 13, 180)
        networks = {os.readlink(f"/proc/{beat.pid}/ns/net") for beat in monitor.workers()}
        assert len(networks - {os.readlink("/proc/self/ns/net")}) == 2
        trail.ingest({"id": "plan", "text": "closure plan", "acl": ["board"]})
        for n in range(10):
            trail.ingest(
                [{"id": f"d{n}", "text": f"tram {n}"}, {"id": f"d{n - 1}", "deleted": True}]
            )
            assert texts(trail, "tram plan", profile="default") == {f"d{n}": f"tram {n}"}
        assert texts(trail, "plan", principals=["board"]).keys() == {"plan", "d9"}
    assert list(home.iterdir()) == []
