"""`evitrail mcp`."""

from argparse import ArgumentParser, Namespace

from evitrail.queries import parse_query
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.options import add_query_options, query_fields


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Speaks MCP on standard input and output. No tool call can widen these options."
    add_query_options(parser)


def run(arguments: Namespace, config: Config) -> None:
    from evitrail_workers.interfaces.mcp_server import serve

    serve(config, parse_query({"text": "each search", **query_fields(arguments)}))
