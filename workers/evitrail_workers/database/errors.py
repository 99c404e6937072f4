"""The ways in which a database can be at fault."""

from evitrail.errors import Unavailable


class StoreUnavailable(Unavailable):
    """The database, rather than a model or one event, is at fault. Workers wait for it."""


class StoreDamaged(StoreUnavailable):
    """SQLite's file is not a whole database."""


class StoreReplaced(Unavailable):
    """SQLite's file is no longer the one that this process opened. Waiting won't help."""


class CollectionGone(StoreReplaced):
    """A collection's tables have gone. The others are still there."""

    def __init__(self) -> None:
        super().__init__("the collection was dropped meanwhile, or its data is missing")
