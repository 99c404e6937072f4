"""Times every query feature through each interface, and every command, on a generated corpus.

python -m benchmarks.features CHUNKS [--work FOLDER]

The models are synthetic, so the times are Evitrail's own. No query is asked twice.
"""

import argparse
import http.client
import itertools
import json
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.interfaces.serving import serving
from tests.support.commands import Evitrail

from benchmarks import synthetic
from evitrail import Client
from evitrail_workers import Embedded
from evitrail_workers.interfaces.cli.output import table

QUERIES, LABELS = 40, 50
SETTINGS = synthetic.SETTINGS | {"http.requests_per_second": 0}
HISTORY = [
    {"role": role, "text": text}
    for role, text in zip(("user", "assistant"), synthetic.queries(2, 1), strict=True)
]
FEATURES = {
    "fast": {"profile": "fast"},
    "default": {},
    "filter, 50%": {"filter": synthetic.FILTERS["50%"]},
    "filter, 1%": {"filter": synthetic.FILTERS["1%"]},
    "history": {"history": HISTORY},
    "MMR": {"settings": {"selection.mmr_lambda": 0.7}},
    "parents": {"settings": {"selection.expand": "parents"}},
    "compression": {"settings": {"selection.compress": "sentences"}},
    "second hop": {"settings": {"fusion.second_hop": True}},
}
fresh = itertools.chain.from_iterable(synthetic.queries(1_000, seed) for seed in itertools.count(2))


def milliseconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def features(send, count=QUERIES):
    def answered(event):
        assert send(event) == "ok"

    answered({"text": next(fresh)})
    return [
        median(milliseconds(answered, {"text": next(fresh), **fields}) for _ in range(count))
        for fields in FEATURES.values()
    ]


def through_the_command(cli):
    return features(
        lambda event: cli.lines("ask", "--batch", "-", input=json.dumps(event))[0]["status"], 1
    )


def through_http(cli):
    with serving(cli) as server:
        connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

        def post(path, body):
            connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            return json.loads(connection.getresponse().read())

        whys = [
            milliseconds(post, "/v1/why", {"doc_id": "doc-0", "query": next(fresh)})
            for _ in range(5)
        ]
        return features(lambda event: post("/v1/query", event)["status"]), median(whys)


def commands(cli, is_up):
    """Each from process start to exit."""
    (cli.folder / "one.jsonl").write_text(json.dumps({"id": "one", "text": next(fresh)}))
    listed = {
        "--help": ["--help"],
        "ingest, one document": ["ingest", "one.jsonl"],
        "delete": ["delete", "one"],
        "docs": ["docs"],
        "export": ["export"],
        "why": ["why", "doc-0", "--query", next(fresh)],
        "requests": ["requests"],
        f"eval, {LABELS} labels": ["eval", "labels.jsonl"],
        "tune, 20 trials": ["tune", "labels.jsonl", "--trials", 20],
        "stats": ["stats"],
        "schema": ["schema"],
        "status": is_up and ["status"],
        "tail": is_up and ["tail", "--no-follow"],
        "dead": is_up and ["dead"],
    }
    return {
        name: milliseconds(cli.run, *words) if words else None for name, words in listed.items()
    }


def write_labels(path, chunks):
    documents = itertools.islice(synthetic.documents(chunks), LABELS)
    labels = (
        {"text": " ".join([each["title"], *each["chunks"][0].split()[:9]]), "expect": [each["id"]]}
        for each in documents
    )
    path.write_text("\n".join(map(json.dumps, labels)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chunks", type=int)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir()) / "evitrail-features"
    )
    arguments = parser.parse_args()
    cli = Evitrail(arguments.work / str(arguments.chunks), SETTINGS)
    if not cli.home.exists():
        synthetic.build(cli.home, arguments.chunks)
    write_labels(cli.folder / "labels.jsonl", arguments.chunks)
    with Embedded(SETTINGS, home=cli.home) as trail:
        columns = {"Python": features(lambda event: trail.send(event).status)}
    columns["HTTP"], why = through_http(cli)
    columns["command"], alone = through_the_command(cli), commands(cli, is_up=False)
    with cli.up(), Client(cli.redis_url) as trail:
        columns["Python on streams"] = features(lambda event: trail.send(event).status)
        columns["HTTP on streams"], why_on_streams = through_http(cli)
        columns["command on streams"], up = through_the_command(cli), commands(cli, is_up=True)
    print(
        table(("query, p50 ms", *columns), zip(FEATURES, *columns.values(), strict=True)),
        end="\n\n",
    )
    rows = [*((name, alone[name], up[name]) for name in up), ("why over HTTP", why, why_on_streams)]
    print(table(("command, ms", "in process", "on streams"), rows))


if __name__ == "__main__":
    main()
