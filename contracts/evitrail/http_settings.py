"""The `http` section of a topology. It is published to Redis, so it holds no key in clear."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from evitrail.collection_names import DEFAULT_COLLECTION, check_collection
from evitrail.filters import parse_filter
from evitrail.settings import Section

Role = Literal["read", "write", "operator", "metrics"]
Rate = Annotated[float, Meta(ge=0, le=1_000_000)]


class Grant(Section, frozen=True, kw_only=True):
    """What a key may do, whether the topology or the store holds it."""

    role: Role = "read"
    # Who the caller is, unless a request states fewer.
    principals: list[str] = []
    # Further principals that a request may state. A last `*` stands for any ending: `user:*`.
    delegate: list[str] = []
    filter: dict[str, Any] | None = None
    # A write key owns the ids that start with this.
    prefix: str | None = None
    # Names, or starts of names that end in `*`. Unset: all for an operator, or else `default`.
    collections: list[str] | None = None
    requests_per_second: Rate | None = None

    def __post_init__(self) -> None:
        if self.role != "write" and self.prefix is not None:
            raise ValueError("only a write key takes a prefix")
        if self.role == "write" and self.prefix is None and self.collections is None:
            raise ValueError("a write key needs a prefix (the ids that it owns) or collections")
        if self.role == "operator" and (self.filter or self.delegate):
            raise ValueError("an operator sees everything, so its key takes no filter or delegate")
        is_scoped = self.principals or self.delegate or self.filter or self.collections
        if self.role == "metrics" and is_scoped:
            raise ValueError("a metrics key reads all of /metrics and no more; give only its role")
        if self.collections == []:
            raise ValueError('collections is empty; name some, or "*" for all')
        for pattern in self.collections or ():
            if pattern != "*":
                check_collection(pattern.removesuffix("*"))
        if self.filter:
            parse_filter(self.filter)

    @property
    def reach(self) -> list[str]:
        """Making a collection doesn't widen a key that names none, unless it is an operator's."""
        is_unbound = self.role in ("operator", "metrics")
        return self.collections or ["*" if is_unbound else DEFAULT_COLLECTION]


class Key(Grant, frozen=True, kw_only=True):
    # The name of the environment variable that holds the key, or the key's SHA-256.
    env: Annotated[str, Meta(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}$")] | None = None

    def __post_init__(self) -> None:
        if (self.env is None) == (self.sha256 is None):
            raise ValueError("give either env or sha256; `evitrail serve --new-key NAME` makes one")
        super().__post_init__()


class Http(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8400
    keys: dict[str, Key] = {}
    # Names that the Host header may hold, beside localhost and IP addresses.
    allowed_hosts: list[str] = []
    # Other sites whose pages may call the API, such as https://app.example.com.
    allowed_origins: list[str] = []
    # For each key, over all replicas, with bursts of up to two seconds' worth. 0 is no limit.
    requests_per_second: Rate = 100
    max_in_flight: Annotated[int, Meta(ge=1)] = 256
    max_upload_bytes: Annotated[int, Meta(ge=1)] = 64_000_000
    # Where the page keeps the results marked as correct. Unset, labels.jsonl in the data folder.
    labels: str | None = None
