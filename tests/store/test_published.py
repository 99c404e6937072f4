"""Snapshots that hosts share through a folder or an S3 bucket."""

import itertools
import logging
import os
import shutil
import socket
import traceback
import uuid
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from obstore.store import LocalStore

from evitrail.errors import InvalidInput, Unavailable
from evitrail.overrides import override
from evitrail_workers.backend.collections import drop_collection
from evitrail_workers.backend.erasure import erase_on_schedule
from evitrail_workers.retrievers.registry import index_shards, settle
from evitrail_workers.store import object_store
from evitrail_workers.store.published import Published, remove_published
from evitrail_workers.store.snapshot_erasure import erase_snapshots
from evitrail_workers.store.snapshots import Snapshots
from tests.project.test_docs import blocks, shell
from tests.store import seaweed
from tests.store.searching import store_of
from tests.store.test_indexes import copy_store, everything, numbered
from tests.support.commands import ROOT
from tests.support.servers import eventually, free_port

SECRET = {"id": "secret", "text": "tram qzxwalrus"}
TRAMS = {"tram0", "tram1"}


class Shared:
    def __init__(self, url, client):
        self.url = url
        self.client = client

    def contents(self):
        keys = (found["path"] for page in self.client.list() for found in page)
        return {key: bytes(self.client.get(key).bytes()) for key in keys if ".arrays" in key}

    def holds(self, word):
        return any(word.encode() in content for content in self.contents().values())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    with seaweed.SeaweedServer(tmp_path_factory.mktemp("weed")) as running:
        yield running


@pytest.fixture
def use_endpoint(monkeypatch):
    def use(endpoint, **key):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in seaweed.environment(endpoint, **key).items():
            monkeypatch.setenv(name, value)
        return f"s3://{seaweed.BUCKET}/{uuid.uuid4().hex}"

    return use


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shared").mkdir()
    return Shared(str(tmp_path / "shared"), LocalStore(tmp_path / "shared"))


@pytest.fixture(params=["folder", "s3"])
def shared(request, use_endpoint):
    if request.param == "folder":
        return request.getfixturevalue("folder")
    server = request.getfixturevalue("server")
    url = use_endpoint(server.endpoint)
    return Shared(url, server.client(url.rpartition("/")[2]))


@pytest.fixture
def host(embedded, tmp_path):
    """Opens the one store from an empty disk."""
    homes = (tmp_path / f"host{n}" for n in itertools.count())

    def open_host(url, settings=None):
        settings = {"corpus.snapshot_url": url} | (settings or {})
        return embedded(settings, home=next(homes), store_url=f"sqlite:///{tmp_path}/store.db")

    return open_host


@pytest.fixture
def builds(monkeypatch):
    """The indexes that this process builds from the whole store."""
    built = []
    read = Snapshots.read

    def recorded(snapshots, after):
        if not after:
            built.append(snapshots.shard.builder.name)
        return read(snapshots, after)

    monkeypatch.setattr(Snapshots, "read", recorded)
    return built


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("evitrail_workers"), "propagate", True)
    return caplog


def publishing(host, url, events, settings=None):
    trail = host(url, settings)
    trail.ingest(events)
    settle(trail.pipeline.resources)
    return trail


def snapshots_of(trail, home):
    shards = index_shards(trail.config.topology)
    return [Snapshots(store_of(trail), home, 1, shard) for shard in shards]


def erase(trail, home=None):
    home = home or trail.config.home / "snapshots"
    erase_snapshots(store_of(trail), home, index_shards(trail.config.topology))


def test_a_new_host_fetches_the_snapshots_and_catches_up(host, shared, builds):
    settings = {"workers.lexical.shards": 2, "corpus.exact_up_to": 1}
    first = publishing(host, shared.url, numbered("tram", 3), settings)
    first.ingest([{"id": "tram2", "deleted": True}, *numbered("ferry", 1)])
    builds.clear()
    assert everything(host(shared.url, settings)) == [TRAMS | {"ferry0"}] * 2
    assert builds == []


def test_a_newer_snapshot_replaces_the_published_one_and_no_other_host_builds_it(
    host, shared, builds, tmp_path
):
    first = publishing(host, shared.url, numbered("tram", 2))
    old = shared.contents()
    others = snapshots_of(first, tmp_path / "other")
    revisions = [each.open_or_rebuild().revision for each in others]
    first.ingest(numbered("ferry", 1))
    for each in snapshots_of(first, first.config.home / "snapshots"):
        each.rebuild(newer_than=revisions[0])
    assert len(shared.contents()) == 2
    assert not shared.contents().keys() & old.keys()
    builds.clear()
    for each in others:
        each.rebuild(newer_than=revisions[0])
    assert [each.open().size for each in others] == [3, 3]
    assert builds == []


def test_a_serving_host_publishes_what_is_missing(host, folder):
    trail = host(folder.url)
    trail.ingest(numbered("tram", 2))
    assert everything(trail) == [TRAMS] * 2
    eventually(lambda: len(folder.contents()) == 2, 120)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own: own[: len(own) // 2],
        lambda own: bytes([own[0] ^ 1]) + own[1:],
        lambda own: b"",
    ],
    ids=["cut short", "one bit", "empty"],
)
def test_a_damaged_snapshot_is_never_served_and_is_replaced(host, shared, builds, damage):
    publishing(host, shared.url, numbered("tram", 2)).close()
    whole = shared.contents()
    assert len(whole) == 2
    for key, content in whole.items():
        shared.client.put(key, damage(content))
    builds.clear()
    with host(shared.url) as trail:
        assert everything(trail) == [TRAMS] * 2
        assert sorted(builds) == ["dense", "lexical"]
        settle(trail.pipeline.resources)
    assert shared.contents() == whole


def test_a_whole_snapshot_of_another_shard_is_refused(host, folder):
    settings = {"workers.lexical.shards": 2, "workers.dense.shards": 2}
    publishing(host, folder.url, numbered("tram", 8), settings).close()
    for key in folder.contents():
        other = key.replace("0of2", "1of2") if "0of2" in key else key.replace("1of2", "0of2")
        folder.client.rename(key, other)
    trail = host(folder.url, settings)
    for each in snapshots_of(trail, trail.config.home / "snapshots"):
        fetched = each.open_or_rebuild()
        assert fetched.arrays["ids.bytes"].tobytes() == each.read(0).arrays["ids.bytes"].tobytes()


def test_a_restored_store_uses_nothing_that_was_published_after_its_backup(host, folder, tmp_path):
    with host(None) as first:
        first.ingest(numbered("tram", 2))
    copy_store(tmp_path / "store.db", tmp_path / "backup.db")
    with publishing(host, folder.url, [SECRET, {"id": "tram0", "deleted": True}]) as lost:
        erase(lost)
    assert folder.holds("qzxwalrus")
    copy_store(tmp_path / "backup.db", tmp_path / "store.db")
    restored = publishing(host, folder.url, numbered("ferry", 1))
    assert everything(restored) == [TRAMS | {"ferry0"}] * 2
    assert len(folder.contents()) == 2
    assert not folder.holds("qzxwalrus")


def test_erasure_replaces_what_this_host_holds_and_removes_the_rest(host, shared, builds):
    publishing(host, shared.url, [SECRET, *numbered("tram", 2)], {"workers.lexical.shards": 2})
    trail = publishing(host, shared.url, [])
    assert shared.holds("qzxwalrus")
    trail.delete("secret")
    erase(trail)
    assert not shared.holds("qzxwalrus")
    builds.clear()
    assert everything(host(shared.url)) == [TRAMS] * 2
    assert builds == []


def test_what_a_host_without_snapshots_erases_is_not_published_again(host, folder, tmp_path):
    trail = publishing(host, folder.url, [SECRET, *numbered("tram", 2)])
    trail.delete("secret")
    erase(trail, tmp_path / "empty")
    assert folder.contents() == {}
    settle(trail.pipeline.resources)
    assert len(folder.contents()) == 2
    assert not folder.holds("qzxwalrus")


def test_an_upload_that_an_erasure_overtakes_is_removed(host, folder, tmp_path, monkeypatch):
    with host(None) as first:
        first.ingest([SECRET, *numbered("tram", 2)])
    trail = host(folder.url)
    upload = object_store.ObjectStore.upload

    def overtaken(objects, key, content):
        if key.endswith(".arrays"):
            trail.delete("secret")
            erase(trail, tmp_path / "empty")
        upload(objects, key, content)

    monkeypatch.setattr(object_store.ObjectStore, "upload", overtaken)
    snapshots_of(trail, first.config.home / "snapshots")[0].rebuild()
    assert folder.contents() == {}


def test_what_is_fetched_during_an_erasure_is_erased(host, folder, tmp_path, monkeypatch):
    trail = publishing(host, folder.url, [SECRET, *numbered("tram", 2)])
    trail.delete("secret")
    home = tmp_path / "new"
    erase_published = Published.erase

    def after_a_fetch(published, mark):
        assert snapshots_of(trail, home)[0].open_or_rebuild().size == 3
        erase_published(published, mark)

    monkeypatch.setattr(Published, "erase", after_a_fetch)
    erase(trail, home)
    assert list(home.rglob("*.arrays")) == []


def test_half_of_an_upload_is_not_fetched_and_is_erased(host, folder, tmp_path):
    trail = publishing(host, folder.url, [SECRET])
    for path in list((tmp_path / "shared").rglob("*.arrays")):
        path.with_name(f"{path.name}#1").write_bytes(path.read_bytes()[:-100])
        path.unlink()
    assert [each.open_or_rebuild().size for each in snapshots_of(trail, tmp_path / "b")] == [1, 1]
    erase(trail, tmp_path / "empty")
    assert list((tmp_path / "shared").rglob("*#*")) == []


def test_a_store_that_is_gone_leaves_nothing_and_takes_nothing_of_another(host, shared):
    with publishing(host, shared.url, [SECRET]) as trail:
        id = store_of(trail).id
    shared.client.put(f"{id}0/kept.arrays", b"kept")
    remove_published(shared.url, id)
    assert [found["path"] for page in shared.client.list() for found in page] == [
        f"{id}0/kept.arrays"
    ]


def test_dropping_a_collection_removes_its_snapshots(host, folder):
    trail = publishing(host, folder.url, numbered("tram", 2))
    oak = trail.collection("oak")
    oak.ingest(SECRET)
    settle(trail.pipeline.resources.of("oak"))
    assert folder.holds("qzxwalrus")
    drop_collection(trail, name="oak")
    assert not folder.holds("qzxwalrus")
    assert len(folder.contents()) == 2


def test_a_new_host_leaves_the_published_snapshots_until_an_erasure_is_due(host, folder, tmp_path):
    trail = publishing(host, folder.url, [SECRET, *numbered("tram", 2)])
    trail.delete("secret")
    erase_on_schedule(replace(trail.config, home=tmp_path / "soon after"))
    assert folder.holds("qzxwalrus")
    overdue = override(trail.config.topology, {"corpus.erase_hours": 1e-9})
    erase_on_schedule(replace(trail.config, home=tmp_path / "much later", topology=overdue))
    assert not folder.holds("qzxwalrus")


def test_the_manuals_example_fetches_both_indexes_and_compact_erases_them(cli):
    Path("examples").symlink_to(ROOT / "examples")
    [(_, example)] = blocks("docs/scale.md", "sh")
    assert "30 days" in shell(cli, example.replace("mkdir", shutil.which("mkdir")))
    shared = Shared(None, LocalStore("shared-snapshots"))
    fetched = Path("new-host/snapshots")
    assert {str(path.relative_to(fetched)) for path in fetched.rglob("*.arrays")} == set(
        shared.contents()
    )
    assert shared.holds("handbook/refunds.md")
    cli.run("delete", "handbook/refunds.md")
    cli.run("compact", "--set", f"corpus.snapshot_url={Path('shared-snapshots').absolute()}")
    assert len(shared.contents()) == 2
    assert not shared.holds("handbook/refunds.md")


@pytest.fixture(params=["no folder", "refused", "silent", "wrong key", "wrong secret"])
def out_of_reach(request, tmp_path, use_endpoint, monkeypatch):
    """A URL, and what the error should say of it."""
    if request.param == "no folder":
        yield str(tmp_path / "unmounted"), "no such folder"
    elif request.param == "refused":
        yield use_endpoint(f"http://127.0.0.1:{free_port()}"), "Connection refused"
    elif request.param == "silent":
        monkeypatch.setattr(object_store, "_STALLED", timedelta(seconds=0.1))
        with socket.create_server(("127.0.0.1", 0)) as silent:
            yield use_endpoint(f"http://127.0.0.1:{silent.getsockname()[1]}"), "TimedOut"
    else:
        endpoint = request.getfixturevalue("server").endpoint
        if request.param == "wrong key":
            yield use_endpoint(endpoint, key_id="QZXOTHERKEY"), "InvalidAccessKeyId"
        else:
            yield use_endpoint(endpoint, secret="qzxother"), "SignatureDoesNotMatch"


def test_an_unusable_store_costs_only_time_and_is_named_without_credentials(
    host, out_of_reach, warnings
):
    url, cause = out_of_reach
    trail = publishing(host, url, [SECRET, *numbered("tram", 2)])
    trail.delete("secret")
    assert everything(trail) == [TRAMS] * 2
    assert cause in warnings.text
    with pytest.raises(Unavailable, match=url) as failure:
        erase(trail)
    assert not any(
        b"qzxwalrus" in each.read_bytes() for each in trail.config.home.rglob("*.arrays")
    )
    shown = warnings.text + "".join(traceback.format_exception(failure.value))
    assert "qzx" not in shown.lower()


@pytest.mark.parametrize("url", ["s3://id:qzx@bucket/a", "s3://bucket?key=qzx"])
def test_a_url_with_credentials_is_refused_and_not_repeated(embedded, use_endpoint, url):
    use_endpoint(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(InvalidInput, match="snapshot_url") as failure:
        embedded({"corpus.snapshot_url": url})
    assert "qzx" not in str(failure.value)
