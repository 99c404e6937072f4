"""Finds what a chat message asks, without the words around it, which dilute a search."""

import re

from evitrail.envelope import Variant
from evitrail_workers.stages.rewrites import is_whole_question
from evitrail_workers.text.sentences import sentence_spans
from evitrail_workers.text.small_talk import is_small_talk
from evitrail_workers.text.stopwords import ENGLISH

_COURTESY = re.compile(
    r"(?:i )?hope (?:you|all|this|that)\b|sorry (?:to|for|if)\b|(?:many )?thanks\b|thank you\b"
    r"|any (?:help|ideas?|advice|pointers)\b|(?:best|kind) (?:regards|wishes)\b"
    r"|(?:hi|hello|hey|dear)\b|(?:can|could) you help\b",
    re.IGNORECASE,
)
_ADDRESS = re.compile(
    r"(?i:hi|hello|hey|dear|(?:best|cheers|thanks|(?:best |kind )?regards),)"
    r"\s*+(?:[A-Z][a-z]++)?[,.!]*+"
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
_FORMULAS = (
    "hi hello hey dear team everyone folks hope well good day fine sorry bother ask asking basic "
    "silly obvious question trouble many thanks thank advance much lot time help idea ideas advice "
    "pointers appreciated great welcome best kind regards wishes could would please answer respond "
    "reply one two three sentence sentences paragraph words short brief briefly concise concisely "
    "specific precise cite source sources keep use using bullet points think step explain simply "
    "plain english context provided"
)
_FORMULA_WORDS = ENGLISH.union(_FORMULAS.split())
_WORD = re.compile(r"\w{2,}")
_SHOUTED_STOPWORDS = 2


def gists(text: str) -> list[Variant]:
    """Its plain wording, and then its questions alone, where those differ from the text."""
    text = text.strip()
    stopwords = sum(word in ENGLISH for word in text.lower().split())
    spoken = text.capitalize() if text.isupper() and stopwords >= _SHOUTED_STOPWORDS else text
    sentences = [spoken[start:end] for start, end in sentence_spans(spoken)]
    kept = [_LEAD_IN.sub("", each, count=1) for each in sentences if not _is_aside(each.strip())]
    plain = "".join(kept).strip()
    asked = "".join(filter(is_whole_question, kept)).strip()
    variants = [Variant(plain, "plain", 3.0)] if plain and plain != text else []
    if asked and asked != plain:
        # It weighs little, since what goes before a question may narrow it.
        variants.append(Variant(asked, "question", 0.5))
    return variants


def _is_aside(sentence: str) -> bool:
    """One other word may be the subject: "Sorry to say the bike was stolen. Who pays?"."""
    opens_so = _COURTESY.match(sentence) or _INSTRUCTION.match(sentence)
    is_formula = opens_so and _FORMULA_WORDS.issuperset(_WORD.findall(sentence.lower()))
    return bool(is_formula or _ADDRESS.fullmatch(sentence)) or is_small_talk(sentence)
