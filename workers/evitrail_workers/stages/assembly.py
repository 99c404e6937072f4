"""Prints the chosen evidence as one window, with citations."""

from bisect import bisect_right
from collections.abc import Callable

from evitrail.envelope import Chosen, Envelope, Request, Window
from evitrail.results import Evidence
from evitrail_workers.models import load_tokens
from evitrail_workers.stages.layout import arranged, layout_for
from evitrail_workers.stages.stage import Stage, advance, needed


class AssemblyStage(Stage):
    name = "assembly"
    reads = ("chosen",)

    def __init__(self, default_tokenizer: Callable[[], str]) -> None:
        self._default_tokenizer = default_tokenizer

    def warm(self, request: Request | None = None) -> None:
        load_tokens((request and request.settings.selection.tokenizer) or self._default_tokenizer())

    def run(self, envelope: Envelope) -> Envelope:
        settings, chosen = envelope.request.settings.assembly, needed(envelope.chosen, "selection")
        is_page = envelope.request.limit is not None
        shown = _first_that_fit(envelope.request, chosen) if is_page else chosen.evidence
        placed = arranged(shown, settings)
        window = Window("", 0)
        if placed:
            layout = layout_for(settings, chosen.tokenizer)
            window = Window(layout.window(placed), layout.total(placed))
        span = self.span(
            envelope,
            len(placed),
            [item.chunk_ids[0] for item in chosen.evidence],
            order=[item.citation for item in placed],
        )
        return advance(envelope, span, window=window)


def _first_that_fit(request: Request, chosen: Chosen) -> list[Evidence]:
    """Search results are chosen whatever the budget, but the window keeps to it."""
    settings = request.settings.assembly

    def tokens(count: int) -> int:
        return layout_for(settings, chosen.tokenizer).total(
            arranged(chosen.evidence[:count], settings)
        )

    counts = range(1, len(chosen.evidence) + 1)
    return chosen.evidence[: bisect_right(counts, request.budget_tokens, key=tokens)]
