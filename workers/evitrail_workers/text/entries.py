"""Finds the entry that describes an option, a setting or a code, as a reference manual lists them.

It reads layout alone: the name opens a line, by itself or among its aliases, and is set off from
its description.
"""

import re
from collections.abc import Iterator

_LONGEST_QUESTION = 200
_MOST_NAMES = 4
_WRAPPING = "\"'`“”‘’*(),;?!"
_NAME = re.compile(
    r"(?:--?|[%$@:./\\])[^\W\d]"  # --dry-run, %H, .gitignore
    r"|.*(?:[^\W\d]{2}[._:]+\w\w|[a-z]{2}[A-Z]|[A-Z]-?\d{3})"  # core.pager, maxAge, ERR-404
)
_LONGEST_HEAD = 200
# A bullet, a row's edge or a heading's mark, and then all up to what sets the description off.
_HEAD = re.compile(
    r"[ \t]*+(?:(?:[-*+•|]|#+) +)?(?P<head>.+?)(?:::?(?:\s|$)|(?P<beside>  |\t| [-–—|] )|$)"
)
_FENCE = re.compile(r"[ \t]*+(?:```|~~~)")
_ALIAS = re.compile(r", | or | / ")
_MARKUP = re.compile(r"[`*\"']")
_ARGUMENT = re.compile(r"(?<!^)[ =\[<(]")
_MOST_ARGUMENTS = 3


def names_in(question: str) -> list[str]:
    """The words of a question that a manual may have an entry for."""
    words = question.split() if len(question) <= _LONGEST_QUESTION else []
    bare = (word.partition("=")[0].rstrip(_WRAPPING + ".:").lstrip(_WRAPPING) for word in words)
    return list(dict.fromkeys(filter(_NAME.match, bare)))[:_MOST_NAMES]


def entry_at(text: str, name: str) -> int | None:
    """Where the first line starts that has this name as its term."""
    # Also as `--[no-]verify` has it.
    stem = name.lower().lstrip("-").removeprefix("no-")
    if stem not in text.lower():
        return None
    at = 0
    is_example = False
    for line in text.splitlines(keepends=True):
        is_example ^= bool(_FENCE.match(line))
        if stem in line.lower() and _folded(name) in map(_folded, _terms(line, is_example)):
            return at + len(line) - len(line.lstrip())
        at += len(line)
    return None


def _terms(line: str, is_example: bool) -> Iterator[str]:
    """In an example, a line is an entry only if it has a description beside it."""
    found = _HEAD.match(line[:_LONGEST_HEAD].rstrip())
    if found is None or (is_example and not found["beside"]):
        return
    aliases = _ALIAS.split(_MARKUP.sub("", found["head"]))
    for alias in aliases if all(map(_is_synopsis, aliases)) else ():
        for spelling in (alias.replace("[no-]", ""), alias.replace("[no-]", "no-")):
            yield _ARGUMENT.split(spelling, maxsplit=1)[0]


def _is_synopsis(alias: str) -> bool:
    """A name with its arguments, such as `-m <message>`, and not the words of a sentence."""
    arguments = alias.split()[1:]
    plain = [word for word in arguments if word.islower() and word[0].isalpha()]
    is_sentence_end = alias.endswith(".") and not alias.endswith("...")
    return len(plain) <= 1 and len(arguments) <= _MOST_ARGUMENTS and not is_sentence_end


def _folded(name: str) -> str:
    """Case matters only in the shortest: `-n` is not `-N`."""
    return name if len(name) == 2 else name.lower()
