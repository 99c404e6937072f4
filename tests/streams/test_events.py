"""What a caller with nothing but XADD can count on."""

import json
import uuid

import msgspec
import pytest
from tests.streams.deployed import KEYS, PATIENT
from tests.support.servers import eventually

from evitrail import limits
from evitrail.compression import uncompressed


def letters(deployment):
    return eventually(lambda: [letter for _, letter in deployment.monitor.dead_letters()])


def test_a_result_comes_in_the_encoding_of_its_query(obedient):
    assert obedient.reply(obedient.publish("in JSON"))["window"] == "in JSON"
    event = msgspec.msgpack.encode({"id": "a", "reply_to": "packed", "text": "packed", **PATIENT})
    obedient.redis.xadd(KEYS.queries, {"data": event})
    [(_, fields)] = eventually(lambda: obedient.redis.xrange(KEYS.results("packed")))
    assert msgspec.msgpack.decode(fields[b"data"])["window"] == "packed"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": " \t"}, "blank"),
        ({"txet": "a"}, "txet"),
        ({"reply_to": ["a"]}, "reply_to"),
        ({"profile": "fats"}, "fast"),
        ({"filter": {"a": {"$like": 1}}}, "$like"),
        ({"text": "a" * limits.QUERY_EVENT_BYTES}, "the limit is"),
        ({"text": "a" * (limits.QUERY_CHARACTERS + 1)}, "the limit is"),
        ({"history": [{"role": "user", "text": "a"}] * (limits.HISTORY_TURNS + 1)}, "history"),
        ({"filter": json.loads('{"$not":' * 40 + "{}" + "}" * 40)}, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_query_is_rejected_with_its_cause(obedient, fields, cause):
    result = obedient.reply(obedient.publish(**{"text": "a"} | fields))
    assert result["status"] == "rejected"
    assert cause in result["error"]


def test_events_that_name_no_caller_are_dead_letters_and_stop_no_worker(obedient):
    workers = eventually(obedient.pids)
    events = [b"{", b"", b"[]", b"\xff\xfe", b"\x81\xc1", b'{"text": "a"}', b"[" * 100_000]
    for fields in [*({"data": data} for data in events), {"date": "{}"}, {b"\xff": b"\xff"}]:
        obedient.redis.xadd(KEYS.queries, fields)
    assert obedient.ask("still here").status == "ok"
    assert len(letters(obedient)) == len(events) + 2
    assert len(obedient.cli.lines("dead", "--json")) == len(events) + 2
    assert obedient.pids() == workers


def test_a_callers_extra_fields_are_not_taken_for_a_workers(obedient):
    event = json.dumps({"id": "extra", "text": "a", **PATIENT})
    obedient.redis.xadd(KEYS.queries, {"data": event, "sent_at": "yesterday"})
    assert obedient.reply("extra")["status"] == "ok"


@pytest.mark.parametrize("name", ["", "a b", b"\xff", "a" * 1_000])
def test_a_bad_collection_name_is_rejected(obedient, name):
    event = json.dumps({"id": (id := uuid.uuid4().hex), "text": "a", **PATIENT})
    obedient.redis.xadd(KEYS.queries, {"collection": name, "data": event})
    result = obedient.reply(id)
    assert result["status"] == "rejected"
    assert "collection" in result["error"]


def test_the_same_event_in_two_collections_is_two_requests_and_two_dead_letters(obedient):
    event = json.dumps({"id": "twice", "text": "fusion:raise", **PATIENT})
    for name in ("oak", "elm"):
        obedient.redis.xadd(KEYS.queries, {"collection": name, "data": event})
    eventually(lambda: len(obedient.replies("twice")) == 2)
    assert {letter.fields["collection"] for letter in letters(obedient)} == {b"oak", b"elm"}


def test_a_reply_key_of_another_type_makes_a_dead_letter_that_can_be_requeued(obedient):
    obedient.redis.set(KEYS.results("taken"), "by someone else")
    obedient.publish("wanted", id="taken")
    assert obedient.ask("its batch mate").status == "ok"
    assert "taken is not a stream" in letters(obedient)[0].error
    assert obedient.redis.getdel(KEYS.results("taken")) == b"by someone else"
    obedient.cli.run("dead", "--requeue")
    assert obedient.reply("taken")["window"] == "wanted"


def test_an_event_sent_again_is_answered_but_not_run_again(obedient, tmp_path):
    notes, id = tmp_path / "notes", uuid.uuid4().hex
    text = f"fusion:note:{notes} fusion:sleep:0.1"
    obedient.publish(text, id=id)
    obedient.publish(text, id=id)
    first = obedient.reply(id)
    [(read_up_to, _)] = obedient.redis.xrange(KEYS.results(id))
    obedient.publish(text, id=id)
    assert eventually(lambda: obedient.redis.xread({KEYS.results(id): read_up_to}))
    assert obedient.replies(id) == [first]
    assert len(notes.read_text().split()) == 1


def test_an_event_whose_result_was_deleted_runs_again(obedient):
    obedient.reply(id := obedient.publish("again"))
    obedient.redis.delete(KEYS.results(id))
    assert obedient.reply(obedient.publish("again", id=id))["status"] == "ok"


def test_callers_who_pick_the_same_id_get_their_own_results(obedient):
    for caller in ("oak", "elm"):
        obedient.publish(f"{caller}'s fusion:sleep:0.05", id="r-1", reply_to=caller)
    assert obedient.reply("oak")["window"].startswith("oak's")
    assert obedient.reply("elm")["window"].startswith("elm's")
    texts = [f"number {number}" for number in range(50)]
    assert [result.window for result in obedient.ask_all(texts, id="r-1")] == texts


def test_sections_and_fields_of_a_newer_version_are_passed_on(obedient):
    def waiting(part):
        return eventually(lambda: obedient.redis.xrange(KEYS.input_of(part)))[0]

    with obedient.frozen("assembly"):
        with obedient.frozen("fusion"):
            id = obedient.publish("second")
            eventually(lambda: obedient.redis.xlen(KEYS.input_of("fusion")))
            rewrite(obedient, "fusion", "second", _as_a_newer_version)
        passed_on = msgspec.msgpack.decode(uncompressed(waiting("assembly")[1][b"data"]))
    assert passed_on["glossary"] == {"a": [1, 2]}
    assert passed_on["request"]["priority"] == 7
    assert passed_on["spans"][0]["joules"] == 0.5
    assert obedient.reply(id)["status"] == "ok"


def test_an_envelope_that_nobody_can_read_fails_its_request_once(obedient):
    with obedient.frozen("fusion"):
        id = obedient.publish("garbled", deadline_ms=3_000)
        eventually(lambda: obedient.redis.xlen(KEYS.input_of("fusion")))
        rewrite(obedient, "fusion", "garbled", lambda sections: sections.update(version=99))
        result = obedient.reply(id)
    assert result["status"] == "failed"
    assert "upgrade" in result["error"]
    [(letter, _)] = obedient.monitor.dead_letters()
    assert "0 requeued" in obedient.cli.run("dead", "--requeue").stderr
    assert "holds no event" in obedient.cli.run("dead", "--requeue", letter, status=1).stderr
    assert "1 discarded" in obedient.cli.run("dead", "--discard").stderr


def test_a_request_whose_entry_was_deleted_still_gets_its_result(obedient):
    with obedient.frozen("selection"):
        id = obedient.publish("deleted", deadline_ms=2_000)
        [(entry, _)] = eventually(lambda: obedient.redis.xrange(KEYS.input_of("selection")))
        obedient.redis.xdel(KEYS.input_of("selection"), entry)
        assert "lost" in obedient.reply(id)["error"]


def test_a_stray_entry_on_a_stages_stream_is_a_dead_letter(obedient):
    obedient.redis.xadd(KEYS.input_of("fusion"), {"data": "not an envelope"})
    assert letters(obedient)[0].worker == "fusion"
    assert obedient.ask("still here").status == "ok"


def _as_a_newer_version(sections):
    sections["glossary"] = {"a": [1, 2]}
    sections["request"]["priority"] = 7
    sections["spans"][0]["joules"] = 0.5


def rewrite(deployment, part, text, change):
    """Puts a changed envelope in the place of the waiting one with this text."""
    client, stream = deployment.redis, KEYS.input_of(part)
    for id, fields in client.xrange(stream):
        sections = msgspec.msgpack.decode(uncompressed(fields[b"data"]))
        if sections["request"]["text"] == text:
            state = KEYS.request(sections["request"]["key"])
            change(sections)
            changed = client.xadd(stream, fields | {b"data": msgspec.msgpack.encode(sections)})
            client.hset(state, "at", f"{stream} {changed.decode()}")
            client.xdel(stream, id)
