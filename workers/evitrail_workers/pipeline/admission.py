"""Turns a checked query into an envelope, with its settings resolved once for every stage."""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from evitrail.envelope import Envelope, Request
from evitrail.errors import Unavailable
from evitrail.overrides import fingerprint, resolve
from evitrail.queries import Query
from evitrail.retrievers import SUPPLEMENTARY
from evitrail.settings import Settings
from evitrail.topology import Topology
from evitrail_workers.stages.retrieval import RetrievalStage
from evitrail_workers.stages.stage import Stage


class Admission:
    def __init__(
        self, topology: Topology, is_wanted: Callable[[str], bool] = lambda part: True
    ) -> None:
        """`is_wanted` says whether a request should go to a supplementary retriever now."""
        self._is_wanted = is_wanted
        self._topology = topology
        self._resolved = lru_cache(maxsize=256)(self._resolve)

    def wanting(self, is_wanted: Callable[[str], bool]) -> "Admission":
        """For another collection. The settings that were resolved are shared."""
        other = copy.copy(self)
        other._is_wanted = is_wanted
        return other

    def admit(self, query: Query, key: str, accepted_at: float, **addressing: Any) -> Envelope:
        settings, settings_hash, parts = self._resolved(
            query.profile, msgspec.json.encode(query.settings)
        )
        request = Request(
            key=key,
            id=query.id or key,
            text=query.text,
            principals=query.principals,
            caller=query.caller,
            expect=query.expect,
            settings=settings,
            settings_hash=settings_hash,
            budget_tokens=query.budget_tokens or settings.selection.budget_tokens,
            accepted_at=accepted_at,
            deadline_at=accepted_at + query.deadline_ms,
            parts=[part for part in parts if part not in SUPPLEMENTARY or self._is_wanted(part)],
            explain=query.explain,
            record=query.record,
            until=query.until,
            limit=query.limit,
            offset=query.offset,
            **addressing,
        )
        return Envelope(request=request, query=query)

    def _resolve(self, profile: str, changes: bytes) -> tuple[Settings, str, list[str]]:
        topology = self._topology
        settings = resolve(topology, profile, msgspec.json.decode(changes))
        names = (*topology.retriever_names, *SUPPLEMENTARY)
        enabled = [name for name in names if settings.retriever(name).enabled]
        parts = [part for name in enabled for part in topology.parts(name)]
        return settings, fingerprint(settings, topology.models.reranker, topology.models.llm), parts


def has_work(stage: Stage) -> bool:
    """Whether a supplementary retriever has anything to add. Without a store, fusion fails too."""
    try:
        return not (isinstance(stage, RetrievalStage) and stage.retriever.is_idle())
    except Unavailable:
        return False
