"""Each client method through each transport: `python -m benchmarks.clients`.

The ways take turns at each call, so that all meet the same noise. The models are tiny, since their
time is the same in each. Last, writes and reads are timed while slow calls run on the same worker.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from tests.interfaces.serving import SETTINGS, keyed, secret_of, serving
from tests.support.commands import HANDBOOK, Evitrail

from benchmarks.timing import milliseconds
from evitrail import Client
from evitrail_workers import Embedded

QUESTION = "How do returns work?"
RETURNS = "handbook/returns.md"
METHODS = {
    "ask": lambda client, n: client.ask(QUESTION, profile="fast"),
    "why": lambda client, n: client.why(RETURNS, QUESTION, profile="fast"),
    "document": lambda client, n: client.document(RETURNS),
    "documents": lambda client, n: client.documents(limit=20),
    "export": lambda client, n: list(client.export()),
    "collections": lambda client, n: client.collections(),
    "ingest": lambda client, n: client.ingest({"id": f"n{n}", "text": f"Note {n}.", "n": n}),
    "update": lambda client, n: client.update(f"n{n}", {"seen": True}),
    "delete_where": lambda client, n: client.delete_where({"n": n}),
    "upload": lambda client, n: client.upload(f"u{n}.md", b"# Note\n\nNumber %d." % n),
    "delete": lambda client, n: client.delete(f"u{n}.md"),
    "feedback": lambda client, n: client.feedback(
        {"query": f"question {n}", "doc_id": RETURNS, "useful": True}
    ),
    "drop_collection": lambda client, n: client.drop_collection(f"c{n}"),
}
_WARM_UP = 3
_SLOW_CALLERS = 4


def open_ways(stack, folder):
    def filled(name):
        cli = Evitrail(folder / name, keyed())
        cli.run("ingest", HANDBOOK)
        return cli

    workers = filled("workers")
    stack.enter_context(workers.up())
    key = secret_of("operator")
    ways = {
        "in process": Embedded(SETTINGS, home=filled("embedded").home),
        "HTTP, in process": Client(stack.enter_context(serving(filled("server"))).url, key=key),
        "Redis": Client(workers.redis_url),
        "HTTP, on streams": Client(stack.enter_context(serving(workers)).url, key=key),
    }
    return {name: stack.enter_context(client) for name, client in ways.items()}


def compare(ways, name, calls):
    times = {way: [] for way in ways}
    for call in range(calls + _WARM_UP):
        for place, (way, client) in enumerate(ways.items()):
            number = call * len(ways) + place
            if name == "drop_collection":
                client.collection(f"c{number}").ingest({"id": "a", "text": "A note."})
            times[way].append(milliseconds(METHODS[name], client, number))
    return [statistics.median(each[_WARM_UP:]) for each in times.values()]


def beside_slow_calls(client, name, calls, callers):
    done = threading.Event()

    def keep_asking_why():
        while not done.is_set():
            client.why("handbook/weather.md", QUESTION, budget_tokens=100)

    threads = [threading.Thread(target=keep_asking_why) for _ in range(callers)]
    for thread in threads:
        thread.start()
    times = [milliseconds(METHODS[name], client, f"{callers}-{n}") for n in range(calls)]
    done.set()
    for thread in threads:
        thread.join()
    return statistics.median(times)


def import_milliseconds(code):
    timed = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", timed]) for _ in range(5))
    return min(map(float, runs)) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=25, help="of each method in each way")
    calls = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ways = open_ways(stack, Path(folder))
        print(f"| p50, ms | {' | '.join(ways)} |\n|---{'|---' * len(ways)}|")
        for name in METHODS:
            medians = compare(ways, name, calls)
            print(f"| {name} | {' | '.join(f'{each:.1f}' for each in medians)} |", flush=True)
        for name in ("ingest", "document", "ask"):
            alone, beside = (
                beside_slow_calls(ways["Redis"], name, calls, callers)
                for callers in (0, _SLOW_CALLERS)
            )
            print(
                f"{name} on Redis: {alone:.1f} ms; beside {_SLOW_CALLERS} of why, {beside:.1f} ms"
            )
    for url in ("http://localhost", "redis://localhost"):
        taken = import_milliseconds(f"from evitrail import Client; Client({url!r})")
        print(f"importing and making Client({url!r}): {taken:.0f} ms")


if __name__ == "__main__":
    main()
