"""Opens the store, and knows where it stands: its revision and its generations."""

import secrets
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, NoReturn

import msgspec
import sqlalchemy as sql

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.errors import InvalidInput
from evitrail_workers.database import CollectionGone, Database, MemoryDatabase
from evitrail_workers.database.sections import open_database
from evitrail_workers.store import tables
from evitrail_workers.store.kept import Kept
from evitrail_workers.store.migrations import migrate
from evitrail_workers.store.recipe import Recipe


class Generation(NamedTuple):
    id: int
    recipe: Recipe
    built_at: int


class Commit(NamedTuple):
    """One revision in one history of the store. A restored backup reuses numbers, not nonces."""

    revision: int
    nonce: int


class StoreState(NamedTuple):
    revision: int
    nonce: int
    # The generation that serves, and the one that is about to. Each may be 0, for none.
    generation: int
    upcoming: int

    @property
    def commit(self) -> Commit:
        return Commit(self.revision, self.nonce)


_head = tables.head.c
_commits = tables.commits.c
_generations = tables.generations.c
STATE = sql.select(*_head["revision", "nonce", "generation", "upcoming_generation"])
# A snapshot that is further behind than this is rebuilt.
_COMMITS_KEPT = 1_000_000
_COMMITS_DROPPED_AT_ONCE = 1_000


class Store:
    """One collection. No statement that runs on its database can reach another's tables."""

    def __init__(self, place: str | Database, collection: str = DEFAULT_COLLECTION) -> None:
        """`place` is a deployment's URL, for its default collection, or another store's `url`."""
        self.database = open_database(place) if isinstance(place, str) else place
        self.url = self.database.address
        self.collection = collection
        # Holds the tables of the whole deployment.
        self.shared = self.database
        self.used_at = time.monotonic()
        # What a process builds on this store, to be closed with it.
        self.dependants = Kept()
        try:
            self.id = _opened(self.database)
        except BaseException:
            self.close()
            raise
        self._recipes: dict[int, Recipe] = {}
        self._state = self.database.prepare(STATE)
        self._nonce = self.database.prepare(
            sql.select(_commits.nonce).where(_commits.revision == sql.bindparam("revision"))
        )
        self._built_at = self.database.prepare(
            sql.select(_generations.built_at).where(_generations.id == sql.bindparam("id"))
        )
        # Other modules' statements, which are prepared once for each store.
        self.prepared = cache(lambda select, *how: self.database.prepare(select(self, *how)))

    def state(self) -> StoreState:
        return StoreState(*self._state()[0])

    def descends_from(self, commit: Commit) -> bool:
        """False once the store has been restored from a backup that is older than `commit`."""
        if not commit.revision or self._nonce(revision=commit.revision) == [(commit.nonce,)]:
            return True
        self._recipes = {}
        return False

    def has_removed_since(self, commit: Commit) -> bool:
        """Whether a document was deleted or changed after `commit`, rather than only added."""
        [[removed_at]] = self.database.fetch(sql.select(_head.removed_at))
        return removed_at > commit.revision or not self.descends_from(commit)

    @contextmanager
    def writing(self) -> Iterator[tuple[sql.Connection, StoreState]]:
        """Commits the next revision. Its row lock orders all writers, so keep the block short."""
        advance = {"revision": _head.revision + 1, "nonce": secrets.randbits(63)}
        update = tables.head.update().values(advance).returning(*STATE.selected_columns)
        with self.database.writing() as connection:
            state = StoreState(*connection.execute(update).one())
            connection.execute(tables.commits.insert(), state.commit._asdict())
            if state.revision % _COMMITS_DROPPED_AT_ONCE == 0:
                old = _commits.revision < state.revision - _COMMITS_KEPT
                connection.execute(tables.commits.delete().where(old))
            yield connection, state

    def generations(self) -> dict[int, Generation]:
        rows = self.database.fetch(sql.select(tables.generations).order_by("id"))
        return {
            row.id: Generation(row.id, msgspec.convert(row.recipe, Recipe), row.built_at)
            for row in rows
        }

    def built_at(self, generation: int) -> int | None:
        return next((built_at for (built_at,) in self._built_at(id=generation)), None)

    def recipe(self, generation: int) -> Recipe:
        if generation not in (recipes := self._recipes):
            self._recipes = recipes = {id: each.recipe for id, each in self.generations().items()}
        if generation not in recipes:
            choices = ", ".join(map(str, recipes)) or "none yet"
            raise InvalidInput(f"there is no generation {generation}; choose from {choices}")
        return recipes[generation]

    def add_generation(self, recipe: Recipe, *, only_first: bool = False) -> int:
        """The first generation serves at once. A later one waits to be promoted."""
        with self.writing() as (connection, state):
            if only_first and state.generation:
                return state.generation
            # Numbers are never reused, since processes remember recipes by number.
            newest = connection.scalar(sql.select(sql.func.max(_generations.id))) or 0
            row = {"id": newest + 1, "recipe": msgspec.to_builtins(recipe), "built_at": 0}
            connection.execute(tables.generations.insert(), row)
            if not state.generation:
                connection.execute(tables.head.update().values(generation=newest + 1))
            return newest + 1

    def close(self) -> None:
        for dependant in self.dependants.take_all():
            dependant.close()
        self.database.close()


class EmptyStore(Store):
    """Stands for every collection that doesn't exist, so that reading one makes nothing."""

    def __init__(self, shared: Database) -> None:
        super().__init__(MemoryDatabase(), collection="")
        self.shared = shared

    def writing(self) -> NoReturn:
        raise InvalidInput("there is no such collection; storing a document makes it")

    def recipe(self, generation: int) -> NoReturn:
        """Only a request that began before a drop asks for one."""
        raise CollectionGone


def create_tables(id: str, connection: sql.Connection) -> None:
    tables.schema.create_all(connection, checkfirst=False)
    connection.execute(tables.head.insert(), _new_head(id))


def _new_head(id: str) -> dict[str, object]:
    return dict.fromkeys(_head.keys(), 0) | {"format": tables.FORMAT, "store_id": id}


def _opened(database: Database) -> str:
    """Creates an empty store, or brings the one that is there up to date. Gives its id."""
    database.create(tables.head, _new_head(uuid.uuid4().hex))
    [[found, id]] = database.fetch(sql.select(_head.format, _head.store_id))
    if found > tables.FORMAT:
        raise InvalidInput(
            f"the store has format {found}, and this Evitrail reads up to format "
            f"{tables.FORMAT}; upgrade Evitrail"
        )
    if found < tables.FORMAT:
        migrate(database)
    return id
