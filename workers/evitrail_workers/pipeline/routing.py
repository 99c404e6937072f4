"""The path of a request through the stages, and the time by which each step must be done."""

from typing import NamedTuple

from evitrail.envelope import Envelope, Request

LATE = "it did not answer in time"
_ORDER = ("understanding", "retrieval", "fusion", "rerank", "selection", "assembly")
_ESSENTIAL = ("understanding", "fusion", "selection", "assembly")


class RouteStep(NamedTuple):
    """Parts that run side by side. When several do, the last one to finish releases the next."""

    parts: list[str]
    due_at: float


def first_step(request: Request) -> RouteStep:
    return RouteStep(["understanding"], request.deadline_at)


def next_step(done: str, envelope: Envelope) -> RouteStep | None:
    """The step after the part `done`, or None at the end."""
    request = envelope.request
    if done == "fusion" and envelope.shortlist is None:
        return RouteStep(request.parts, due_at("retrieval", request))
    # The retrievers' lists meet at fusion, so a request that stops after one goes that far.
    until = request.until or "assembly"
    last = _ORDER.index("fusion" if is_retriever(until) else until)
    at = _ORDER.index("retrieval" if is_retriever(done) else done)
    for name in _ORDER[at + 1 : last + 1]:
        if name == "retrieval":
            return RouteStep(request.parts, due_at(name, request))
        if name != "rerank" or request.settings.rerank.enabled:
            return RouteStep([name], due_at(name, request))
    return None


def due_at(part: str, request: Request) -> float:
    """An optional part is given up on early enough for the rest to finish by the deadline."""
    if not is_optional(part):
        return request.deadline_at
    allowed = request.deadline_at - request.accepted_at
    reserve = min(max(60.0, 0.1 * allowed), allowed / 4, 1_000.0)
    return request.deadline_at - (reserve if part == "rerank" else 2 * reserve)


def is_reranked(request: Request) -> bool:
    return request.settings.rerank.enabled and request.until in (None, *_ORDER[-3:])


def is_optional(part: str) -> bool:
    """Whether a result without this part is still a result, marked degraded."""
    return part not in _ESSENTIAL


def is_retriever(part: str) -> bool:
    return is_optional(part) and part != "rerank"
