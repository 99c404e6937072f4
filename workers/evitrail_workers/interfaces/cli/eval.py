"""`evitrail eval`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from evitrail.errors import InvalidInput
from evitrail.queries import StopAfter
from evitrail.retrievers import BUILT_IN
from evitrail_workers.config.config import Config
from evitrail_workers.diagnosis.eval.baseline import Baseline, write_run
from evitrail_workers.diagnosis.eval.report import Report
from evitrail_workers.interfaces.cli.eval_text import report_text
from evitrail_workers.interfaces.cli.labelled import add_label_options, open_labels
from evitrail_workers.interfaces.cli.options import query_fields
from evitrail_workers.interfaces.cli.output import note, print_json, printable


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The exit status is 1 after a regression, or if any query was degraded or failed."
    )
    add_label_options(parser)
    add = parser.add_argument
    add(
        "--run", dest="run_file", type=Path, metavar="FILE", help="write the ranking in TREC format"
    )
    add("--baseline", type=Path, metavar="FILE", help="an earlier --run file or --json report")
    add("--max-lost", type=int, metavar="N", help="also a regression: more answers lost than this")
    add("--ablate", action="store_true", help="show what each layer gains and costs")
    add("--until", choices=get_args(StopAfter)[1:], help="stop after this stage")
    add("--per-query", action="store_true", help="list the ranks of every query, not only misses")
    add("--html", type=Path, metavar="FILE", help="write the report as a page")
    add("--generation", type=int, metavar="N", help="score a generation that `reindex` built")
    add(
        "--record",
        action="store_true",
        help="count the queries in `stats` and `requests` like any others; implies --live",
    )
    add("--concurrency", type=int, default=1, metavar="N", help="queries in flight, on streams")


def run(arguments: Namespace, config: Config) -> int:
    _check(arguments)
    baseline = arguments.baseline and Baseline(arguments.baseline)
    live = arguments.record or arguments.generation is not None
    fields = query_fields(arguments) | {"until": arguments.until, "record": arguments.record}
    evaluation, report = open_labels(arguments, config, live=live).evaluate(
        fields, arguments.generation, arguments.concurrency, ablates=arguments.ablate
    )
    if arguments.run_file:
        write_run(arguments.run_file, evaluation.rankings)
    if baseline:
        report.comparison = baseline.compare(report, evaluation.qrels, arguments.max_lost)
    if arguments.html:
        from evitrail_workers.interfaces.web.report import write_report

        write_report(report, arguments.html)
    if arguments.json:
        print_json(report)
    else:
        print(printable(report_text(report, arguments.per_query)))
    return _status(report)


def _check(arguments: Namespace) -> None:
    """Before minutes of work, rather than after."""
    if arguments.max_lost is not None and not arguments.baseline:
        raise InvalidInput("--max-lost needs --baseline")
    if arguments.ablate and arguments.until in BUILT_IN:
        raise InvalidInput("--ablate compares fused rankings, so it needs --until fusion or later")
    for path in filter(None, (arguments.run_file, arguments.html)):
        if path.is_dir() or not path.parent.is_dir():
            raise InvalidInput(f"{path} can't be written: name a file in a folder that exists")


def _status(report: Report) -> int:
    if errors := len(report.label_errors):
        note(f"errors in the labels: {errors:,}, left out of the scores")
    if report.abnormal:
        first = report.abnormal[0]
        note(
            f"evitrail: {len(report.abnormal):,} queries were degraded or failed, so the scores "
            f"understate the pipeline; {first.query} was {first.message}"
        )
    if regression := bool(report.comparison and report.comparison.regression):
        note("evitrail: a regression against the baseline")
    return int(regression or bool(report.abnormal))
