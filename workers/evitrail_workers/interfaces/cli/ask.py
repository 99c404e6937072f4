"""`evitrail ask`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from evitrail import limits, wire
from evitrail.base_client import BaseClient
from evitrail.errors import InvalidInput
from evitrail.filters import narrowed
from evitrail.results import Evidence, Result, Span
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.diagnosis.wording import counted
from evitrail_workers.interfaces.cli.options import add_query_options, query_fields
from evitrail_workers.interfaces.cli.output import Progress, note, print_json, printable, table
from evitrail_workers.interfaces.reasons import why_empty
from evitrail_workers.text.sentences import heading_path

_ANSWERED = ("ok", "degraded")
_SNIPPET_CHARACTERS = 240
_LEAD_CHARACTERS = 60


def configure(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?")
    source.add_argument(
        "--batch",
        metavar="FILE",
        help="query events in, results out, as JSON Lines; - is standard input",
    )
    add_query_options(parser)
    parser.add_argument(
        "--limit", type=int, metavar="N", help="list this many ranked passages, not a window"
    )
    parser.add_argument("--offset", type=int, metavar="N", help="with --limit: skip this many")
    parser.add_argument(
        "--expect",
        action="append",
        metavar="DOC_ID",
        help="show this document's rank at each stage",
    )
    parser.add_argument(
        "--concurrency", type=int, default=8, metavar="N", help="queries in flight, with --batch"
    )
    parser.add_argument("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> int:
    own = {name: getattr(arguments, name) for name in ("expect", "limit", "offset")}
    fields = query_fields(arguments) | {name: own[name] for name in own if own[name] is not None}
    backend = backend_for(config)
    with backend.for_queries() as trail:
        if arguments.batch:
            status = _batch(trail, arguments, fields)
        else:
            status = _single(trail.ask(arguments.text, **fields), arguments, backend.place)
    if backend.missing_store and not status:
        note(f"evitrail: {backend.missing_store}")
    return status


def stage_table(trace: list[Span]) -> str:
    rows = [
        (_name(span), span.count_in, span.count_out, span.queued_ms, span.elapsed_ms, _remark(span))
        for span in trace
    ]
    return table(("stage", "in", "out", "queued ms", "work ms", ""), rows)


def _single(result: Result, arguments: Namespace, place: str) -> int:
    if arguments.json:
        print_json(result)
    elif result.status in _ANSWERED:
        (_print_page if arguments.limit else _print_window)(result, place)
    for warning in result.warnings:
        note(f"evitrail: {warning}")
    if result.status not in _ANSWERED:
        note(f"evitrail: {result.status}: {result.error}")
    return result.status not in _ANSWERED


def _print_window(result: Result, place: str) -> None:
    print(printable(result.window or why_empty(result, place)), end="\n\n")
    print(stage_table(result.trace), end="\n\n")
    _print_summary(result, f"{result.tokens} tokens")


def _print_page(result: Result, place: str) -> None:
    for item in result.evidence:
        title = heading_path(item.title, *item.headings)
        line = f"{item.rank}. {title} ({item.link}, relevance {item.relevance:.2f})"
        print(printable(f"{' '.join(line.split())}\n   {_snippet(item)}"), end="\n\n")
    if not result.evidence:
        print(why_empty(result, place) if result.reason else "No more passages.", end="\n\n")
    following = f"more from --offset {result.next_offset}"
    _print_summary(result, following if result.next_offset else "no more")


def _snippet(item: Evidence) -> str:
    """One line of a passage, from just before its first match, with the matches in asterisks."""
    edges = [0, *chain.from_iterable(item.highlights), len(item.text)]
    before, *rest = (item.text[start:end] for start, end in pairwise(edges))
    if rest and len(before) > _LEAD_CHARACTERS:
        before = "… " + before[-_LEAD_CHARACTERS:].split(" ", 1)[-1]
    line = " ".join("**".join([before, *rest]).split())
    if len(line) <= _SNIPPET_CHARACTERS:
        return line
    return line[:_SNIPPET_CHARACTERS].rsplit(" ", 1)[0] + " …"


def _print_summary(result: Result, size: str) -> None:
    missing = f" (without {', '.join(result.degraded)})" if result.degraded else ""
    support = f"support {result.support}, " if result.support else ""
    print(
        f"{result.status}{missing}: {counted(len(result.evidence), 'passage')}, {size}, "
        f"{support}request {result.id}"
    )


def _name(span: Span) -> str:
    return span.stage + (f".{span.shard}" if span.shard is not None else "")


def _remark(span: Span) -> str:
    remarks = [f"{id} at {rank or '-'}" for id, rank in span.expected_ranks.items()]
    remarks += [
        f"{key.replace('_', ' ')}: {span.notes[key]}"
        for key in ("intent", "skipped", "passed_over")
        if key in span.notes
    ]
    return "; ".join(remarks) or ", ".join(span.top_ids[:2])


def _batch(trail: BaseClient, arguments: Namespace, fields: dict[str, Any]) -> int:
    """A line that can't be read gets a `rejected` result in its place."""
    unanswered = 0
    is_stdin = arguments.batch == "-"
    with (
        nullcontext(_standard_input()) if is_stdin else Path(arguments.batch).open("rb") as file,
        Progress("queries") as progress,
    ):
        for result in trail.send_all(_events(file, fields), max(1, arguments.concurrency)):
            print_json(result)
            progress.advance()
            unanswered += result.status not in _ANSWERED
    if unanswered:
        note(f"evitrail: {unanswered} of {progress.done} queries were rejected or failed")
    return bool(unanswered)


def _standard_input() -> Any:
    """Not `sys.stdin`: Python aborts at exit while the client's thread is still reading that."""
    return open(0, "rb", closefd=False)


def _events(file: Any, fields: dict[str, Any]) -> Iterator[dict[str, Any] | Result]:
    for number, line in enumerate(file, 1):
        if line := line.removeprefix(b"\xef\xbb\xbf").strip():
            try:
                event = wire.decode_event(line, limits.QUERY_EVENT_BYTES)
            except InvalidInput as error:
                yield Result(
                    id=wire.Address.of(line).id or f"line {number}",
                    status="rejected",
                    error=f"line {number}: {error}",
                )
                continue
            both = narrowed(fields.get("filter"), event.get("filter"))
            yield fields | event | ({"filter": both} if both else {})
