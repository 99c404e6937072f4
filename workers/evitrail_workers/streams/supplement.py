"""Runs a supplementary retriever, and tells the other workers whether it has anything to add."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from evitrail.errors import EvitrailError, Unavailable
from evitrail.streams import Beat
from evitrail_workers.pipeline.admission import has_work
from evitrail_workers.stages.per_collection import PerCollection
from evitrail_workers.stages.retrieval import RetrievalStage
from evitrail_workers.streams.stage_consumer import StageConsumer

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2.0


class SupplementConsumer(StageConsumer):
    """Only the default collection is watched. Once there are others, every request comes here."""

    _stage: PerCollection
    _is_wanted = False

    def warm(self) -> None:
        super().warm()
        self._is_wanted = has_work(self._stage.default) or self._has_collections()

    def describe(self, beat: Beat) -> None:
        super().describe(beat)
        beat.is_wanted = self._is_wanted

    def follow_store(self, beat_now: Callable[[], None]) -> None:
        """Runs on a thread of its own, which leaves a query little or nothing to catch up on."""
        stage = self._stage.default
        while isinstance(stage, RetrievalStage) and not self.is_stopping:
            try:
                if (has_work(stage) or self._has_collections()) != self._is_wanted:
                    # A backlog, as after an import, must not keep requests waiting.
                    stage.retriever.settle()
                    self._is_wanted = not self._is_wanted
                    beat_now()
                stage.warm()
                time.sleep(_POLL_SECONDS)
            except Exception as error:
                is_bug = not isinstance(error, EvitrailError | OSError)
                log.warning("%s can't follow the store: %s", self.part, error, exc_info=is_bug)
                time.sleep(_RETRY_SECONDS)

    def _has_collections(self) -> bool:
        with suppress(Unavailable):
            return self._stage.resources.collections.registry.has_any()
        return False
