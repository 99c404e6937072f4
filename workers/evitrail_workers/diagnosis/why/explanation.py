"""The table of stages in an answer of `why`."""

from evitrail.explanations import Step
from evitrail.results import LATER_STAGES
from evitrail_workers.diagnosis.target import Target
from evitrail_workers.diagnosis.trace import Trace
from evitrail_workers.diagnosis.verdicts import position, ranks
from evitrail_workers.diagnosis.wording import as_text


def steps(target: Target, trace: Trace) -> list[Step]:
    found = ranks(target, trace)
    stages = ("understanding", *trace.retrievers, *LATER_STAGES)
    return [
        _step(stage, found.get(stage), target, trace) for stage in stages if stage in trace.spans
    ]


def _step(stage: str, rank: int | None, target: Target, trace: Trace) -> Step:
    kept = len(trace.passed(stage)) if stage in trace.rankings else trace.spans[stage].count_out
    passed = stage == "understanding" or (rank is not None and rank <= kept)
    if stage == "rerank" and stage not in trace.rankings:
        passed = not set(target.holders()).isdisjoint(trace.entering_selection)
    return Step(stage, rank, kept, passed, _note(stage, rank, target, trace))


def _note(stage: str, rank: int | None, target: Target, trace: Trace) -> str:
    for event in ("passed_over", "skipped", "outweighed"):
        if cause := trace.note(stage, event):
            return f"{event.replace('_', ' ')}: {cause}"
    if stage == "understanding":
        implied = [f"filter {as_text(part)}" for part in trace.note(stage, "implied_filters") or ()]
        intent = f"intent: {trace.note(stage, 'intent')}"
        return "; ".join([intent, *(trace.note(stage, "variants") or ()), *implied])
    if stage == "assembly" and rank:
        return f"printed at place {position(rank, trace)}"
    holders = set(target.holders())
    cuts = [cut.reason for cut in trace.cuts(stage) if holders.intersection(cut.chunk_ids)]
    return "" if rank else ", ".join(cuts).replace("_", " ")
