"""Measurements that every system goes through in the same way. Needs only the standard library."""

import re
import time
from pathlib import Path

WARM_UP = [f"a first question, number {n}, that loads whatever is loaded late" for n in range(3)]


def milliseconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - started) * 1000


def timed_each(search, queries):
    """Each query's milliseconds and answer, one query at a time."""
    for query in WARM_UP:
        search(query)
    return _one_pass(search, queries)


def best_pass(score, requests):
    """The faster of two passes, since an engine may compile a kernel for each new length."""
    return min((_one_pass(score, requests) for _ in range(2)), key=lambda run: sum(run["ms"]))


def _one_pass(search, queries):
    times, answers = [], []
    for query in queries:
        started = time.perf_counter()
        answers.append(search(query))
        times.append((time.perf_counter() - started) * 1000)
    return {"ms": times, "answers": answers}


def pss_mb(pids):
    """Memory with each shared page divided among the processes that map it."""
    reports = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return (
        sum(int(re.search(r"^Pss:\s+(\d+)", report, re.MULTILINE)[1]) for report in reports) / 1024
    )
