"""Finds what a chat message asks, without the words around it, which dilute a search."""

import re

from evitrail.envelope import Variant
from evitrail_workers.stages.rewrites import is_whole_question, refers_back
from evitrail_workers.text.sentences import sentence_spans
from evitrail_workers.text.small_talk import is_small_talk
from evitrail_workers.text.stopwords import ENGLISH

_COURTESY = re.compile(
    r"(?:i )?hope (?:you|all|this|that)\b|sorry (?:to|for|if)\b|(?:many )?thanks\b|thank you\b"
    r"|any (?:help|ideas?|advice|pointers)\b|(?:best|kind) (?:regards|wishes)\b"
    r"|(?:best|regards|cheers),\s*+\w*+\.?$"
    r"|(?:hi|hello|hey|dear)(?: \w++){0,2}[,.!]*+$|(?:can|could) you help(?: me)?[?.]*+$",
    re.IGNORECASE,
)
# Said to the application's LLM, about the form of its answer.
_INSTRUCTION = re.compile(
    r"(?:please )?(?:(?:answer|respond|reply) (?:in|with|as|briefly|only|using|concisely)\b"
    r"|cite\b|be (?:brief|concise|specific|precise)\b|keep (?:it|your answer|the answer)\b"
    r"|(?:use|in) bullet points\b|think step by step\b|explain (?:it )?(?:like|simply|briefly)\b)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"(?:(?:hi|hello|hey)(?: there| all| team)?[,!]\s*+)?"
    r"(?:(?:i have a |a |one )?(?:quick |short )?(?:question|one)[:,] ++)?"
    r"(?:(?:(?:can|could|would) you (?:please )?|please )(?:tell me|let me know)"
    r"(?: about| the following)?[:,]? ++"
    r"|i (?:was wondering|would like to know|want to know),? ++)?",
    re.IGNORECASE,
)
_LONGEST_FORMULA = 12
_SHOUTED_STOPWORDS = 2


def gists(text: str) -> list[Variant]:
    """Its plain wording, and then its questions alone, where those differ from the text."""
    text = text.strip()
    stopwords = sum(word in ENGLISH for word in text.lower().split())
    spoken = text.capitalize() if text.isupper() and stopwords >= _SHOUTED_STOPWORDS else text
    sentences = [spoken[start:end] for start, end in sentence_spans(spoken)]
    kept = [_LEAD_IN.sub("", each, count=1) for each in _without_asides(sentences)]
    plain = "".join(kept).strip()
    asked = "".join(filter(is_whole_question, kept)).strip()
    variants = [Variant(plain, "plain", 3.0)] if plain and plain != text else []
    if asked and asked != plain:
        # It weighs little, since what goes before a question may narrow it.
        variants.append(Variant(asked, "question", 0.5))
    return variants


def _without_asides(sentences: list[str]) -> list[str]:
    """In "Thanks for the refund. When does it arrive?", the courtesy holds the subject."""
    kept: list[str] = []
    is_referred_to = False
    for sentence in reversed(sentences):
        is_spare = _is_formula(sentence.strip()) and not is_referred_to
        if not is_spare and not is_small_talk(sentence):
            kept.append(sentence)
            is_referred_to = is_referred_to or refers_back(sentence)
    return kept[::-1]


def _is_formula(sentence: str) -> bool:
    goes_on_to_ask = sentence.endswith("?") and "," in sentence
    is_short = len(sentence.split()) <= _LONGEST_FORMULA
    opens_so = _COURTESY.match(sentence) or _INSTRUCTION.match(sentence)
    return bool(opens_so) and is_short and not goes_on_to_ask
