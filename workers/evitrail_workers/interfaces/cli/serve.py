"""`evitrail serve`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

import yaml

from evitrail.errors import InvalidInput
from evitrail.http_settings import Key
from evitrail.overrides import build, override
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.keys import add_grant_options, stated_grant
from evitrail_workers.interfaces.cli.output import note


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="N", help="default: 8400; 0 picks a free one")
    parser.add_argument("--host", help="default: 127.0.0.1; any other address needs keys")
    key = parser.add_argument_group(
        "making a key for the topology; `evitrail keys` needs no restart"
    )
    key.add_argument(
        "--new-key", metavar="NAME", help="print a key and its topology lines, and stop"
    )
    add_grant_options(key)


def run(arguments: Namespace, config: Config) -> None:
    scope = stated_grant(arguments)
    if arguments.new_key:
        return _print_new_key(arguments.new_key, scope)
    if scope:
        raise InvalidInput("the options that describe a key need --new-key")
    from evitrail_workers.interfaces.http.server import serve

    address = {"http.host": arguments.host, "http.port": arguments.port}
    stated = {key: value for key, value in address.items() if value is not None}
    return serve(replace(config, topology=override(config.topology, stated)))


def _print_new_key(name: str, scope: dict[str, Any]) -> None:
    from evitrail_workers.backend.keys import hash_of, new_secret

    if "." in name:
        raise InvalidInput("a key's name can't hold a dot")
    secret = new_secret()
    build(Key, entry := {"sha256": hash_of(secret.encode()), **scope}, name)
    lines = yaml.safe_dump({"http": {"keys": {name: entry}}}, sort_keys=False)
    note(f"Add this to topology.yaml:\n\n{lines}\nThe key itself is shown only now:")
    print(secret)
