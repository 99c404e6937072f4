"""Things that are made on first use, and let go together."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Kept:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Only one thread makes it, and those who want what is already made don't wait."""
        if (value := self._values.get(key)) is None:
            with self._lock:
                if (value := self._values.get(key)) is None:
                    value = self._values[key] = make()
        return value

    def take_all(self) -> list[Any]:
        values, self._values = self._values, {}
        return list(values.values())
