"""`evitrail worker`."""

import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from msgspec import structs

from evitrail.errors import EvitrailError, InvalidInput
from evitrail_workers.backend import redis_of
from evitrail_workers.backend.on_streams import answering_calls
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import note
from evitrail_workers.streams.parts import checked_parts
from evitrail_workers.streams.supervisor import REFUSED
from evitrail_workers.streams.up_state import UpState
from evitrail_workers.streams.worker import run_worker


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="+",
        metavar="NAME",
        help="a stage, a shard such as dense.0, ingest, collector or http; `stages` is every stage",
    )


def run(arguments: Namespace, config: Config) -> None:
    parts = checked_parts(config.topology, arguments.names)
    url, _ = redis_of(config)
    if url is None:
        raise InvalidInput("a worker needs Redis: set EVITRAIL_REDIS_URL, or run `evitrail up`")
    _name_in_log(" ".join(arguments.names))
    if parts == ["http"]:
        _serve_http(config, url)
    else:
        run_worker(config, url, parts, perform=answering_calls(config, url))


def supervised(config: Config, url: str, part: str, replicas: int) -> None:
    """The life of one of `up`'s processes."""
    os.environ["SPT_NOENV"] = "1"
    from setproctitle import setproctitle

    setproctitle(f"evitrail worker {part}")
    _name_in_log(part)
    try:
        if part == "http":
            current = _with_current_keys(config)
            has_keys = bool(config.topology.http.keys or current.topology.http.keys)
            _serve_http(current, url, needs_key=UpState(config.home).has_had_keys(has_keys))
        else:
            run_worker(config, url, [part], replicas, perform=answering_calls(config, url))
    except EvitrailError as error:
        note(f"evitrail: {part}: {error}")
        sys.exit(REFUSED)


def _with_current_keys(config: Config) -> Config:
    """Takes the `http` section, but for its address, from the topology file as it is now.

    A file that can't be read is an error, since the older keys may include a revoked one.
    """
    started = config.topology.http
    current = Config.load(config.file, config.overrides).topology.http
    http = structs.replace(current, host=started.host, port=started.port)
    return replace(config, topology=structs.replace(config.topology, http=http))


def _serve_http(config: Config, url: str, needs_key: bool = False) -> None:
    from evitrail_workers.interfaces.http.server import serve

    serve(replace(config, redis_url=url), is_replica=True, needs_key=needs_key)


def _name_in_log(part: str) -> None:
    for handler in logging.getLogger("evitrail_workers").handlers:
        handler.setFormatter(logging.Formatter(f"%(asctime)s {part}: %(message)s"))
