"""The AsyncAPI document of the public streams, generated from the contracts."""

from typing import Any, NamedTuple

from evitrail.collection_names import DEFAULT_COLLECTION, NAME_PATTERN
from evitrail.documents import Document, Receipt
from evitrail.feedback import Feedback, FeedbackReceipt
from evitrail.queries import Query
from evitrail.results import Result
from evitrail.traces import TraceEntry
from evitrail_workers.interfaces.schemas import Schema, components, info, reference

_DESCRIPTION = (
    "Each channel is a Redis stream, and each message is the field `data` of one entry. "
    "An event's headers are further fields of that entry. "
    "Add with XADD, and read with XREAD. Events may also be MessagePack, "
    "and are then answered in it."
)
_REPLY_TO = "The event's `reply_to`, or else a query's `id`. It must be unique to the caller."

_EVENTS = (Query, Document, Feedback)
_COLLECTION = {
    "type": "string",
    "pattern": f"^{NAME_PATTERN}$",
    "default": DEFAULT_COLLECTION,
    "description": "The collection that the event is for.",
}


class _Channel(NamedTuple):
    stream: str
    kinds: tuple[type, ...]
    description: str


_CHANNELS = {
    "queries": _Channel("queries", (Query,), "Questions. Each gets exactly one result."),
    "documents": _Channel("documents", (Document,), "Documents to store, delete or re-permission."),
    "feedback": _Channel("feedback", (Feedback,), "What helped with a question, or did not."),
    "results": _Channel(
        "results:{reply_to}", (Result, Receipt, FeedbackReceipt), "Replies, kept for 10 minutes."
    ),
    "trace": _Channel("trace", (TraceEntry,), "An entry for each stage run, and for each result."),
}


def document(name: str = "evitrail") -> Schema:
    """`name` is the topology's. Operations are as Evitrail does them."""
    kinds = [kind for channel in _CHANNELS.values() for kind in channel.kinds]
    host = {"default": "localhost:6379", "description": "As in EVITRAIL_REDIS_URL."}
    return {
        "asyncapi": "3.0.0",
        "info": info("Evitrail streams", _DESCRIPTION),
        "defaultContentType": "application/json",
        "servers": {"redis": {"host": "{host}", "protocol": "redis", "variables": {"host": host}}},
        "channels": {id: _channel(channel, name) for id, channel in _CHANNELS.items()},
        "operations": {
            "answerQuery": {
                "action": "receive",
                **_on("queries", Query),
                "reply": _on("results", Result),
            },
            "storeDocument": {
                "action": "receive",
                **_on("documents", Document),
                "reply": _on("results", Receipt),
            },
            "storeFeedback": {
                "action": "receive",
                **_on("feedback", Feedback),
                "reply": _on("results", FeedbackReceipt),
            },
            "recordTrace": {"action": "send", **_on("trace", TraceEntry)},
        },
        "components": {"schemas": _draft_7(components(kinds))},
    }


def _channel(channel: _Channel, name: str) -> Schema:
    # An address can't hold literal braces, so the hash tag is a parameter with one value.
    parameters = {
        "tag": {"enum": [f"{{{name}}}"], "description": "The topology's name, in braces."}
    }
    if "{reply_to}" in channel.stream:
        parameters["reply_to"] = {"description": _REPLY_TO}
    return {
        "address": f"{{tag}}:{channel.stream}",
        "description": channel.description,
        "parameters": parameters,
        "messages": {kind.__name__: _message(kind) for kind in channel.kinds},
    }


def _message(kind: type) -> Schema:
    message: Schema = {"payload": reference(kind)}
    if kind in _EVENTS:
        message["headers"] = {"type": "object", "properties": {"collection": _COLLECTION}}
    return message


def _on(channel: str, kind: type) -> Schema:
    path = f"#/channels/{channel}"
    return {"channel": {"$ref": path}, "messages": [{"$ref": f"{path}/messages/{kind.__name__}"}]}


def _draft_7(schema: Any) -> Any:
    """AsyncAPI's schemas are draft 7, where a tuple is spelt with `items`."""
    if isinstance(schema, list):
        return [_draft_7(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {key: _draft_7(value) for key, value in schema.items()}
    if "prefixItems" in converted:
        converted["items"] = converted.pop("prefixItems")
    return converted
