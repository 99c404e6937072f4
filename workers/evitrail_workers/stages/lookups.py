"""What a question reaches by a key rather than by likeness: a name, a code, a date or a vote.

Such a passage may be far from the question in meaning, and still be what was asked for.
"""

import regex

from evitrail.envelope import Envelope, Passage
from evitrail.retrievers import SEARCHING
from evitrail_workers.stages.rewrites import mentions
from evitrail_workers.stages.stage import needed
from evitrail_workers.text.stopwords import ENGLISH

# A vote counts for one of this many first passages.
_LEADING = 3
# The "(film)" of "Heat (film)".
_QUALIFIER = regex.compile(r" \([^()]{1,60}\)$")
_SEPARATORS = regex.compile(r"[-_]+")
# Too long to be one of the acronyms that any subject has.
_CAPITALS = regex.compile(r"\b[A-Z]{5,}\b")
# In a table's row, a capitalised first cell, or a capitalised later one of several words.
_ROW_NAME = regex.compile(
    r"^\| ?(\p{Lu}[^|\n]{2,60}?) ?\||(?<=\| ?)(\p{Lu}[^|\s]{0,30} [^|\n]{1,40}?) ?\|",
    regex.MULTILINE,
)
_FULL_NAME = regex.compile(r"\b\p{Lu}\w{1,30}+ (?:\p{Lu}\w{1,30}+|\d\w{0,30}+)\b")
# The two words of a full name are at least half of so many terms.
_ABOUT_A_NAME = 4


def is_looked_up(envelope: Envelope, terms: set[str]) -> bool:
    """Whether a key leads to any passage of the shortlist. `terms` are the question's."""
    passages = needed(envelope.shortlist, "fusion").passages
    when = needed(envelope.plan, "understanding").when
    # Something is the newest whatever is asked, so "latest" is a key only if it says nearly all.
    is_time_a_key = when is not None and (bool(when.periods) or len(terms) <= 1)
    votes = (hit for passage in passages[:_LEADING] for hit in passage.found_by)
    return (
        any(hit.retriever not in SEARCHING for hit in votes)
        or (is_time_a_key and any(passage.timely for passage in passages))
        or names_what_is_stored(envelope)
        or any(_names_an_entry(envelope.request.text, terms, passage) for passage in passages)
    )


def names_what_is_stored(envelope: Envelope) -> bool:
    """Whether the question names an identifier, a title or a file that was found."""
    question = envelope.request.text
    identifiers = needed(envelope.plan, "understanding").identifiers
    capitals = [] if question.isupper() else _CAPITALS.findall(question)[:_LEADING]

    def is_named(passage: Passage) -> bool:
        text = "\n".join((passage.doc_id, passage.title, *passage.headings, passage.text))
        has_one = any(mentions(text, word) for word in (*identifiers, *capitals))
        return has_one or is_named_in(question, passage)

    return any(map(is_named, needed(envelope.shortlist, "fusion").passages))


def _names_an_entry(question: str, terms: set[str], passage: Passage) -> bool:
    """One row, item or mention among many hardly moves its chunk's vector."""
    names = [found[1] or found[2] for found in _ROW_NAME.finditer(passage.text)]
    if len(terms) <= _ABOUT_A_NAME:
        names += _FULL_NAME.findall(passage.text, overlapped=True)
    proper = (name for name in names if name.lower().partition(" ")[0] not in ENGLISH)
    return any(mentions(question, name) for name in proper)


def is_named_in(text: str, passage: Passage) -> bool:
    """Whether a text has the title or the file name of a passage's document."""
    title = _QUALIFIER.sub("", passage.title)
    files = {path.rpartition("/")[2] for path in (passage.doc_id, passage.source)}
    spelt_out = {_SEPARATORS.sub(" ", file.rpartition(".")[0]) for file in files}
    # A file called index.md or notes.txt is not named by that one word.
    names = [title, *(file for file in files if "." in file)]
    names += [words for words in spelt_out if " " in words]
    return any(name and name.lower() not in ENGLISH and mentions(text, name) for name in names)
