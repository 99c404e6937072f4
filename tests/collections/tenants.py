"""Two tenants whose documents share ids and words."""

import time
from pathlib import Path

from tests.support.models import WordEmbedder

OAK = [
    {"id": "rota", "text": "The oak crew works the night shift on Mondays.", "metadata": {"n": 1}},
    {"id": "pay", "text": "The night shift pays a quarter more than the day shift."},
    {"id": "keys", "text": "Acorncup lockers are by the shift office.", "acl": ["staff"]},
]
ELM = [
    {"id": "rota", "text": "The elm crew never works a night shift; ask Zebulon."},
    *({"id": f"memo-{n}", "text": f"Night shift memo {n} about the crew."} for n in range(40)),
]
QUESTION = "who works the night shift"
PATIENT = {"deadline_ms": 60_000, "settings": {"selection.abstain": False}}


class GatedEmbedder(WordEmbedder):
    """A text with the word `gate` or `latch` waits while there is a file of that name."""

    def embed(self, texts):
        for word in ("gate", "latch"):
            while any(word in text for text in texts) and Path(word).exists():
                Path(f"at the {word}").touch()
                time.sleep(0.02)
        return super().embed(texts)


def ask(client, text=QUESTION, **fields):
    result = client.ask(text, **PATIENT | fields)
    assert result.status == "ok", result.error or result.degraded
    return result


def ranking(client):
    """All that a result says of order and scores, down to each retriever's."""
    result = ask(client, principals=["staff"])
    assert result.evidence
    return result.evidence, result.window, result.support, result.revision


def names(backend):
    return [each.name for each in backend.collections()]


def asked(backend):
    return [request.outcome.query.text for request in backend.requests()]
