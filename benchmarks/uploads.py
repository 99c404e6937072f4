"""What a 50 MB upload does to another caller: `python -m benchmarks.uploads FOLDER`.

One caller asks new questions, ten a second at most, first of an idle server and then from the
start of the upload. The models are the default ones. Embedding 50 MB takes far longer than
`--seconds`, so the server is then stopped; with `--seconds 0` the whole upload is measured.
"""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.interfaces.serving import keyed, secret_of, serving
from tests.support.commands import HANDBOOK, ROOT, Evitrail

from benchmarks import synthetic

_BYTES = 50_000_000
_CORPUS_CHUNKS = 1_000
_IDLE_SECONDS = 15
_PAUSE_SECONDS = 0.1
_KEYS = {"http": keyed()["http"]}
_SEND = """
import os, sys
from evitrail import Client
os.nice(19)
Client(sys.argv[1], key=sys.argv[2]).upload("big.jsonl", sys.argv[3])
"""


def records(start):
    for document in synthetic.documents(10**9, start):
        text = "\n\n".join(document.pop("chunks"))
        yield json.dumps(document | {"text": text}) + "\n"


def prepare(folder):
    """The file to upload, and a data folder that each run copies."""
    file = folder / "big.jsonl"
    cli = Evitrail(folder / "corpus", _KEYS)
    if not file.exists():
        cli.run("ingest", HANDBOOK)
        cli.run(
            "ingest", "-", input="\n".join(map(json.dumps, synthetic.documents(_CORPUS_CHUNKS)))
        )
        size = 0
        lines = itertools.takewhile(lambda _: size < _BYTES, records(_CORPUS_CHUNKS))
        with file.with_suffix(".part").open("w") as output:
            for line in lines:
                size += output.write(line)
        file.with_suffix(".part").rename(file)
    return file, cli.home


def questions():
    lines = (ROOT / "examples" / "labels.jsonl").read_text().splitlines()
    asked = itertools.cycle(json.loads(line)["text"] for line in lines)
    return (f"{text} ({number})" for number, text in enumerate(asked))


def timed(server, asked, profile, goes_on):
    times = []
    while goes_on():
        started = time.perf_counter()
        result = server.ask(next(asked), "staff", profile=profile).json()
        times.append((time.perf_counter() - started) * 1_000)
        assert result["status"] == "ok", result
        time.sleep(_PAUSE_SECONDS)
    return statistics.quantiles(times, n=100)


def lasting(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def measure(file, home, on_streams, profile, seconds):
    with ExitStack() as stack:
        cli = Evitrail(Path(stack.enter_context(tempfile.TemporaryDirectory())), _KEYS)
        shutil.copytree(home, cli.home)
        if on_streams:
            stack.enter_context(cli.up())
        server = stack.enter_context(serving(cli))
        asked = questions()
        timed(server, asked, profile, lasting(3))
        idle = timed(server, asked, profile, lasting(_IDLE_SECONDS))
        command = [sys.executable, "-c", _SEND, server.url, secret_of("operator"), file]
        upload = stack.enter_context(subprocess.Popen(command, env=cli.environment))
        stack.callback(upload.kill)
        has_time = lasting(seconds or float("inf"))
        busy = timed(server, asked, profile, lambda: has_time() and upload.poll() is None)
        assert not upload.poll(), "the upload failed"
        rows = {"filter": {"id": {"$prefix": "doc-"}}, "dry_run": True}
        stored = server.post("/v1/deletions", rows).json()["count"]
        return idle, busy, stored - sum(1 for _ in synthetic.documents(_CORPUS_CHUNKS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=50)
    parser.add_argument("--profile", default="default")
    parser.add_argument("--mode", choices=("in process", "on streams"))
    arguments = parser.parse_args()
    file, home = prepare(arguments.folder)
    print("| Mode | Idle p50, ms | Idle p95 | Busy p50 | Busy p95 | p95's ratio | Rows stored |")
    print("|---|---|---|---|---|---|---|")
    for mode in [arguments.mode] if arguments.mode else ["in process", "on streams"]:
        is_on_streams = mode == "on streams"
        idle, busy, rows = measure(file, home, is_on_streams, arguments.profile, arguments.seconds)
        figures = " | ".join(f"{each:.1f}" for each in (idle[49], idle[94], busy[49], busy[94]))
        print(f"| {mode} | {figures} | {busy[94] / idle[94]:.2f} | {rows:,} |", flush=True)


if __name__ == "__main__":
    main()
