"""What a document is called: its title, path, tags and aliases, and the names that it opens with.

They are indexed as marked terms on its first chunk, so they follow deltas and permissions as any
other term does.
"""

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

import regex

from evitrail_workers.store.records import Record
from evitrail_workers.text.analyser import Analyser

# A word of any of a document's names.
LABEL = "\x02"
# A word or a whole name that can single a document out.
ANCHOR = "\x03"
LONGEST_NAME_WORDS = 6

# A document of fewer chunks has no passage to choose, and its title is searched with its text.
_LONG_DOCUMENT = 3
_OPENING_CHARACTERS = 600
_LONGEST_LABEL = 200
_MOST_TAGS = 100
_TAG_FIELDS = ("tags", "tag", "aliases", "alias", "keywords")
# A path, a file's name or a slug. Any other id is a serial number or a hash.
_READABLE_ID = regex.compile(r"[/\\]|\.\p{L}[\p{L}\d]{0,7}$|^\D*+$")
_SEPARATORS = regex.compile(r"[/\\]+")
_EXTENSION = regex.compile(r"\.\p{L}[\p{L}\d]{0,7}$")
# An address or a path has a name in lower case too.
_ADDRESS = regex.compile(r"[a-z\d][@/_.][a-z\d]")
_WORD = regex.compile(r"[\p{L}\p{M}\d]+")
_CAPITALISED = regex.compile(r"(?<![\p{L}\p{M}\d])\p{Lu}[\p{L}\p{M}\d]*+")
# Where every noun has a capital, it takes two in a row within a sentence: "mit Müller GmbH".
_CAPITALISED_RUN = regex.compile(
    rf"(?<=[\p{{Ll}},] ){_CAPITALISED.pattern}(?: {_CAPITALISED.pattern})+"
)


def labels_of(record: Record) -> list[str]:
    """The folders, file name, tags and aliases: the names that no chunk holds."""
    labels = []
    if _READABLE_ID.search(record.id):
        labels += _path_parts(record.id)
    if record.source:
        labels += _path_parts(record.source)
    for field, value in record.metadata.items():
        if field.lower() in _TAG_FIELDS:
            tags = value if isinstance(value, list) else str(value or "").split(",")
            labels += [tag for tag in tags[:_MOST_TAGS] if isinstance(tag, str)]
    return list(dict.fromkeys(label[:_LONGEST_LABEL] for label in labels))


def marked_terms(
    title: str, labels: Sequence[str], texts: Sequence[str], analyser: Analyser
) -> list[str]:
    """The terms by which a query can name a document whose chunks hold `texts`."""
    title = unquote(title[:_LONGEST_LABEL])
    is_long = len(texts) >= _LONG_DOCUMENT
    if not labels and not is_long:
        return []
    names = [*labels, title] if is_long else labels
    opening = texts[0][:_OPENING_CHARACTERS].strip()
    proper = _CAPITALISED_RUN if analyser.capitalises_nouns else _CAPITALISED
    capitalised = proper.findall(opening) if is_long else []
    anchors = _terms([*names, *capitalised], analyser) - _ordinary_terms(texts, analyser)
    anchors.update(_whole_names(names, analyser))
    words = _terms([*labels, title], analyser)
    return [*(LABEL + term for term in words), *(ANCHOR + term for term in anchors)]


def whole_name(terms: Iterable[str]) -> str:
    return " ".join(terms)


def _path_parts(path: str) -> list[str]:
    """Without an address's host, which a whole site shares, or its query and anchor."""
    _, is_address, rest = path.partition("://")
    if is_address:
        path = rest.partition("/")[2].partition("?")[0]
    return [part for part in _SEPARATORS.split(unquote(path.partition("#")[0])) if part]


def _terms(texts: Iterable[str], analyser: Analyser) -> set[str]:
    return set(analyser.terms(" ".join(texts)))


def _ordinary_terms(texts: Sequence[str], analyser: Analyser) -> set[str]:
    """What a document writes in lower case is its subject, and not its name."""
    words = {word for text in texts for word in text.split()}
    plain = (word for word in words if word == word.lower() and not _ADDRESS.search(word))
    return _terms(plain, analyser)


def _whole_names(names: Iterable[str], analyser: Analyser) -> Iterator[str]:
    """Several ordinary words are a name when all are given: "travel policy"."""
    for name in names:
        words = _WORD.findall(_EXTENSION.sub("", name))
        terms = [term for word in words for term in analyser.terms(word.lower())[:1]]
        if 2 <= len(terms) <= LONGEST_NAME_WORDS:
            yield whole_name(terms)
