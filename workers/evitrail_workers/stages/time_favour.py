"""Lifts the passages of a question's time, as far as they are about its subject.

The yardstick is the best passage of any time: another matches if it holds the same words of the
question, and is about as close in meaning. No score is lowered, so nothing is hidden.
"""

from collections.abc import Callable, Iterable
from datetime import date
from typing import NamedTuple

from evitrail.envelope import Envelope, Passage, Ranking, When
from evitrail.results import Hit
from evitrail.settings import Settings
from evitrail.timestamps import parse_timestamp
from evitrail.topology import split_part
from evitrail_workers.stages.relevance import terms_of
from evitrail_workers.stages.rewrites import mentions
from evitrail_workers.stages.scoring import fuse, in_order, whole_lists
from evitrail_workers.stages.time_search import cosine_margin
from evitrail_workers.stages.time_words import is_a_day, today_of, word_to_hold
from evitrail_workers.text.analyser import Analyser, analyser_for
from evitrail_workers.text.dates import dates_in

# How many of the best passages of any time are weighed too.
_RIVALS = 20
# From this grade on, a passage is as much about the subject as the best.
_MATCH = 0.9
_NEARLY = 0.85
# Its own score keeps this weight, which orders the passages that are lifted alike.
_OWN_WEIGHT = 0.5

Load = Callable[[list[str]], dict[str, Passage]]


class Favoured(NamedTuple):
    scores: dict[str, float]
    # The chunks that stay ahead of the others, whatever the reranker says.
    timely: set[str]
    # The votes of the searches by time.
    hits: dict[str, list[Hit]]

    def mark(self, passages: list[Passage]) -> None:
        for passage in passages:
            passage.timely = passage.chunk_id in self.timely
            known = {hit.retriever for hit in passage.found_by}
            hits = self.hits.get(passage.chunk_id, [])
            passage.found_by += [hit for hit in hits if hit.retriever not in known]


def favoured(
    envelope: Envelope, generation: int, scores: dict[str, float], load: Load, language: str
) -> Favoured:
    """The fused scores, with what the question's time adds to them."""
    when = envelope.plan.when if envelope.plan else None
    current = [each for each in envelope.rankings if each.generation == generation]
    subjects = [each.subject for each in current if each.subject]
    timely = [each.timely for each in current if each.timely]
    found = [id for each in timely for id in each.chunk_ids]
    if when is None or not (found or is_a_day(when)):
        return Favoured(scores, set(), {})
    request = envelope.request
    best = _best(subjects, request.settings)
    top = max(scores.values(), default=0.0) or 1.0
    rivals = {id: scores[id] / top for id in in_order(scores)[:_RIVALS]}
    passages = load(list(dict.fromkeys([*best, *rivals, *found])))
    anchor = next((passages[id] for id in best if id in passages), None)
    if anchor is None:
        return Favoured(scores, set(), {})
    judge = _Judge(when, anchor, [*subjects, *timely], analyser_for(language))
    grades = _grades(when, today_of(request), passages, judge, rivals)
    first = next((passages[id] for id in rivals if id in passages), anchor)
    if not when.periods and (word := word_to_hold(request.text, first.text)):
        grades = {id: grades[id] for id in grades if mentions(passages[id].text, word)}
    if when.newest:
        grades = _newest_match(grades, passages, needs_rival=not when.periods)
    lifted = dict(scores)
    for id, grade in grades.items():
        own = scores.get(id, 0.0)
        lifted[id] = max(own, top * (grade / _MATCH) ** 2 + _OWN_WEIGHT * own)
    # With no word in common, a whole year's documents are no more than a guess.
    is_guess = judge.shares_no_word and not when.newest and not is_a_day(when)
    matches = {id for id in grades if grades[id] >= _MATCH and not is_guess}
    return Favoured(lifted, matches, _hits(timely))


def _best(rankings: list[Ranking], settings: Settings) -> list[str]:
    lists = whole_lists(rankings, settings)
    weighted = [(each, settings.retriever(each.part).weight * each.trust) for each in lists]
    return in_order(fuse(weighted, settings.fusion))[:_RIVALS]


class _Judge:
    """Grades from 0 to 1 how far a passage is about the same thing as the anchor."""

    def __init__(
        self, when: When, anchor: Passage, rankings: list[Ranking], analyser: Analyser
    ) -> None:
        self._analyser = analyser
        rarity = {term: weight for each in rankings for term, weight in each.term_weights.items()}
        asked = set(analyser.terms(when.subject))
        self._asked = asked if is_a_day(when) else set()
        held = asked & terms_of(anchor, analyser)
        self.shares_no_word = bool(asked) and not held
        self.is_unsure = 2 * len(held) < len(asked)
        self._weights = {term: rarity.get(term, 1.0) for term in sorted(held)}
        # Where the anchor holds every word, words alone can judge.
        judges = [each for each in rankings if each.scale == "cosine" and each.trust == 1]
        self._cosines = {
            id: score
            for each in (judges if held != asked else ())
            for id, score in zip(each.chunk_ids, each.scores, strict=True)
        }
        self._cosine = self._cosines.get(anchor.chunk_id)

    def grade(self, passage: Passage) -> float:
        terms = terms_of(passage, self._analyser)
        # On one day few documents compete, so other words of the question do as well.
        if len(self._asked & terms) > len(self._weights):
            return 1.0
        total = sum(self._weights.values())
        shared = sum(weight for term, weight in self._weights.items() if term in terms)
        words = shared / total if total else 1.0
        if self._cosine is None:
            return (1 + words) / 2 if shared or not total else 0.0
        gap = self._cosine - self._cosines.get(passage.chunk_id, -1.0)
        meaning = min(1.0, max(0.0, 2 - gap / cosine_margin(self._cosine)))
        return (words + meaning) / 2


def _grades(
    when: When, today: date, passages: dict[str, Passage], judge: _Judge, rivals: dict[str, float]
) -> dict[str, float]:
    """Of the passages that belong to the period. `rivals` have their share of the best score."""
    grades = {}
    for id, passage in sorted(passages.items()):
        # Minutes name the day of the next meeting, but a report on 2024 is written in 2025.
        text = passage.text if id in rivals and not is_a_day(when) else ""
        if _is_dated_within(passage, when):
            grades[id] = judge.grade(passage)
        elif when.periods and _names(when, today, _label(passage), text):
            grades[id] = max(judge.grade(passage), rivals.get(id, 0.0))
    if is_a_day(when) and grades:
        # A day says so much that its best passage is worth a place, whatever its words.
        best = max(grades, key=grades.__getitem__)
        grades[best] = max(grades[best], _MATCH if judge.is_unsure else _NEARLY)
    return grades


def _newest_match(
    grades: dict[str, float], passages: dict[str, Passage], *, needs_rival: bool
) -> dict[str, float]:
    times = {
        id: parse_timestamp(passages[id].timestamp)
        for id, grade in grades.items()
        if grade >= _MATCH and passages[id].timestamp
    }
    if len(set(times.values())) < (2 if needs_rival else 1):
        return {}
    newest = max(times.values())
    return {id: grades[id] for id, time in times.items() if time == newest}


def _is_dated_within(passage: Passage, when: When) -> bool:
    if not passage.timestamp:
        return False
    day = parse_timestamp(passage.timestamp).date()
    return not when.periods or any(start <= day < end for start, end in when.periods)


def _label(passage: Passage) -> str:
    return "\n".join([passage.doc_id, passage.title, *passage.headings])[:500]


def _names(when: When, today: date, *texts: str) -> bool:
    def is_within(first: date, last: date) -> bool:
        return any(start <= first and last <= end for start, end in when.periods)

    dates = (mention for text in texts for mention in dates_in(text, today))
    return any(all(is_within(*period) for period in each.periods) for each in dates)


def _hits(rankings: Iterable[Ranking]) -> dict[str, list[Hit]]:
    hits: dict[str, list[Hit]] = {}
    for ranking in rankings:
        name, _ = split_part(ranking.part)
        for at, id in enumerate(ranking.chunk_ids):
            hits.setdefault(id, []).append(Hit(name, at + 1, round(ranking.scores[at], 6)))
    return hits
