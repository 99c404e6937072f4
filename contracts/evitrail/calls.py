"""A call of a named operation, and its answer. Every transport carries the same ones."""

import copy
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec import Struct

from evitrail import wire
from evitrail.errors import EvitrailError, Forbidden, InvalidInput, NotFound, Unavailable

T = TypeVar("T")
U = TypeVar("U")

# The narrowest first.
_ERRORS = {each.__name__: each for each in (NotFound, InvalidInput, Forbidden, Unavailable)}


class Call(Generic[T]):
    def __init__(self, name: str, gives: type[T], /, **arguments: Any) -> None:
        """An argument that is None is left to the operation's default."""
        self.name = name
        self.gives = gives
        self.arguments = {key: value for key, value in arguments.items() if value is not None}
        self.finish: Callable[[Any], T] = lambda answer: answer

    def then(self, finish: Callable[[T], U]) -> "Call[U]":
        """The same call, whose answer goes through `finish` in the caller's process."""
        call = cast(Call[U], copy.copy(self))
        call.finish = finish
        return call

    def encode(self) -> bytes:
        with wire.refusing(f"arguments of {self.name}"):
            return wire.encode(CallEvent(self.name, self.arguments))

    def answer_in(self, reply: bytes) -> T:
        """Raises the error that the operation raised."""
        found = msgspec.msgpack.decode(reply, type=Reply)
        if found.error is not None:
            raise _ERRORS.get(found.kind, EvitrailError)(found.error)
        return msgspec.msgpack.decode(found.answer, type=self.gives)


class CallEvent(Struct):
    operation: str
    arguments: dict[str, Any] = {}


class Reply(Struct, omit_defaults=True):
    answer: msgspec.Raw = msgspec.Raw(b"\xc0")
    error: str | None = None
    kind: str = ""


def answering(answer: object) -> bytes:
    return wire.encode(Reply(answer=msgspec.Raw(wire.encode(answer))))


def failing(error: Exception) -> bytes:
    kind = next((name for name, each in _ERRORS.items() if isinstance(error, each)), "")
    return wire.encode(Reply(error=str(error).encode(errors="replace").decode(), kind=kind))
