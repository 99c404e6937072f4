"""The table from verdict to fix. A new verdict needs one row of `FIXES`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import msgspec

from evitrail.explanations import Recall, Verdict
from evitrail.retrievers import BUILT_IN
from evitrail.settings import Settings
from evitrail_workers.diagnosis.changes import BUDGET, Changes, retriever_changes
from evitrail_workers.diagnosis.loss import Loss

NOTHING_HELPS = "No change of setting that was tried helps."
REWORD = "Add the query's wording to understanding.synonyms or to the document"
_TOO_FAR = f"No practical setting brings it in. {REWORD}, or try another embedder."
_RECHUNK = "the chunking (corpus.chunk_tokens, corpus.chunk_overlap)"
# A longer shortlist is no practical fix.
_LONGEST_SHORTLIST = 200

Suggestion = tuple[str, Changes]


class Fault(NamedTuple):
    """A loss, with the settings under which it happened."""

    loss: Loss
    settings: Settings
    # Runs a deep search for the target.
    recall: Callable[[], list[Recall]] = list


class Fix(NamedTuple):
    # What may undo the loss of one target, gentlest first. `why` tries each by a run.
    changes: Callable[[Fault], Iterable[Changes]] = lambda _: ()
    # What `eval` says of a whole set: a sentence for the first of `changes`, or its own choice.
    advice: str | Callable[[Settings], Suggestion] = ""
    # What `why` says when no change helps.
    otherwise: str = NOTHING_HELPS


def changes_for(fault: Fault) -> Iterable[Changes]:
    return FIXES[fault.loss.verdict].changes(fault)


def advice_for(verdict: Verdict, settings: Settings) -> Suggestion:
    advice = FIXES[verdict].advice
    if callable(advice):
        return advice(settings)
    return advice, next(iter(changes_for(Fault(Loss(verdict, None, ""), settings))), {})


def _drop_filter_rules(fault: Fault) -> Iterator[Changes]:
    if setting := fault.loss.setting:
        rules = msgspec.to_builtins(fault.settings.understanding.filter_rules)
        yield from ({setting: rules[:at] + rules[at + 1 :]} for at in range(len(rules)))
        yield {setting: []}


def _search_deeper(fault: Fault) -> Iterator[Changes]:
    ranked = sorted(
        (min(filter(None, (found.rank, found.original_rank))), found.retriever)
        for found in fault.recall()
        if found.rank or found.original_rank
    )
    for rank, name in ranked:
        now = fault.settings.retriever(name)
        wanted = {"enabled": True, "depth": max(rank, now.depth), "documents": 0}
        changed = {key: value for key, value in wanted.items() if getattr(now, key) != value}
        yield retriever_changes(name, **changed)


def _lengthen_shortlist(fault: Fault) -> Iterator[Changes]:
    rank = fault.loss.rank
    if rank and rank <= _LONGEST_SHORTLIST:
        # A large budget has already made the shortlist longer than the depth.
        beyond = rank - int(fault.loss.limit or 0)
        yield {"rerank.depth": fault.settings.rerank.depth + beyond}


def _weaken_reranker(fault: Fault) -> Iterator[Changes]:
    yield {"rerank.weight": round(fault.settings.rerank.weight / 2, 3)}
    yield {"rerank.enabled": False}


def _rerank_all(fault: Fault) -> Iterator[Changes]:
    """The reranker may have left it unread."""
    if fault.settings.rerank.enabled and fault.settings.rerank.skip:
        yield {"rerank.skip": False}


def _lower_cutoff(fault: Fault) -> Iterator[Changes]:
    yield {"selection.cutoff": round(fault.settings.selection.cutoff / 2, 3)}
    yield {"selection.cutoff": 0}


def _allow_repeats(fault: Fault) -> list[Changes]:
    if fault.loss.setting == "selection.mmr_lambda":
        return [_weaker_mmr(fault.settings), {"selection.mmr_lambda": 1}]
    return [{"selection.drop_duplicates": False}]


def _weaker_mmr(settings: Settings) -> Changes:
    return {"selection.mmr_lambda": round((1 + settings.selection.mmr_lambda) / 2, 3)}


def _raise_cap(fault: Fault) -> Iterator[Changes]:
    cap = fault.settings.selection.per_document
    yield {"selection.per_document": max(fault.loss.needed, cap + 1)}


def _reach_passage(fault: Fault) -> Iterator[Changes]:
    """Undoes the cut that took its chunk, or lets it come with a chunk that did arrive."""
    expand = fault.settings.selection.expand
    if fault.loss.verdict == "split_across_chunks" and expand == "none":
        yield {"selection.expand": "neighbours"}
    if fault.loss.cause:
        yield from changes_for(fault._replace(loss=fault.loss.cause))
    ways = ("none", "neighbours", "parents")
    yield from ({"selection.expand": way} for way in ways[ways.index(expand) + 1 :])


def _other_order(fault: Fault) -> Iterator[Changes]:
    yield {"assembly.order": "rank" if fault.settings.assembly.order == "ends" else "ends"}


def _add_retriever(settings: Settings) -> Suggestion | None:
    if off := next((name for name in BUILT_IN if not settings.retriever(name).enabled), None):
        return f"One retriever misses them. Add {off} search.", retriever_changes(off, enabled=True)
    return None


def _add_reranker(settings: Settings) -> Suggestion | None:
    if settings.rerank.enabled:
        return None
    return "They are found, but ranked too low. Add a reranker.", {"rerank.enabled": True}


def _advise_on_recall(settings: Settings) -> Suggestion:
    sentence = (
        "No retriever finds them, so no reranker can help. Change the chunking "
        "(corpus.chunk_tokens) or the embedder, or add understanding.synonyms."
    )
    return _add_retriever(settings) or (sentence, {})


def _advise_on_shortlist(settings: Settings) -> Suggestion:
    sentence = "They are found, but miss the shortlist. Give the reranker more to choose from."
    longer = {"rerank.depth": min(1_000, 2 * settings.rerank.depth)}
    return _add_retriever(settings) or _add_reranker(settings) or (sentence, longer)


def _advise_on_budget(settings: Settings) -> Suggestion:
    full = "The window fills before they are reached."
    if reranker := _add_reranker(settings):
        return reranker
    if settings.selection.mmr_lambda == 1:
        sentence = f"{full} Add MMR so that it repeats itself less, or raise the budget."
        return sentence, {"selection.mmr_lambda": 0.7}
    larger = {BUDGET: 2 * settings.selection.budget_tokens}
    return f"{full} Raise the budget, or use smaller chunks.", larger


def _advise_on_repeats(settings: Settings) -> Suggestion:
    if settings.selection.mmr_lambda < 1:
        return "MMR passes them over. Favour relevance more.", _weaker_mmr(settings)
    sentence = "They repeat other passages. Label those too, or keep duplicates."
    return sentence, {"selection.drop_duplicates": False}


def _advise_on_cap(settings: Settings) -> Suggestion:
    doubled = {"selection.per_document": 2 * settings.selection.per_document}
    return "The cap on each document drops them. Raise it.", doubled


def _advise_expansion(problem: str, way: str, settings: Settings) -> Suggestion:
    if settings.selection.expand != "none":
        return f"{problem}. Change {_RECHUNK}.", {}
    sentence = f"{problem}. Return {way}, which needs room in the budget, or change {_RECHUNK}."
    return sentence, {"selection.expand": way}


FIXES: dict[Verdict, Fix] = {
    "found": Fix(otherwise=""),
    "not_ingested": Fix(
        otherwise="Check the id with `evitrail docs`, or add it with `evitrail ingest`."
    ),
    "deleted": Fix(otherwise="Ingest it again to bring it back."),
    "not_indexed": Fix(
        advice="The expected documents have no indexed text. Ingest them again.",
        otherwise="Ingest it again with its text. A scanned page needs OCR first.",
    ),
    "filtered": Fix(
        _drop_filter_rules,
        "A filter rules the answers out. `evitrail why` names the condition.",
        "No setting widens a filter. Change the condition, or the document's metadata.",
    ),
    "not_permitted": Fix(otherwise="No setting lifts a permission. Give it an acl."),
    "bad_rewrite": Fix(lambda fault: [fault.loss.undo or {}]),
    "not_recalled": Fix(_search_deeper, _advise_on_recall, _TOO_FAR),
    "cut_at_fusion": Fix(_lengthen_shortlist, _advise_on_shortlist, _TOO_FAR),
    "demoted": Fix(_weaken_reranker, "The reranker moves them down. Give it less say."),
    "no_support": Fix(
        lambda _: [{"selection.abstain": False}],
        "The questions are judged to have no answer. Keep their passages all the same.",
    ),
    "weak_evidence": Fix(_lower_cutoff, "They score far below the best passage. Lower the cutoff."),
    # `why` fits the budget last, whatever the verdict.
    "over_budget": Fix(_rerank_all, _advise_on_budget),
    "redundant": Fix(_allow_repeats, _advise_on_repeats),
    "document_cap": Fix(_raise_cap, _advise_on_cap),
    "wrong_passage": Fix(
        _reach_passage,
        partial(_advise_expansion, "The right documents give the wrong passages", "parents"),
    ),
    "split_across_chunks": Fix(
        _reach_passage, partial(_advise_expansion, "Chunk boundaries cut the answers", "neighbours")
    ),
    "compressed_away": Fix(
        lambda _: [{"selection.compress": "none"}], "Compression drops the answers. Switch it off."
    ),
    "buried": Fix(
        _other_order,
        otherwise="The other assembly.order buries it too. "
        "A smaller budget makes a shorter window.",
    ),
}
