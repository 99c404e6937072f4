"""Opens the store, and knows where it stands: its revision and its generations."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import sqlalchemy as sql

from evitrail.errors import InvalidInput
from evitrail_workers.corpus import tables
from evitrail_workers.corpus.recipe import Recipe
from evitrail_workers.database import Database


class Head(NamedTuple):
    revision: int
    generation: int


class Generation(NamedTuple):
    id: int
    recipe: Recipe
    built_at: int


HEAD = sql.select(tables.head.c.revision, tables.head.c.generation)


class Store:
    def __init__(self, url: str) -> None:
        self.url = url
        self.database = Database(url)
        empty = {"revision": 0, "generation": 0, "previous_generation": 0}
        self.database.create(
            tables.head, {"format": tables.FORMAT, "store_id": uuid.uuid4().hex, **empty}
        )
        [[found]] = self.database.fetch(sql.select(tables.head.c.format))
        if found > tables.FORMAT:
            raise InvalidInput(
                f"the store has format {found}, and this Evitrail reads up to format "
                f"{tables.FORMAT}; upgrade Evitrail"
            )
        [[self.id]] = self.database.fetch(sql.select(tables.head.c.store_id))
        self._recipes: dict[int, Recipe] = {}

    def head(self) -> Head:
        return Head(*self.database.fetch(HEAD)[0])

    @contextmanager
    def writing(self) -> Iterator[tuple[sql.Connection, Head]]:
        """The next revision. Its row lock orders all writers, so keep the block short."""
        counter = tables.head.c
        increment = tables.head.update().values(revision=counter.revision + 1)
        with self.database.writing() as connection:
            row = connection.execute(increment.returning(counter.revision, counter.generation))
            yield connection, Head(*row.one())

    def generations(self) -> dict[int, Generation]:
        rows = self.database.fetch(sql.select(tables.generations).order_by("id"))
        return {
            row.id: Generation(row.id, msgspec.convert(row.recipe, Recipe), row.built_at)
            for row in rows
        }

    def recipe(self, generation: int) -> Recipe:
        if generation not in self._recipes:
            self._recipes = {id: found.recipe for id, found in self.generations().items()}
        return self._recipes[generation]

    def add_generation(self, recipe: Recipe, *, only_first: bool = False) -> int:
        """The first generation serves at once. A later one waits to be promoted."""
        with self.writing() as (connection, head):
            if only_first and head.generation:
                return head.generation
            # Numbers are never reused, since processes remember recipes by number.
            newest = connection.scalar(sql.select(sql.func.max(tables.generations.c.id))) or 0
            row = {"id": newest + 1, "recipe": msgspec.to_builtins(recipe), "built_at": 0}
            connection.execute(tables.generations.insert(), row)
            if not head.generation:
                connection.execute(tables.head.update().values(generation=newest + 1))
            return newest + 1

    def close(self) -> None:
        self.database.close()
