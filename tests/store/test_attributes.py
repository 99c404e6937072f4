"""A document's attributes reach its evidence, at one cost however many passages are found."""

import msgspec

from evitrail import Query
from evitrail.compression import uncompressed
from evitrail.documents import Attributes
from evitrail.envelope import Envelope, Passage, Shortlist
from evitrail.streams import Keys
from evitrail_workers.pipeline.admission import Admission
from evitrail_workers.pipeline.running import wall_clock
from evitrail_workers.store.reads import export
from evitrail_workers.streams.envelope_codec import EncodedEnvelope
from evitrail_workers.streams.handoff import Entry
from tests.store.searching import store_of

GROUPS = [f"group:{number:030}" for number in range(5_000)]
TEXT = "".join(f"# Part {number}\n\nOtter {number} lives here.\n\n" for number in range(20))


def admitted(trail):
    return Admission(trail.config.topology).admit(Query(text="otter"), "key", wall_clock())


def sent(before, after):
    """The bytes of a hand-off, and the envelope that the next worker reads from them."""
    payload = EncodedEnvelope.admitted(None, before).payload(after)
    entry = Entry("stream", "1-0", {b"data": payload})
    return payload, EncodedEnvelope.opened(
        entry, Keys("evitrail"), ("shortlist", "chosen")
    ).envelope


def test_every_attribute_reaches_evidence_and_the_export(trail):
    stated = Attributes(title="A", source="b", timestamp="2026-03-01T00:00:00Z", metadata={"c": 1})
    trail.ingest({"id": "a", "text": "otter", **stated.attributes()})
    [evidence] = trail.ask("otter").evidence
    [exported] = export(store_of(trail))
    assert Attributes.attributes(evidence) == exported.attributes() == stated.attributes()


def test_a_long_list_of_tags_is_cut_to_the_callers(replica):
    trail = replica()
    short = {"id": "short", "text": "otter", "acl": GROUPS[:100]}
    trail.ingest([{"id": "long", "text": TEXT, "acl": GROUPS}, short])
    result = trail.ask("otter", principals=["other", GROUPS[4_000]])
    assert len(result.evidence) == 20
    assert all(item.acl == [GROUPS[4_000]] for item in result.evidence)
    assert len(msgspec.json.encode(result)) < 20_000
    for id in ("short", "long"):
        assert (
            trail.ask("otter", principals=GROUPS, filter={"id": id}).evidence[0].acl == GROUPS[:100]
        )
    assert trail.ask("otter", principals=["other"]).evidence == []


def test_attributes_travel_once_per_document(trail):
    trail.ingest([{"id": "a", "text": TEXT, "timestamp": "2026-03-01", "note": "unmistakable"}])
    before = after = admitted(trail)
    for name in ("understanding", "lexical", "fusion", "selection"):
        after = trail.pipeline.stages[name].run(after)
    payload, received = sent(before, after)
    assert len(after.chosen.evidence) == 20
    assert uncompressed(payload).count(b"unmistakable") == len(["shortlist", "chosen"])
    assert (received.shortlist, received.chosen) == (after.shortlist, after.chosen)
    assert received.shortlist.passages[19].timestamp == "2026-03-01T00:00:00Z"


def test_passages_of_one_document_keep_attributes_that_differ(trail):
    passages = [Passage(chunk_id="a#0", doc_id="a", text="", title=title) for title in "xxyx"]
    before = admitted(trail)
    shortlist = Shortlist(passages=passages[:3], surroundings=passages[3:])
    _, received = sent(before, Envelope(request=before.request, shortlist=shortlist))
    assert received.shortlist == shortlist


def test_the_schemas_require_the_attributes_of_evidence(cli):
    alone = msgspec.json.decode(cli.run("schema", "result").stdout)["$defs"]
    in_api = msgspec.json.decode(cli.run("schema", "asyncapi").stdout)["components"]["schemas"]
    for schemas in (alone, in_api):
        required = set(schemas["Evidence"]["required"])
        assert required >= {"version", "title", "source", "timestamp", "acl", "metadata"}
