"""`evitrail replay`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest

from evitrail.traces import Given
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.diagnosis.replay.report import Change, Drift, ReplayReport, Window
from evitrail_workers.diagnosis.replay.windows import missing_share
from evitrail_workers.diagnosis.wording import counted, listed
from evitrail_workers.interfaces.cli.log_options import add_log_options, count, log_conditions
from evitrail_workers.interfaces.cli.observer import Printer
from evitrail_workers.interfaces.cli.output import note, print_json, printable, table
from evitrail_workers.interfaces.cli.prose import shortened, wrapped

_ROWS = 5
_CAUSES = {
    "corpus": "after a write of documents or feedback",
    "settings": "under other settings",
    "corpus and settings": "after a write and under other settings",
    "neither": "through the date or another version of Evitrail",
}


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "--set, --profile and --generation are the change. Nothing is logged. "
        "The exit status is 1 if a request was degraded or failed."
    )
    add = parser.add_argument
    add("--profile", metavar="NAME", help="try this profile in place of each request's own")
    add("--generation", type=int, metavar="N", help="try a generation that `reindex` built")
    add_log_options(parser)
    add("-n", "--limit", type=count, default=500, metavar="N", help="newest requests; default: 500")
    add("--show", type=count, default=5, metavar="N", help="largest changes; default: 5")
    add("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> int:
    # The deployment's name says where to run. Every other override is the change.
    changes = {key: value for key, value in config.overrides.items() if key != "name"}
    place = {key: value for key, value in config.overrides.items() if key == "name"}
    unchanged = Config.load(config.file if config.names_file else None, place)
    where = {name: getattr(config, name) for name in ("collection", "server_url", "key")}
    with closing(backend_for(replace(unchanged, **where))) as backend:
        report = backend.replay(
            changes,
            profile=arguments.profile,
            generation=arguments.generation,
            limit=arguments.limit,
            shown=arguments.show,
            observer=Printer(),
            **log_conditions(arguments),
        )
    if arguments.json:
        print_json(report)
    else:
        print(printable("\n\n".join(_paragraphs(report))))
    if report.failures:
        first = report.failures[0]
        note(
            f"evitrail: {counted(len(report.failures), 'question')} could not be compared; "
            f"{first.request}, {first.side} the change: {first.message}"
        )
    return int(bool(report.failures))


def _paragraphs(report: ReplayReport) -> list[str]:
    paragraphs = [wrapped(_headline(report)), _totals(report)]
    paragraphs += [_side_by_side(change, "before", "after") for change in report.largest]
    drift = report.since_logged
    if drift.changed:
        paragraphs.append(wrapped(_drift(drift)))
    if not report.change:
        paragraphs += [_side_by_side(change, "logged", "now") for change in drift.largest]
        paragraphs.append("To try a change, add --set KEY=VALUE, --profile NAME or --generation N.")
    elif report.changed:
        paragraphs.append(
            "To see why a document moved: evitrail why DOC_ID --request ID, with the same change."
        )
    return paragraphs


def _headline(report: ReplayReport) -> str:
    change = listed(report.change) if report.change else "no change"
    text = f"With {change}, {report.changed:,} of {counted(report.requests, 'window')} change."
    if report.changed:
        text += (
            f" Another passage comes first in {report.first_changed:,}, and only the order or"
            f" layout differs in {report.same_text:,}."
        )
    if report.changed or report.support_fell or report.support_rose:
        text += f" Support falls in {report.support_fell:,} and rises in {report.support_rose:,}."
    return text


def _totals(report: ReplayReport) -> str:
    before = report.before
    after = report.after
    rows: list[tuple[str, float, float]] = [
        (f"support: {level}", before.support[level], after.support[level])
        for level in before.support
    ]
    rows += [
        ("mean tokens", before.mean_tokens, after.mean_tokens),
        ("mean ms", before.mean_ms, after.mean_ms),
        ("p95 ms", before.p95_ms, after.p95_ms),
    ]
    return table(("", "before", "after", "change"), [(*row, row[2] - row[1]) for row in rows])


def _drift(drift: Drift) -> str:
    causes = "; ".join(f"{number:,} {_CAUSES[cause]}" for cause, number in drift.causes.items())
    return (
        f"Not counted above: {counted(drift.changed, 'request')} would already get another window "
        f"than the logged one ({causes})."
    )


def _side_by_side(change: Change, left: str, right: str) -> str:
    asker = f" as {shortened(', '.join(change.principals), 30)}" if change.principals else ""
    heading = f"“{shortened(change.text, 90)}”\nrequest {change.request}{asker}"
    rows = zip_longest(
        _column(change.before, change.after.passages, "-"),
        _column(change.after, change.before.passages, "+"),
        fillvalue="",
    )
    return f"{heading}\n{table((_title(left, change.before), _title(right, change.after)), rows)}"


def _title(side: str, window: Window) -> str:
    return f"{side}: support {window.support or 'unknown'}, {counted(window.tokens, 'token')}"


def _column(window: Window, others: list[Given], mark: str) -> list[str]:
    """A passage has the mark if the other window lacks most of it."""
    lines = [
        f"{mark if missing_share(passage, others) > 0.5 else '='} {_place(passage)}"
        for passage in window.passages[:_ROWS]
    ]
    if len(window.passages) > _ROWS:
        lines.append(f"and {len(window.passages) - _ROWS:,} more")
    return lines or ["(empty)"]


def _place(passage: Given) -> str:
    return f"{passage.doc_id} {passage.spans[0][0]}–{passage.spans[-1][1]}"
