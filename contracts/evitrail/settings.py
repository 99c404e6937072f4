"""Query-time settings: a profile or a single request can change any of them."""

import re
from string import Template
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from evitrail import limits
from evitrail.filters import parse_filter
from evitrail.retrievers import BUILT_IN, with_field_for_each

Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1000)]
Count = Annotated[int, Meta(ge=0, le=1_000_000)]
Depth = Annotated[int, Meta(ge=1, le=10_000)]

CITATION_FIELDS = ("citation", "title", "source", "page", "date", "details")


class Section(Struct, frozen=True, kw_only=True):
    """Unknown keys are refused where a user states them, and passed over between workers."""


class FilterRule(Section, frozen=True):
    """When the query matches `pattern`, `filter` narrows it. A value "$1" is the first group."""

    pattern: str
    filter: dict[str, Any]

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"the pattern is not a regular expression: {error}") from None
        if "$1" not in str(self.filter):
            parse_filter(self.filter)


class Understanding(Section, frozen=True):
    variants: Annotated[int, Meta(ge=1, le=3)] = 3
    history: bool = True
    time: bool = True
    synonyms: dict[str, list[str]] = {}
    split: bool = False
    restate: bool = False
    filter_rules: list[FilterRule] = []
    adapt_weights: bool = True
    llm: bool = False


class RetrieverSettings(Section, frozen=True):
    enabled: bool = True
    depth: Depth = 100
    weight: Weight = 1.0
    # The share of a chunk's score that comes from its whole document.
    document_weight: Share = 0.3
    # Search only within this many best documents; 0 is all.
    documents: Count = 0


class FeedbackSettings(RetrieverSettings, frozen=True):
    document_weight: Share = 0.0
    # A past question counts above this cosine, taken around the corpus's centre.
    similarity: Annotated[float, Meta(ge=0, lt=1)] = 0.45
    # How many must agree before the feedback of keys that are not operators' counts for others.
    agreement: Annotated[int, Meta(ge=1, le=50)] = 3
    half_life_days: Annotated[float, Meta(gt=0)] = 365
    # False leaves out the feedback on this very question, as scoring it must.
    same_question: bool = True


class Fusion(Section, frozen=True):
    method: Literal["scores", "rrf"] = "scores"
    k: Weight = 10
    # A chunk moves this share of the way up to the score of a better one next to it.
    neighbour_weight: Share = 0.5
    # Dense feedback: how much a passage gains by resembling the best of the shortlist.
    similarity_weight: Annotated[float, Meta(ge=0, le=10)] = 1.2
    exact_first: bool = True
    second_hop: bool = False


class Rerank(Section, frozen=True):
    enabled: bool = True
    # The most passages that the reranker reads. The shortlist is at least this long.
    depth: Annotated[int, Meta(ge=1, le=1_000)] = 20
    # The cross-encoder's share of the blended score, for a question of up to eight words.
    weight: Share = 0.25
    # The reranker sees about this much of each passage; 0 is all of it.
    passage_tokens: Count = 96
    # Leaves unread the passages that could hardly reach the top, and all if the order is clear.
    skip: bool = True
    # The order is clear when the second fused score is this share below the first.
    skip_margin: Share = 0.22


class Selection(Section, frozen=True):
    budget_tokens: Annotated[int, Meta(ge=1, le=limits.BUDGET_TOKENS)] = 2_000
    # Counts the budget. Unset, the embedder's tokenizer does.
    tokenizer: str | None = None
    # Gives an empty window when nothing supports an answer.
    abstain: bool = True
    # Leaves out passages that score under about this share of the best one; 0 fills the budget.
    cutoff: Share = 0.2
    # 1 is relevance alone, and 0 is novelty alone.
    mmr_lambda: Share = 1.0
    per_document: Count = 0
    drop_duplicates: bool = True
    expand: Literal["none", "neighbours", "parents"] = "none"
    compress: Literal["none", "sentences", "llm"] = "none"


class Assembly(Section, frozen=True):
    order: Literal["ends", "rank"] = "ends"
    template: str = "[$citation] $title $details"
    tag: Annotated[str, Meta(pattern=r"^[A-Za-z][\w-]*$")] = "text"

    def __post_init__(self) -> None:
        template = Template(self.template)
        if not template.is_valid() or not set(template.get_identifiers()) <= {*CITATION_FIELDS}:
            raise ValueError(f"the template may use ${', $'.join(CITATION_FIELDS)}")


_BuiltIn = Section
if not TYPE_CHECKING:
    _BuiltIn = with_field_for_each(Section, RetrieverSettings)


class Settings(_BuiltIn, frozen=True):
    understanding: Understanding = Understanding()
    feedback: FeedbackSettings = FeedbackSettings()
    # Users' own retrievers, by the names that `custom_retrievers` gives them.
    retrievers: dict[str, RetrieverSettings] = {}
    fusion: Fusion = Fusion()
    rerank: Rerank = Rerank()
    selection: Selection = Selection()
    assembly: Assembly = Assembly()

    def retriever(self, name: str) -> RetrieverSettings:
        if name in BUILT_IN:
            return getattr(self, name)
        return self.retrievers.get(name, RetrieverSettings())


def retriever_key(name: str, setting: str) -> str:
    """The dotted key of one of a retriever's settings."""
    return f"{name}.{setting}" if name in BUILT_IN else f"retrievers.{name}.{setting}"


PROFILES: dict[str, dict[str, Any]] = {
    "default": {},
    "dense": {
        "understanding.variants": 1,
        "understanding.time": False,
        "lexical.enabled": False,
        "feedback.enabled": False,
        "dense.document_weight": 0,
        "fusion.neighbour_weight": 0,
        "fusion.exact_first": False,
        "rerank.enabled": False,
    },
    "fast": {"rerank.enabled": False},
    "lexical": {"dense.enabled": False, "feedback.enabled": False, "rerank.enabled": False},
    "thorough": {
        "lexical.depth": 200,
        "dense.depth": 200,
        "fusion.second_hop": True,
        "rerank.depth": 40,
        "rerank.skip": False,
    },
}
