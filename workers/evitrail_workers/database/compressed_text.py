"""A column of long text that is read only whole."""

import zlib

import sqlalchemy as sql

# A shorter text gains nothing.
_SHORTEST = 200


class CompressedText(sql.TypeDecorator[str]):
    """Deflated in SQLite, which keeps bytes and text in one column. PostgreSQL compresses its own.

    SQL's text functions can't be used on it.
    """

    impl = sql.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sql.Dialect) -> str | bytes | None:
        if value is None or dialect.name != "sqlite" or len(value) < _SHORTEST:
            return value
        return zlib.compress(value.encode())

    def process_result_value(self, value: str | bytes | None, dialect: sql.Dialect) -> str | None:
        return zlib.decompress(value).decode() if isinstance(value, bytes) else value
