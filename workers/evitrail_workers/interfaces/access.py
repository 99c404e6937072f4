"""What a caller from outside may ask for and see. The HTTP and MCP servers both go by this."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from msgspec import structs

from evitrail.corpus import ListedDocument
from evitrail.documents import Document
from evitrail.errors import Forbidden, InvalidInput
from evitrail.filters import Filter, narrowed, parse_filter
from evitrail.http_settings import Grant, Role
from evitrail.overrides import resolve, unknown
from evitrail.queries import Query
from evitrail.results import Evidence, Result
from evitrail.settings import PROFILES
from evitrail.topology import Topology
from evitrail_workers.store.filter_index import meets
from evitrail_workers.store.records import Record

log = logging.getLogger(__name__)

UNAVAILABLE = "the service can't answer now; the server's log has the cause"

# Each role, and those that may do what it may.
_HOLDERS: dict[Role, tuple[Role, ...]] = {
    "read": ("read", "write", "operator"),
    "write": ("write", "operator"),
    "operator": ("operator",),
    "metrics": ("metrics", "operator"),
}
# A field that is added to queries is for operators until it is listed here.
_FOR_EVERYONE = frozenset(
    "text id history principals filter budget_tokens deadline_ms profile expect traceparent".split()  # noqa: SIM905
) | {"caller", "limit", "offset"}
_DEFAULTS = Query(text="")
# One names a file or a download, and the other runs patterns, on workers that all collections use.
_FOR_THE_DEPLOYMENT = ("selection.tokenizer", "understanding.filter_rules")


@dataclass(frozen=True)
class Caller:
    role: Role = "read"
    principals: list[str] = field(default_factory=list)
    delegate: list[str] = field(default_factory=list)
    filter: dict[str, Any] | None = None
    prefix: str = ""
    name: str = ""
    # Names, or starts of names that end in `*`.
    collections: list[str] = field(default_factory=lambda: ["*"])

    @classmethod
    def of(cls, name: str, grant: Grant) -> "Caller":
        prefix = grant.prefix or ""
        return cls(
            grant.role, grant.principals, grant.delegate, grant.filter, prefix, name, grant.reach
        )

    @property
    def is_bound(self) -> bool:
        """Whether some collections are closed to it."""
        return "*" not in self.collections

    @property
    def is_operator(self) -> bool:
        return self.role == "operator"

    def require(self, role: Role, what: str) -> None:
        if self.role not in _HOLDERS[role]:
            raise Forbidden(f"{what} needs a key with the role {role}")

    def may_use(self, collection: str) -> bool:
        return any(_fits(collection, pattern) for pattern in self.collections)

    def require_collection(self, collection: str) -> None:
        """The store is not asked, so the refusal doesn't tell whether the collection exists."""
        if not self.may_use(collection):
            own = ", ".join(self.collections[:10])
            raise Forbidden(
                f"this key may not use the collection {collection!r}; its collections are: {own}"
            )

    def require_deployment(self, what: str) -> None:
        if self.is_bound:
            raise Forbidden(f"{what} concerns all collections, and this key is bound to some")

    def may_state(self, principal: str) -> bool:
        return (
            self.is_operator
            or principal in self.principals
            or any(_fits(principal, pattern) for pattern in self.delegate)
        )

    def stating(self, principals: list[str]) -> list[str]:
        """The principals that a request runs with."""
        for principal in principals:
            if not self.may_state(principal):
                raise Forbidden(f"this key may not state the principal {principal[:200]!r}")
        return principals or self.principals

    def scoped(self, query: Query) -> Query:
        if query.reply_to is not None:
            raise InvalidInput("'reply_to' can't be set here: the result is the response")
        for name in () if self.is_operator else Query.__struct_fields__:
            if name not in _FOR_EVERYONE and getattr(query, name) != getattr(_DEFAULTS, name):
                self.require("operator", repr(name))
        return structs.replace(
            query,
            principals=self.stating(query.principals),
            caller=query.caller if self.is_operator else self.name,
            filter=narrowed(self.filter, query.filter),
        )

    def admitted(self, query: Query, topology: Topology) -> Query:
        """Also refuses, in words that any caller may see, what the workers would refuse."""
        query = self.scoped(query)
        if query.profile not in profiles_of(topology):
            raise unknown("profile", query.profile[:100], profiles_of(topology))
        if query.settings:
            stated = resolve(topology, query.profile, query.settings)
            for name in _FOR_THE_DEPLOYMENT if self.is_bound else ():
                if attrgetter(name)(stated) != attrgetter(name)(
                    resolve(topology, query.profile, {})
                ):
                    self.require_deployment(f"changing {name}")
        return query

    def covers(self, document: Document | ListedDocument | Record) -> bool:
        """Whether the key's filter lets a document through."""
        return self._scope is None or meets(self._scope, document.id, document)

    def shown(self, result: Result) -> Result:
        """Scores and traces depend on the whole corpus, so only operators get them."""
        if self.filter and result.reason == "no_documents":
            # Otherwise the reason would tell whether there are documents outside the key's filter.
            result = structs.replace(result, reason="filter_matches_nothing")
        if self.is_operator:
            trouble = result.status == "failed" and result.error
            return structs.replace(result, error=self.told(trouble)) if trouble else result
        error = result.error and self.told(result.error)
        evidence = [_without_scores(item) for item in result.evidence]
        return structs.replace(result, error=error, evidence=evidence, trace=[], warnings=[])

    def told(self, trouble: str) -> str:
        """A worker's or a server's own words can name hosts, paths and other collections."""
        if self.is_operator and not self.is_bound:
            return trouble
        if trouble.startswith("overloaded"):
            return "overloaded: try again shortly"
        log.warning("a request%s failed: %s", self.name and f" of the key {self.name}", trouble)
        return UNAVAILABLE

    @cached_property
    def _scope(self) -> Filter | None:
        return parse_filter(self.filter) if self.filter else None


def profiles_of(topology: Topology) -> list[str]:
    return list(PROFILES | topology.profiles)


def _fits(principal: str, pattern: str) -> bool:
    return principal.startswith(pattern[:-1]) if pattern.endswith("*") else principal == pattern


def _without_scores(item: Evidence) -> Evidence:
    return structs.replace(item, found_by=[structs.replace(h, score=None) for h in item.found_by])
