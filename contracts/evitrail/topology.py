"""The schema of `topology.yaml`: the query-time settings, and all that is fixed at start."""

import re
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from evitrail.http_settings import Http
from evitrail.lanes import MOST_LANES
from evitrail.model_settings import Models
from evitrail.results import LATER_STAGES
from evitrail.retrievers import SEARCHING, SUPPLEMENTARY, with_field_for_each
from evitrail.settings import Count, Section, Settings

Positive = Annotated[int, Meta(ge=1)]
Shards = Annotated[int, Meta(ge=1, le=256)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=100)]
ImportPath = Annotated[str, Meta(pattern=r"^[\w.]+:[\w.]+$")]
SnapshotUrl = Annotated[str, Meta(pattern=r"^(/[^\0]+|s3://[\w.-]+(/[\w./-]*)?)\Z")]


class Corpus(Section, frozen=True):
    require_acl: bool = False
    # A Snowball stemmer's name, "mixed" or "none". Unstated, the first documents decide.
    language: str = "english"
    chunk_tokens: Annotated[int, Meta(ge=16)] = 256
    # The share of a chunk that the next one repeats.
    chunk_overlap: Annotated[float, Meta(ge=0, le=0.75)] = 0.0
    parent_tokens: Positive = 1024
    llm_context: bool = False
    # Dense search is exact while no more chunks than this are allowed.
    exact_up_to: Positive = 50_000
    # Deleted and replaced text is erased from Evitrail's files within this time.
    erase_hours: Annotated[float, Meta(gt=0)] = 24
    # A shared folder, or s3://BUCKET/PREFIX, through which hosts share their snapshots.
    snapshot_url: SnapshotUrl | None = None
    # The most collections that one process keeps open. Others open on their next use.
    open_collections: Positive = 100


class Pool(Section, frozen=True):
    replicas: Annotated[int, Meta(ge=0, le=1_000)] = 1


class StagePool(Pool, frozen=True):
    # `module:factory`: called with the worker's resources, it returns the stage.
    use: ImportPath | None = None


class ModelPool(StagePool, frozen=True):
    device: Annotated[str, Meta(pattern=r"^(cpu|mps|cuda(:\d+)?)$")] = "cpu"
    # 0 shares this host's cores between the pool's replicas on it.
    threads: Count = 0


class RetrieverPool(StagePool, frozen=True):
    shards: Shards = 1


_BuiltIn = Section
if not TYPE_CHECKING:
    _BuiltIn = with_field_for_each(Section, RetrieverPool)


class Workers(_BuiltIn, frozen=True):
    understanding: StagePool = StagePool()
    feedback: StagePool = StagePool()
    fusion: StagePool = StagePool()
    rerank: ModelPool = ModelPool()
    selection: StagePool = StagePool()
    assembly: StagePool = StagePool()
    ingest: ModelPool = ModelPool()
    collector: Pool = Pool()
    http: Pool = Pool(replicas=0)


class CustomRetrieverPool(Pool, frozen=True, kw_only=True):
    use: ImportPath
    shards: Shards = 1
    # The ingest workers build it too, and call its `ingest` method.
    ingest: bool = False


class Streams(Section, frozen=True):
    # Sets of streams for queries. The highest number that was ever asked for holds.
    lanes: Annotated[int, Meta(ge=1, le=MOST_LANES)] = 1
    batch: Annotated[int, Meta(ge=1, le=500)] = 64
    # A fusion or selection worker that is keeping up also runs the built-in stages after its own.
    chain: bool = True
    max_in_flight: Positive = 10_000
    # Under lasting overload, refuses the queries whose degraded answers would slow the reranker.
    guard_rerank: bool = True
    # A worker that is silent for this long loses its entries to the others.
    lease_ms: Annotated[int, Meta(ge=300)] = 2_000
    # A worker that is silent, or gets no further with one entry, for this long is stuck.
    stuck_ms: Annotated[int, Meta(ge=1_000)] = 30_000
    # The most memory that the private Redis may use.
    redis_megabytes: Annotated[int, Meta(ge=16)] = 1_000
    reply_length: Positive = 10_000
    trace_length: Positive = 50_000
    trace_hours: Annotated[float, Meta(gt=0)] = 24
    dead_length: Positive = 10_000
    dead_hours: Annotated[float, Meta(gt=0)] = 168


class Traces(Section, frozen=True):
    """How much of the request log is kept."""

    keep_hours: Annotated[float, Meta(gt=0)] = 168
    keep_requests: Count = 100_000
    keep_megabytes: Annotated[float, Meta(gt=0)] = 1_000


class Topology(Settings, frozen=True):
    name: Name = "evitrail"
    models: Models = Models()
    corpus: Corpus = Corpus()
    workers: Workers = Workers()
    custom_retrievers: dict[str, CustomRetrieverPool] = {}
    streams: Streams = Streams()
    traces: Traces = Traces()
    http: Http = Http()
    profiles: dict[str, dict[str, Any]] = {}

    def __post_init__(self) -> None:
        taken = {*Workers.__struct_fields__, "retrieval", "result", "results", "trace", "dead"}
        for name in self.custom_retrievers:
            if name in taken or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise ValueError(
                    f"custom_retrievers.{name}: choose an unused name of lower-case letters, "
                    "digits and underscores"
                )

    @property
    def retriever_names(self) -> tuple[str, ...]:
        """Those that search the corpus. The supplementary ones only add to what these find."""
        return (*SEARCHING, *self.custom_retrievers)

    @property
    def stage_names(self) -> tuple[str, ...]:
        return ("understanding", *self.retriever_names, *SUPPLEMENTARY, *LATER_STAGES)

    @property
    def pools(self) -> dict[str, Pool]:
        """In the order of a request's way, and then the others."""
        names = dict.fromkeys((*self.stage_names, *Workers.__struct_fields__))
        return {name: self.pool(name) for name in names}

    def pool(self, name: str) -> Pool:
        return self.custom_retrievers.get(name) or getattr(self.workers, name)

    def parts(self, name: str) -> list[str]:
        """A worker's name, or one name for each of its shards: `NAME.0`, `NAME.1`."""
        shards = getattr(self.pool(name), "shards", 1)
        return [name] if shards == 1 else [f"{name}.{shard}" for shard in range(shards)]


def split_part(part: str) -> tuple[str, int | None]:
    name, _, shard = part.partition(".")
    return name, int(shard) if shard.isdecimal() else None
