"""Decides whether a shortlist supports an answer. Where it can't tell, it never says `none`."""

from evitrail.envelope import Envelope
from evitrail.results import Evidence, Support
from evitrail_workers.stages.lookups import is_looked_up, names_what_is_stored
from evitrail_workers.stages.relevance import Relevance
from evitrail_workers.stages.stage import needed
from evitrail_workers.text.language import is_all_english
from evitrail_workers.text.small_talk import is_small_talk

# In log-odds.
NONE_BELOW = -1.1
STRONG_FROM = 3.0
# As a passage's relevance.
_EVEN_ODDS = 0.5
# With no calibrated model, this share of the question's terms is strong.
_STRONG_COVERAGE = 2 / 3

# Named documents are searched without the names, so there this much coverage is as good as all.
_NAMED_COVERAGE = 0.5


def support_of(envelope: Envelope, relevance: Relevance) -> Support:
    if not relevance.is_calibrated:
        return "strong" if relevance.best.coverage >= _STRONG_COVERAGE else "weak"
    log_odds = relevance.weighed(relevance.best)
    if is_small_talk(envelope.request.text):
        return "weak" if names_what_is_stored(envelope) else "none"
    if log_odds >= STRONG_FROM:
        return "strong"
    return "none" if log_odds < NONE_BELOW and rests_on_likeness(envelope, relevance) else "weak"


def support_within(support: Support, evidence: list[Evidence]) -> Support:
    """The passages that gave strong support may not have fitted the budget."""
    is_poor = bool(evidence) and all(item.relevance < _EVEN_ODDS for item in evidence)
    return "weak" if support == "strong" and is_poor else support


def are_all_poor(envelope: Envelope) -> bool:
    """Whether even the best passage is more likely to miss the question than to answer it."""
    relevance = Relevance(envelope)
    return relevance.is_calibrated and relevance.weighed(relevance.best) < 0


def rests_on_likeness(envelope: Envelope, relevance: Relevance) -> bool:
    """Whether low odds show a lack of evidence: the model applies, and nothing matched exactly."""
    shortlist = needed(envelope.shortlist, "fusion")
    applies = is_all_english(envelope.request.text, shortlist)
    has_the_words = relevance.best.coverage >= (_NAMED_COVERAGE if shortlist.names_documents else 1)
    return applies and not (has_the_words or is_looked_up(envelope, relevance.terms))
