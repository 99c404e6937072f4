"""`evitrail feedback`."""

import sys
from argparse import ArgumentParser, Namespace
from codecs import BOM_UTF8
from collections.abc import Iterable
from itertools import islice

from msgspec import structs

from evitrail import wire
from evitrail.calls import Call
from evitrail.errors import InvalidInput
from evitrail.feedback import EVENT_BYTES, OPERATOR, Feedback, parse_feedback
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.upkeep import FeedbackSource
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import Progress, note, print_json, table

_LINES_AT_ONCE = 2_000
_ERRORS_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        'A line is {"query": "…", "doc_id": "…", "useful": true}, or has "request" in place of '
        '"query". Exits with 1 when any line was rejected.'
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("file", nargs="?", metavar="FILE", help="JSON Lines; - is standard input")
    what.add_argument("--list", action="store_true", help="print the events, as JSON Lines")
    what.add_argument("--sources", action="store_true", help="count the events of each source")
    what.add_argument("--remove", metavar="SOURCE", help="remove all events of a source")
    parser.add_argument(
        "--source", metavar="NAME", help=f"of the file's events (default: {OPERATOR}), or to list"
    )


def run(arguments: Namespace, config: Config) -> int:
    backend = backend_for(config)
    backend.require_store()
    if arguments.list:
        for event in backend.perform(
            Call("list_feedback", list[Feedback], source=arguments.source)
        ):
            print_json(event)
    elif arguments.sources:
        rows = [
            (each.source, each.events, "at once" if each.trusted else "by agreement")
            for each in backend.perform(Call("feedback_sources", list[FeedbackSource]))
        ]
        print(table(("source", "events", "counts"), rows))
    elif arguments.remove is not None:
        removed = backend.perform(Call("remove_feedback", int, source=arguments.remove))
        note(f"removed {removed:,}" if removed else "no feedback has this source; see --sources")
        return not removed
    else:
        is_piped = arguments.file == "-"
        with sys.stdin.buffer if is_piped else open(arguments.file, "rb") as lines, backend:
            return _load(backend, lines, arguments.source)
    return 0


def _load(backend: Backend, lines: Iterable[bytes], source: str | None) -> int:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    errors: dict[int, str] = {}
    stored = 0
    with Progress("events") as progress:
        while page := list(islice(numbered, _LINES_AT_ONCE)):
            events = {}
            for number, line in page:
                try:
                    events[number] = _event(line, source)
                except InvalidInput as error:
                    errors[number] = str(error)
            receipts = backend.feedback(events.values(), check=False)
            for number, receipt in zip(events, receipts, strict=True):
                progress.advance()
                if receipt.error:
                    errors[number] = receipt.error
                else:
                    stored += 1
    for number in sorted(errors)[:_ERRORS_SHOWN]:
        note(f"line {number}: {errors[number]}")
    note(f"stored {stored:,}, rejected {len(errors):,}")
    return bool(errors)


def _event(line: bytes, source: str | None) -> Feedback:
    event = parse_feedback(wire.decode_event(line.removeprefix(BOM_UTF8), EVENT_BYTES))
    return structs.replace(event, source=source) if source else event
