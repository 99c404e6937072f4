"""Tells "current" and "last" as words of time from their other senses, by how they are used."""

import regex

from evitrail_workers.text.stopwords import ENGLISH

_USE = regex.compile(
    r"(?<definite>(?:\b(?:the|our|my|your|their|his|her|its|we|was)|['’]s) )?"
    r"\b(?<word>current|last)\b(?: (?=(?<noun>\p{L}+)))?",
    regex.IGNORECASE,
)
# Before a place in a text or in a running program, they say where and not when.
_PLACE = regex.compile(
    r"(?:directory|folder|working|user|thread|process|branch|node|line|row|column|page|step|item"
    r"|element|character|digit|word|day|chapter|section)s?"
)


def without_time_uses(question: str) -> str:
    """The question without each "current" or "last" that may ask for the newest."""
    return _USE.sub(lambda use: (use["definite"] or "") if _may_be_time(use) else use[0], question)


def own_word(question: str, passage: str) -> str | None:
    """The question's "current" or "last", if the passage shows it to be a word of the subject.

    As a word of time it stands between "the" and a noun. "The motor's current is 3 A" and
    "a current account" are other uses.
    """
    asked = {_phrase(use) for use in _USE.finditer(question) if _may_be_time(use)}
    words = {word for word, _ in asked}
    for use in _USE.finditer(passage):
        word, noun = _phrase(use)
        is_noun = word == "current" and word in words and not noun
        if is_noun or ((word, noun) in asked and not use["definite"]):
            return word
    return None


def _may_be_time(use: regex.Match[str]) -> bool:
    word, noun = _phrase(use)
    # Otherwise "last" is a verb: "How long do the batteries last outdoors?"
    is_adjective = word == "current" or bool(use["definite"]) or not use.start()
    return is_adjective and bool(noun) and not _PLACE.fullmatch(noun)


def _phrase(use: regex.Match[str]) -> tuple[str, str]:
    """The word, and the one that it qualifies if there is any."""
    noun = (use["noun"] or "").lower()
    return use["word"].lower(), "" if noun in ENGLISH else noun
