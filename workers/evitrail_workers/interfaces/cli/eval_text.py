"""`eval`'s report as text."""

import math
from collections.abc import Iterable, Sequence

from evitrail_workers.diagnosis.eval.report import (
    HEADLINE,
    SUPPORT,
    WINDOW_RECALL,
    Comparison,
    Difference,
    Expected,
    QueryScores,
    Report,
)
from evitrail_workers.diagnosis.loss import ARRIVED
from evitrail_workers.interfaces.cli.labelled import problem_lines
from evitrail_workers.interfaces.cli.output import table
from evitrail_workers.interfaces.cli.prose import set_options, shortened, wrapped

_MISSES_SHOWN = 10


def figure(value: float | None, form: str = ".3f") -> str | None:
    return None if value is None else format(value, form)


def report_text(report: Report, every_query: bool) -> str:
    sections = [
        [_heading(report)],
        [_headline(report)] if report.metrics else [],
        _windows(report),
        [_stages(report)],
        _losses(report),
        _queries(report, every_query),
        _ablation(report),
        _comparison(report.comparison, report.per_query) if report.comparison else [],
        problem_lines("Errors in the labels, left out of the scores:", report.label_errors),
        problem_lines("Degraded or failed queries:", report.abnormal),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def differences_table(differences: Iterable[Difference], before: str, after: str) -> str:
    rows = [
        (
            each.metric,
            figure(each.before),
            figure(each.after),
            figure(each.change, "+.3f"),
            f"{each.low:+.3f} to {each.high:+.3f}",
            figure(each.p_value),
            _judgement(each),
        )
        for each in differences
    ]
    return table(("", before, after, "change", "95% interval", "p", ""), rows)


def _judgement(difference: Difference) -> str:
    if difference.significant:
        return "better" if difference.change > 0 else "worse"
    return "not significant" if difference.change else "the same"


def _heading(report: Report) -> str:
    until = f", until {report.until}" if report.until else ""
    budget = f", budget {report.budget_tokens:,}" if report.budget_tokens else ""
    queries = f"{report.queries:,} quer{'y' if report.queries == 1 else 'ies'}"
    return f"{report.labels}: {queries} on {report.corpus}, profile {report.profile}{budget}{until}"


def _headline(report: Report) -> str:
    rows = [
        (name, figure(mean), "{:.3f} to {:.3f}".format(*report.intervals[name]))
        for name, mean in report.metrics.items()
    ]
    return table(("", "mean", "95% interval"), rows)


def _windows(report: Report) -> list[str]:
    """The tokens spent, and both kinds of error in saying that there is no answer."""
    if not (found := report.abstention):
        return []
    lines = [
        f"Tokens: {report.tokens['mean']:,.0f} a window, {report.tokens['total']:,.0f} in all."
    ]
    texts = {query.id: query.text for query in report.per_query}
    errors = (
        ("Questions with an answer that were refused", found.wrongly_refused, found.with_answer),
        (
            "Questions with no answer that got passages",
            found.wrongly_answered,
            found.without_answer,
        ),
    )
    for heading, ids, total in errors:
        if total:
            lines.append(f"{heading}: {len(ids):,} of {total:,}.")
            lines += [f"  {id}: {shortened(texts[id], 80)}" for id in ids[:_MISSES_SHOWN]]
    return lines


def _stages(report: Report) -> str:
    names = (HEADLINE, "MRR", "recall@10", "recall")
    rows: list[Sequence[object]] = [
        (
            stage.stage,
            *(figure(stage.metrics.get(name)) for name in names),
            *(stage.latency_ms.get(share) for share in ("p50", "p95")),
            f"skipped for {stage.skipped:.0%}" if stage.skipped else "",
        )
        for stage in report.stages
    ]
    latency = [report.latency_ms.get(share) for share in ("p50", "p95")]
    rows.append(("whole query", *[""] * len(names), *latency, ""))
    return table(("stage", *names[:-1], "recall, all", "p50 ms", "p95 ms", ""), rows)


def _losses(report: Report) -> list[str]:
    total = sum(report.losses.values())
    rows = [(name, count, 100 * count / total) for name, count in report.losses.items()]
    lines = [table(("expected documents", "count", "%"), rows)] if rows else []
    if advice := report.advice:
        lines += ["", wrapped(f"The commonest loss is {advice.verdict}. {advice.sentence}")]
        if advice.try_settings:
            lines.append(f"Try: {set_options(advice.try_settings)}")
    return lines


def _queries(report: Report, every_query: bool) -> list[str]:
    """By default, the first queries that none of their expected documents reached."""
    missed = [
        query
        for query in report.per_query
        if query.expected and not any(each.verdict in ARRIVED for each in query.expected)
    ]
    shown = report.per_query if every_query else missed[:_MISSES_SHOWN]
    stages = [stage.stage for stage in report.stages if stage.metrics]
    rows = [
        (
            shortened(query.id, 24),
            shortened(each.doc_id, 32),
            *(each.ranks.get(stage) for stage in stages),
            each.verdict,
        )
        for query in shown
        for each in (query.expected if every_query else [_furthest(query, stages)])
    ]
    heading = (
        "The rank of each expected document's chunk:"
        if every_query
        else f"Queries whose answer was lost: {len(missed):,}. `evitrail why` explains one, and "
        "--per-query lists all."
    )
    return [heading, table(("query", "document", *stages, "verdict"), rows)] if rows else []


def _furthest(query: QueryScores, stages: list[str]) -> Expected:
    return min(
        query.expected, key=lambda each: [each.ranks.get(s) or math.inf for s in reversed(stages)]
    )


def _ablation(report: Report) -> list[str]:
    names = [name for name in (WINDOW_RECALL, SUPPORT) if name in report.metrics]
    rows = [
        (
            layer.name,
            figure(layer.metrics[HEADLINE]),
            layer.gain and figure(layer.gain.change, "+.3f"),
            layer.gain and figure(layer.gain.p_value),
            *(figure(layer.metrics[name]) for name in names),
            *(layer.latency_ms.get(share) for share in ("p50", "p95")),
            _judgement(layer.gain) if layer.gain else "",
        )
        for layer in report.ablation
    ]
    header = ("layer", HEADLINE, "gain", "p", *names, "p50 ms", "p95 ms", "")
    cached = "Each row adds to the one above. These times are with the queries' embeddings cached."
    return [table(header, rows), cached] if rows else []


def _comparison(comparison: Comparison, queries: list[QueryScores]) -> list[str]:
    texts = {query.id: query.text for query in queries}
    unpaired = f" ({comparison.unpaired:,} more are in only one)" if comparison.unpaired else ""
    return [
        f"Against {comparison.baseline}, on {comparison.queries:,} queries{unpaired}:",
        differences_table(comparison.differences, "baseline", "now"),
        "",
        f"Answers in {comparison.answered_in}: {len(comparison.gained):,} gained, "
        f"{len(comparison.lost):,} lost.",
        *(f"  lost {id}: {shortened(texts[id], 80)}" for id in comparison.lost),
        "This is a regression." if comparison.regression else "No regression.",
    ]
