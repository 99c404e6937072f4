"""Reads a verdict from one trace. It runs nothing, so `eval` can afford it for every label."""

from dataclasses import replace

from evitrail.documents import document_of
from evitrail.queries import Query
from evitrail.results import Cut
from evitrail.settings import Settings
from evitrail_workers.diagnosis.changes import BUDGET
from evitrail_workers.diagnosis.eligibility import ineligibility
from evitrail_workers.diagnosis.loss import Loss
from evitrail_workers.diagnosis.target import Target
from evitrail_workers.diagnosis.trace import Trace, rank_in
from evitrail_workers.diagnosis.wording import counted, listed

# Evidence is buried in the middle third of a window, with at least this many passages each side.
_PASSAGES_AROUND = 3
# These say more than "another passage of it was chosen" does.
_SPECIFIC = ("document_cap", "redundant", "compressed_away")


def judge(target: Target, query: Query, trace: Trace, settings: Settings) -> Loss:
    return ineligibility(target, query, trace) or follow(target, trace, settings)


def follow(target: Target, trace: Trace, settings: Settings) -> Loss:
    """The verdict on a target that the query was allowed to find."""
    shown = trace.shown(target.record.id)
    if target.is_within(shown):
        return _in_window(target, trace)
    holders = target.holders()
    chosen = [id for id in trace.passed("selection") if id in holders]
    missing = [id for id in holders if id not in chosen]
    if chosen and not (target.is_split and missing):
        return _trimmed(chosen, trace, settings)
    loss = _of_chunks(missing, trace, settings)
    if not shown or loss.verdict in _SPECIFIC:
        return loss
    if chosen:
        lead = (
            f"The quote runs across {counted(len(holders), 'chunk')}, and the window has only part "
            "of it. The missing chunk: "
        )
        return replace(loss, verdict="split_across_chunks", sentence=loss.after(lead), cause=loss)
    lead = "The document is in the window, but with another passage. The one asked about: "
    return replace(loss, verdict="wrong_passage", sentence=loss.after(lead), cause=loss)


def ranks(target: Target, trace: Trace) -> dict[str, int | None]:
    holders = target.holders()
    found = {stage: trace.rank(stage, holders) for stage in trace.rankings}
    return found | ({"assembly": citation(target, trace)} if "assembly" in trace.spans else {})


def citation(target: Target, trace: Trace) -> int | None:
    """The citation with which the window first holds all of the target."""
    spans = []
    for number, item in enumerate(trace.given, 1):
        if item.doc_id == target.record.id:
            spans += item.spans
            if target.is_within(spans):
                return number
    return None


def position(number: int, trace: Trace) -> int:
    """A citation's place in the printed window."""
    order = trace.note("assembly", "order") or []
    return order.index(number) + 1 if number in order else number


def _in_window(target: Target, trace: Trace) -> Loss:
    number = citation(target, trace) or 1
    count = len(trace.given)
    at = position(number, trace)
    nearest_end = min(at - 1, count - at)
    if "assembly" in trace.spans and nearest_end >= max(_PASSAGES_AROUND, count // 3):
        sentence = (
            f"It is in the window as citation [{number}], but at place {at} of {count}: in the "
            "middle, which language models read least reliably."
        )
        return Loss("buried", "assembly", sentence, number, "assembly.order")
    return Loss("found", None, f"It is in the window, as citation [{number}] of {count}.", number)


def _trimmed(chosen: list[str], trace: Trace, settings: Settings) -> Loss:
    rank = rank_in(trace.entering_selection, chosen)
    budgets = [cut.limit for cut in trace.cuts("selection") if cut.setting == BUDGET and cut.limit]
    budget = int(budgets[0]) if budgets else settings.selection.budget_tokens
    sentence = (
        f"Its chunk was chosen, but the budget of {budget:,} tokens had room for only some of its "
        "sentences, and not for all of the passage."
    )
    squeezed = Loss("over_budget", "selection", sentence, rank, BUDGET, budget)
    if settings.selection.compress == "none":
        return squeezed
    sentence = "Its chunk was chosen, but compression took the passage out of it."
    return Loss(
        "compressed_away", "selection", sentence, rank, "selection.compress", cause=squeezed
    )


def _of_chunks(chunks: list[str], trace: Trace, settings: Settings) -> Loss:
    """What stopped the chunk that got furthest."""
    if entering := rank_in(trace.entering_selection, chunks):
        return _at_selection(trace.entering_selection[entering - 1], entering, trace, settings)
    if fused := trace.rank("fusion", chunks):
        limit = len(trace.passed("fusion"))
        depth = next((cut.limit for cut in trace.cuts("fusion")), None) or limit
        extra = f", and {limit - depth:g} more for the budget" if limit > depth else ""
        sentence = (
            f"It was a candidate, but fusion ranked it {fused} and the shortlist is cut at {limit} "
            f"(rerank.depth{extra})."
        )
        return Loss("cut_at_fusion", "fusion", sentence, fused, "rerank.depth", limit)
    if any(trace.rank(name, chunks) for name in trace.retrievers):
        sentence = "A retriever returned it, but fusion did not rank it."
        return Loss("cut_at_fusion", "fusion", sentence)
    return _not_recalled(trace)


def _not_recalled(trace: Trace) -> Loss:
    lists = [
        f"{name} was passed over ({cause})"
        if (cause := trace.note(name, "passed_over"))
        else f"{name} returned {counted(len(trace.passed(name)), 'other chunk')}"
        for name in trace.retrievers
    ]
    sentence = f"It was not a candidate: {listed(lists or ['no retriever ran'])}."
    absent = [name for name in trace.retrievers if trace.note(name, "passed_over")]
    return Loss("not_recalled", next(iter(absent + trace.retrievers), None), sentence)


def _at_selection(chunk: str, rank: int, trace: Trace, settings: Settings) -> Loss:
    if "selection" not in trace.spans:
        return Loss("found", None, f"It is on the shortlist, at rank {rank}.", rank)
    cut = next((cut for cut in trace.cuts("selection") if chunk in cut.chunk_ids), Cut(""))
    limit = None if cut.limit is None else int(cut.limit)
    lead = f"It reached selection at rank {rank}, but"
    match cut.reason:
        case "document_cap":
            sentence = (
                f"{lead} its document already had the {counted(limit or 0, 'passage')} that "
                "selection.per_document allows."
            )
            own = sum(
                document_of(id) == document_of(chunk) for id in trace.entering_selection[:rank]
            )
            return Loss("document_cap", "selection", sentence, rank, cut.setting, limit, needed=own)
        case "no_support":
            sentence = f"{lead} no passage was close enough to the question to support an answer."
            return Loss("no_support", "selection", sentence, rank, cut.setting)
        case "weak_evidence":
            sentence = (
                f"{lead} it scores too far below the best passage to be worth its tokens "
                f"(selection.cutoff is {cut.limit:g})."
            )
            return Loss("weak_evidence", "selection", sentence, rank, cut.setting, cut.limit)
        case "redundant":
            sentence = f"{lead} it was dropped as a copy of a passage in the window."
            return Loss("redundant", "selection", sentence, rank, cut.setting)
        case "compressed_away":
            sentence = f"{lead} compression kept none of its sentences."
            return Loss("compressed_away", "selection", sentence, rank, cut.setting)
        case "over_budget":
            return _crowded_out(chunk, rank, cut, trace, settings)
    return Loss("over_budget", "selection", f"{lead} was left out with no reason given.", rank)


def _crowded_out(chunk: str, rank: int, cut: Cut, trace: Trace, settings: Settings) -> Loss:
    """Out of room, perhaps only because the reranker or MMR moved it down."""
    budget = int(cut.limit or 0)
    chosen = len(trace.passed("selection"))
    ran_out = f"ran out after {counted(chosen, 'chunk')}" if chosen else "has room for none of it"
    full = f"the budget of {budget:,} tokens {ran_out}"
    fused = trace.rank("fusion", [chunk]) or rank
    fall = f" (down from {fused} before reranking)" if fused < rank else ""
    sentence = f"It reached selection at rank {rank}{fall}, but {full}."
    loss = Loss("over_budget", "selection", sentence, rank, BUDGET, budget)
    if (weight := settings.selection.mmr_lambda) < 1 and rank <= chosen:
        sentence = (
            f"It reached selection at rank {rank}, but MMR put less similar passages before it "
            f"(selection.mmr_lambda is {weight:g}), and {full}."
        )
        return Loss(
            "redundant", "selection", sentence, rank, "selection.mmr_lambda", weight, cause=loss
        )
    if fused < (rank_in(trace.entering_selection, cut.chunk_ids) or rank):
        sentence = f"The reranker moved it down from rank {fused} to {rank}, and {full}."
        weight = settings.rerank.weight
        return Loss("demoted", "rerank", sentence, rank, "rerank.weight", weight, cause=loss)
    return loss
