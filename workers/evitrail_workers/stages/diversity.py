"""Keeps a window from saying one thing twice."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from evitrail.envelope import Passage
from evitrail.timestamps import parse_timestamp
from evitrail_workers.stages.focus import Focus
from evitrail_workers.store.postings import Array
from evitrail_workers.store.records import HALF


def mmr_order(relevance: Sequence[float], vectors: Array, weight: float) -> list[int]:
    """Maximal marginal relevance: each pick is judged against every earlier one."""
    gains, similarities = weight * np.asarray(relevance), vectors @ vectors.T
    order = [0]
    closest = similarities[0].copy()
    for _ in range(len(relevance) - 1):
        value = gains - (1 - weight) * closest
        value[order] = -np.inf
        order.append(int(value.argmax()))
        np.maximum(closest, similarities[order[-1]], out=closest)
    return order


def vectors_of(passages: Sequence[Passage]) -> Array:
    stacked = np.frombuffer(b"".join(passage.vector for passage in passages), HALF)
    return stacked.reshape(len(passages), -1).astype(np.float32)


def copies_of(passages: Sequence[Passage], focus: Focus) -> list[list[Passage]]:
    """Groups of passages that say the same, the timely or newest first, best group first."""
    groups: dict[Hashable, list[Passage]] = defaultdict(list)
    # Few passages open alike, which spares reading the others whole.
    openings = [tuple(passage.text.split(None, 3)[:3]) for passage in passages]
    counts = Counter(openings)
    for passage, opening in zip(passages, openings, strict=True):
        is_alone = counts[opening] == 1
        key = opening if is_alone else copy_key(passage, focus)
        groups[key].append(passage)
    return [
        sorted(group, key=_precedence, reverse=True) if group[1:] else group
        for group in groups.values()
    ]


def copy_key(passage: Passage, focus: Focus) -> Hashable:
    """What a passage has in common with its copies, and with no other."""
    return _wording(passage.text), _subject(passage, focus)


def _wording(text: str) -> str:
    """The text, whatever its line breaks and spacing. Where lines are indented, that counts."""
    text = text.strip()
    if "\n " in text or "\n\t" in text:
        return "\n".join(line.rstrip() for line in text.splitlines())
    return " ".join(text.split())


def _subject(passage: Passage, focus: Focus) -> tuple[object, ...]:
    """The same words under another title are about something else.

    A file's name counts only as far as the query names it, since a copy has another.
    """
    is_file_name = passage.doc_id.rpartition("/")[2] == passage.title
    title = "" if is_file_name else passage.title
    return title, *passage.headings, focus.shared_terms(passage.source or passage.doc_id)


def _precedence(passage: Passage) -> tuple[bool, float]:
    written = parse_timestamp(passage.timestamp).timestamp() if passage.timestamp else -np.inf
    return passage.timely, written
