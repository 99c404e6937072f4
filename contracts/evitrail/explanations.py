"""What `why` answers: the stage that lost a document, and the fix."""

from typing import Any, Literal

from msgspec import Struct

Verdict = Literal[
    "found",
    "not_ingested",
    "deleted",
    "not_indexed",
    "filtered",
    "not_permitted",
    "bad_rewrite",
    "not_recalled",
    "cut_at_fusion",
    "demoted",
    "no_support",
    "weak_evidence",
    "over_budget",
    "redundant",
    "document_cap",
    "wrong_passage",
    "split_across_chunks",
    "compressed_away",
    "buried",
]


class Recall(Struct):
    """Whether a retriever finds it at all, when it looks much deeper than usual."""

    retriever: str
    depth: int
    # With every variant of the query, and with the original words alone.
    rank: int | None
    original_rank: int | None
    enabled: bool = True


class Step(Struct):
    """One stage's view of the document. Ranks count chunks, from 1."""

    stage: str
    rank: int | None
    # How many chunks the stage passed on.
    kept: int
    passed: bool
    note: str = ""


class Past(Struct, kw_only=True):
    """A recorded request, and what has changed since."""

    request: str
    at: str
    status: str
    error: str | None = None
    corpus_changed: bool = False
    settings_changed: bool = False
    # A sentence for each difference between then and the replay.
    changes: list[str] = []


class Explanation(Struct, kw_only=True):
    verdict: Verdict
    # None where nothing was lost.
    stage: str | None
    # The rank at each stage that ran. Fusion's is given even beyond the shortlist.
    ranks: dict[str, int | None] = {}
    # KEY=VALUE settings. A run with them had the document, or the quote, in its window.
    fix: list[str] = []
    sentence: str
    # What the fix did when it was run, or what to do where no setting helps.
    remedy: str = ""
    # What is at fault: a rank against a setting's limit, a filter's condition, or a rewrite.
    rank: int | None = None
    setting: str | None = None
    limit: int | float | None = None
    condition: dict[str, Any] | None = None
    rewrite: str | None = None
    doc_id: str = ""
    title: str = ""
    query: str = ""
    quote: str | None = None
    # The chunk that was asked about, and where it or the quote stands in the text.
    chunk_id: str | None = None
    places: list[tuple[int, int]] = []
    # The ids of documents with a similar name.
    suggestions: list[str] = []
    # Of the corpus that it ran on.
    revision: int | None = None
    steps: list[Step] = []
    recall: list[Recall] = []
    warnings: list[str] = []
    # For a past request, the fields above tell what happened then, and `now` is the replay, whose
    # fix is repeated above. If the request got no window then, they are the replay's.
    past: Past | None = None
    now: "Explanation | None" = None
