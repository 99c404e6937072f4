"""Turns a checked query into an envelope, with its settings resolved once for every stage."""

from functools import lru_cache
from typing import Any

import msgspec

from evitrail.envelope import Envelope, Request
from evitrail.overrides import fingerprint, resolve
from evitrail.queries import Query
from evitrail.settings import Settings
from evitrail.topology import Topology


class Admission:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._resolved = lru_cache(maxsize=256)(self._resolve)

    def admit(self, query: Query, key: str, accepted_at: float, **addressing: Any) -> Envelope:
        settings, settings_hash, parts = self._resolved(
            query.profile, msgspec.json.encode(query.settings)
        )
        request = Request(
            key=key,
            id=query.id or key,
            text=query.text,
            principals=query.principals,
            expect=query.expect,
            settings=settings,
            settings_hash=settings_hash,
            budget_tokens=query.budget_tokens or settings.selection.budget_tokens,
            accepted_at=accepted_at,
            deadline_at=accepted_at + query.deadline_ms,
            parts=parts,
            explain=query.explain,
            record=query.record,
            until=query.until,
            **addressing,
        )
        return Envelope(request=request, query=query)

    def _resolve(self, profile: str, changes: bytes) -> tuple[Settings, str, list[str]]:
        topology = self._topology
        settings = resolve(topology, profile, msgspec.json.decode(changes))
        enabled = [name for name in topology.retriever_names if settings.retriever(name).enabled]
        parts = [part for name in enabled for part in topology.parts(name)]
        return settings, fingerprint(settings, topology.models.reranker, topology.models.llm), parts
