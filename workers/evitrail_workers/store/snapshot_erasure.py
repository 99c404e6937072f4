"""Erases deleted text from one store's snapshots, in the data folder and where published."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from evitrail_workers.store.published import Mark, Published, last_removal
from evitrail_workers.store.segment import IndexShard
from evitrail_workers.store.snapshots import Snapshots
from evitrail_workers.store.store import Store


def erase_snapshots(store: Store, home: Path, shards: Sequence[IndexShard]) -> None:
    """Rebuilds the outdated snapshots that serve. Any other that may be outdated is removed."""
    began_at = int(time.time())
    mark = Mark(last_removal(store), began_at)
    try:
        _erase_local(store, home, shards)
    finally:
        # Last, so that their replacements are there first.
        if url := shards[0].snapshot_url:
            Published(url, store).erase(mark)
    if url:
        # A process on this host may have fetched one of them meanwhile.
        for each in _held(store, home, shards):
            each.remove_before(mark.commit.revision)


def _erase_local(store: Store, home: Path, shards: Sequence[IndexShard]) -> None:
    # Listed first, so that the folder of a generation that is added meanwhile is safe.
    folders = {path for path in (home / store.id).glob("*/*") if path.is_dir()}
    state = store.state()
    held = _held(store, home, shards)
    for folder in folders - {each.folder for each in held}:
        # A process that builds a snapshot removes old folders too.
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder)
    for each in held:
        each.erase(serves=each.generation in (state.generation, state.upcoming))


def _held(store: Store, home: Path, shards: Sequence[IndexShard]) -> list[Snapshots]:
    known = (Snapshots(store, home, id, shard) for id in store.generations() for shard in shards)
    return [each for each in known if each.folder.is_dir()]
