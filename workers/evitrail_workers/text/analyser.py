"""Turns text into index terms. One analyser serves the index and the query."""

import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain

import regex
import Stemmer

from evitrail.model_settings import MIXED
from evitrail.overrides import unknown
from evitrail_workers.config.languages import NOT_FOREIGN
from evitrail_workers.text.normal_forms import PLAIN_LETTERS, normal_form
from evitrail_workers.text.stopwords import ENGLISH

# Raise it whenever terms change: snapshots made with another version are rebuilt.
VERSION = 3

# Starts the term for a whole title.
TITLE = "\x01"
IDEOGRAPHIC = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー"
UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{IDEOGRAPHIC}{UNSPACED}]]"
_TOKEN = regex.compile(
    rf"([{IDEOGRAPHIC}]+)|([{UNSPACED}]+)"
    rf"|({_LETTER}+(?:(?:[-_./']+|::){_LETTER}+)*(?:\+\+(?!\p{{L}})|#(?!{_LETTER}))?)",
    regex.V1,
)
_MEMBER = regex.compile(r"(?:(?<!\d)\.|\.(?!\d)|/|::)+")
WORD_PART = regex.compile(
    r"\p{Lu}{2,}s(?!\p{Ll})|\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+|\d+"
)
_LANGUAGE = regex.compile(r"\p{L}{1,3}(?:\+\+|#)")
_DOTTED_NUMBER = regex.compile(r"(?<!\d)\d+(?:\.\d+)+")
_BETWEEN_DIGITS = regex.compile(r"(?<=\d)[-_./:]+(?=\d)")
_SEPARATOR = regex.compile(r"[-_./:']+")
# Accents on Latin and Greek, vowel points in Arabic and Hebrew, and invisible formatting.
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+|[\p{Cf}\ufe00-\ufe0f]+"
)
_TYPOGRAPHY = str.maketrans({"’": "'", "‐": "-", "‑": "-", "−": "-", "\u200b": " "})
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_COMMA_GROUPED = regex.compile(r"(?<![\d.]|\d,)[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3}(?!,?\d)")
_DOT_GROUPED = regex.compile(r"(?<![\d.]|\d,)[1-9]\d{0,2}(?:\.\d{3})+(?!\.?\d)")
_EITHER_GROUPED = regex.compile(f"{_COMMA_GROUPED.pattern}|{_DOT_GROUPED.pattern}")
_GROUPING_SPACE = regex.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_OPTION = regex.compile(r"(?<![^`'\"*(\[|,])(?:--[A-Za-z][A-Za-z\d-]*(?<!-)|-[A-Za-z](?![A-Za-z]))")
_CLUSTER = regex.compile(r"\X")
_QUALIFIER = regex.compile(r"\s*\([^()]*\)\s*$")
_WRAPPING = ',;:()[]?!"%'
_LONGEST_CACHED = 64
_LONGEST_TERM = 256


class Analyser:
    def __init__(self, language: str) -> None:
        if language not in (choices := ["none", MIXED, *Stemmer.algorithms()]):
            raise unknown("corpus.language", language, choices)
        # English is the likeliest part of a mixture, and its stemmer does others little harm.
        language = "english" if language == MIXED else language
        self._stemmer = None if language == "none" else Stemmer.Stemmer(language, 0)
        self.capitalises_nouns = language == "german"
        self._stemming = threading.Lock()
        self._stopwords = ENGLISH if language == "english" else frozenset()
        # Elsewhere umlauts are common, and a second term would count their words twice.
        self._spells_out = language in NOT_FOREIGN
        self._grouped = _COMMA_GROUPED if language in NOT_FOREIGN else _EITHER_GROUPED
        self._cached = lru_cache(maxsize=200_000)(self._word_terms)

    def terms(self, text: str) -> list[str]:
        words = (text if text.isascii() else _GROUPING_SPACE.sub("", text)).split()
        # Text without spaces comes as long "words", which never repeat and would fill the cache.
        short = max(map(len, words), default=0) <= _LONGEST_CACHED
        return list(chain.from_iterable(map(self._cached if short else self._any_terms, words)))

    def _any_terms(self, word: str) -> tuple[str, ...]:
        return self._cached(word) if len(word) <= _LONGEST_CACHED else self._word_terms(word)

    def _word_terms(self, word: str) -> tuple[str, ...]:
        if word.isascii() and word.isalnum():
            is_plain = word.isdigit() or (word.isalpha() and word[1:].islower())
            return tuple(self._kept_stems([word] if is_plain else self._forms(word)))
        # Most new "words" are known ones beside a comma or a bracket.
        bare = word.lstrip(_WRAPPING).rstrip(_WRAPPING + ".")
        if bare != word and bare[:1].isalnum() and bare[-1:].isalnum():
            return self._any_terms(bare)
        terms = self._token_terms(word)
        if self._spells_out and not word.isascii():
            # Müller is also Mueller. The reverse would damage "true" and "queue".
            lowered = normal_form("NFC", word).lower()
            if (spelt_out := lowered.translate(_SPELT_OUT)) != lowered:
                known = {*terms, *self._token_terms(lowered)}
                terms += [term for term in self._token_terms(spelt_out) if term not in known]
        # As written, since `-n` is not `-N`, and `--all` is no stop word.
        options = _OPTION.findall(word.replace("--[no-]", "--")) if "-" in word else []
        return (*terms, *(option[:_LONGEST_TERM] for option in options))

    def _token_terms(self, word: str) -> list[str]:
        terms: list[str] = []
        plain = normalise(word)
        if "," in plain or "." in plain:
            plain = self._grouped.sub(_ungrouped, plain)
        for ideographs, unspaced, token in _TOKEN.findall(plain):
            if ideographs:
                terms += (*ideographs, *_grams(list(ideographs), 2))
            elif unspaced:
                clusters = _CLUSTER.findall(unspaced)
                terms += (*_grams(clusters, 2), *_grams(clusters, 3)) if clusters[1:] else clusters
            else:
                terms += self._kept_stems(self._forms(token))
        return terms

    def _forms(self, token: str) -> list[str]:
        """A token whole and in parts: `api.getUserId` is also `getUserId`, `get` and `Id`."""
        token = token.removesuffix("'s")
        if token.lower() in self._stopwords:
            return [token]
        if token.isalnum():
            return _distinct([token, *WORD_PART.findall(token)])
        if _LANGUAGE.fullmatch(token):
            return [token]
        members = _MEMBER.split(token)
        if _LANGUAGE.fullmatch(members[-1]):
            return [members[-1], *self._forms(token.removesuffix(members[-1]).rstrip("./:"))]
        token = token.rstrip("+#")
        wholes = [token]
        if len(members) > 1 or "." in token:
            wholes += (*_MEMBER.split(token), *_DOTTED_NUMBER.findall(token))
        pieces = (*_SEPARATOR.split(token), *WORD_PART.findall(token))
        return _distinct([*map(_joined, wholes), *pieces])

    def _kept_stems(self, forms: list[str]) -> list[str]:
        # In capitals, a stop word is an acronym: IT, US, WHO.
        words = [
            form.casefold()[:_LONGEST_TERM]
            for form in forms
            if form.lower() not in self._stopwords or (form.isupper() and len(form) > 1)
        ]
        return self.stems(words)

    def stems(self, words: list[str]) -> list[str]:
        """One for each lower-case word. It leaves the cache of terms alone."""
        if self._stemmer is None:
            return words
        with self._stemming:
            return self._stemmer.stemWords(words)


@cache
def analyser_for(language: str) -> Analyser:
    return Analyser(language)


def normalise(text: str) -> str:
    if text.isascii():
        return text
    decomposed = normal_form("NFKD", text.translate(_TYPOGRAPHY))
    return normal_form("NFC", _OPTIONAL_MARKS.sub("", decomposed)).translate(PLAIN_LETTERS)


def name_term(title: str) -> str:
    """One term for a whole title, so that a name in a text can look its document up."""
    words = regex.findall(r"\w+", normalise(_QUALIFIER.sub("", title[:_LONGEST_TERM])).casefold())
    return TITLE + " ".join(words)


def _ungrouped(number: regex.Match[str]) -> str:
    """`2,500` is `2500`. One that may be a list or an address, such as `80,443`, is both."""
    digits = number[0].replace(",", "").replace(".", "")
    is_amount = digits.endswith("0") or len(digits) % 3 == 1
    return digits if is_amount else f"{number[0]} {digits}"


def _distinct(forms: list[str]) -> list[str]:
    return list({form.lower(): form for form in forms if form}.values())


def _joined(token: str) -> str:
    """`ERR-404`, `err_404` and `ERR404` are one term, but `v1.2.3` is not `v12.3`."""
    return _SEPARATOR.sub("", _BETWEEN_DIGITS.sub("·", token))


def _grams(units: list[str], size: int) -> Iterator[str]:
    return map("".join, zip(*(units[at:] for at in range(size)), strict=False))
