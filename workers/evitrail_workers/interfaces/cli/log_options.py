"""Options that choose requests from the log."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from evitrail_workers.interfaces.ages import milliseconds_of


def add_log_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--text", default="", help="words that the query holds")
    add("--principal", action="append", default=[], metavar="TAG", help="who asked")
    add("--since", metavar="TIME", help="such as 30m, 2h, 7d or 2026-03-01T09:00Z")
    add("--before", metavar="TIME")


def log_conditions(arguments: Namespace) -> dict[str, Any]:
    """The conditions of `Backend.requests` that the options state."""
    return {
        "text": arguments.text,
        "principals": arguments.principal,
        "since": milliseconds_of(arguments.since) or 0.0,
        "before": milliseconds_of(arguments.before),
    }


def count(text: str) -> int:
    """The type of an option that takes 0 or more."""
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)
