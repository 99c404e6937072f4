"""The HTTP server's keys. They belong to the whole deployment, and only their hashes are kept."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Literal, Self

import msgspec
import sqlalchemy as sql
from msgspec import Struct, structs

from evitrail.errors import InvalidInput, NotFound
from evitrail.http_settings import Grant
from evitrail.timestamps import format_timestamp
from evitrail_workers.database import Database

_schema = sql.MetaData()
# One row, which every server reads several times a second.
_state = sql.Table(
    "evitrail_key_state",
    _schema,
    sql.Column("nonce", sql.BigInteger, nullable=False),
    sql.Column("is_required", sql.Boolean, nullable=False),
)
_keys = sql.Table(
    "evitrail_keys",
    _schema,
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("sha256", sql.Text, nullable=False, unique=True),
    # A `KeyInfo`, as JSON.
    sql.Column("info", sql.Text, nullable=False),
)


class KeyInfo(Grant, frozen=True, kw_only=True):
    """All that is known of a key, which is neither the key nor its hash."""

    name: str
    kept_in: Literal["store", "topology"]
    created_at: str | None = None

    @classmethod
    def of(cls, grant: Grant, **more: Any) -> Self:
        granted = {name: getattr(grant, name) for name in Grant.__struct_fields__}
        return cls(**granted, **more)


class KeyState(Struct):
    # Changes with every change of the keys. Unlike a counter, a restored backup can't repeat it.
    nonce: int
    # Set by the first key, and not cleared by removing the last.
    is_required: bool


_decode = msgspec.json.Decoder(KeyInfo).decode


class KeyStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.create(_state, structs.asdict(KeyState(0, is_required=False)))
        self._state = database.prepare(sql.select(_state))
        among = database.among(_keys.c.sha256, "hashes")
        self._find = database.prepare(sql.select(_keys.c.sha256, _keys.c.info).where(among))

    def state(self) -> KeyState:
        [(nonce, is_required)] = self._state()
        return KeyState(nonce, bool(is_required))

    def find(self, hashes: Sequence[str]) -> dict[str, KeyInfo]:
        rows = self._find(hashes=self._database.listed(hashes))
        return {sha256: _decode(info) for sha256, info in rows}

    def all(self) -> list[KeyInfo]:
        return [_decode(row.info) for row in self._database.fetch(sql.select(_keys.c.info))]

    def add(self, name: str, sha256: str, grant: Grant) -> KeyInfo:
        now = format_timestamp(datetime.now(UTC).replace(microsecond=0))
        info = KeyInfo.of(grant, name=name, kept_in="store", created_at=now)
        row = {"name": name, "sha256": sha256, "info": msgspec.json.encode(info).decode()}
        try:
            with self._changing(is_required=True) as connection:
                connection.execute(_keys.insert(), row)
        except sql.exc.IntegrityError:
            raise InvalidInput(
                f"there is a key named {name!r}; remove it first, or choose another name"
            ) from None
        return info

    def remove(self, name: str) -> KeyInfo:
        removal = _keys.delete().where(_keys.c.name == name).returning(_keys.c.info)
        with self._changing(is_required=True) as connection:
            if (info := connection.scalar(removal)) is None:
                raise NotFound(f"there is no key named {name!r}")
        return _decode(info)

    def allow_keyless(self) -> None:
        with self._changing(is_required=False) as connection:
            if name := connection.scalar(sql.select(_keys.c.name).limit(1)):
                raise InvalidInput(f"remove every key first; there is one named {name!r}")

    @contextmanager
    def _changing(self, *, is_required: bool) -> Iterator[sql.Connection]:
        """The row's lock orders all changes."""
        changed = KeyState(secrets.randbits(63), is_required)
        with self._database.writing() as connection:
            connection.execute(_state.update().values(structs.asdict(changed)))
            yield connection
