"""`evitrail worker`."""

import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from evitrail.errors import EvitrailError, InvalidInput
from evitrail_workers.app.config import Config
from evitrail_workers.app.deployment import Deployment
from evitrail_workers.app.workers import check_part, run_worker
from evitrail_workers.interfaces.cli.output import note
from evitrail_workers.runtime.supervisor import REFUSED


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", help="a stage, ingest, collector or http; a shard is named like dense.0"
    )


def run(arguments: Namespace, config: Config) -> None:
    check_part(config.topology, arguments.name)
    url = Deployment(config).redis_url
    if url is None:
        raise InvalidInput("a worker needs Redis: set EVITRAIL_REDIS_URL, or run `evitrail up`")
    _serve(config, url, arguments.name, 1)


def supervised(config: Config, url: str, part: str, replicas: int) -> None:
    """The life of one of `up`'s processes."""
    os.environ["SPT_NOENV"] = "1"
    from setproctitle import setproctitle

    setproctitle(f"evitrail worker {part}")
    try:
        _serve(config, url, part, replicas)
    except EvitrailError as error:
        note(f"evitrail: {part}: {error}")
        sys.exit(REFUSED)


def _serve(config: Config, url: str, part: str, replicas: int) -> None:
    for handler in logging.getLogger("evitrail_workers").handlers:
        handler.setFormatter(logging.Formatter(f"%(asctime)s {part}: %(message)s"))
    if part == "http":
        from evitrail_workers.interfaces.http.server import serve

        serve(replace(config, redis_url=url), shares_port=True)
    else:
        run_worker(config, url, part, replicas)
