"""Whether `gaps` finds the topics that were taken out of a corpus.

    python -m benchmarks.gaps DIR WORK [--topic FIELD] [--trials N] [--profile NAME]

DIR is a set in the BEIR layout, and WORK a data folder, which gets its corpus if it is new. A
document's topic is its title, or a field of its metadata. Each trial deletes three topics from a
copy of WORK, and asks every question of the set, and some greetings and gibberish. A topic is
found if it has most of the questions in one of the first five groups.
"""

import argparse
import random
import shutil
import string
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.sets import judged_queries, read_lines
from evitrail_workers import Embedded

REMOVED = 3
FIRST = 5
# A topic with fewer questions is never removed.
FEWEST_QUESTIONS = 8
CHATTER = ("hi", "Hello!", "thanks, that helped", "ok", "good morning", "bye")


def noise(rng):
    words = ("".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 9))) for _ in range(30))
    return [*rng.choices(CHATTER, k=30), *words]


def trial(work, profile, documents, questions, removed, rng):
    """The first groups, each as its number of questions on each topic."""
    with tempfile.TemporaryDirectory() as folder:
        home = shutil.copytree(work, Path(folder) / "home")
        with Embedded(home=home) as trail:
            trail.delete(id for id, topic in documents.items() if topic in removed)
            for text in [*questions, *noise(rng)]:
                trail.ask(text, profile=profile, deadline_ms=60_000)
            started = time.process_time()
            report = trail.gaps(shown=FIRST)
            seconds = time.process_time() - started
    print(f"  {report.unanswered} of {report.requests} unanswered; set aside: {report.set_aside}")
    print(f"  gaps took {seconds:.1f} s of CPU")
    return [Counter(questions.get(text) for text in gap.questions) for gap in report.groups]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--topic", metavar="FIELD", help="of the metadata; default: the title")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--profile", default="default")
    arguments = parser.parse_args()
    corpus = read_lines(arguments.set / "corpus.jsonl")
    documents = {
        each["_id"]: each["metadata"][arguments.topic] if arguments.topic else each["title"]
        for each in corpus
    }
    queries, labels = judged_queries(arguments.set)
    questions = {query["text"]: documents[next(iter(labels[query["_id"]]))] for query in queries}
    sizes = Counter(questions.values())
    topics = sorted(topic for topic, size in sizes.items() if size >= FEWEST_QUESTIONS)
    with Embedded(home=arguments.work) as trail:
        if not trail.documents().documents:
            trail.ingest(corpus)
        if {record.id for record in trail.all_documents()} != documents.keys():
            parser.error(f"{arguments.work} holds another corpus")
    found = 0
    for seed in range(arguments.trials):
        rng = random.Random(seed)
        removed = rng.sample(topics, REMOVED)
        print(f"without {', '.join(f'{topic} ({sizes[topic]})' for topic in removed)}")
        groups = trial(arguments.work, arguments.profile, documents, questions, removed, rng)
        leading = set()
        for number, group in enumerate(groups, 1):
            [(topic, size)] = group.most_common(1)
            print(f"  {number}. {size} of {group.total()} on {topic}", flush=True)
            if size > group.total() / 2:
                leading.add(topic)
        found += len(leading.intersection(removed))
    print(f"found {found} of {REMOVED * arguments.trials} topics")


if __name__ == "__main__":
    main()
