"""Retrieval quality with the default models: each profile, and what each technique changes.

python -m benchmarks.quality DATA_FOLDER [--techniques | --rewordings] [--sets scifact,cranfield]

DATA_FOLDER holds the sets of TASKS in the BEIR layout. Defaults were tuned on SciFact's train split
and on the first, third, fifth … query of the others. "Held out" is the rest.
"""

import argparse
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean

from scipy.stats import ttest_rel

from benchmarks import rewordings, sets
from evitrail_workers import Embedded
from evitrail_workers.interfaces.cli.output import table

# Each set's measure, and the profile that is meant for it.
TASKS = {
    "scifact": ("nDCG@10", "default"),
    "cranfield": ("nDCG@10", "default"),
    "codebase": ("R@20", "default"),
    "codebase-files": ("support", "default"),
    "chunking-eval": ("support", "default"),
    "contractnli": ("support", "default"),
    "mtrag-pooled": ("nDCG@10", "default"),
    "2wiki-101": ("R@5", "thorough"),
    **{f"xquad-{language}": ("nDCG@10", "default") for language in ("en", "de", "zh", "th")},
}
RIVALS = {
    "fast": ("fast", {}),
    "dense": ("dense", {}),
    "lexical": ("lexical", {}),
    "no skipping": (None, {"rerank.skip": False}),
}
# Each is a change to the default profile.
TECHNIQUES = {
    "no history": {"understanding.history": False},
    "equal weights": {"understanding.adapt_weights": False},
    "split": {"understanding.split": True},
    "restate": {"understanding.restate": True},
    "no document scores": {"lexical.document_weight": 0, "dense.document_weight": 0},
    "10 documents first": {"lexical.documents": 10, "dense.documents": 10},
    "rrf": {"fusion.method": "rrf"},
    "no neighbour lift": {"fusion.neighbour_weight": 0},
    "no dense feedback": {"fusion.similarity_weight": 0},
    "no exact first": {"fusion.exact_first": False},
    "second hop": {"fusion.second_hop": True},
    "no reranker": {"rerank.enabled": False},
    "whole passages": {"rerank.passage_tokens": 0},
    "reranker alone": {"rerank.weight": 1},
    "no skipping": {"rerank.skip": False},
}
WINDOW_TECHNIQUES = {
    "mmr 0.7": {"selection.mmr_lambda": 0.7},
    "2 per document": {"selection.per_document": 2},
    "duplicates kept": {"selection.drop_duplicates": False},
    "parents": {"selection.expand": "parents"},
    "compression": {"selection.compress": "sentences"},
}
# Other ways to ask a set's questions.
REWORDINGS = {
    "contractnli": {
        "name first": rewordings.name_first,
        "name in the middle": rewordings.name_in_the_middle,
        "name last, in lower case": rewordings.name_last,
    },
    "cranfield": {"two typos": rewordings.with_typos},
    "scifact": {"two typos": rewordings.with_typos, "in a chat": rewordings.in_a_chat_message},
    "xquad-en": {"in a chat": rewordings.in_a_chat_message},
}
WINDOW_TOKENS = 1_000


class Task:
    def __init__(self, folder, work):
        self.name, (self.measure, self.profile) = folder.name, TASKS[folder.name]
        self.queries, self.labels = sets.judged_queries(folder)
        self.held_out = (
            slice(None) if (folder / "qrels" / "train.tsv").exists() else slice(1, None, 2)
        )
        documents, self._chunk_names = whole_files(sets.read_lines(folder / "corpus.jsonl"))
        self._trail = Embedded(home=work / self.name)
        self._trail.ingest(documents)

    def run(self, profile=None, settings=None, reworded=None):
        """Each query's score, and the share of queries whose reranking was skipped."""
        queries = self.queries
        if reworded:
            queries = [query | {"text": reworded(query["text"])} for query in queries]
        results = [self._ask(query, profile or self.profile, settings) for query in queries]
        skipped = fmean(any("skipped" in span.notes for span in result.trace) for result in results)
        if self.measure == "support":
            return list(map(support, self.queries, results)), skipped
        rankings = [self._units(sets.entering_selection(result)) for result in results]
        return sets.scores(self.measure, self.queries, self.labels, rankings), skipped

    def close(self):
        self._trail.close()

    def _ask(self, query, profile, settings):
        return self._trail.ask(
            query["text"],
            history=query.get("metadata", {}).get("history"),
            profile=profile,
            settings=settings,
            budget_tokens=WINDOW_TOKENS,
            deadline_ms=600_000,
            explain=True,
            record=False,
        )

    def _units(self, chunk_ids):
        return (
            [self._chunk_names[id] for id in chunk_ids]
            if self._chunk_names
            else sets.documents_of(chunk_ids)
        )


def whole_files(rows):
    """Source files are titled with their paths, and their chunks become one document each."""
    fields = rows[0].get("metadata", {})
    if "repo" not in fields:
        return rows, {}
    if "index" not in fields:
        return [row | {"title": row["metadata"]["path"]} for row in rows], {}
    files = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["metadata"]["index"]):
        files[row["metadata"]["doc_id"]].append(row)
    documents = [
        {
            "id": id,
            "title": chunks[0]["metadata"]["path"],
            "chunks": [row["text"] for row in chunks],
        }
        for id, chunks in files.items()
    ]
    return documents, {
        f"{id}#{at}": row["_id"] for id, chunks in files.items() for at, row in enumerate(chunks)
    }


def support(query, result):
    """The share of the labelled answer's characters that are in the window."""
    assert result.status == "ok", result.error
    spans = query["metadata"]["spans"]
    wanted = {(span["doc_id"], at) for span in spans for at in range(span["start"], span["end"])}
    given = {
        (item.doc_id, at) for item in result.evidence for span in item.spans for at in range(*span)
    }
    return len(wanted & given) / len(wanted)


def beside(scores, ours):
    """A mean, starred where a paired t-test tells it from ours at 5%."""
    return f"{fmean(scores):.3f}" + "*" * int(
        scores != ours and ttest_rel(scores, ours).pvalue < 0.05
    )


def profile_row(task):
    ours, skipped = task.run()
    rivals = [beside(task.run(*rival)[0], ours) for rival in RIVALS.values()]
    return [f"{fmean(ours):.3f}", f"{fmean(ours[task.held_out]):.3f}", f"{skipped:.0%}", *rivals]


def technique_row(task):
    ours, _ = task.run("default")
    changes = TECHNIQUES | (WINDOW_TECHNIQUES if task.measure == "support" else {})
    row = [
        f"{fmean(ours):.3f}",
        *(beside(task.run("default", change)[0], ours) for change in changes.values()),
    ]
    return row + [None] * (1 + len(TECHNIQUES) + len(WINDOW_TECHNIQUES) - len(row))


def rewording_rows(task):
    ours, _ = task.run()
    return [
        [task.name, name, f"{fmean(ours):.3f}", beside(task.run(reworded=reworded)[0], ours)]
        for name, reworded in REWORDINGS[task.name].items()
    ]


def print_rewordings(arguments):
    rows = []
    for name in (name for name in arguments.sets if name in REWORDINGS):
        with closing(Task(arguments.folder / name, arguments.work)) as task:
            rows += rewording_rows(task)
    print(table(("set", "rewording", "as written", "reworded"), rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", type=lambda names: names.split(","), default=TASKS)
    parser.add_argument("--techniques", action="store_true")
    parser.add_argument("--rewordings", action="store_true")
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir()) / "evitrail-quality"
    )
    arguments = parser.parse_args()
    if arguments.rewordings:
        print_rewordings(arguments)
        return
    rows = []
    for name in arguments.sets:
        with closing(Task(arguments.folder / name, arguments.work)) as task:
            rows.append(
                [
                    name,
                    task.measure,
                    *(technique_row if arguments.techniques else profile_row)(task),
                ]
            )
    if arguments.techniques:
        header, *body = zip(
            ["", "", "default", *TECHNIQUES, *WINDOW_TECHNIQUES], *rows, strict=True
        )
        print(table(header, body))
    else:
        print(table(("set", "measure", "whole", "held out", "skipped", *RIVALS), rows))


if __name__ == "__main__":
    main()
