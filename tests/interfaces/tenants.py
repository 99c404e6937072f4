"""Two tenants on one server, and a request for any route, made from what the route declares.

Both use the same ids, principals and questions. Whatever one stores holds its own mark.
"""

import inspect
import json
from dataclasses import dataclass
from importlib import import_module
from urllib.parse import quote

from msgspec import structs

from evitrail.documents import Document
from evitrail.feedback import Feedback
from evitrail.queries import Query
from evitrail_workers.backend import operations
from tests.interfaces.serving import PATIENT, bearer

IDS = ("kb/rota.md", "kb/locker.md")
GRANTS = {
    "reader": {"principals": ["staff"]},
    "portal": {"delegate": ["staff", "user:*"]},
    "writer": {"role": "write"},
    "admin": {"role": "operator"},
}
# Fields that are always stated, beside those that are required.
_USUAL = {"query", "doc_id", "seconds", "detail"}


@dataclass(frozen=True)
class Asking:
    """What varies between two requests to one route."""

    id: str = IDS[0]
    words: str = "rota"
    # Optional fields to state, where the route has them.
    stated: frozenset = frozenset()
    operation: str = "documents"
    tool: str = "search"
    is_broken: bool = False


class Tenant:
    def __init__(self, server, name, mark):
        self.server, self.name, self.mark = server, name, mark
        self.keys = {
            kind: server.add_key(
                f"{kind}-of-{mark}",
                collections=[f"{name}*" if kind == "portal" else name],
                **grant,
            )
            for kind, grant in GRANTS.items()
        }

    def fill(self):
        documents = [
            {"id": IDS[0], "title": self.mark, "text": f"The rota of {self.mark} changes daily."},
            {"id": IDS[1], "text": f"The locker of {self.mark}.", "acl": ["staff"], self.mark: 1},
            {"id": f"kb/{self.mark}", "text": "Another rota.", "site": self.mark},
        ]
        self.post("documents", documents)
        self.talk()
        self.post("feedback", {"query": f"rota {self.mark}", "doc_id": IDS[0], "useful": True})
        self.post("labels", {"query": "rota", "doc_id": f"kb/{self.mark}"})

    def talk(self):
        """Leaves traces, and a gap."""
        self.post("query", {"id": "r-1", "text": f"rota {self.mark}", "explain": True, **PATIENT})
        self.post("query", {"text": f"How is {self.mark}{self.mark} renewed?", **PATIENT})

    def post(self, route, body):
        response = self.server.post(
            f"/v1/collections/{self.name}/{route}", body, self.keys["admin"]
        )
        assert response.status_code == 200, response.text

    def holdings(self):
        return self.server.get(f"/v1/collections/{self.name}/export").json()

    def leave(self):
        self.server.call("DELETE", f"/v1/collections/{self.name}")
        for kind in GRANTS:
            self.server.call("DELETE", f"/v1/keys/{kind}-of-{self.mark}")

    def send(self, key, route, collection, asking, meanwhile=None):
        """The status and all that came back. With no `collection`, the path names none."""
        values = self._values(asking)
        is_request = route.path.startswith("/v1/requests")
        path = route.paths[-1 if collection else 0].format(
            collection=collection or "default",
            id=quote("r-1" if is_request else asking.id),
            name="nobody",
            operation=asking.operation,
        )
        parameters = _fields(route.parameters, values, asking)
        request = self.server.http.build_request(
            route.method,
            path,
            params={k: json.dumps(v) if isinstance(v, dict) else v for k, v in parameters.items()},
            content=self._body(route, values, asking),
            headers=bearer(key) | {"Content-Type": "application/json"},
        )
        response = self.server.http.send(request, stream=True)
        if meanwhile and response.status_code == 200 and route.gives == "text/event-stream":
            lines = response.iter_lines()
            next(lines)
            meanwhile()
            return 200, "\n".join(lines)
        return response.status_code, response.read().decode()

    def _values(self, asking):
        question = asking.words.format(mark=self.mark)
        return {
            "query": question,
            "doc_id": asking.id,
            "id": asking.id,
            "request": "r-1",
            "name": "nobody",
            "metadata": {"site": self.mark},
            "filter": {"stie": {"$ne": 1}} if "filter" in asking.stated else {"site": self.mark},
            "dry_run": True,
            "search": "kb",
            "text": "rota",
            "principal": "staff",
            "limit": 3,
            "seconds": 0.3,
            "detail": True,
        }

    def _body(self, route, values, asking):
        kind = route.body or route.raw_body
        if kind is None:
            return None
        if kind == "application/octet-stream":
            return f"# Rota\n\nA file of {self.mark}.".encode()
        event = self._event(route, kind, values, asking)
        return json.dumps(event | ({"id": [], "doc_id": 7} if asking.is_broken else {})).encode()

    def _event(self, route, kind, values, asking):
        if route.body:
            return _fields(kind, values, asking)
        if "{operation}" in route.path:
            return _arguments(asking.operation, values)
        if route.name == "mcp":
            arguments = {"query": values["query"], "doc_id": asking.id, "useful": True}
            call = {"name": asking.tool, "arguments": arguments}
            return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        optional = {name: values[name] for name in asking.stated & {"filter", "limit"}}
        about = "request" if "request" in asking.stated else "query"
        return {
            Query: {"text": values["query"], **PATIENT, **optional},
            Document: {"id": asking.id, "text": f"The new rota of {self.mark}."},
            Feedback: {about: values[about], "doc_id": asking.id, "useful": True},
        }[kind]


def _fields(kind, values, asking):
    """A required field that `_values` lacks is an error, so that no new route goes untried."""
    names = [
        field.name
        for field in (structs.fields(kind) if kind else ())
        if field.required or field.name in _USUAL | asking.stated
    ]
    return {name: values[name] for name in names if name != "query" or "request" not in names}


def _arguments(operation, values):
    module = import_module(f"evitrail_workers.backend.{operations.named(operation).module}")
    parameters = inspect.signature(getattr(module, operation)).parameters.values()
    event = values | {"name": "texts", "argument": list(IDS), "wait": True, "source": "nobody"}
    required = [each.name for each in parameters if each.default is each.empty]
    return {name: event[name] for name in required if name in event}
