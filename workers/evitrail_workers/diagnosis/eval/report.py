"""What `eval` reports."""

from typing import Any

from msgspec import Struct

HEADLINE = "nDCG@10"
# Of the window: the share of its documents that were expected, the share of the expected
# documents that it holds, and the share of the labelled answer text that it holds.
PRECISION = "window precision"
WINDOW_RECALL = "window recall"
SUPPORT = "support"

Scores = dict[str, float]


class StageScores(Struct):
    stage: str
    # Of the documents that the stage passed on. Empty for a stage that ranks nothing.
    metrics: Scores
    # p50 and p95, of the runs that did work. Empty if none did.
    latency_ms: Scores
    # The share of the queries for which it did no work.
    skipped: float = 0.0


class Expected(Struct):
    """Where one known-correct document stood, in chunks, and what became of it."""

    doc_id: str
    verdict: str
    ranks: dict[str, int | None]
    # The stage that lost it, as `why` names it.
    stage: str | None = None


class QueryScores(Struct):
    id: str
    text: str
    status: str
    metrics: Scores
    expected: list[Expected]
    # The result's. A question that has no answer has no `metrics` and nothing `expected`.
    support: str | None = None
    tokens: int = 0


class LabelProblem(Struct):
    """A fault in a label, or a query that did not run normally."""

    query: str
    message: str
    doc_id: str | None = None


class Advice(Struct):
    """The commonest loss. `try_settings` holds only a change that a run on the labels confirmed."""

    verdict: str
    count: int
    sentence: str
    try_settings: list[str] = []


class Abstention(Struct):
    """Both kinds of error in saying that there is no answer, as ids of queries."""

    with_answer: int
    # These have an answer, and got an empty window for lack of support.
    wrongly_refused: list[str]
    without_answer: int
    # These have no answer, and got passages.
    wrongly_answered: list[str]


class Difference(Struct):
    """A paired comparison. `low` and `high` bound the change, at 95% confidence."""

    metric: str
    before: float
    after: float
    change: float
    low: float
    high: float
    p_value: float
    significant: bool


class Comparison(Struct, kw_only=True):
    baseline: str
    queries: int
    # Queries that only one of the two runs scored.
    unpaired: int = 0
    differences: list[Difference]
    # Ids of the queries that had an answer and now have none, and the reverse.
    lost: list[str]
    gained: list[str]
    # Where an answer had to be to count: "the window" or "the top 10".
    answered_in: str
    regression: bool


class AblationRow(Struct):
    """One row of an ablation: the layers so far, against the row before."""

    name: str
    settings: list[str]
    metrics: Scores
    latency_ms: Scores
    gain: Difference | None = None


class Report(Struct, kw_only=True):
    # Means over the queries that have an answer: of the ranking that enters selection, and of the
    # window.
    metrics: Scores
    # The 95% confidence interval of each.
    intervals: dict[str, tuple[float, float]]
    queries: int
    labels: str
    corpus: str = ""
    profile: str = "default"
    overrides: dict[str, Any] = {}
    until: str | None = None
    # The budget that every query stated, if they agree.
    budget_tokens: int | None = None
    revision: int | None = None
    settings: str | None = None
    latency_ms: Scores = {}
    # Of the windows: mean and total.
    tokens: Scores = {}
    abstention: Abstention | None = None
    stages: list[StageScores] = []
    # Expected documents by verdict, commonest first. `found` is among them.
    losses: dict[str, int] = {}
    advice: Advice | None = None
    # These are left out of the scores.
    label_errors: list[LabelProblem] = []
    # Degraded queries are scored as they were answered, and failed ones as zero.
    abnormal: list[LabelProblem] = []
    comparison: Comparison | None = None
    ablation: list[AblationRow] = []
    per_query: list[QueryScores] = []
