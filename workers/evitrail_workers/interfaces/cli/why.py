"""`evitrail why`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

import msgspec

from evitrail.calls import Call
from evitrail.explanations import Explanation, Past, Recall, Step
from evitrail.queries import Query, parse_query
from evitrail.traces import TraceEntry
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.diagnosis.changes import BUDGET
from evitrail_workers.diagnosis.why.logged_requests import query_of
from evitrail_workers.diagnosis.wording import listed
from evitrail_workers.interfaces.cli.options import add_query_options, query_fields
from evitrail_workers.interfaces.cli.output import print_json, printable, table
from evitrail_workers.interfaces.cli.prose import set_options, shortened, wrapped


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "document", metavar="DOC_ID", help="an id, a title, a file's name or a chunk's id"
    )
    parser.add_argument("--quote", metavar="TEXT", help="ask about this passage of the document")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--query", metavar="TEXT")
    source.add_argument("--request", metavar="ID", help="a past one: see `evitrail requests`")
    add_query_options(parser)
    parser.add_argument("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> None:
    with closing(backend_for(config)) as backend:
        backend.require_store()
        explanation = _explanation(backend, arguments)
    if arguments.json:
        print_json(explanation)
    else:
        print(printable("\n\n".join(filter(None, _paragraphs(explanation)))))


def _explanation(backend: Backend, arguments: Namespace) -> Explanation:
    document = arguments.document
    quote = arguments.quote
    if arguments.request is None:
        return backend.why(document, _query(arguments, None, backend), quote=quote)
    if not (query_fields(arguments) or backend.query_settings):
        return backend.why(document, request=arguments.request, quote=quote)
    past = backend.trace_of(arguments.request)
    query = _query(arguments, past, backend)
    call = Call("explain", Explanation, doc_id=document, query=query, past=past, quote=quote)
    return backend.perform(call)


def _query(arguments: Namespace, past: list[TraceEntry] | None, backend: Backend) -> Query:
    """The options change what a past request is replayed with."""
    event = {"text": arguments.query} if past is None else msgspec.to_builtins(query_of(past))
    if BUDGET in backend.query_settings:
        event.pop("budget_tokens", None)
    settings = event.get("settings", {}) | backend.query_settings
    return parse_query(event | query_fields(arguments) | {"settings": settings})


def _paragraphs(explanation: Explanation) -> list[str]:
    subject = _subject(explanation)
    past = explanation.past
    now = explanation.now
    if past is None:
        return [subject, *_account(explanation), *_way_on(explanation)]
    changes = wrapped(" ".join(past.changes) or "Neither the corpus nor the settings have changed.")
    if now is None:
        lead = wrapped(f"Then: no verdict, as {_no_window(past)}.")
        return [subject, lead, changes, *_account(explanation, "Now: "), *_way_on(explanation)]
    if (now.verdict, now.steps) == (explanation.verdict, explanation.steps):
        same = f"{changes}\nA replay now gives the same ranks and verdict."
        return [subject, *_account(explanation, "Then: "), same, *_way_on(now)]
    then = _account(explanation, "Then: ")
    return [subject, *then, changes, *_account(now, "Now: "), *_way_on(now)]


def _no_window(past: Past) -> str:
    return (
        f"it got no window ({past.error})" if past.error else "the log has only part of its trace"
    )


def _subject(explanation: Explanation) -> str:
    title = f" ({shortened(explanation.title, 70)})" if explanation.title else ""
    lines = {
        "document": explanation.doc_id + title,
        "chunk": explanation.chunk_id,
        "quote": explanation.quote and shortened(explanation.quote, 86),
        "query": shortened(explanation.query, 86),
        "request": explanation.past and _request(explanation.past),
    }
    return "\n".join(f"{name:<10}{value}" for name, value in lines.items() if value)


def _request(past: Past) -> str:
    return f"{past.request}, at {past.at}, {past.status}"


def _account(explanation: Explanation, when: str = "") -> list[str]:
    # Every retriever applies permissions and filters, so naming one would mislead.
    is_unranked = explanation.verdict in ("not_permitted", "filtered") and not explanation.setting
    stage = "retrieval" if is_unranked else explanation.stage
    place = f", at {stage}" if explanation.stage else ""
    verdict = f"{when}{explanation.verdict}{place}\n{wrapped(explanation.sentence)}"
    rows = [
        (step.stage, step.rank, step.kept, _remark(step, explanation)) for step in explanation.steps
    ]
    was_ranked = any(explanation.ranks.values()) or explanation.verdict == "not_recalled"
    stages = table(("stage", "rank", "passed on", ""), rows) if was_ranked else ""
    return [verdict, stages, *map(wrapped, explanation.warnings)]


def _remark(step: Step, explanation: Explanation) -> str:
    mark = "buried here" if explanation.verdict == "buried" else "lost here"
    arrow = f"<- {mark}" if step.stage == explanation.stage else ""
    return "; ".join(filter(None, [arrow, shortened(step.note, 70)]))


def _way_on(explanation: Explanation) -> list[str]:
    fix = f"Fix: {set_options(explanation.fix)}\n" if explanation.fix else ""
    similar = explanation.suggestions
    way_on = f"Did you mean {listed(similar, 'or')}?" if similar else explanation.remedy
    return [_recall(explanation), fix + wrapped(way_on)]


def _recall(explanation: Explanation) -> str:
    """Shown where it says more than the table does."""
    recall = explanation.recall
    if all(explanation.ranks.get(r.retriever) == r.rank == r.original_rank for r in recall):
        return ""
    ranks = listed(map(_rank, recall))
    return wrapped(f"Its rank in a search to depth {recall[0].depth:,}: {ranks}.")


def _rank(found: Recall) -> str:
    name = found.retriever if found.enabled else f"{found.retriever} (off)"
    rank = f"{name} {found.rank or 'none'}"
    if found.rank == found.original_rank:
        return rank
    return f"{rank} ({found.original_rank or 'none'} with the original words alone)"
