"""The routes that list, add and remove keys."""

from contextlib import suppress

from evitrail.calls import Call
from evitrail.errors import Unavailable
from evitrail_workers.backend.keys import KeyList, NewKey, issue_key
from evitrail_workers.interfaces.http.routing import Context, Route
from evitrail_workers.store.keys import KeyInfo


class IssuedKey(KeyInfo, frozen=True, kw_only=True):
    # Shown only in this response.
    key: str


@Route("GET", "/v1/keys", "operator", KeyList, "List the keys", scope="deployment")
def list_keys(context: Context) -> KeyList:
    return context.backend.perform(Call("keys", KeyList))


@Route("POST", "/v1/keys", "operator", IssuedKey, "Make a key", body=NewKey, scope="deployment")
def add_key(context: Context) -> IssuedKey:
    secret, info = issue_key(context.backend, context.body)
    _take_effect(context)
    about = {"name": info.name, "kept_in": info.kept_in, "created_at": info.created_at}
    return IssuedKey.of(info, key=secret, **about)


@Route("DELETE", "/v1/keys/{name}", "operator", KeyInfo, "Revoke a key", scope="deployment")
def remove_key(context: Context) -> KeyInfo:
    name = context.request.path_params["name"]
    info = context.backend.perform(Call("remove_key", KeyInfo, name=name))
    _take_effect(context)
    return info


def _take_effect(context: Context) -> None:
    """On this replica, before it answers. The change is made, whatever the store does next."""
    with suppress(Unavailable):
        context.server.keyring.stored.refresh()
