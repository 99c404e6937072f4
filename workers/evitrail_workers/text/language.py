"""Whether a query is English, and whether a model reads anything else."""

from collections.abc import Callable

import regex

from evitrail.envelope import Plan, Request, Shortlist
from evitrail_workers.config.languages import NOT_FOREIGN
from evitrail_workers.text.stopwords import ENGLISH

# Common in German, French, Spanish, Italian, Portuguese, Dutch, the Nordic languages, Polish or
# Turkish, and rare in English outside names.
_FOREIGN_QUESTIONS = frozenset(
    regex.findall(
        r"\w+",
        "wie wer wen wem wo wann warum welche welcher welches welchem welchen woher wofür wodurch "
        "quoi quel quelle quels quelles combien où pourquoi quand "
        "qué cuál cuáles cuándo cuántos cuántas cómo dónde quién "
        "quale quali quanti quando perché qual quem onde wanneer welke waar waarom hoeveel "
        "vad hur varför hvad hva hvordan hvor jak czy kto gdzie nedir nasıl kaç",
    )
)
_FOREIGN = _FOREIGN_QUESTIONS | frozenset(
    regex.findall(
        r"\w+",
        "der die das und ist ein eine einer einen wurde wurden von zu zum zur im für den dem des "
        "sind nicht auf mit gibt ich kann wird nach bei aus werden sich "
        "le la les une est et dans pour qui que du sont sur je "
        "el los las una por para del se fue es en il gli che di della è sono cosa "
        "uma não como foi são het een wat niet zijn ik och är inte ikke jest się nie bir için",
    )
)
_SAMPLE = 500
_LEADING = 3
_WORD = regex.compile(r"\p{L}+")
# Greek is left out: English science is full of its letters.
_OTHER_SCRIPT = regex.compile(
    r"[\p{L}--[\p{Latin}\p{Greek}\p{Common}]]|\p{Greek}(?=\p{Greek})", regex.V1
)
_ENGLISH_PROBE = "government information understanding environment particularly"
_FOREIGN_PROBE = "Regierung gobierno правительство informations Entwicklung"


def is_english(text: str) -> bool:
    """Keywords with no sign of a language count as English, and so do names such as El Niño."""
    text = text[:_SAMPLE]
    words = _WORD.findall(text)
    lowered = [word.lower() for word in words]
    if not text.isascii():
        latin = sum(len(word) for word in words if word.isascii())
        # A word in another script is as a rule far shorter, or runs on with no spaces.
        if 4 * len(_OTHER_SCRIPT.findall(text)) > latin:
            return False
    foreign = (
        sum(word in _FOREIGN for word in words)
        + sum(word in _FOREIGN_QUESTIONS for word in lowered[:3]) * 2
    )
    return foreign < 2 or foreign <= sum(word in ENGLISH for word in lowered)


def is_all_english(question: str, shortlist: Shortlist) -> bool:
    """Whether nothing hints at another language, in a question, its corpus or its best passages."""
    words = _WORD.findall(question[:_SAMPLE].lower())
    # This covers the languages whose common words `is_english` doesn't know.
    is_plain = "".join(words).isascii() or not ENGLISH.isdisjoint(words)
    return (
        shortlist.language in NOT_FOREIGN
        and is_plain
        and is_english(question)
        and any(is_english(passage.text) for passage in shortlist.passages[:_LEADING])
    )


def reads_only_english(count_tokens: Callable[[str], int]) -> bool:
    """A vocabulary that holds long English words whole, and shatters other languages' words."""
    return count_tokens(_ENGLISH_PROBE) <= 6 and count_tokens(_FOREIGN_PROBE) >= 11


def is_foreign(request: Request, plan: Plan, corpus_language: str) -> bool:
    """Whether the query or the corpus is in a language that English models can't judge."""
    is_judged = plan.english and corpus_language in NOT_FOREIGN
    return request.settings.understanding.adapt_weights and not is_judged
