"""What HTTP adds to a query: `python -m benchmarks.http_overhead`.

The same questions go in turn to `evitrail serve`, with a key, and to the Python client, so that
both meet the same noise. The models are tiny, since their time is the same on both sides.
"""

import argparse
import http.client
import json
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.interfaces.serving import SETTINGS, bearer, keyed, serving
from tests.support.commands import HANDBOOK, ROOT, Evitrail

from benchmarks.timing import milliseconds
from evitrail import Client
from evitrail_workers import Embedded

_WARM_UP = 100


def compare(trail, url, count):
    lines = (ROOT / "examples" / "labels.jsonl").read_text().splitlines()
    events = [{"text": json.loads(line)["text"], "profile": "fast"} for line in lines]
    connection = http.client.HTTPConnection(url.removeprefix("http://"))

    def directly(event):
        assert trail.send(event).status == "ok"

    def over_http(event):
        connection.request("POST", "/v1/query", json.dumps(event).encode(), bearer("operator"))
        assert json.loads(connection.getresponse().read())["status"] == "ok"

    times = {directly: [], over_http: []}
    for number in range(count + _WARM_UP):
        # Whoever goes second finds the question in the workers' caches, so they take turns.
        for call in list(times)[:: 1 if (number + number // len(events)) % 2 else -1]:
            times[call].append(milliseconds(call, events[number % len(events)]))
    return [statistics.quantiles(each[_WARM_UP:], n=100) for each in times.values()]


def measure(on_streams, count):
    with ExitStack() as stack:
        cli = Evitrail(Path(stack.enter_context(tempfile.TemporaryDirectory())), keyed())
        cli.run("ingest", HANDBOOK)
        if on_streams:
            stack.enter_context(cli.up())
        trail = Client(cli.redis_url) if on_streams else Embedded(SETTINGS, home=cli.home)
        return compare(stack.enter_context(trail), stack.enter_context(serving(cli)).url, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=1_000)
    count = parser.parse_args().queries
    print("| Mode | Client p50, ms | HTTP p50, ms | Added at p50, ms | Added at p95, ms |")
    print("|---|---|---|---|---|")
    for mode, on_streams in (("in process", False), ("on streams", True)):
        direct, served = measure(on_streams, count)
        figures = (direct[49], served[49], served[49] - direct[49], served[94] - direct[94])
        print(f"| {mode} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
