"""Whatever settings are allowed, alone or together, a query is answered in full."""

import math
import random

import pytest
from msgspec import inspect

from evitrail.settings import Settings

WORDS = "red canoe ferry timetable harbour ticket refund winter pilot crane rope tide".split()  # noqa: SIM905


def edges(kind):
    """The ends of a setting's range, and values just inside them."""
    match kind:
        case inspect.BoolType():
            return [True, False]
        case inspect.LiteralType():
            return [value for value in kind.values if value != "llm"]
        case inspect.IntType():
            return [kind.ge, kind.ge + 1, kind.le]
        case inspect.FloatType():
            low = math.nextafter(kind.gt, 1) if kind.ge is None else kind.ge
            high = math.nextafter(kind.lt or math.inf, 0) if kind.le is None else kind.le
            return [low, low + 1e-9, math.nextafter(high, 0), high]
    return []


CHOICES = {
    f"{section.name}.{field.name}": edges(field.type)
    for section in inspect.type_info(Settings).fields
    for field in getattr(section.type, "fields", ())
    if edges(field.type) and field.name not in ("llm", "enabled")
}


@pytest.mark.parametrize("seed", range(3))
def test_settings_at_their_limits_fail_no_stage(trail, seed):
    draw = random.Random(seed)

    def sentence(most):
        return " ".join(draw.choices(WORDS, k=draw.randint(1, most)))

    trail.ingest(
        {"id": str(id), "chunks": [sentence(12) for _ in range(draw.randint(1, 4))]}
        for id in range(15)
    )
    trail.feedback({"query": "red canoe", "doc_id": "3", "useful": True})
    for _ in range(150):
        names = draw.sample(sorted(CHOICES), draw.randint(1, 12))
        settings = {name: draw.choice(CHOICES[name]) for name in names}
        result = trail.ask(sentence(20), settings=settings, deadline_ms=60_000)
        assert result.status == "ok", (settings, result.error, [s.notes for s in result.trace])
        assert result.tokens <= settings.get("selection.budget_tokens", 2_000)
        assert all(0 <= each.relevance <= 1 for each in result.evidence), settings
