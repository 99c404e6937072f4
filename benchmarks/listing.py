"""The time of a page of a listing: `python -m benchmarks.listing FOLDER`.

The first run fills a store in FOLDER through the ordinary commit, which takes some minutes and
resumes if it is interrupted. Each document has one chunk with no vector, since nothing is searched.
"""

import argparse
import random
import statistics
import time
from datetime import UTC, datetime, timedelta

from tests.support.models import TINY

from evitrail.documents import Document
from evitrail.timestamps import format_timestamp
from evitrail_workers import Embedded
from evitrail_workers.backend.document_reads import cursor_after
from evitrail_workers.backend.documents import documents
from evitrail_workers.database import pages
from evitrail_workers.store.reads import load_records
from evitrail_workers.store.recipe import Recipe
from evitrail_workers.store.records import Chunk
from evitrail_workers.store.writes import Write, commit

_FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)
_DAYS = 2_000
_TEAMS = [f"team:{number}" for number in range(100)]


def id_of(number):
    return f"kb/{number:07}.md"


def day(number):
    return format_timestamp(_FIRST_DAY + timedelta(days=number))


def generated(number, count):
    """Its time rises with its id, and `size` has nothing to do with either."""
    dice = random.Random(number)
    is_even = dice.random() < 0.5
    return Document(
        id=id_of(number),
        title=f"Note {dice.randrange(100_000):05}",
        text="A note.",
        timestamp=day(number / count * _DAYS),
        acl=["*"]
        if dice.random() < 0.0001
        else [dice.choice(["staff", f"team:{dice.randrange(1_000)}"])],
        metadata={
            "tenant": f"t{dice.randrange(1_000)}",
            "kind": "even" if is_even else "odd",
            "size": dice.randrange(1_000_000),
        },
    )


def fill(trail, count):
    store = trail.store
    generation = store.add_generation(Recipe.of(trail.topology), only_first=True)
    for numbers in pages(range(count), 10_000):
        if not load_records(store, [id_of(numbers[-1])])[id_of(numbers[-1])].deleted:
            continue
        chunks = [Chunk(ordinal=0, start=0, text="A note.")]
        writes = [Write(generated(number, count), number + 1, chunks) for number in numbers]
        commit(store, writes, generation, require_acl=False, clock=lambda: float("inf"))


def cases(count):
    def only(filter, principals=None):
        return {"filter": filter, "principals": principals}

    return {
        "no filter": {},
        "readable: 50%": only(None, ["staff"]),
        "readable: 0.06%": only(None, ["team:7"]),
        "readable: 0.01%": only(None, []),
        "readable: 5%, by 100 principals": only(None, _TEAMS),
        "a value: 50%": only({"kind": "even"}),
        "a value: 0.1%": only({"tenant": "t7"}),
        "a value that none has": only({"tenant": "nobody"}),
        "not a value: 50%": only({"kind": {"$ne": "even"}}),
        "a value of 0.1%, readable 50%": only({"tenant": "t7"}, ["staff"]),
        "a value of 0.1%, readable 0.06%": only({"tenant": "t7"}, ["team:7"]),
        "two values, readable 50%": only({"tenant": "t7", "kind": "even"}, ["staff"]),
        "a prefix of ids, readable 50%": only(
            {"id": {"$prefix": id_of(count - 1)[:-7]}}, ["staff"]
        ),
        "a range: 50%": only({"size": {"$lt": 500_000}}),
        "a range: 1%": only({"size": {"$lt": 10_000}}),
        "a range: 0.01%": only({"size": {"$lt": 100}}),
        "one week, readable 50%": only(
            {"timestamp": {"$gte": day(1_900), "$lt": day(1_907)}}, ["staff"]
        ),
        "the last 1% of the time": only({"timestamp": {"$gte": day(_DAYS * 0.99)}}),
        "a common word in the title": {"search": "note 1"},
        # No index leads to these, so the store passes over many documents.
        "the last 10% of the time": only({"timestamp": {"$gte": day(_DAYS * 0.9)}}),
        "the last 50% of the time": only({"timestamp": {"$gte": day(_DAYS * 0.5)}}),
        "a rare word in the title": {"search": "note 77777"},
        "two values of 50% that never meet": only({"$and": [{"kind": "even"}, {"kind": "odd"}]}),
        "without a field that all have": only({"kind": None}),
        "the same, within a value of 0.1%": only({"kind": None, "tenant": "t7"}),
    }


def milliseconds(trail, clock, **asked):
    """The median of a second's worth of runs, after one that warms the caches."""
    documents(trail, **asked)
    times = []
    while len(times) < 15 and sum(times) < 1_000:
        started = clock()
        documents(trail, **asked)
        times.append((clock() - started) * 1_000)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--store-url", help="an empty PostgreSQL database, or one filled by this")
    parser.add_argument("--cpu", action="store_true", help="this process's CPU time, for SQLite")
    arguments = parser.parse_args()
    count = arguments.documents
    clock = time.thread_time if arguments.cpu else time.perf_counter
    deep = cursor_after(id_of(count * 9 // 10))
    with Embedded(TINY, home=arguments.folder, store_url=arguments.store_url) as trail:
        fill(trail, count)
        print("| Listing | First 20, ms | 20 at 90% deep, ms | First 100, ms |\n|---|---|---|---|")
        for name, asked in cases(count).items():
            kinds = ({}, {"cursor": deep}, {"limit": 100})
            figures = [milliseconds(trail, clock, **asked, **kind) for kind in kinds]
            print(f"| {name} | {' | '.join(f'{figure:,.1f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
