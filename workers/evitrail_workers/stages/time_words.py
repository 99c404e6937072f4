"""Reads what a question says about time: a period, or that it wants the newest."""

from datetime import UTC, date, datetime, timedelta

import regex

from evitrail.envelope import Request, When
from evitrail_workers.text.dates import Mention, Period, dates_in, relative_dates_in
from evitrail_workers.text.senses import own_word, without_time_uses

_CHARACTERS = 500
_MOST_DATES = 4
_EARLIEST = date(1, 1, 2)
_LATEST = date(9999, 1, 1)
_BOUND = regex.compile(
    r"\b(?:(?<since>since|seit)|(?<after>after)|(?<before>before|prior to)"
    r"|(?<until>until|up to|as of|as at)|(?<week>week (?:of|starting|commencing))) (?:the )?$",
    regex.IGNORECASE,
)
_RANGE = regex.compile(r" (?:to|until|through|[-–]) (?:the )?| ?– ?", regex.IGNORECASE)
# A null character stands where a date was.
_AS_OF = regex.compile(r"\bas (?:of|at) \x00", regex.IGNORECASE)
_BETWEEN = regex.compile(r"\bbetween (?:the )?$", regex.IGNORECASE)
_NEWEST = regex.compile(
    r"\b(?:latest(?<!at the latest(?! \w))|newest|(?:most )?recent(?:ly)?|currently"
    r"|up[- ]to[- ]date|right now|nowadays|neueste[nmrs]?|aktuelle?[nmrs]?|letzte[nmrs]?"
    r"|derni(?:er|ère)s?|[uú]ltim[oa]s?)\b|最新|最近",
    regex.IGNORECASE,
)
# They ask about a document of some time, and are seldom words of that document.
_REPORTING = regex.compile(
    r"\b(?:happen(?:ed|s)?|discuss(?:ed)?|said|say|decided?|agreed?|covered|mentioned|talked"
    r"|tell|show|summari[sz]e|dated|written|published|(?:came|come) up|took place)\b",
    regex.IGNORECASE,
)


def when_of(request: Request, text: str) -> When | None:
    """None for a question that names no time."""
    if not request.settings.understanding.time or len(text) > _CHARACTERS:
        return None
    text = " ".join(text.split())
    today = today_of(request)
    mentions = _apart([*dates_in(text, today), *relative_dates_in(text, today)])[:_MOST_DATES]
    subject = text
    for mention in reversed(mentions):
        subject = f"{subject[: mention.start]}\0{subject[mention.end :]}"
    timeless = without_time_uses(_NEWEST.sub("", subject))
    if not mentions and timeless == subject:
        return None
    return When(
        periods=_periods(text, mentions),
        newest=timeless != subject or bool(_AS_OF.search(subject)),
        subject=" ".join(_REPORTING.sub("", timeless).replace("\0", " ").split()),
    )


def is_a_day(when: When | None) -> bool:
    return when is not None and any((end - start).days == 1 for start, end in when.periods)


def word_to_hold(question: str, best_passage: str) -> str | None:
    """A "current" or "last" that turns out to be part of the subject, so that a match needs it."""
    return None if _NEWEST.search(question) else own_word(question, best_passage)


def in_words(when: When | None) -> str:
    """For the trace. Of many periods it gives the last few."""
    if when is None:
        return ""
    periods = [f"{start} to {end - timedelta(1)}" for start, end in when.periods[-_MOST_DATES:]]
    return ", ".join(["newest", *periods] if when.newest else periods)


def today_of(request: Request) -> date:
    return datetime.fromtimestamp(request.accepted_at / 1000, UTC).date()


def _apart(mentions: list[Mention]) -> list[Mention]:
    """In the text's order, and without those that overlap an earlier one."""
    kept: list[Mention] = []
    for mention in sorted(mentions):
        if not kept or mention.start >= kept[-1].end:
            kept.append(mention)
    return kept


def _periods(text: str, mentions: list[Mention]) -> list[Period]:
    if len(mentions) == 2:
        first, second = mentions
        link = text[first.end : second.start]
        if _RANGE.fullmatch(link) or (link == " and " and _BETWEEN.search(text[: first.start])):
            return _ranges(first.periods, second.periods)
    return [period for each in mentions for period in _bounded(text[: each.start], each.periods)]


def _ranges(firsts: list[Period], seconds: list[Period]) -> list[Period]:
    """Each end with the nearest start, since one of the two may lack its year."""
    if len(firsts) < len(seconds):
        ends = [(start, [end for _, end in seconds if end > start]) for start, _ in firsts]
        return [(start, min(later)) for start, later in ends if later]
    starts = [([start for start, _ in firsts if start < end], end) for _, end in seconds]
    return [(max(earlier), end) for earlier, end in starts if earlier]


def _bounded(before: str, periods: list[Period]) -> list[Period]:
    """What a word such as "since" makes of a date."""
    bound = _BOUND.search(before)
    if bound is None:
        return periods
    if bound["week"]:
        return [(start, start + timedelta(7)) for start, _ in periods]
    # A date with no year bounds a part of each year.
    if len(periods) > 2:
        return [_to_the_years_edge(period, bound.lastgroup) for period in periods]
    return [_open_ended(period, bound.lastgroup, _EARLIEST, _LATEST) for period in periods]


def _to_the_years_edge(period: Period, bound: str | None) -> Period:
    year = period[0].year
    return _open_ended(period, bound, date(year, 1, 1), date(year + 1, 1, 1))


def _open_ended(period: Period, bound: str | None, earliest: date, latest: date) -> Period:
    start, end = period
    if bound in ("since", "after"):
        return start if bound == "since" else end, latest
    return earliest, start if bound == "before" else end
