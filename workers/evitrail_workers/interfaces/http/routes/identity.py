"""`GET /v1/me`."""

from msgspec import Struct

from evitrail.http_settings import Role
from evitrail_workers.interfaces.access import profiles_of
from evitrail_workers.interfaces.http.routing import Context, Route


class Identity(Struct):
    key: str
    role: Role
    principals: list[str]
    profiles: list[str]
    # The start of the ids that a write key owns.
    prefix: str
    # Those that the key may use. A last `*` stands for any ending.
    collections: list[str]


@Route("GET", "/v1/me", "read", Identity, "What the key may do", scope="caller")
async def me(context: Context) -> Identity:
    caller = context.caller
    profiles = profiles_of(context.backend.topology)
    return Identity(
        caller.name, caller.role, caller.principals, profiles, caller.prefix, caller.collections
    )
