"""Finds the cause of a loss that one trace can't show, by running the query another way."""

from collections.abc import Iterator
from dataclasses import replace

from evitrail.explanations import Recall
from evitrail.settings import retriever_key
from evitrail_workers.diagnosis.changes import NO_BUDGET, ORIGINAL_WORDS, Changes
from evitrail_workers.diagnosis.loss import Loss
from evitrail_workers.diagnosis.why.reruns import Reruns
from evitrail_workers.diagnosis.wording import listed

_BY_RANK = (
    "not_recalled",
    "cut_at_fusion",
    "demoted",
    "weak_evidence",
    "over_budget",
    "wrong_passage",
)
# A verdict that blames one of these settings stands only if undoing it brings the target in.
_UNDONE: dict[str | None, Changes] = {
    "rerank.weight": {"rerank.enabled": False},
    "selection.mmr_lambda": {"selection.mmr_lambda": 1},
}
_WITHOUT_REWRITE: dict[str, Changes] = {
    "history": {"understanding.history": False},
    "synonyms": {"understanding.synonyms": {}},
    "part": {"understanding.split": False},
    "statement": {"understanding.restate": False},
    "llm": {"understanding.llm": False},
}


def root_cause(loss: Loss, reruns: Reruns) -> Loss:
    if loss.cause and _is_wrongly_blamed(loss, reruns):
        loss = loss.cause
    if loss.verdict in _BY_RANK and (rewrite := _bad_rewrite(loss, reruns)):
        return rewrite
    return _with_recall(loss, reruns) if loss.verdict == "not_recalled" else loss


def kept_copy(loss: Loss, reruns: Reruns) -> str | None:
    """Names the passage in the window that the target was dropped for repeating."""
    if loss.setting != "selection.drop_duplicates" or not loss.rank:
        return None
    target = reruns.target
    start, end = target.chunks[reruns.trace({}).entering_selection[loss.rank - 1]]
    ours = " ".join(target.text[start:end].split())
    evidence = reruns.result({}).evidence
    for item in sorted(evidence, key=lambda item: item.title != target.record.title):
        if ours in " ".join(item.text.split()):
            return f"That is citation [{item.citation}], from {item.doc_id}."
    return None


def _is_wrongly_blamed(loss: Loss, reruns: Reruns) -> bool:
    if loss.verdict == "compressed_away":
        return reruns.brings_in(NO_BUDGET)
    return loss.verdict in ("demoted", "redundant") and not reruns.brings_in(_UNDONE[loss.setting])


def _bad_rewrite(loss: Loss, reruns: Reruns) -> Loss | None:
    """The rewrite without which it gets past the stage that lost it."""
    is_early = loss.root.missed_shortlist
    for rewrites, undo in _suspects(reruns):
        if reruns.loss(undo, "fusion" if is_early else None).arrived:
            sentence = loss.after(
                f"The query was also searched {listed(map(_described, rewrites))}. Without that, "
                f"it reaches the {'shortlist' if is_early else 'window'}. With that: "
            )
            blamed = Loss("bad_rewrite", "understanding", sentence, setting=next(iter(undo)))
            return replace(blamed, rewrite="; ".join(rewrites), undo=undo, cause=loss)
    return None


def _suspects(reruns: Reruns) -> Iterator[tuple[list[str], Changes]]:
    """Each kind of rewrite and then all together, with the settings that switch them off."""
    rewrites: list[str] = reruns.trace({}).note("understanding", "variants") or []
    for kind, undo in _WITHOUT_REWRITE.items():
        if of_kind := [each for each in rewrites if each.startswith(f"{kind}: ")]:
            yield of_kind, undo
    if rewrites:
        has_llm = reruns.settings.understanding.llm
        yield rewrites, ORIGINAL_WORDS if has_llm else {"understanding.variants": 1}


def _described(rewrite: str) -> str:
    kind, _, words = rewrite.partition(": ")
    return (
        "with the conversation's earlier turns" if kind == "history" else f"as “{words}” ({kind})"
    )


def _with_recall(loss: Loss, reruns: Reruns) -> Loss:
    if not (ranked := reruns.best_recalled()):
        depth = min((found.depth for found in reruns.recall({})), default=0)
        tail = f" No retriever has it among its best {depth:,}, either." if depth else ""
        return replace(loss, sentence=loss.sentence + tail)
    best = ranked[0]
    key, limit = _limit_of(best, reruns)
    setting = retriever_key(best.retriever, key)
    deeper = listed(
        f"{found.retriever}{'' if found.enabled else ' (switched off)'} ranks it {found.rank}"
        for found in ranked
    )
    sentence = f"{loss.sentence} Searched without limits, {deeper}."
    if key == "documents":
        sentence += f" {setting} keeps the search within the best {limit} documents."
    return Loss("not_recalled", best.retriever, sentence, best.rank, setting, limit)


def _limit_of(found: Recall, reruns: Reruns) -> tuple[str, int | None]:
    settings = reruns.settings.retriever(found.retriever)
    if not found.enabled:
        return "enabled", None
    if settings.documents and (found.rank or 0) <= settings.depth:
        return "documents", settings.documents
    return "depth", settings.depth
