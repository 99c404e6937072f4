"""What one query costs Redis, in this checkout and beside another. Linux only."""

import json
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from tests.streams.deployed import KEYS, deployed
from tests.support.commands import ROOT, Evitrail, import_path

from benchmarks import traffic

_FIELDS = {"profile": "fast", "deadline_ms": 60_000}


def compare(folder, *, data="", cache="", other="", rate=40.0, callers=8, seconds=10, rounds=3):
    """`fast` queries on a BEIR set, with `up`'s own Redis"""
    checkouts = {"this": ROOT} | ({"other": Path(other).resolve()} if other else {})
    # The older checkout makes the store, since only the newer can open the other's.
    home = indexed(Path(data), Path(cache or folder / "cache"), [*checkouts.values()][-1])
    texts = traffic.questions_of(Path(data))

    def steady(deployment):
        return traffic.open_loop(deployment.url, [(rate, seconds)], cycle(texts), **_FIELDS)

    def flat_out(deployment, seconds=seconds / 2):
        return traffic.closed_loop(deployment.url, callers, seconds, cycle(texts), **_FIELDS)

    with ExitStack() as running, ThreadPoolExecutor() as threads:
        deployments = []
        for name, checkout in checkouts.items():
            shutil.copytree(home, folder / name / ".evitrail")
            started = deployed(folder / name, {}, PYTHONPATH=import_path(checkout))
            deployments.append(running.enter_context(started))
            flat_out(deployments[-1], 2)
        loads = {
            f"side by side, at {rate:g} requests/s": (threads.map, steady),
            f"in turn, with {callers} callers": (map, flat_out),
            "in turn, by XADD in JSON, one at a time": (map, partial(_by_xadd, texts[:150])),
        }
        return {
            title: _summary([list(each(partial(_costs, load), deployments)) for _ in range(rounds)])
            for title, (each, load) in loads.items()
        }


def indexed(data, cache, checkout=ROOT):
    """The data folder of a set's corpus, which is embedded once."""
    cli = Evitrail(cache / data.name, {}, PYTHONPATH=import_path(checkout))
    if not (done := cli.folder / "done").exists():
        cli.run("ingest", data.resolve() / "corpus.jsonl")
        done.touch()
    return cli.home


def _by_xadd(texts, deployment):
    """As a caller with no client library, whose results are not compressed."""
    client = deployment.redis
    answers = []
    began = time.perf_counter()
    for text in texts:
        id = uuid.uuid4().hex
        sent = time.perf_counter() - began
        client.xadd(KEYS.queries, {"data": json.dumps({"id": id, "text": text, **_FIELDS})})
        [(_, [(_, fields)])] = client.xread({KEYS.results(id): 0}, block=3_500)
        status = json.loads(fields[b"data"])["status"]
        answers.append(traffic.Answer(sent, time.perf_counter() - began, status))
    return answers


def _summary(rounds):
    """Each figure's median for this checkout, then for the other, and their ratio."""
    summary = {}
    for name in rounds[0][0]:
        medians = [median(costs[name] for costs in each) for each in zip(*rounds, strict=True)]
        ratios = [medians[0] / other for other in medians[1:]]
        summary[name] = " / ".join(f"{value:.3g}" for value in medians + ratios)
    return summary


def _costs(load, deployment):
    # A rewrite of the log would change its size, and is no request's cost.
    deployment.redis.config_set("auto-aof-rewrite-percentage", 0)
    before = _counters(deployment)
    answers = load(deployment)
    after = _counters(deployment)
    assert {answer.status for answer in answers} == {"ok"}
    costs = {name: (after[name] - before[name]) / len(answers) for name in after}
    return costs | {"requests/s": len(answers) / answers[-1].answered}


def _counters(deployment):
    info = deployment.redis.info()
    pids = traffic.processes(deployment)
    workers = [pid for name, pid in pids.items() if name != "redis"]
    return {
        "KB sent to Redis": info["total_net_input_bytes"] / 1000,
        "KB in its append-only file": info["aof_current_size"] / 1000,
        "KB read from it": info["total_net_output_bytes"] / 1000,
        "commands": info["total_commands_processed"],
        "Redis CPU ms": traffic.cpu_seconds(pids["redis"]) * 1000,
        "workers' CPU ms": sum(map(traffic.cpu_seconds, workers)) * 1000,
    }


if __name__ == "__main__":
    traffic.main(__doc__, [compare])
