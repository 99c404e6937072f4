"""Whether a query is English, and whether a model reads anything else."""

from collections.abc import Callable

import regex

from evitrail_workers.text.stopwords import ENGLISH

# Common in German, French, Spanish, Italian, Portuguese, Dutch, the Nordic languages, Polish or
# Turkish, and rare in English.
_FOREIGN = frozenset(
    regex.findall(
        r"\w+",
        "der das und ist ein eine einer wie wer wo wann warum welche welcher welches welchem wurde "
        "wurden von zu im für den dem des sind nicht auf mit hat gibt ich kann wird nach "
        "le les une est et dans pour qui que quoi quel quelle quels combien où du sont sur je "
        "el los las una qué cuál cuándo cuántos cómo dónde quién por para del se fue es "
        "il gli che di della quale quanti quando è sono cosa "
        "uma não qual quem como onde foi são "
        "het een wat hoe waar wanneer welke niet zijn ik "
        "och är vad hur vem inte hvad hva hvordan ikke "
        "jak jest się czy nie kto gdzie nedir nasıl bir için kaç",
    )
)
_WORD = regex.compile(r"\p{L}+")
# Greek is left out: English science is full of its letters.
_OTHER_SCRIPT = regex.compile(r"[\p{L}--[\p{Latin}\p{Greek}\p{Common}]]|\p{Greek}{3,}", regex.V1)
_ENGLISH_PROBE = "government information understanding environment particularly"
_FOREIGN_PROBE = "Regierung gobierno правительство informations Entwicklung"


def is_english(text: str) -> bool:
    """Keywords with no sign of a language count as English."""
    words = _WORD.findall(text)
    english = sum(word.lower() in ENGLISH for word in words)
    foreign: float = sum(not word.isupper() and word.lower() in _FOREIGN for word in words)
    if not text.isascii():
        foreign += len(_OTHER_SCRIPT.findall(text)) / 4
    return foreign <= english


def reads_only_english(count_tokens: Callable[[str], int]) -> bool:
    """A vocabulary that holds long English words whole, and shatters other languages' words."""
    return count_tokens(_ENGLISH_PROBE) <= 6 and count_tokens(_FOREIGN_PROBE) >= 14
