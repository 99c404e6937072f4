"""The `evitrail` command. Only the chosen command's module is imported, so it starts quickly."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from contextlib import closing, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from evitrail.errors import EvitrailError, Forbidden, NotFound

if TYPE_CHECKING:
    from evitrail_workers.config.config import Config

# Each has a module here, with `configure(parser)` and `run(arguments, config) -> exit status`.
COMMANDS = {
    "ingest": "add or update files, folders and JSON Lines",
    "upload": "store files under ids of your choice",
    "update": "change a document's metadata alone",
    "delete": "remove documents",
    "compact": "erase deleted and replaced text from every file that Evitrail keeps",
    "docs": "list documents, with their permissions and chunks",
    "ask": "print the evidence for a question",
    "why": "name the stage that lost a document, and the fix",
    "requests": "find past requests",
    "gaps": "group the logged questions that had no good answer",
    "labels": "draft a labelled set from feedback, the request log or an LLM",
    "replay": "ask logged questions again with a change, and show what it changes",
    "feedback": "say which documents helped with a question; list or remove what was said",
    "eval": "score a labelled set",
    "tune": "search the cheap settings for a better topology",
    "stage": "run one stage alone, on envelopes in JSON Lines",
    "up": "run the whole topology on this host",
    "worker": "run one worker, or several in one process",
    "scale": "change the number of replicas of a running `up`",
    "status": "show workers, backlogs and the bottleneck",
    "lanes": "list the lanes that carry queries, or add some",
    "tail": "follow the trace stream",
    "stats": "show counts and latency for each stage",
    "dead": "list and requeue dead letters",
    "serve": "serve the HTTP API and the trace explorer",
    "mcp": "serve search to an MCP client",
    "keys": "list, add and remove the HTTP server's keys",
    "collections": "list, add and remove collections",
    "init": "write a topology.yaml",
    "schema": "print JSON Schemas",
    "export": "print the corpus as JSON Lines",
    "reindex": "rebuild with another embedder or chunking, promote it, or roll back",
    "models": "download and prepare the models",
}
# Those that read or write one collection's documents, feedback or requests take `--collection`.
_ON_A_COLLECTION = {
    *("ingest", "upload", "update", "delete", "docs", "export", "reindex", "compact"),
    *("ask", "why", "stage", "mcp", "feedback", "requests", "stats"),
    *("gaps", "labels", "replay", "eval", "tune"),
}
# Those that can do their work through an HTTP server take `--server` and `--key`.
_THROUGH_A_SERVER = (_ON_A_COLLECTION - {"stage"}) | {"status", "collections", "keys"}
# The others warn of a collection that doesn't exist, which reads as an empty one.
_ON_ANY_NAME = ("ingest", "upload", "compact", "ask", "mcp", "stage")
_WITH_A_VALUE = ("--topology", "--collection", "--server", "--key")
INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    # The stages' arrays are small, and idle BLAS threads would spin on the models' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Start-up makes many lasting objects and little garbage, so collecting often is wasted.
    gc.set_threshold(200_000)
    # So is taking them apart as the process ends.
    atexit.register(gc.freeze)
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from evitrail_workers.interfaces.cli.options import load_config, stated_collection

        config = load_config(arguments)
        if stated_collection(arguments) and arguments.command not in _ON_ANY_NAME:
            _check_collection(config, is_needed=arguments.command == "export")
        status = arguments.run(arguments, config)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (EvitrailError, OSError) as error:
        print(f"evitrail: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


def _check_collection(config: "Config", *, is_needed: bool) -> None:
    """A mistyped name must not give an empty backup."""
    from evitrail_workers.backend import backend_for
    from evitrail_workers.interfaces.cli.collections import require_collections

    with suppress(Forbidden), closing(backend_for(config)) as backend:
        try:
            if not backend.missing_store:
                require_collections(backend, [config.collection])
        except NotFound as error:
            if is_needed:
                raise
            print(f"evitrail: {error}", file=sys.stderr)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="evitrail",
        description="Cited evidence within a token budget, and the reason for every miss.",
    )
    before = ["", *argv]
    chosen = next(
        (
            word
            for at, word in enumerate(argv)
            if word in COMMANDS and before[at] not in _WITH_A_VALUE
        ),
        None,
    )
    _add_common(parser, "first_", chosen)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            _add_common(command, "", name)
            command.set_defaults(run=module.run, command=name)
    return parser.parse_args(argv)


def _add_common(parser: argparse.ArgumentParser, prefix: str, command: str | None) -> None:
    """These may stand before the command or after it."""
    parser.add_argument(
        "--topology",
        dest=f"{prefix}topology",
        metavar="FILE",
        help="default: ./topology.yaml, if there is one",
    )
    parser.add_argument(
        "--set",
        dest=f"{prefix}set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="override one setting",
    )
    add = parser.add_argument
    if command in _ON_A_COLLECTION:
        add("--collection", dest=f"{prefix}in_collection", metavar="NAME", help="default: default")
    if command in _THROUGH_A_SERVER:
        add(
            "--server",
            dest=f"{prefix}server",
            metavar="URL",
            help="work through this HTTP server; default: EVITRAIL_URL",
        )
        add(
            "--key",
            dest=f"{prefix}server_key",
            metavar="KEY",
            help="for that server; default: EVITRAIL_KEY, which other users can't see",
        )


def _log_to_stderr() -> None:
    logger = logging.getLogger("evitrail_workers")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.DEBUG if os.environ.get("EVITRAIL_DEBUG") else logging.INFO)
    logger.propagate = False
