"""A late part is passed over. Times are those on Redis's clock, with room for a busy machine."""

import pytest
from tests.streams.deployed import KEYS
from tests.support.models import TINY, SlowReranker, named
from tests.support.servers import eventually


@pytest.mark.parametrize("part", ["rerank", "lexical", "dense"])
def test_without_an_optional_pool_the_result_is_degraded(obedient, part):
    with obedient.frozen(part):
        result = obedient.reply(obedient.publish("a", deadline_ms=2_000))
    assert (result["status"], result["degraded"], result["window"]) == ("degraded", [part], "a")


@pytest.mark.parametrize("part", ["understanding", "fusion"])
def test_without_an_essential_pool_the_request_fails_once(obedient, part):
    with obedient.frozen(part):
        ids = [obedient.publish("a", deadline_ms=700) for _ in range(3)]
        results = [obedient.reply(id) for id in ids]
    assert {(each["status"], each["error"]) for each in results} == {
        ("failed", f"{part}: it did not answer in time")
    }
    assert obedient.ask("after the thaw").status == "ok"
    assert [obedient.reply(id) for id in ids] == results


def test_a_service_that_is_down_degrades_a_retriever_and_fails_fusion(obedient):
    assert obedient.ask("dense:down").degraded == ["dense"]
    result = obedient.ask("fusion:down")
    assert (result.status, result.window) == ("failed", "")


def test_expired_work_is_not_computed(obedient, tmp_path):
    notes = tmp_path / "notes"
    with obedient.frozen("dense"):
        obedient.reply(obedient.publish(f"dense:note:{notes}", deadline_ms=500))
    assert obedient.ask("after the thaw").status == "ok"
    assert not notes.exists()


def test_a_slow_entry_does_not_hold_back_those_before_it_in_its_batch(obedient, tmp_path):
    obedient.ask_all(["so that batches are large"] * 200)
    with obedient.frozen("selection"):
        ids = [obedient.publish("quick") for _ in range(5)]
        eventually(lambda: obedient.redis.xlen(KEYS.input_of("selection")) == 5)
        slow = obedient.publish(f"selection:await:{tmp_path / 'go'}")
        eventually(lambda: obedient.redis.xlen(KEYS.input_of("selection")) == 6)
    assert {obedient.reply(id)["status"] for id in ids} == {"ok"}
    (tmp_path / "go").touch()
    assert obedient.reply(slow)["status"] == "ok"


def test_a_slow_retriever_degrades_requests_instead_of_having_them_refused(deploy):
    deployment = deploy()
    results = deployment.ask_all(["dense:sleep:0.4"] * 60, concurrency=20, deadline_ms=2_000)
    assert "rejected" not in {result.status for result in results}
    assert ["dense"] in [result.degraded for result in results]


def test_a_slow_reranker_or_a_missing_shard_leaves_the_fused_order(deploy):
    """The reranker takes 5 s, and the deadline is 300 ms."""
    settings = {"models.reranker": named(SlowReranker), "rerank.skip": False}
    deployment = deploy(TINY | settings | {"workers.dense.shards": 2}, stages=None)
    deployment.client.ingest({"id": f"d{n}", "text": f"tram {'stop ' * n} x{n}"} for n in range(8))
    fused = [item.doc_id for item in deployment.ask("tram stop", profile="fast").evidence]

    def on_time():
        """A machine that stalls for the last 60 ms fails the request, so this may try again."""
        result = deployment.client.ask("tram stop", deadline_ms=300)
        return result.degraded == ["rerank"] and result.status == "degraded" and result

    result = eventually(on_time)
    assert [item.doc_id for item in result.evidence] == fused
    assert len(fused) > 1
    assert result.trace[-1].started_at - result.trace[0].started_at < 300

    with deployment.frozen("dense.1"):
        result = deployment.ask("tram stop", profile="fast", deadline_ms=2_000)
    assert (result.status, result.degraded) == ("degraded", ["dense.1"])
    assert result.evidence
    deployment.signal("rerank", 9)
