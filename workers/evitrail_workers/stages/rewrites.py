"""Other ways to put a query. Each is deterministic, and gives nothing when it can't help."""

import re
from collections.abc import Mapping, Sequence

from evitrail.envelope import Variant
from evitrail.queries import Turn
from evitrail_workers.text.sentences import sentence_spans

_AUXILIARY = r"(?:is|are|was|were|do|does|did|can|could|should|will|would|has|have|must)"
_ASKING = r"(?:what|which|who|whom|whose|when|where|why|how)"
_SECOND_QUESTION = re.compile(
    rf"(?<=\?)\s+|\s*;\s+|,?\s+(?:and also|and|also|plus)\s+"
    rf"(?={_ASKING}\b|{_AUXILIARY} (?:i|we|it|there)\b)",
    re.IGNORECASE,
)
_STATEMENTS = [
    (re.compile(pattern, re.IGNORECASE), template)
    for pattern, template in (
        (r"how (?:do|can|should) (?:i|we|you) (.+)", r"To \1,"),
        (r"(?:what|who) (is|are|was|were) (.+)", r"\2 \1"),
        (r"why (?:do|does|did) (.+)", r"\1 because"),
        (r"why (is|are|was|were) (.+)", r"\2 \1 because"),
        (r"(?:when|where) (is|are|was|were) (.+)", r"\2 \1 in"),
        (rf"(?:{_ASKING} )?(?:do|does|did) (.+)", r"\1"),
    )
]
# The weights of the latest earlier turns of each role, newest first.
_TURN_WEIGHTS = {"user": (0.3, 0.15), "assistant": (0.3,)}
_LONGEST_TURN = 1_000
PASSAGE_WORDS = 60


def with_history(text: str, history: Sequence[Turn]) -> list[Variant]:
    """A follow-up is searched with a little of the turns before it, never drowned by them."""
    context = []
    for role, weights in _TURN_WEIGHTS.items():
        turns = [turn.text for turn in reversed(history) if turn.role == role and turn.text.strip()]
        context += [
            (turn[:_LONGEST_TURN], weight) for turn, weight in zip(turns, weights, strict=False)
        ]
    return [Variant(text, "history", 4.0, context)] if context else []


def with_synonyms(text: str, synonyms: Mapping[str, list[str]]) -> list[Variant]:
    """The map works both ways: an abbreviation finds its phrase, and the phrase finds it."""
    groups = [[phrase, *others] for phrase, others in synonyms.items()]
    added = [
        phrase
        for group in groups
        if any(mentions(text, phrase) for phrase in group)
        for phrase in group
        if not mentions(text, phrase)
    ]
    return [Variant(" ".join([text, *dict.fromkeys(added)]), "synonyms", 2.0)] if added else []


def split_compound(text: str) -> list[Variant]:
    parts = [part for part in _SECOND_QUESTION.split(text, maxsplit=1) if len(part.split()) >= 3]
    return [Variant(part, "part", 0.5) for part in parts] if len(parts) == 2 else []


def split_passage(text: str) -> list[Variant]:
    """A pasted ticket's point is usually at its start or its end, and the middle dilutes it."""
    spans = sentence_spans(text)
    if len(spans) < 3:
        return []
    third = len(spans) // 3
    ends = (text[: spans[third - 1][1]], text[spans[-third][0] :])
    return [Variant(end.strip(), "part", 0.35) for end in ends if end.strip()]


def restated(text: str) -> list[Variant]:
    """The question as the start of the statement that a document would hold."""
    question = text.strip().rstrip("?").strip()
    for pattern, template in _STATEMENTS:
        if found := pattern.fullmatch(question):
            return [Variant(found.expand(template), "statement", 0.5)]
    return []


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase stands whole in the text: ERR-40 is not in ERR-404, nor v1.2 in v1.2.3."""
    text, phrase = text.lower(), phrase.lower()
    return phrase in text and bool(re.search(rf"(?<!\w){re.escape(phrase)}(?!\w|[.-]\d)", text))
