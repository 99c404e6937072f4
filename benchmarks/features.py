"""Times every feature through each interface, and every command, on a generated corpus.

python -m benchmarks.features CHUNKS [--work FOLDER]

The models are synthetic, so the times are Evitrail's own. No query is asked twice.
"""

import argparse
import itertools
import json
import tempfile
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from tests.interfaces.serving import serving
from tests.support.commands import Evitrail

from benchmarks import rewordings, synthetic
from benchmarks.timing import milliseconds
from evitrail import Client
from evitrail_workers import Embedded
from evitrail_workers.interfaces.cli.output import table

QUERIES, CALLS, LABELS, WEEKS = 40, 7, 50, 100
SETTINGS = synthetic.SETTINGS | {"http.requests_per_second": 0}
HISTORY = [
    {"role": role, "text": text}
    for role, text in zip(("user", "assistant"), synthetic.queries(2, 1), strict=True)
]
fresh = itertools.chain.from_iterable(synthetic.queries(1_000, seed) for seed in itertools.count(2))


def asking(wording="{}".format, **fields):
    return lambda: {"text": wording(next(fresh)), **fields}


FEATURES = {
    "fast": asking(profile="fast"),
    "default": asking(),
    "filter, 50%": asking(filter=synthetic.FILTERS["50%"]),
    "filter, 1%": asking(filter=synthetic.FILTERS["1%"]),
    "history": asking(history=HISTORY),
    "a named document": asking("{} in the Tessaly agreement".format),
    "two typos": asking(rewordings.with_typos),
    "a date": asking("{} in March 2026".format),
    "the latest": asking("the latest {}".format),
    "20 search results": asking(limit=20),
    "32,000 tokens": asking(budget_tokens=32_000),
    "MMR": asking(settings={"selection.mmr_lambda": 0.7}),
    "parents": asking(settings={"selection.expand": "parents"}),
    "compression": asking(settings={"selection.compress": "sentences"}),
    "second hop": asking(settings={"fusion.second_hop": True}),
}
METHODS = {
    "ingest, one document": lambda trail: trail.ingest([{"id": "one", "text": next(fresh)}]),
    "upload, a small file": lambda trail: trail.upload("one.md", next(fresh).encode()),
    "update": lambda trail: trail.update("one", {"note": next(fresh)}),
    "document": lambda trail: trail.document("doc-0"),
    "documents, a page": lambda trail: trail.documents(limit=20),
    "delete_where, dry": lambda trail: trail.delete_where(synthetic.FILTERS["1%"], dry_run=True),
    "why": lambda trail: trail.why("doc-0", next(fresh)),
    "feedback": lambda trail: trail.feedback([a_mark()]),
}


def a_mark():
    return {"query": next(fresh), "doc_id": "one", "useful": True}


def named_and_dated():
    """What the questions with a name or a date are after."""
    yield {"id": "Tessaly agreement.md", "chunks": list(itertools.islice(fresh, 20))}
    for week in range(WEEKS):
        day = (date(2025, 1, 6) + timedelta(weeks=week)).isoformat()
        yield {"id": day, "timestamp": day, "text": next(fresh)}


def features(status_of, count):
    def answered(event):
        assert status_of(event) == "ok"

    answered({"text": next(fresh)})
    return [
        median(milliseconds(answered, event()) for _ in range(count)) for event in FEATURES.values()
    ]


def through(trail):
    times = features(lambda event: trail.send(event).status, QUERIES)
    for method in METHODS.values():
        times.append(median(milliseconds(method, trail) for _ in range(CALLS)))
    # The feedback goes with its document, so that every interface meets the same corpus.
    trail.delete("one", "one.md")
    return times


def through_the_command(cli):
    def status_of(event):
        return cli.lines("ask", "--batch", "-", input=json.dumps(event))[0]["status"]

    return features(status_of, 1) + [None] * len(METHODS)


@contextmanager
def over_http(cli):
    with serving(cli) as server, Client(server.url) as trail:
        yield trail


def commands(cli, is_up):
    """Each from process start to exit."""
    (cli.folder / "one.jsonl").write_text(json.dumps({"id": "one", "text": next(fresh)}))
    (cli.folder / "mark.jsonl").write_text(json.dumps(a_mark()))
    listed = {
        "--help": ["--help"],
        "ask": ["ask", next(fresh)],
        "ingest, one document": ["ingest", "one.jsonl"],
        "feedback": ["feedback", "mark.jsonl"],
        "labels": ["labels", "--source", "feedback"],
        "delete": ["delete", "one"],
        "compact": ["compact"],
        "docs": ["docs"],
        "docs --show": ["docs", "doc-0", "--show"],
        "export": ["export"],
        "why": ["why", "doc-0", "--query", next(fresh)],
        "requests": ["requests"],
        f"gaps, {LABELS} requests": ["gaps", "-n", LABELS],
        f"replay, {LABELS} requests": ["replay", "-n", LABELS, "--profile", "fast"],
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
        trail.ingest(named_and_dated())
        columns = {"Python": through(trail)}
    with over_http(cli) as trail:
        columns["HTTP"] = through(trail)
    columns["command"] = through_the_command(cli)
    alone = commands(cli, is_up=False)
    with cli.up():
        with Client(cli.redis_url) as trail:
            columns["Python on streams"] = through(trail)
        with over_http(cli) as trail:
            columns["HTTP on streams"] = through(trail)
        columns["command on streams"] = through_the_command(cli)
        up = commands(cli, is_up=True)
    print(table(("p50 ms", *columns), zip([*FEATURES, *METHODS], *columns.values(), strict=True)))
    rows = [(name, alone[name], up[name]) for name in up]
    print(f"\n{table(('command, ms', 'in process', 'on streams'), rows)}")


if __name__ == "__main__":
    main()
