"""Candidate generation: runs one retriever, or one shard of it, on each variant of a query."""

from itertools import chain, zip_longest

from evitrail.envelope import Envelope, Request
from evitrail.results import Cut
from evitrail.settings import retriever_key
from evitrail_workers.retrievers.base import Retriever
from evitrail_workers.stages.paging import deepened
from evitrail_workers.stages.stage import Stage, advance, needed
from evitrail_workers.stages.time_search import add_timely


class RetrievalStage(Stage):
    reads = ("plan", "second_hop")

    def __init__(self, retriever: Retriever) -> None:
        self.retriever = retriever
        self.name = retriever.name

    def warm(self, request: Request | None = None) -> None:
        self.retriever.warm(request)

    def run(self, envelope: Envelope) -> Envelope:
        plan = needed(envelope.plan, "understanding")
        variants = (envelope.second_hop or plan).variants
        request = deepened(envelope.request, self.name)
        rankings = list(self.retriever.search(request, plan, variants))
        for number, ranking in enumerate(rankings):
            ranking.variant = number
            ranking.hop = envelope.hop
        if rankings and not envelope.hop:
            add_timely(self.retriever, envelope.request, plan, rankings[0])
        depth = request.settings.retriever(self.name).depth
        is_cut = any(len(ranking.chunk_ids) == depth for ranking in rankings)
        span = self.span(
            envelope,
            len(variants),
            interleaved([ranking.chunk_ids for ranking in rankings]),
            cuts=[Cut("depth", retriever_key(self.name, "depth"), depth)] if is_cut else [],
            **self.retriever.notes(plan, rankings),
        )
        span.shard = self.retriever.shard if self.retriever.shards > 1 else None
        return advance(envelope, span, rankings=[*envelope.rankings, *rankings])


def interleaved(lists: list[list[str]]) -> list[str]:
    """Several rankings as one, by each chunk's best rank."""
    if len(lists) == 1:
        return lists[0]
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*lists)))))
