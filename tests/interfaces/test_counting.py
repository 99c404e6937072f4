"""What replicas count together: each key's rate, and the use that `/metrics` shows."""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager

import pytest
from prometheus_client.parser import text_string_to_metric_families

from evitrail_workers.interfaces.http import usage
from evitrail_workers.interfaces.http.rates import Rates
from evitrail_workers.interfaces.http.refusals import Refusal
from evitrail_workers.interfaces.http.routing import all_routes
from evitrail_workers.interfaces.http.shared_redis import SharedRedis
from evitrail_workers.interfaces.http.usage import OTHER, Series, Usage
from tests.interfaces.serving import PATIENT, bearer, keyed, serving, workplace
from tests.support.servers import eventually


@pytest.fixture(scope="module")
def replicas(on_streams, tmp_path_factory):
    """The deployment's own, and one on a host that reaches its Redis and not its store."""
    elsewhere = workplace(tmp_path_factory, keyed(), EVITRAIL_REDIS_URL=on_streams.redis.url)
    with serving(elsewhere) as other:
        yield on_streams, other
        assert not (elsewhere.home / "store.db").exists()


def test_a_key_made_or_revoked_through_one_replica_is_so_on_the_other(replicas):
    for one, other in (replicas, replicas[::-1]):
        with one.new_key("roaming") as key:
            assert other.get("/v1/me", key).json()["key"] == "roaming"
        eventually(lambda: other.get("/v1/me", key).status_code == 401, 5)  # noqa: B023


def test_replicas_share_a_keys_rate(replicas):
    with replicas[0].new_key("rated", requests_per_second=5) as key, ThreadPoolExecutor(4) as pool:
        started = time.monotonic()
        answers = list(pool.map(lambda server: server.get("/v1/me", key), replicas * 30))
        earned = (time.monotonic() - started) * 5
    statuses = Counter(answer.status_code for answer in answers)
    assert 10 <= statuses[200] <= 10 + earned and statuses.keys() <= {200, 429}
    with replicas[0].new_key("once", requests_per_second=1e-300) as key:
        assert [each.get("/v1/me", key).status_code for each in replicas] == [200, 429]


def test_a_key_has_only_so_many_streams_open(in_process):
    def follow(stack, key):
        response = in_process.http.stream("GET", "/v1/trace", headers=bearer(key))
        return stack.enter_context(response).status_code

    with in_process.new_key("follower", role="operator") as key:
        with ExitStack() as stack:
            assert [follow(stack, key) for _ in range(33)] == [200] * 32 + [429]
            assert follow(stack, "operator") == 200
        eventually(lambda: in_process.get("/v1/trace?seconds=0.01", key).status_code == 200)


def used(server, key, by):
    families = text_string_to_metric_families(server.get("/metrics", by).text)
    return {
        (sample.labels["collection"], sample.labels["route"], sample.labels["code"]): sample.value
        for family in families
        for sample in family.samples
        if sample.name == "evitrail_http_requests_total" and sample.labels["key"] == key
    }


@pytest.mark.parametrize("mode", ["in_process", "replicas"])
def test_metrics_count_use_by_key_and_collection_and_show_no_made_up_name(request, mode):
    servers = request.getfixturevalue(mode)
    first, second = servers if mode == "replicas" else (servers, servers)
    grant = {"role": "write", "collections": ["counted-*"]}
    with first.new_key("counted", **grant) as key, first.new_key("scraper", role="metrics") as by:
        assert first.call("PUT", "/v1/collections/counted-1", key).status_code == 200
        for server in (first, second):
            for name in ("counted-1", "counted-2", "counted-3", "closed"):
                server.post(f"/v1/collections/{name}/query", {"text": "a", **PATIENT}, key)
        expected = {
            ("", "add_collection", "200"): 1,
            ("counted-1", "query", "200"): 2,
            (OTHER, "query", "200"): 4,
            (OTHER, "query", "403"): 2,
        }
        eventually(lambda: used(first, "counted", by) == used(second, "counted", by) == expected)
    first.call("DELETE", "/v1/collections/counted-1")


def test_a_metrics_key_reads_nothing_else_and_no_bound_key_reads_metrics(in_process):
    with in_process.new_key("scraper", role="metrics") as key:
        allowed = [
            path
            for route in all_routes()
            for path in route.paths
            if in_process.call(
                route.method, path.replace("{", "").replace("}", ""), key
            ).status_code
            != 403
        ]
    assert allowed == ["/health", "/metrics"]
    with in_process.new_key("bound", role="operator", collections=["default"]) as bound:
        assert {in_process.get("/metrics", key).status_code for key in (bound, "staff")} == {403}


@asynccontextmanager
async def sharing(redis_server):
    shared = SharedRedis(redis_server.url, "counting")
    running = asyncio.create_task(shared.run())
    yield shared
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.parametrize("is_shared", [False, True])
def test_series_are_bounded_and_no_count_is_lost(redis_server, monkeypatch, is_shared):
    monkeypatch.setattr(usage, "MOST_SERIES", 5)

    async def count():
        async with sharing(redis_server) as shared:
            counts = Usage(shared if is_shared else None, list)
            for number in range(40):
                counts.count(Series(f"key-{number}", "default", "query", "200"))
                if number % 7 == 0:
                    await counts.flush()
            totals = await counts.totals()
            monkeypatch.setattr(usage, "_IDLE_SECONDS", 0)
            counts.count(Series("later", "default", "query", "200"))
            return totals, await counts.totals()

    totals, later = asyncio.run(count())
    assert (len(totals), sum(totals.values())) == (6, 40)
    assert totals[OTHER, OTHER, "query", "200"] == 35
    assert {series.key for series in later} <= {"later"}


def test_without_redis_each_replica_keeps_the_rate_alone_until_it_is_back(redis_server):
    async def admitted(replicas, key):
        spending = (each.spend(key, 0.001) for each in replicas * 3)
        outcomes = await asyncio.gather(*spending, return_exceptions=True)
        assert all(outcome is None or isinstance(outcome, Refusal) for outcome in outcomes)
        return outcomes.count(None)

    async def run():
        async with sharing(redis_server) as one, sharing(redis_server) as other:
            replicas = [Rates(one), Rates(other)]
            assert await admitted(replicas, "before") == 1
            redis_server.stop()
            assert await admitted(replicas, "during") == 2
            redis_server.start()
            async with asyncio.timeout(20):
                while await admitted(replicas, f"after-{time.monotonic()}") != 1:
                    await asyncio.sleep(0.1)

    asyncio.run(run())
