"""Traffic under random faults. The tests run it briefly, and `benchmarks.faults` at length."""

import os
import random
import re
import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from itertools import islice

import msgspec
from tests.support.commands import HANDBOOK
from tests.support.models import TINY
from tests.support.servers import eventually

from evitrail import Result

# Some pools have a replica to take over, and the others wait for the supervisor.
TOPOLOGY = TINY | {
    "rerank.skip": False,
    **{f"workers.{name}.replicas": 2 for name in ("dense", "fusion", "rerank", "ingest")},
}
_IN_FLIGHT, _BATCH = 32, 10


def questions(seed):
    """Runs of the handbook's words, without end."""
    text = " ".join(path.read_text() for path in sorted(HANDBOOK.glob("*.md")))
    words, chance = re.findall(r"[A-Za-z]{2,}", text), random.Random(seed)
    while True:
        starts = chance.sample(range(len(words)), 2)
        yield " ".join(word for start in starts for word in words[start : start + 4])


@contextmanager
def faults(deployment, seed, every, server=None):
    """Kills or freezes a random worker, or kills the server, now and then. Yields the tally."""
    chance, is_over, tally = random.Random(seed), threading.Event(), Counter()

    def strike():
        kind = chance.choice(["SIGKILL", "SIGSTOP", *["Redis killed"] * bool(server)])
        if kind == "Redis killed":
            server.stop()
            if chance.random() < 0.5:
                kind = "Redis killed and emptied"
                for file in server.folder.glob("appendonlydir/*"):
                    file.unlink()
            server.start()
        elif pids := sorted(deployment.pids(chance.choice([None, "ingest"]) if server else None)):
            _signal(chance.choice(pids), kind, chance.uniform(0.5, 3), is_over)
        else:
            return
        tally[kind] += 1

    def run():
        while not is_over.wait(chance.uniform(0.5, 1.5) * every):
            strike()

    (thread := threading.Thread(target=run)).start()
    try:
        yield tally
    finally:
        is_over.set()
        thread.join()


def query_storm(deployment, fast, reranked, seed, every):
    """Publishes with XADD and reads every reply, so that no client can hide a second result."""
    texts = list(islice(questions(seed), min(fast // 10, 300)))
    profiles = ["fast"] * fast + ["default"] * reranked
    random.Random(seed).shuffle(profiles)
    asked = [(texts[at % len(texts)], profile) for at, profile in enumerate(profiles)]
    calm = {each: deployment.ask(each[0], profile=each[1], record=False) for each in set(asked)}
    assert {result.status for result in calm.values()} == {"ok"}
    lanes = [*deployment.monitor.lanes.values()]
    with faults(deployment, seed, every) as tally:
        replies = _Replies(lanes)
        for at, (text, profile) in enumerate(asked):
            replies.wait_for(at - _IN_FLIGHT)
            lane = lanes[at % len(lanes)]
            deployment.publish(
                text, lane, id=str(at), reply_to="storm", profile=profile, deadline_ms=5000
            )
        replies.wait_for(len(asked))
    deployment.assert_clean()
    replies.read()
    eventually(lambda: deployment.pids("collector"), 60)
    stats = deployment.cli.json("stats")
    return {
        "faults": dict(tally),
        "queries": len(asked),
        "with exactly one result": sum(len(each) == 1 for each in replies.by_id.values()),
        "statuses": dict(Counter(each[0][0] for each in replies.by_id.values())),
        "ok but different": sum(
            status == "ok" and answer != _answer(calm[asked[int(id)]])
            for id, [(status, answer), *_] in replies.by_id.items()
        ),
        "counted by the collector": stats["requests"],
        "missed spans": stats["missed_spans"],
    }


def document_storm(deployment, server, count, seed, every, pause=0.0):
    """Each document is stored, and then updated or deleted."""
    chance, wanted, statuses = random.Random(seed), {}, Counter()
    events = [
        {"id": f"doc-{at % (count // 2)}"}
        | ({"deleted": True} if at >= count // 2 and chance.random() < 0.2 else {"text": text})
        for at, text in enumerate(islice(questions(seed), count))
    ]
    with faults(deployment, seed, every, server) as tally:
        for start in range(0, count, _BATCH):
            batch = events[start : start + _BATCH]
            statuses.update(receipt.status for receipt in deployment.client.ingest(batch))
            wanted |= {event["id"]: event.get("text") for event in batch}
            time.sleep(pause)
    deployment.assert_clean()
    stored = {each["id"]: each.get("text") for each in deployment.cli.lines("export")}
    return {
        "faults": dict(tally),
        "acknowledged": dict(statuses),
        "documents": len(wanted),
        "not as acknowledged": sum(stored.get(id) != text for id, text in wanted.items()),
    }


class _Replies:
    def __init__(self, lanes):
        self._after, self.by_id = dict.fromkeys(lanes, b"0"), defaultdict(list)

    def read(self):
        for lane, after in self._after.items():
            for id, fields in lane.redis.xrange(lane.keys.results("storm"), b"(" + after):
                self._after[lane] = id
                result = msgspec.json.decode(fields[b"data"], type=Result)
                self.by_id[result.id].append((result.status, _answer(result)))

    def wait_for(self, count):
        if len(self.by_id) < count:
            eventually(lambda: self.read() or len(self.by_id) >= count, 60)


def _answer(result):
    return hash(msgspec.json.encode((result.window, result.evidence)))


def _signal(pid, name, frozen_seconds, is_over):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.Signals[name])
        if name == "SIGSTOP":
            is_over.wait(frozen_seconds)
            os.kill(pid, signal.SIGCONT)
