"""Whatever the bytes, a decoder gives a value that can travel on, or `InvalidInput`."""

import json
from contextlib import suppress

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.streams.stand_ins import Trivial

from evitrail import Document, InvalidInput, Query, limits, wire
from evitrail.documents import parse_document
from evitrail.filters import FIELD_OPERATORS, parse_filter
from evitrail.overrides import flatten
from evitrail.queries import parse_query
from evitrail.results import Result
from evitrail.settings import Settings
from evitrail.topology import Topology
from evitrail_workers.streams.envelope_codec import EncodedEnvelope
from evitrail_workers.streams.handoff import Entry
from evitrail_workers.streams.handoff_packer import pack_handoffs
from evitrail_workers.streams.query_consumer import QueryConsumer
from evitrail_workers.streams.worker_connection import RedisClock

NAMES = st.sampled_from(
    ["a", "", "timestamp", "id", "role", "text", "$and", "$or", *FIELD_OPERATORS]
)
AWKWARD = ["\ud800", "\0", "2026-13-45", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]
SCALARS = st.one_of(
    st.sampled_from([None, True, 0, -1, 2**63, 2**64, 10**400, 1e308, -1e18, *AWKWARD]),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=6,
)
SETTINGS = st.dictionaries(
    st.sampled_from([key for key, _ in flatten(msgspec.to_builtins(Settings()))]),
    VALUES,
    max_size=2,
)
fuzz = settings(max_examples=400)


def as_bytes(events):
    """As JSON or MessagePack, whole or with a few bytes replaced."""

    def encoded(event, is_json, place, patch):
        data = json.dumps(event).encode()
        with suppress(UnicodeError, OverflowError):
            data = data if is_json else msgspec.msgpack.encode(event)
        return data[:place] + patch + data[place + len(patch) :]

    patches = st.just(b"") | st.just(b"") | st.binary(max_size=2)
    return st.builds(encoded, events, st.booleans(), st.integers(0, 60), patches)


def events(kind, **good):
    changes = st.dictionaries(st.sampled_from([*kind.__struct_fields__, "_id"]), VALUES, max_size=2)
    return changes.map(lambda changed: good | changed)


QUERIES = events(Query, id="a", text="a") | st.fixed_dictionaries(
    {"id": st.just("a"), "text": st.just("a")}, optional={"settings": SETTINGS, "filter": VALUES}
)
STAGE = Trivial(None)
STAGE.name = "understanding"
CONSUMER = QueryConsumer(Topology(), RedisClock(), STAGE)


@fuzz
@given(st.dictionaries(NAMES, VALUES, max_size=3) | VALUES)
def test_filters(source):
    with suppress(InvalidInput):
        assert parse_filter(source) == parse_filter(source)


@fuzz
@given(as_bytes(events(Document, id="a", text="a")) | st.binary(max_size=20))
def test_an_accepted_document_is_accepted_again_after_a_trip(data):
    def parsed(data):
        return parse_document(wire.decode_event(data, limits.DOCUMENT_EVENT_BYTES))

    wire.encode(wire.Address.of(data), "json")
    try:
        document = parsed(data)
    except InvalidInput as error:
        assert str(error).encode()
    else:
        assert parsed(wire.encode(document)) == document


@fuzz
@given(QUERIES)
def test_a_query_that_the_client_accepts_can_be_sent(event):
    with suppress(InvalidInput):
        query = parse_query(event)
        assert wire.encode(query)


@fuzz
@given(as_bytes(QUERIES) | st.binary(max_size=20))
def test_every_query_event_is_admitted_answered_or_a_dead_letter(data):
    entry = Entry(CONSUMER.keys.queries, f"{CONSUMER.clock():.0f}-0", {b"data": data})
    [handoff] = CONSUMER.handle([entry])
    pack_handoffs([handoff], CONSUMER.keys, CONSUMER.topology.streams, CONSUMER.clock(), ())
    if handoff.to:
        sent = Entry(CONSUMER.keys.input_of(handoff.to[0]), "1-0", {b"data": handoff.payload})
        assert EncodedEnvelope.opened(sent, CONSUMER.keys, ["query", "plan"]).envelope.plan
    else:
        codec = msgspec.json if wire.encoding_of(data) == "json" else msgspec.msgpack
        assert codec.decode(handoff.payload, type=Result).id
        assert handoff.reply_to or handoff.dead
