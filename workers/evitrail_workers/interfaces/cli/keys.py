"""`evitrail keys`."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from contextlib import closing
from typing import Any, get_args

import msgspec

from evitrail import wire
from evitrail.calls import Call
from evitrail.errors import InvalidInput
from evitrail.http_settings import Grant, Role
from evitrail.overrides import build
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.keys import KeyList, NewKey, issue_key
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.interfaces.cli.output import note, print_json, table
from evitrail_workers.store.keys import KeyInfo, KeyState

_ACTIONS = ("list", "add", "remove", "open")
_COLUMNS = ("name", "role", "collections", "principals", "limits", "added")


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "A change reaches every server within a second. Removing the last key leaves the server "
        "closed; `open` then lets it start without keys again, on loopback."
    )
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="list")
    parser.add_argument("name", nargs="?", metavar="NAME", help="the key to add or remove")
    parser.add_argument("--json", action="store_true")
    add_grant_options(parser.add_argument_group("what a new key may do"))


def add_grant_options(parser: _ActionsContainer) -> None:
    add = parser.add_argument
    add("--role", choices=get_args(Role), help="default: read")
    add(
        "--collection",
        dest="collections",
        action="append",
        metavar="NAME",
        help="or 'tenant-*', or '*'; default: `default`, and all for an operator",
    )
    add("--principal", dest="principals", action="append", metavar="TAG", help="who the caller is")
    add("--delegate", action="append", metavar="TAG", help="a request may state it, as in 'user:*'")
    add("--filter", metavar="JSON", help="requests can only narrow it")
    add("--prefix", help="the start of the ids that a write key owns")
    add("--rate", dest="requests_per_second", metavar="N", help="requests a second")


def stated_grant(arguments: Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in Grant.__struct_fields__}
    if options["filter"] is not None:
        with wire.refusing("--filter"):
            options["filter"] = msgspec.json.decode(options["filter"], type=dict[str, Any])
    return wire.plain({name: each for name, each in options.items() if each is not None}, "key")


def run(arguments: Namespace, config: Config) -> None:
    action = arguments.action
    grant = stated_grant(arguments)
    if (arguments.name is None) == (action in ("add", "remove")):
        raise InvalidInput(f"`keys {action}` takes {'no' if arguments.name else 'a'} NAME")
    if grant and action != "add" and (action != "list" or grant.keys() != {"collections"}):
        raise InvalidInput("these options are for `keys add`; `keys list` takes only --collection")
    with closing(backend_for(config)) as backend:
        if action == "list":
            _list(backend, grant.get("collections", []), arguments.json)
        elif action == "add":
            _add(backend, build(NewKey, grant | {"name": arguments.name}), arguments.json)
        elif action == "remove":
            _remove(backend, arguments.name, arguments.json)
        else:
            backend.perform(Call("allow_keyless", KeyState))
            note("a server on loopback will need no key once it is restarted")


def _list(backend: Backend, collections: list[str], as_json: bool) -> None:
    keys = backend.perform(Call("keys", KeyList)).keys
    keys = [key for key in keys if all(map(Caller.of(key.name, key).may_use, collections))]
    if as_json:
        print_json(KeyList(keys))
    elif keys:
        print(table(_COLUMNS, map(_row, keys)))
    elif collections:
        note("no key reaches this collection")
    elif not backend.missing_store and _is_required(backend):
        note("there are no keys, and every call is refused; see `keys add` and `keys open`")
    else:
        note(f"there are no keys in {backend.place}; make one with `evitrail keys add NAME`")


def _add(backend: Backend, key: NewKey, as_json: bool) -> None:
    is_first = not (_is_required(backend) or backend.perform(Call("keys", KeyList)).keys)
    secret, info = issue_key(backend, key)
    if is_first:
        note("From now on, every caller of the server needs a key.")
    if as_json:
        print_json(msgspec.to_builtins(info) | {"key": secret})
    else:
        reach = "all" if "*" in info.reach else ", ".join(info.reach)
        note(f"Added {info.name} (role: {info.role}; collections: {reach}) to {backend.place}.")
        note("The key is shown only now:")
        print(secret)


def _remove(backend: Backend, name: str, as_json: bool) -> None:
    info = backend.perform(Call("remove_key", KeyInfo, name=name))
    if as_json:
        print_json(info)
    else:
        note(f"removed {name}")


def _is_required(backend: Backend) -> bool:
    return backend.perform(Call("key_state", KeyState)).is_required


def _row(key: KeyInfo) -> list[str | None]:
    limits = {"filter": key.filter, "prefix": key.prefix, "rate": key.requests_per_second}
    stated = [
        f"{name}={msgspec.json.encode(value).decode()}"
        for name, value in limits.items()
        if value is not None
    ]
    principals = [*key.principals, *(f"(may state {tag})" for tag in key.delegate)]
    lists = (" ".join(each) or None for each in (key.reach, principals, stated))
    return [key.name, key.role, *lists, key.created_at or "in the topology"]
