"""Other ways to ask a set's questions, which should find the same answers."""

import random
import re
import string

# Model-written.
CHAT_MESSAGES = (
    "Hi there! {} Thanks in advance.",
    "Good afternoon. Sorry for the basic question. {} Any pointers would be great.",
    "{}\n\nPlease answer in two sentences and cite your sources.",
    "I'm preparing a talk for next week and got stuck. {}",
    "hey, quick one: {} thx",
)


def name_first(text):
    name, question = _name_and_question(text)
    return f"In {name}, {question[0].lower()}{question[1:]}?"


def name_in_the_middle(text):
    name, question = _name_and_question(text)
    verb, subject, rest = question.partition(" the document ")
    return f"{verb} {name} {rest}?" if subject else f"Tell me, going by {name}: {question}?"


def name_last(text):
    name, question = _name_and_question(text)
    return f"{question} according to {name}".lower()


def with_typos(text):
    """One slip in each of the two longest words, at any place, and the same on every run."""
    chance = random.Random(text)
    words = sorted(dict.fromkeys(re.findall(r"[A-Za-z]{4,}", text)), key=len, reverse=True)
    for word in words[:2]:
        text = text.replace(word, _mistyped(word, chance), 1)
    return text


def in_a_chat_message(text):
    return random.Random(text).choice(CHAT_MESSAGES).format(text)


def _name_and_question(text):
    """ContractNLI asks "Consider NAME; QUESTION?"."""
    name, _, question = text.removeprefix("Consider ").partition("; ")
    return name, question.rstrip("?")


def _mistyped(word, chance):
    at = chance.randrange(len(word) - 1)
    letter = chance.choice(string.ascii_lowercase)
    swapped = word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    dropped = word[:at] + word[at + 1 :]
    added = word[: at + 1] + letter + word[at + 1 :]
    replaced = word[:at] + letter + word[at + 1 :]
    return chance.choice([slip for slip in (swapped, dropped, added, replaced) if slip != word])
