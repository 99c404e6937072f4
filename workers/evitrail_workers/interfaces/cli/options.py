"""Options that several commands share."""

import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

import msgspec

from evitrail import wire
from evitrail.errors import InvalidInput
from evitrail.transport import KEY_VARIABLE, URL_VARIABLE, is_http
from evitrail_workers.config.config import Config


def load_config(arguments: Namespace) -> Config:
    settings = parse_settings([*arguments.first_set, *arguments.set])
    config = Config.load(arguments.topology or arguments.first_topology, settings)
    if (collection := stated_collection(arguments)) is not None:
        config = config.in_collection(collection)
    return _with_server(config, arguments) if hasattr(arguments, "server") else config


def stated_collection(arguments: Namespace) -> str | None:
    return _stated(arguments, "in_collection")


def _with_server(config: Config, arguments: Namespace) -> Config:
    url = _stated(arguments, "server")
    key = _stated(arguments, "server_key")
    if url is None:
        url = os.environ.get(URL_VARIABLE) or None
    if url is None:
        if key is not None:
            raise InvalidInput(f"--key needs a server: give --server URL, or set {URL_VARIABLE}")
        return config
    if not is_http(url):
        raise InvalidInput(f"--server and {URL_VARIABLE} take an http:// or https:// URL")
    if key is None:
        key = os.environ.get(KEY_VARIABLE) or None
    return replace(config, server_url=url, key=key)


def _stated(arguments: Namespace, name: str) -> str | None:
    """An option may stand before the command or after it. An empty one still counts."""
    later = getattr(arguments, name, None)
    return getattr(arguments, f"first_{name}", None) if later is None else later


def parse_settings(assignments: list[str]) -> dict[str, Any]:
    """Values stay text until their setting's type is known. Lists, maps and null are JSON."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InvalidInput(
                f"--set takes KEY=VALUE, such as rerank.depth=30, not {assignment!r}"
            )
        try:
            is_json = value.startswith(("{", "[")) or value == "null"
            settings[key.strip()] = msgspec.json.decode(value) if is_json else value
        except (msgspec.DecodeError, RecursionError):
            settings[key.strip()] = value
    return wire.plain(settings, "--set")


def add_query_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--principal",
        action="append",
        metavar="TAG",
        help="who asks; without any, only public documents",
    )
    parser.add_argument("--filter", metavar="JSON", help='such as \'{"year": {"$gte": 2025}}\'')
    parser.add_argument("--budget", type=int, metavar="N", help="tokens in the window")
    parser.add_argument(
        "--profile", metavar="NAME", help="dense, lexical, fast, default, thorough, or your own"
    )
    parser.add_argument("--deadline", type=int, metavar="MS")
    parser.add_argument(
        "--history", metavar="JSON", help='earlier turns: \'[{"role": "user", "text": "…"}]\''
    )


def query_fields(arguments: Namespace) -> dict[str, Any]:
    """The fields of a query event that the options state."""
    # A `--set` of the budget outranks `--budget`, so that a fix from `why` can simply be added.
    is_budget_set = "selection.budget_tokens" in parse_settings(
        [*arguments.first_set, *arguments.set]
    )
    fields = {
        "principals": arguments.principal,
        "filter": _json(arguments.filter, "--filter"),
        "budget_tokens": None if is_budget_set else arguments.budget,
        "profile": arguments.profile,
        "deadline_ms": arguments.deadline,
        "history": _json(arguments.history, "--history"),
    }
    return {name: value for name, value in fields.items() if value is not None}


def _json(text: str | None, option: str) -> Any:
    with wire.refusing(option):
        return None if text is None else msgspec.json.decode(text)
