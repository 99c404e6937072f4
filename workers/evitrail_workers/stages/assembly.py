"""Prints the chosen evidence as one window, with citations."""

from collections.abc import Callable

from evitrail.envelope import Envelope, Request, Window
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
        placed = arranged(chosen.evidence, settings)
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
