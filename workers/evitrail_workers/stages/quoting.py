"""Turns spans of neighbouring passages into a quotation: its text, its lines and a link to it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from evitrail.envelope import Passage
from evitrail_workers.stages.excerpts import Spans
from evitrail_workers.text.sentences import joint_headings, trimmed

GAP = " … "
_NOT_IN_A_FRAGMENT = re.compile(r'[\s"<>`#]')


class Quotation(NamedTuple):
    spans: Spans
    text: str
    lines: tuple[int, int] | None = None
    # It is all of the passages' text, and nothing else.
    is_whole: bool = False


class _Run(NamedTuple):
    """Unbroken text of the document."""

    start: int
    text: str
    line: int | None

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def part(self, start: int, end: int) -> "_Run":
        skipped = self.text.count("\n", 0, start - self.start)
        text = self.text[start - self.start : end - self.start]
        return _Run(start, text, self.line and self.line + skipped)


def quotation(passages: Sequence[Passage], spans: Spans) -> Quotation:
    """These spans of the document, with the frames of every block that they touch."""
    [whole] = _joined(map(_run_of, passages))
    own = [whole.part(start, end) for start, end in spans]
    words = [_bare(run) for run in own if run.text.strip()]
    frames = [
        _Run(frame.start, frame.text, frame.line)
        for passage in passages
        for frame in passage.structure.frames
        if any(run.start < frame.block[1] and frame.block[0] < run.end for run in words)
    ]
    shown = words
    if words and (frames or whole.line or words[-1].text.startswith(("```", "~~~"))):
        known = _joined([whole, *frames])
        shown = list(_in_lines([run for run in _joined(own + frames) if run.text.strip()], known))
    text = GAP.join(run.text for run in shown)
    places = [(run.start, run.end) for run in shown]
    return Quotation(places, text, _lines(shown), text == whole.text.strip())


def link(passages: Sequence[Passage], lines: tuple[int, int] | None) -> str:
    """The source, with the most exact place in it that is known."""
    first = min(passages, key=lambda passage: passage.start)
    source = first.source or first.doc_id
    fragment = first.structure.anchor
    if first.page and not fragment:
        fragment = f"page={first.page}"
    if lines and not fragment:
        fragment = f"L{lines[0]}-L{lines[1]}"
    has_its_own = "://" in source and "#" in source
    if has_its_own or not fragment:
        return source
    return f"{source}#{_NOT_IN_A_FRAGMENT.sub(lambda found: quote(found[0]), fragment)}"


def are_one_place(first: Passage, second: Passage) -> bool:
    """Whether one citation can name both. In code it names several definitions."""
    return (
        (first.doc_id, first.revision, first.page) == (second.doc_id, second.revision, second.page)
        and first.structure.anchor == second.structure.anchor
        and (first.headings == second.headings or first.structure.is_code)
    )


def shared_headings(passages: Sequence[Passage]) -> list[str]:
    in_order = sorted(passages, key=lambda passage: passage.start)
    return joint_headings([passage.headings for passage in in_order])


def _run_of(passage: Passage) -> _Run:
    return _Run(passage.start, passage.text, passage.structure.line)


def _joined(runs: Iterable[_Run]) -> list[_Run]:
    result: list[_Run] = []
    for run in sorted(runs, key=lambda run: run.start):
        if result and run.start <= (last := result[-1]).end:
            result[-1] = last._replace(text=last.text + run.text[last.end - run.start :])
        else:
            result.append(run)
    return result


def _bare(run: _Run) -> _Run:
    start, end = trimmed(run.text, 0, len(run.text))
    return run.part(run.start + start, run.start + end)


def _in_lines(runs: list[_Run], known: list[_Run]) -> Iterator[_Run]:
    """Keeps each run's indentation, and gives a gap between whole lines a line of its own."""
    shown_to = 0
    for at, run in enumerate(map(_bare, runs)):
        around = next(each for each in known if each.start <= run.start < each.end)
        before = around.text[max(0, shown_to - around.start) : run.start - around.start]
        margin = before.rstrip(" \t")
        start, end = run.start, run.end
        if not margin or margin.endswith("\n"):
            start -= len(before) - len(margin)
        if at and margin.endswith("\n"):
            start -= 1
        if at + 1 < len(runs) and around.text.startswith("\n", end - around.start):
            end += 1
        shown_to = end
        yield around.part(start, end)


def _lines(runs: list[_Run]) -> tuple[int, int] | None:
    if not runs or runs[0].line is None or runs[-1].line is None:
        return None
    return runs[0].line, runs[-1].line + runs[-1].text.count("\n")
