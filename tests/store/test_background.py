"""Work that runs in a process of its own."""

from evitrail_workers.retrievers.registry import index_shards
from evitrail_workers.store import background
from evitrail_workers.store.snapshot_builder import SnapshotBuilder
from evitrail_workers.store.snapshots import Rebuild, Snapshots
from tests.store.searching import store_of


def test_another_process_builds_each_kind_of_snapshot(trail, tmp_path):
    trail.ingest([{"id": "a", "text": "tram"}, {"id": "b", "text": "ferry"}])
    for shard in index_shards(trail.config.topology):
        snapshots = Snapshots(store_of(trail), tmp_path / "elsewhere", 1, shard)
        assert snapshots.open() is None
        SnapshotBuilder().run(snapshots, Rebuild())
        assert snapshots.open().size == 2


def test_work_ends_with_its_parent_only_if_asked_to():
    with background.start("time:sleep", 600, ends_with_parent=True) as bound:
        bound.stdin.close()
        assert bound.wait(60) == 1
    with background.start("time:sleep", 0.2, ends_with_parent=False) as free:
        assert free.wait(60) == 0
