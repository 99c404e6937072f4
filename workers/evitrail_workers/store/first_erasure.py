"""Spares a new host the erasure that it would otherwise begin with."""

import time
from contextlib import suppress

from evitrail.errors import Unavailable
from evitrail_workers.config.config import Config
from evitrail_workers.store.erasure_schedule import ErasureFile, LastErasure
from evitrail_workers.store.published import Published
from evitrail_workers.store.store import Store


def join_other_hosts(config: Config, store: Store) -> bool:
    """Takes the published snapshots' last erasure as this data folder's own, if it has had none.

    Or else each new replica would remove the snapshots that it came to fetch, and build them again.
    """
    corpus = config.topology.corpus
    file = ErasureFile(config.home, store)
    if corpus.snapshot_url:
        with file.lock(wait=True), suppress(Unavailable):
            if not file.read().erased_at:
                erased_at = Published(corpus.snapshot_url, store).listing().erased.time
                if 0 <= time.time() - erased_at < corpus.erase_hours * 3600 / 2:
                    file.write(LastErasure(erased_at=erased_at))
                    return True
    return False
