"""What the runtime's benchmarks share: a deployment, load for it, and readings of its processes."""

import argparse
import asyncio
import json
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import uvloop
from tests.streams.deployed import deployed
from tests.streams.storms import questions
from tests.support.commands import HANDBOOK
from tests.support.models import MINILM

from evitrail import AsyncClient

# The load shares the cores with the workers, so it is sent in small bursts, which costs less.
_TICK_SECONDS = 0.02


class Answer(NamedTuple):
    """Times are seconds since the load began."""

    sent: float
    answered: float
    status: str

    @property
    def ms(self):
        return (self.answered - self.sent) * 1000


def main(description, scenarios):
    """Each scenario is a function of a scratch folder. What it returns is printed as JSON."""
    parser = argparse.ArgumentParser(description=description)
    choices = parser.add_subparsers(required=True, metavar="SCENARIO")
    for scenario in scenarios:
        command = choices.add_parser(scenario.__name__.replace("_", "-"), help=scenario.__doc__)
        command.set_defaults(scenario=scenario)
        for name, default in (scenario.__kwdefaults__ or {}).items():
            command.add_argument(
                f"--{name}", type=type(default), default=default, help="%(default)s"
            )
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(options.pop("scenario")(Path(folder), **options), indent=2))


@contextmanager
def with_real_models(folder, home, settings):
    """On a copy of a data folder, or else on the handbook with MiniLM."""
    if home:
        shutil.copytree(home, folder / ".evitrail", ignore=shutil.ignore_patterns("*-traces.db*"))
        running = deployed(folder, settings)
    else:
        running = with_handbook(folder, settings | {"models.embedder": MINILM})
    with running as deployment:
        yield deployment


@contextmanager
def with_handbook(folder, settings, url=None):
    with deployed(folder, settings, url) as deployment:
        deployment.cli.run("ingest", HANDBOOK)
        yield deployment


def questions_of(data):
    return [json.loads(line)["text"] for line in (data / "queries.jsonl").read_text().splitlines()]


def closed_loop(url, callers, seconds, texts=None, **fields):
    """Each caller asks again as soon as it has its answer."""

    async def drive(ask, elapsed):
        async def caller():
            while elapsed() < seconds:
                await ask()

        await asyncio.gather(*(caller() for _ in range(callers)))

    return _answers(url, drive, texts, fields)


def open_loop(url, phases, texts=None, **fields):
    """Sends at each phase's rate for its seconds, whatever comes back."""

    async def drive(ask, elapsed):
        async with asyncio.TaskGroup() as tasks:
            for rate, seconds in phases:
                start = elapsed()
                for number in range(int(rate * seconds)):
                    if (early := start + number / rate - elapsed()) > 0:
                        await asyncio.sleep(max(early, _TICK_SECONDS))
                    tasks.create_task(ask())

    return _answers(url, drive, texts, fields)


def rate(answers, start, end, statuses=("ok",)):
    done = sum(start <= each.answered < end and each.status in statuses for each in answers)
    return round(done / (end - start), 1)


def percentile(values, share):
    ordered = sorted(values)
    return round(ordered[min(len(ordered) - 1, int(share * len(ordered)))], 2)


def processes(deployment):
    """The supervisor, its Redis and its workers, by name."""
    workers = {f"{beat.part} {beat.pid}": beat.pid for beat in deployment.monitor.workers()}
    return {
        "up": deployment.supervisor.pid,
        "redis": deployment.redis.info()["process_id"],
    } | workers


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def _answers(url, drive, texts, fields):
    answers, texts = [], texts or questions(time.time_ns())

    async def run():
        async def ask():
            sent = elapsed()
            result = await client.ask(next(texts), **fields)
            answers.append(Answer(sent, elapsed(), result.status))

        def elapsed():
            return time.perf_counter() - started

        async with AsyncClient(url) as client:
            started = time.perf_counter()
            await drive(ask, elapsed)

    uvloop.run(run())
    return answers
