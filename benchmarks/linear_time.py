"""CPU time on runs of one character or short pattern, at 100 KB and at 1 MB.

    python -m benchmarks.linear_time
    python -m benchmarks.linear_time --only "[a](" "*a "

Linear work takes about 10 times as long on the larger input, and quadratic work 100 times. A query
is at its limit, and at a tenth of it. The models are trivial, so that the time is Evitrail's own;
the default models' tokenizers are timed as a step of their own.
"""

import argparse
import gc
import json
import string
import tempfile
import time
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from evitrail import limits
from evitrail.model_settings import DEFAULT_EMBEDDER, DEFAULT_RERANKER
from evitrail_workers import Embedded
from evitrail_workers.ingest.readers import SourceFile, read_file
from evitrail_workers.models import load_tokens

SPACES = [" ", "\t", "\n", "\r\n", "\f", "\u00a0", "\u200b", "\u3000"]
MARKS = ["\u0301", "\u0316\u0301", "\u0301\u200d\u0316", "\u0e48\u0e38", "\u0f73", "\uff9e\u0301"]
PATTERNS = ["[a](", "*a ", "> ", "- ", "a.", "1", "</", '","\n', "\n# a\n", "[1", "。"]
# Padded, to stay within the limit on a document's chunks.
FENCED_PAGE = "\f```".ljust(50)
RUNS = [*string.punctuation, *SPACES, *MARKS, *PATTERNS, FENCED_PAGE]
SMALL = 100_000
LARGE = 1_000_000
# The ratio of anything quicker than this is noise.
LEAST_SECONDS = 0.05
SETTINGS = {
    "models.embedder": "python:benchmarks.linear_time:Constant",
    "models.reranker": "python:benchmarks.linear_time:Constant",
}
# Every step that reads text, including those that are off by default.
QUERY = {
    "deadline_ms": limits.DEADLINE_MS,
    "settings": {
        "understanding.split": True,
        "understanding.restate": True,
        "fusion.second_hop": True,
        "rerank.skip": False,
    },
}
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


class Constant:
    """An embedder and a reranker that do no work."""

    dimension = 8

    def embed(self, texts):
        return np.ones((len(texts), self.dimension), np.float32)

    def score(self, pairs):
        return [0.0] * len(pairs)


def text_of(run, size):
    """About `size` bytes. Its ends make a pattern that starts on the run fail after it."""
    return f"Refund я\n\n{run * (size // len(run.encode()))}x.y` refund"


def write_files(folder, text):
    quoted = text.replace('"', '""')
    contents = {
        "a.md": text,
        "a.txt": text,
        "a.py": text,
        "a.html": f"<p>{text}",
        "a.csv": f'id,text\na,"{quoted}"\n',
        "unquoted.csv": f"id,text\na,{text}",
        "a.json": json.dumps({"id": "a", "text": text}),
    }
    for name, content in contents.items():
        (folder / name).write_text(content)
    body = escape(text.replace("\f", " "))
    with zipfile.ZipFile(folder / "a.docx", "w") as archive:
        xml = f'<document xmlns="{WORD}"><body><p><r><t>{body}</t></r></p></body></document>'
        archive.writestr("word/document.xml", xml)
        link = '<Relationship Id="a" Type="/officeDocument" Target="word/document.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
    return sorted(folder.iterdir())


def read(path):
    for _ in read_file(SourceFile(path, path.name, path.name, named=True)):
        pass


def ask(trail, text, **fields):
    result = trail.ask(text, **QUERY, **fields)
    assert result.status == "ok", result


def steps(run, size, folder):
    """Each step's name and work, to be done in this order."""
    text = text_of(run, size)
    for path in write_files(folder, text):
        yield f"read {path.name}", partial(read, path)
    for name, model in (("embedder", DEFAULT_EMBEDDER), ("reranker", DEFAULT_RERANKER)):
        yield f"the {name}'s tokenizer", partial(load_tokens(model).counts, [text])
    label = text[: limits.LABEL_CHARACTERS * size // LARGE]
    fields = {"title": label, "source": label, "metadata": {"note": text[: size // 20]}}
    question = text_of(run, 4 * size)[: limits.QUERY_CHARACTERS * size // LARGE - 4] + "x.y`"
    history = [{"role": "user", "text": text[: size // 8]}]
    with Embedded(SETTINGS, home=folder / "data") as trail:
        paged = {"id": "paged", "text": text, "markup": "paged"}
        given = {"id": "given", "chunks": [text, "A refund."], **fields}
        yield "ingest text", partial(trail.ingest, [paged])
        yield "ingest a given chunk", partial(trail.ingest, [given])
        yield "index", trail.pipeline.stages["lexical"].warm
        yield "a query that finds it", partial(ask, trail, "refund", filter={"id": "given"})
        yield "a query that is it", partial(ask, trail, question, history=history, until="fusion")


def seconds_by_step(run, size):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, work in steps(run, size, Path(folder)):
            started = time.process_time()
            work()
            seconds[name] = time.process_time() - started
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", default=RUNS, metavar="RUN")
    runs = parser.parse_args().only
    seconds_by_step("a ", 1_000)  # Loads the libraries.
    gc.freeze()
    ratios = defaultdict(list)
    times = defaultdict(list)
    for run in runs:
        small = seconds_by_step(run, SMALL)
        for name, seconds in seconds_by_step(run, LARGE).items():
            times[name].append((seconds, run))
            if seconds >= LEAST_SECONDS:
                ratios[name].append((seconds / small[name], run))
    print(f"{len(runs)} runs\n\n| Step | Worst ratio | On | Longest at 1 MB, s | On |")
    print("|---|---|---|---|---|")
    for name, measured in times.items():
        seconds, slowest = max(measured)
        worst = "{:.1f} | {!a}".format(*max(ratios[name])) if ratios[name] else "too quick |"
        print(f"| {name} | {worst} | {seconds:.2f} | {slowest!a} |")


if __name__ == "__main__":
    main()
