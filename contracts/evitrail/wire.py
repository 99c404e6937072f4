"""Events as bytes: JSON or MessagePack, told apart by the first byte."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import msgspec

from evitrail import limits
from evitrail.errors import InvalidInput
from evitrail.wording import fault_in

T = TypeVar("T")
Encoding = Literal["json", "msgpack"]

_MSGPACK_MAPS = frozenset((*range(0x80, 0x90), 0xDE, 0xDF))


def encoding_of(data: bytes) -> Encoding:
    return "msgpack" if data and data[0] in _MSGPACK_MAPS else "json"


def encode(value: object, encoding: Encoding = "msgpack") -> bytes:
    return msgspec.json.encode(value) if encoding == "json" else msgspec.msgpack.encode(value)


def decode_event(data: bytes, max_bytes: int) -> dict[str, Any]:
    limits.at_most(max_bytes, len(data), "the event", "bytes")
    with refusing("event"):
        return _decode(data, dict[str, Any])


def try_decode(data: bytes, kind: type[T]) -> T | None:
    try:
        return _decode(data, kind)
    except (msgspec.MsgspecError, RecursionError, ValueError, TypeError):
        return None


def plain(value: object, what: str) -> Any:
    """The value as JSON would carry it, so that every path accepts the same events."""
    with refusing(what):
        return msgspec.json.decode(msgspec.json.encode(value))


@contextmanager
def refusing(what: str, kind: Any = None) -> Iterator[None]:
    """Turns every way in which msgspec can refuse a value into one error, in plain words.

    With `kind`, the type that is wanted, a wrong name or value is answered with the choices.
    """
    try:
        yield
    except InvalidInput:
        raise
    except RecursionError:
        raise InvalidInput(f"the {what} is nested more than {limits.NESTING} levels deep") from None
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError) as error:
        raise InvalidInput(f"invalid {what}: {fault_in(error, kind)}") from None


class Address(msgspec.Struct):
    """Whom to answer, read from an event that is wrong in other ways."""

    id: Any = None
    _id: Any = None
    reply_to: Any = None

    @classmethod
    def of(cls, data: bytes) -> "Address":
        found = try_decode(data, cls) or cls()
        return cls(id=_name(found.id) or _name(found._id), reply_to=_name(found.reply_to))


def _decode(data: bytes, kind: type[T]) -> T:
    codec = msgspec.json if encoding_of(data) == "json" else msgspec.msgpack
    return codec.decode(data, type=kind)


def _name(value: object) -> str | None:
    return str(value) if isinstance(value, str | int) and 0 < len(str(value)) <= 2_000 else None
