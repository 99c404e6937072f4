"""Other ways to put a query. Each is deterministic, and gives nothing when it can't help."""

import re
from collections.abc import Mapping, Sequence

from evitrail.envelope import Variant
from evitrail.queries import Turn
from evitrail_workers.text.sentences import sentence_spans
from evitrail_workers.text.stopwords import ENGLISH

_AUXILIARY = r"(?:is|are|was|were|do|does|did|can|could|should|will|would|has|have|must)"
_ASKING = r"(?:what|which|who|whom|whose|when|where|why|how)"
_OPENS_QUESTION = re.compile(rf"(?:\w++ )?{_ASKING}\b|{_AUXILIARY}\b", re.IGNORECASE)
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
_REFERS_BACK = re.compile(
    r"\b(?:it|its|they|them|their|this|that|these|those|he|she|his|her|him|there|here)\b",
    re.IGNORECASE,
)
_FEW_WORDS = 3
_LONGEST_TURN = 1_000
_TURN_WORD_WEIGHT = 0.15
PASSAGE_WORDS = 60


def with_history(text: str, history: Sequence[Turn]) -> list[Variant]:
    """Adds a little of the last exchange. More of it would only find the last answer again."""
    latest = {turn.role: turn.text[:_LONGEST_TURN] for turn in history if turn.text.strip()}
    context = [
        (latest[role], _TURN_WORD_WEIGHT) for role in ("assistant", "user") if role in latest
    ]
    return (
        [Variant(text, "history", 1.0 if is_follow_up(text) else 0.25, context)] if context else []
    )


def is_follow_up(text: str) -> bool:
    """Whether a question leans on the turns before it: it refers back, or says very little."""
    subject_words = {word for word in re.findall(r"[\w']+", text.lower()) if word not in ENGLISH}
    return len(subject_words) <= _FEW_WORDS or bool(_REFERS_BACK.search(text))


def is_whole_question(sentence: str) -> bool:
    """Whether it asks by itself, unlike "Who pays?" and the end of "Who won Roe v. Wade?"."""
    is_asked = bool(_OPENS_QUESTION.match(sentence)) and sentence.rstrip().endswith("?")
    return is_asked and not is_follow_up(sentence)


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
    parts = [
        part
        for part in _SECOND_QUESTION.split(" ".join(text.split()), maxsplit=1)
        if len(part.split()) >= 3
    ]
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
