"""The backend of a command that was given a server's URL. Its key decides what it may do."""

from functools import cached_property
from typing import Any, NoReturn

from evitrail.calls import Call
from evitrail.errors import InvalidInput
from evitrail.overrides import is_query_time
from evitrail.topology import Topology
from evitrail_workers.backend.base import Health, TraceListener
from evitrail_workers.backend.remote import ClientType, Remote
from evitrail_workers.streams.monitor import Status


class ThroughServer(Remote):
    mode = "through a server"

    def _connect(self, kind: type[ClientType], settings: dict[str, Any]) -> ClientType:
        config = self.config
        return kind(
            config.server_url, key=config.key, collection=config.collection, settings=settings
        )

    @cached_property
    def topology(self) -> Topology:  # type: ignore[override]
        return self.perform(Call("topology", Topology))

    @cached_property
    def query_settings(self) -> dict[str, Any]:  # type: ignore[override]
        if fixed := [key for key in self.config.overrides if not is_query_time(key)]:
            raise InvalidInput(f"{', '.join(fixed)} can be set only in the server's own topology")
        return self.config.query_settings

    @property
    def requires_acl(self) -> bool:
        """A key that is bound to a collection may not see the whole topology."""
        return self.perform(Call("requires_acl", bool))

    def status(self) -> Status | None:
        return self.perform(Call("status", Status | None))  # type: ignore[arg-type]

    def health(self) -> Health:
        status = self.status()
        return "ok" if status is None or status.healthy else "degraded"

    def monitor(self) -> NoReturn:
        raise _not_here("Redis")

    def listening(self, listener: TraceListener) -> NoReturn:
        raise _not_here("Redis")

    def _current_log(self, *, wait: bool) -> NoReturn:
        raise _not_here("the store")

    @property
    def reaches_store(self) -> bool:
        return False

    @property
    def _location(self) -> str:
        return f"the server at {self.config.server_url}"

    def _open_store(self) -> NoReturn:
        raise _not_here("the store")


def _not_here(what: str) -> InvalidInput:
    return InvalidInput(f"this needs {what} itself; run it without --server and EVITRAIL_URL")
