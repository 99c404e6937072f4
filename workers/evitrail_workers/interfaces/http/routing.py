"""How a module in `routes/` declares a route. The server and its OpenAPI document read these."""

import asyncio
import pkgutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, TypeVar

from starlette.requests import Request

from evitrail.http_settings import Http, Role
from evitrail_workers.backend.base import Backend
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.http.rates import Rates
from evitrail_workers.interfaces.http.usage import Usage

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[["Context"], Any])

# collection: on one collection, which the path names or else is the default one.
# deployment: on what all collections share, so not for a key that is bound to some.
# caller: for any key. The handler shows only what `Caller.may_use` allows.
Scope = Literal["collection", "deployment", "caller"]


@dataclass
class ServerState:
    """What the requests of one server share."""

    # Bound to the default collection.
    backend: Backend
    keyring: Keyring
    rates: Rates
    usage: Usage
    is_stopping: Callable[[], bool]
    responses: Counter[tuple[str, int]] = field(default_factory=Counter)
    _kept: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Http:
        return self.backend.config.topology.http

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """A route's own state, made on first use."""
        if name not in self._kept:
            self._kept[name] = make()
        return self._kept[name]


@dataclass
class Context:
    """One request that has passed the checks of its key, role, collection and rate."""

    request: Request
    caller: Caller
    collection: str
    # Bound to that collection.
    backend: Backend
    server: ServerState
    # The route's `parameters` and `body`, where it declares them as structs.
    parameters: Any = None
    body: Any = None

    @property
    def id(self) -> str:
        """The path's `{id}`, which may hold slashes."""
        return self.request.path_params["id"]

    def turn(self, work: str, at_once: int) -> asyncio.Semaphore:
        """Limits how many requests do one kind of costly work at a time."""
        return self.server.kept(work, lambda: asyncio.Semaphore(at_once))


@dataclass
class Route:
    """Decorates a handler, whose name becomes the route's in OpenAPI and in the metrics.

    A handler takes a `Context`, and returns a struct or a `Response`. A plain function runs on a
    thread, and a coroutine on the server's loop.
    """

    method: str
    # `{id}` takes the rest of the path. Any other `{name}` takes one segment.
    path: str
    # None needs no key.
    role: Role | None
    # A struct, or the media type of a response that is not JSON.
    gives: Any
    summary: str
    # A struct, which arrives decoded in `Context.body`.
    body: Any = None
    # A struct or a media type, for a body that the handler reads for itself.
    raw_body: Any = None
    # A struct. A list is a repeated parameter, and a dict is given as JSON.
    parameters: Any = None
    # Statuses beside the usual ones, with their meanings. A 422 has the body of a 200.
    statuses: dict[int, str] = field(default_factory=dict)
    scope: Scope = "collection"
    # Whoever watches the server gets in while it is full, unless its key is bound to collections.
    is_watching: bool = False
    # It speaks another protocol, whose errors are not ours.
    has_own_errors: bool = False
    handler: Callable[[Context], Any] = field(init=False)

    def __call__(self, handler: Handler) -> Handler:
        self.handler = handler
        assert self.name not in _ROUTES, f"two routes are named {self.name}"
        _ROUTES[self.name] = self
        return handler

    @property
    def name(self) -> str:
        return self.handler.__name__

    @property
    def is_monitoring(self) -> bool:
        """It watches the deployment, and shows no collection's text."""
        return self.is_watching and self.scope == "deployment"

    @property
    def paths(self) -> list[str]:
        if self.scope != "collection":
            return [self.path]
        return [self.path, "/v1/collections/{collection}" + self.path.removeprefix("/v1")]


_ROUTES: dict[str, Route] = {}


def all_routes() -> Sequence[Route]:
    package = import_module(f"{__package__}.routes")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return sorted(_ROUTES.values(), key=lambda route: (route.path, route.method))
