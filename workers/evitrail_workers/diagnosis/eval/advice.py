"""Advice on the commonest loss. A change is offered only after a run on the labels confirms it."""

from typing import cast

from evitrail.explanations import Verdict
from evitrail_workers.diagnosis.changes import Changes
from evitrail_workers.diagnosis.eval.baseline import answer_change
from evitrail_workers.diagnosis.eval.evaluation import Evaluation
from evitrail_workers.diagnosis.eval.report import HEADLINE, SUPPORT, WINDOW_RECALL, Advice, Report
from evitrail_workers.diagnosis.fixes import advice_for
from evitrail_workers.diagnosis.loss import ARRIVED
from evitrail_workers.diagnosis.wording import assignments, counted

_UNCONFIRMED = "The usual change for it did not help on these labels; `evitrail tune` tries more."


def advise(evaluation: Evaluation, report: Report) -> Advice | None:
    verdict = next((name for name in report.losses if name not in ARRIVED), None)
    if verdict is None:
        return None
    count = report.losses[verdict]
    sentence, changes = advice_for(cast(Verdict, verdict), evaluation.settings)
    if not changes:
        return Advice(verdict, count, sentence)
    if confirmation := _confirmation(evaluation, report, changes):
        return Advice(verdict, count, f"{sentence} {confirmation}", assignments(changes))
    return Advice(verdict, count, _UNCONFIRMED)


def _confirmation(evaluation: Evaluation, before: Report, changes: Changes) -> str | None:
    """What the change did, if it raises the measure of answers and makes nothing else worse."""
    after = evaluation.again(changes).report()
    measures = [name for name in (SUPPORT, WINDOW_RECALL) if name in before.metrics]
    has_window = bool(measures)
    measures = measures or ["recall@20", HEADLINE]
    gains = [after.metrics[name] - before.metrics[name] for name in measures]
    moves = [
        answer_change(old.metrics, new.metrics, has_window)
        for old, new in zip(before.per_query, after.per_query, strict=True)
        if old.metrics
    ]
    gained = moves.count(1)
    lost = moves.count(-1) + _wrongly_answered(after) - _wrongly_answered(before)
    if after.abnormal or max(gains) <= 0 or min(gains) < 0 or (lost > 0 and lost >= gained):
        return None
    name = measures[gains.index(max(gains))]
    cost = f", at {after.tokens['mean']:,.0f} tokens a window" if after.tokens else ""
    return (
        f"Confirmed on these labels: {name} goes from {before.metrics[name]:.3f} to "
        f"{after.metrics[name]:.3f}, with {counted(gained, 'answer')} gained and "
        f"{moves.count(-1):,} lost{cost}."
    )


def _wrongly_answered(report: Report) -> int:
    return len(report.abstention.wrongly_answered) if report.abstention else 0
