"""Documents whose rankings are known, and a reranker that can be made to fail."""

from tests.support.models import OverlapReranker

MARKUP = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script><!--<b>"
# Each is two UTF-16 units, and one code point.
ASTRAL = "🚲" * 40
KAYAK_RULE = "Kayaks 🛶 need a paddle licence."
CANAL_RULE = "Barges wait at the lower lock until the keeper waves them on."

FERRIES = [
    {
        "id": f"ferry-{n}",
        "title": f"Ferry {n}",
        "text": f"ferry {'deck ' * n}route{n}",
        "site": "south",
    }
    for n in range(1, 10)
]
HARBOUR = {
    "id": "harbour/rules.md",
    "title": "Harbour rules",
    "source": "https://example.com/rules",
    "chunks": [f"Bicycles {ASTRAL} stay ashore.", KAYAK_RULE, f"{CANAL_RULE} Kayaks go first."],
}
MARKED_UP = {
    "id": f"id {MARKUP}",
    "title": f"title {MARKUP}",
    "source": "javascript:window.ran=1",
    "text": f"gondola {MARKUP}",
    "note": MARKUP,
}
TIDES = {"id": "tides", "chunks": ["\n".join(f"tide table row {n}" for n in range(12))]}
DOCUMENTS = [*FERRIES, HARBOUR, MARKED_UP, TIDES]


class FickleReranker(OverlapReranker):
    def score(self, pairs):
        if "gremlin" in pairs[0][0]:
            raise ConnectionError("the gremlin ate it")
        return super().score(pairs)
