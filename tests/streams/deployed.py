"""A deployment of real processes, and the checks that hold after anything has happened to it."""

import json
import os
import signal
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis
from tests.support.commands import Evitrail
from tests.support.servers import eventually

from evitrail import Client
from evitrail.connection import connect, locate
from evitrail.errors import Unavailable
from evitrail.streams import GROUP, Keys
from evitrail_workers.streams.monitor import Monitor

KEYS = Keys("evitrail")
# Long enough that a busy machine doesn't turn a result into a late one.
PATIENT = {"deadline_ms": 60_000}


class Deployed:
    def __init__(self, cli, url, supervisor):
        self.cli, self.url, self.supervisor = cli, url, supervisor
        self.client, self._redis = Client(url), {}
        self._monitor = Monitor(url, "evitrail")

    @property
    def redis(self):
        """Whichever server holds the deployment now."""
        url = locate(self.url, KEYS)
        return self._redis.get(url) or self._redis.setdefault(url, connect(url))

    @property
    def monitor(self):
        self._monitor.open()
        return self._monitor

    @property
    def log(self):
        return (self.cli.folder / "up.log").read_text()

    def ask(self, text, **fields):
        return self.client.ask(text, **PATIENT | fields)

    def ask_all(self, texts, concurrency=64, **fields):
        events = [{"text": text, **PATIENT, **fields} for text in texts]
        return list(self.client.send_all(events, concurrency))

    def publish(self, text, lane=None, **fields):
        """As a caller with no client library does. Returns the request's id."""
        event = {"id": uuid.uuid4().hex, "text": text, **PATIENT, **fields}
        client, keys = (lane.redis, lane.keys) if lane else (self.redis, KEYS)
        client.xadd(keys.queries, {"data": json.dumps(event)})
        return event["id"]

    def replies(self, reply_to, lane=None):
        client, keys = (lane.redis, lane.keys) if lane else (self.redis, KEYS)
        entries = client.xrange(keys.results(reply_to))
        return [json.loads(fields[b"data"]) for _, fields in entries]

    def reply(self, reply_to, lane=None):
        [only] = eventually(lambda: self.replies(reply_to, lane), 60)
        return only

    def pids(self, part=None):
        """Of the ready workers that this deployment's supervisor started.

        A worker that was killed for being stuck keeps its lease for a while, and is left out.
        """
        with suppress(redis.RedisError, Unavailable):
            return {
                beat.pid
                for beat in self.monitor.workers()
                if beat.ready and beat.parent == self.supervisor.pid and part in (None, beat.part)
                if is_running(beat.pid)
            }
        return set()

    def signal(self, part, number):
        pids = eventually(lambda: self.pids(part))
        for pid in pids:
            os.kill(pid, number)
        return pids

    @contextmanager
    def frozen(self, *parts):
        pids = {pid for part in parts for pid in self.signal(part, signal.SIGSTOP)}
        try:
            yield
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)

    def leftovers(self):
        """Requests, entries and claims that remain, and keys that would never expire."""
        return [each for lane in self.monitor.lanes.values() for each in _leftovers(lane)]

    def assert_clean(self):
        with suppress(AssertionError):
            eventually(lambda: not self.leftovers())
        assert self.leftovers() == []
        assert "Traceback" not in self.log, self.log


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def _leftovers(lane):
    client, keys, found = lane.redis, lane.keys, []
    for key in map(bytes.decode, client.scan_iter(count=5_000)):
        inputs = (keys.queries, keys.documents, keys.feedback, keys.calls)
        if not key.startswith(keys.prefix):
            continue
        if key in inputs or key.startswith(keys.input_of("")):
            groups = [g for g in client.xinfo_groups(key) if g["name"] == GROUP.encode()]
            if client.xlen(key) or any(group["pending"] for group in groups):
                found.append(f"entries in {key}")
        elif key not in (keys.trace, keys.dead, keys.lanes) and client.pttl(key) == -1:
            found.append(f"no expiry on {key}")
        elif key.startswith(keys.request("")) and client.type(key) == b"hash":
            found.append(f"state in {key}")
    return found + ["due times"] * client.exists(keys.due)


@contextmanager
def deployed(folder, settings, url=None, **environment):
    """`evitrail up`, with a Redis of its own unless one is named."""
    cli = Evitrail(folder, settings, **environment, **{"EVITRAIL_REDIS_URL": url} if url else {})
    with cli.up() as supervisor, ExitStack() as cleanup:
        deployment = Deployed(cli, url or cli.redis_url, supervisor)
        cleanup.callback(deployment.client.close)
        cleanup.callback(deployment._monitor.close)
        yield deployment
