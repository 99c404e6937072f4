"""An envelope on a stream: a compressed map of sections, decoded only where they are read."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Raw, structs

from evitrail.compression import compressed, uncompressed
from evitrail.envelope import VERSION, Chosen, Envelope, Shortlist
from evitrail.errors import Unavailable
from evitrail.streams import Keys
from evitrail_workers.streams.attributes import Packed, packed
from evitrail_workers.streams.handoff import Entry

_SECTIONS = msgspec.msgpack.Decoder(dict[str, Raw])
_ITEMS = msgspec.msgpack.Decoder(list[Raw])
_PACKED = {"shortlist": Packed[Shortlist], "chosen": Packed[Chosen]}
_DECODERS = {
    field.name: msgspec.msgpack.Decoder(_PACKED.get(field.name, field.type))
    for field in structs.fields(Envelope)
}
_encode = msgspec.msgpack.Encoder().encode
# Stages add to these, and write each of the others whole.
_LISTS = ("rankings", "spans")
_VERSION = Raw(_encode(VERSION))


class EncodedEnvelope:
    def __init__(self, entry: Entry, sections: dict[str, Any], envelope: Envelope) -> None:
        self.entry = entry
        self.envelope = envelope
        self._sections = sections

    @classmethod
    def admitted(cls, entry: Entry, envelope: Envelope) -> "EncodedEnvelope":
        sections = {"version": _VERSION, "request": envelope.request, "query": envelope.query}
        return cls(entry, sections, envelope)

    @classmethod
    def opened(cls, entry: Entry, keys: Keys, reads: Collection[str]) -> "EncodedEnvelope":
        sections: dict[str, Any] = _SECTIONS.decode(uncompressed(entry.data))
        if sections["version"] != _VERSION:
            raise Unavailable("the envelope has a version that this worker can't read; upgrade it")
        request = _DECODERS["request"].decode(sections["request"])
        for part in request.parts if len(entry.fields) > 2 else ():
            if added := entry.fields.get(b"part:" + keys.input_of(part).encode()):
                _append(sections, _SECTIONS.decode(uncompressed(added)))
        read = {
            name: _decoded(name, sections) for name in (*reads, "second_hop") if name in sections
        }
        return cls(entry, sections, Envelope(request=request, **read))

    @property
    def ready_at(self) -> float:
        """A hand-off states its time more finely than an entry's id does."""
        if not isinstance(self._sections["request"], Raw):
            return self.envelope.request.accepted_at
        return float(self.entry.fields.get(b"sent_at") or self.entry.added_at)

    def additions(self, output: Envelope) -> dict[str, Any]:
        """The sections that a stage wrote, and the items that it added to the lists."""
        added: dict[str, Any] = {}
        for name in Envelope.__struct_fields__:
            before = getattr(self.envelope, name)
            after = getattr(output, name)
            if after is not before and (after := after[len(before) :] if name in _LISTS else after):
                added[name] = packed(after) if name in _PACKED else after
        if "spans" in added and not output.request.explain:
            added["spans"] = [structs.replace(span, detail=None) for span in added["spans"]]
        return added

    def part_payload(self, output: Envelope) -> bytes:
        return compressed(_encode(self.additions(output)))

    def payload(self, output: Envelope, spent: Collection[str] = ()) -> bytes:
        """`spent` names sections that no later stage reads."""
        sections = {name: value for name, value in self._sections.items() if name not in spent}
        _append(sections, self.additions(output))
        return compressed(_encode(sections))

    def whole(self, output: Envelope) -> Envelope:
        """The output with the undecoded sections that its result is made from."""
        missing = {
            name: _decoded(name, self._sections)
            for name in ("query", "chosen", "shortlist")
            if getattr(output, name) is None and name in self._sections
        }
        earlier = (
            []
            if self.envelope.spans or "spans" not in self._sections
            else _decoded("spans", self._sections)
        )
        return structs.replace(output, spans=[*earlier, *output.spans], **missing)


def _decoded(name: str, sections: dict[str, Any]) -> Any:
    value = sections[name]
    section = _DECODERS[name].decode(value if isinstance(value, Raw) else _encode(value))
    return section.unpacked() if name in _PACKED else section


def _append(sections: dict[str, Any], additions: dict[str, Any]) -> None:
    for name, value in additions.items():
        sections[name] = (
            [*_items(sections.get(name, [])), *_items(value)] if name in _LISTS else value
        )


def _items(value: Any) -> list[Any]:
    return _ITEMS.decode(value) if isinstance(value, Raw) else value
