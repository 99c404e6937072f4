"""What travels between stages. Each section is written once, by one stage, and then only read.

So a worker passes on, byte for byte, every section that it didn't write: nothing is dropped
when old and new workers mix.
"""

from datetime import date
from typing import Any, Literal

from msgspec import Struct

from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.documents import Structure
from evitrail.queries import Query
from evitrail.results import Evidence, Hit, Reason, Span, StoredAttributes, Support
from evitrail.settings import Settings
from evitrail.wire import Encoding

VERSION = 2


class Request(Struct, kw_only=True):
    """Written at admission. Times are milliseconds since the epoch."""

    key: str
    id: str
    text: str
    collection: str = DEFAULT_COLLECTION
    principals: list[str] = []
    caller: str = ""
    expect: list[str] = []
    settings: Settings = Settings()
    settings_hash: str = ""
    budget_tokens: int
    # Where set, the result is this many ranked passages, after the first `offset`.
    limit: int | None = None
    offset: int = 0
    accepted_at: float
    deadline_at: float
    # The retrievers and shards that must answer.
    parts: list[str]
    explain: bool = False
    record: bool = True
    until: str | None = None
    reply_to: str = ""
    encoding: Encoding = "json"
    # The caller reads a result that is compressed.
    compresses: bool = False
    # Echoed beside the result, so that a client can match it to its call.
    tag: str = ""
    # For how long a repeat of the event is taken as a resend.
    repeat_ms: int = 0


class Variant(Struct, omit_defaults=True):
    text: str
    kind: str = "original"
    weight: float = 1.0
    # Texts such as earlier turns, with their words' weights. The nearest comes first.
    context: list[tuple[str, float]] = []
    # Documents titled with one of these names are looked up too.
    names: list[str] = []


class When(Struct, kw_only=True):
    """The time that a query favours."""

    # Each one's first day, and the day after its last. With none, it is any time.
    periods: list[tuple[date, date]] = []
    newest: bool = False
    # The query without its words of time.
    subject: str


class Plan(Struct, kw_only=True):
    """Written by understanding. The first variant is always the original words."""

    variants: list[Variant]
    intent: str = "question"
    weights: dict[str, float] = {}
    filter: dict[str, Any] | None = None
    identifiers: list[str] = []
    # False where the query is in another language, which English models can't judge.
    english: bool = True
    when: When | None = None
    # The query as it would be asked with no history: what the reranker sees.
    question: str


class Ranking(Struct, kw_only=True):
    """Written by one retriever or shard, for one variant. Best first."""

    part: str
    variant: int = 0
    hop: int = 0
    chunk_ids: list[str]
    scores: list[float]
    # What the scores are, which tells fusion what a poor and a perfect one would be.
    # Lifts are added to the fused scores instead.
    scale: Literal["bm25", "cosine", "lift", "other"] = "other"
    # The documents whose lift goes to their best chunk. Their first stands for it here.
    whole_documents: list[str] = []
    # The list stops at the depth that was asked for, rather than at the last match.
    is_cut: bool = False
    revision: int = 0
    generation: int = 0
    # Scales the retriever's weight, where it knows that it can't judge this query well.
    trust: float = 1.0
    # How rare each query term is, from a retriever that counts terms.
    term_weights: dict[str, float] = {}
    # Each mistyped word of the query, and the word that was searched in its place.
    corrections: dict[str, str] = {}
    # The few readable documents that the query names, by title, file, folder, tag or party.
    named: list[str] = []
    # The corrected query without those names, where that differs from the query.
    question: str = ""
    # How many of its index's chunks the caller may read and the filter allows.
    searched: int = 0
    # For a plan's `when`: the subject's hits of any time, and of the time that is asked for.
    subject: "Ranking | None" = None
    timely: "Ranking | None" = None
    # Why this part had nothing to search.
    reason: Reason | None = None


class SecondHop(Struct):
    """Written by fusion when it sends the request back to the retrievers."""

    variants: list[Variant]
    # The chunk that each variant grew from.
    sources: list[str]


class Passage(StoredAttributes, kw_only=True, omit_defaults=True):
    chunk_id: str
    doc_id: str
    ordinal: int = 0
    # The store's revision when the document last changed. Only passages that share it fit together.
    revision: int = 0
    headings: list[str] = []
    page: int | None = None
    structure: Structure = Structure()
    # The text starts here in the document, and runs up to the next chunk's first word.
    start: int = 0
    text: str
    tokens: int = 0
    # The ordinals of the first and last chunk of its parent.
    parent: tuple[int, int] = (0, 0)
    # Half-precision floats, loaded only for MMR.
    vector: bytes = b""
    score: float = 0.0
    found_by: list[Hit] = []
    # Stays ahead of the others, whatever the reranker says.
    pinned: bool = False
    # Is of the time that the query asks for, and so comes next after the pinned.
    timely: bool = False


class Shortlist(Struct, kw_only=True):
    """Written by fusion: the best chunks with their text, all readable by the caller."""

    passages: list[Passage]
    # Neighbours and parents' other chunks, for selection to add.
    surroundings: list[Passage] = []
    # For search results: what follows `passages`, in an order that no later stage changes.
    further: list[Passage] = []
    term_weights: dict[str, float] = {}
    # As in the rankings. Where there is a `question`, the reranker reads it in place of the plan's.
    corrections: dict[str, str] = {}
    names_documents: bool = False
    question: str = ""
    revision: int = 0
    language: str = "english"
    # The tokenizer behind the passages' token counts.
    tokenizer: str = "estimate"
    # The retrievers whose hits are cosines, their model, and how many chunks they searched.
    cosines_from: list[str] = []
    embedder: str = ""
    searched: int = 0
    reason: Reason | None = None
    warnings: list[str] = []


class Ordering(Struct):
    """Written by rerank: places in the shortlist, best first, with their blended scores."""

    places: list[int]
    scores: list[float]


class Chosen(Struct):
    """Written by selection, in rank order."""

    evidence: list[Evidence]
    revision: int = 0
    tokenizer: str = "estimate"
    reason: Reason | None = None
    support: Support | None = None
    next_offset: int | None = None
    warnings: list[str] = []


class Window(Struct):
    """Written by assembly."""

    text: str
    tokens: int


class Envelope(Struct, kw_only=True, omit_defaults=True):
    request: Request
    query: Query | None = None
    plan: Plan | None = None
    rankings: list[Ranking] = []
    second_hop: SecondHop | None = None
    shortlist: Shortlist | None = None
    ordering: Ordering | None = None
    chosen: Chosen | None = None
    window: Window | None = None
    spans: list[Span] = []

    @property
    def hop(self) -> int:
        return 0 if self.second_hop is None else 1
