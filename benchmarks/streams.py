"""The speed and cost of the stream runtime. Linux only; the load runs on the same cores."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, repeat
from pathlib import Path

from tests.streams.deployed import deployed
from tests.streams.stand_ins import Obedient, Trivial, everywhere
from tests.support.models import TINY

from benchmarks import traffic
from benchmarks.timing import pss_mb
from benchmarks.traffic import closed_loop, percentile, rate

_PATIENT = {"deadline_ms": 60_000}


def alone(folder, *, seconds=10, callers=256):
    """all seven stages trivial, on `up`'s Redis with AOF and the collector on"""
    with deployed(folder, everywhere(Trivial)) as deployment:
        times, rested = _one_at_a_time(deployment, 0), _one_at_a_time(deployment, 0.005)
        answers = closed_loop(deployment.url, callers, seconds + 1)
        stats = deployment.cli.json("stats")
    return {
        "one caller, p50 ms": percentile(times, 0.5),
        "one caller, p99 ms": percentile(times, 0.99),
        "p50 ms with a pause of 5 ms before each request": percentile(rested, 0.5),
        "requests/s": rate(answers, 1, seconds + 1),
        "statuses": Counter(answer.status for answer in answers),
        "spans that the collector missed": stats["missed_spans"],
    }


def footprint(folder, *, home="", seconds=5):
    """memory and idle CPU of the default topology, with real models"""
    with traffic.with_real_models(folder, home, {}) as deployment:
        closed_loop(deployment.url, 4, 3)
        time.sleep(2)
        pids = traffic.processes(deployment)
        before = sum(map(traffic.cpu_seconds, pids.values()))
        time.sleep(seconds)
        used = sum(map(traffic.cpu_seconds, pids.values())) - before
        memory = {name: round(pss_mb([pid])) for name, pid in pids.items()}
    return {
        "idle CPU, % of one core, all processes": round(100 * used / seconds, 2),
        "PSS MB": sum(memory.values()),
        "PSS MB by process": memory,
    }


def replicas(folder, *, seconds=12, threads=1):
    """one rerank replica against two, with the real cross-encoder and a tiny embedder"""
    settings = {
        "models.embedder": TINY["models.embedder"],
        "workers.rerank.threads": threads,
        "rerank.skip": False,
    }
    with traffic.with_handbook(folder, settings) as deployment:
        return _scaling(deployment, 2, seconds, None)


def simulated(folder, *, seconds=8, count=16):
    """one rerank replica against many, where the model is a sleep of 100 ms"""
    with deployed(folder, everywhere(Obedient)) as deployment:
        return _scaling(deployment, count, seconds, repeat("rerank:sleep:0.1"))


def overload(folder, *, home="", profile="fast", seconds=60, times=5.0, data="", guard=1):
    """many times the capacity for a minute, with real models; `data` is a BEIR set to ask from"""
    settings = {"rerank.skip": False, "streams.guard_rerank": bool(guard)}
    texts = cycle(traffic.questions_of(Path(data))) if data else None
    running = traffic.with_real_models(folder, home, settings)
    with running as deployment, ThreadPoolExecutor() as threads:
        url, pids = deployment.url, traffic.processes(deployment)
        readings = threads.submit(_readings, deployment, pids, 12)
        callers = 64 if profile == "fast" else 4
        peak = rate(closed_loop(url, callers, 12, texts, profile=profile), 2, 12)
        at_peak = readings.result()["% of a core"]
        calm = traffic.open_loop(url, [(peak / 5, 4)], texts, profile=profile)
        readings = threads.submit(_readings, deployment, pids, seconds)
        phases = [(times * peak, seconds), (peak / 5, 8)]
        answers = traffic.open_loop(url, phases, texts, profile=profile)
        memory = readings.result()
    usual = percentile([each.ms for each in calm] or [0], 0.95)
    timely = [each for each in answers if each.ms <= 5_000]
    # Reranked traffic is measured by its reranked results, though the others are useful too.
    useful = rate(timely, 5, seconds)
    return {
        "peak requests/s": peak,
        "offered/s": round(sum(each.sent < seconds for each in answers) / seconds, 1),
        "ok/s": useful,
        "share of the peak": round(useful / peak, 3),
        "ok or degraded/s": rate(timely, 5, seconds, ("ok", "degraded")),
        "statuses": Counter(each.status for each in answers),
        "refusal p50 ms": percentile([a.ms for a in answers if a.status == "rejected"] or [0], 0.5),
        "p95 ms when calm": usual,
        "p50 ms in each second afterwards": [
            percentile([a.ms for a in answers if 0 <= a.sent - seconds - at < 1] or [0], 0.5)
            for at in range(8)
        ],
        **memory,
        "% of a core at the peak": at_peak,
    }


def _one_at_a_time(deployment, pause):
    """A pause lets the cores go to sleep, and waking them is part of the time."""
    times = []
    for _ in range(500):
        time.sleep(pause)
        started = time.perf_counter()
        assert deployment.client.ask("a").status == "ok"
        times.append((time.perf_counter() - started) * 1000)
    return times


def _readings(deployment, pids, seconds):
    redis, workers, before = [], [], {name: traffic.cpu_seconds(pids[name]) for name in pids}
    own = time.process_time()
    for _ in range(6):
        time.sleep(seconds / 6)
        redis.append(round(deployment.redis.info("memory")["used_memory"] / 2**20))
        workers.append(round(pss_mb(pids[name] for name in pids if name != "redis")))
    used = {name: traffic.cpu_seconds(pids[name]) - before[name] for name in pids}
    used["the load itself"] = time.process_time() - own
    return {
        "Redis MB over time": redis,
        "workers' PSS MB over time": workers,
        "% of a core": {name: round(100 * each / seconds) for name, each in used.items()},
    }


def _scaling(deployment, count, seconds, texts):
    rates = {}
    for each in (1, count):
        deployment.cli.run("scale", f"rerank={each}")
        answers = closed_loop(deployment.url, 3 * each, seconds + 2, texts, **_PATIENT)
        # From one answer to another, so that a slow rate isn't rounded to whole requests.
        times = [a.answered for a in answers if a.status == "ok" and 2 < a.answered < seconds + 2]
        rates[each] = round((len(times) - 1) / (times[-1] - times[0]), 2)
    return {"requests/s by replicas": rates, "ratio": round(rates[count] / rates[1], 2)}


if __name__ == "__main__":
    traffic.main(__doc__, [alone, footprint, replicas, simulated, overload])
