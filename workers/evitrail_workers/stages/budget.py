"""What follows from a request's budget: a large one reaches further down the ranking."""

# The budget that the depths and the cutoff in the settings are meant for.
_USUAL_TOKENS = 2_000
# A short passage with its citation.
_PASSAGE_TOKENS = 100
# Packing takes time in the square of the number of passages.
_MOST_EXTRA_DEPTH = 1_000


def extra_depth(budget_tokens: int) -> int:
    """How many more candidates it takes to fill this budget than the usual one."""
    return min(max(0, budget_tokens - _USUAL_TOKENS) // _PASSAGE_TOKENS, _MOST_EXTRA_DEPTH)


def crowding(budget_tokens: int) -> float:
    """From 1 in the usual budget towards 0 in a large one, where a passage displaces little."""
    return min(1.0, _USUAL_TOKENS / budget_tokens)


def cutoff_for(budget_tokens: int, cutoff: float) -> float:
    """The share of the best score that a passage needs.

    More room is worth weaker evidence, and with less there are few tokens left to save.
    """
    return cutoff * min(budget_tokens / _USUAL_TOKENS, _USUAL_TOKENS / budget_tokens) ** 0.5
