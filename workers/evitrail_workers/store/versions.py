"""Orders a document's events. Stated versions and times of acceptance are never compared.

Among stated versions the highest wins. An event with none comes right after all that was accepted
before it. Times matter only for an event that was overtaken or resent.
"""

import math

from msgspec import structs

from evitrail.documents import UNSTATED, DocumentState, Stamp
from evitrail_workers.store.records import Record

# Microseconds from 2001 to 2286.
_TIMES = range(10**15, 10**16)


def stamp_of(version: int | None, accepted: int, stored: DocumentState, now: float) -> Stamp:
    """`now` is on the clock that accepted the event, or infinite for one that can't be late."""
    streamed = 0 if math.isinf(now) else accepted
    if version is not None:
        return Stamp(version, accepted, is_stated=True, streamed=streamed)
    stamps = stamps_in(stored)
    return Stamp(
        max(stamp.counter for stamp in stamps),
        accepted,
        streamed=streamed,
        old_version=max(stamp.old_version for stamp in stamps),
    )


def stamps_in(state: DocumentState) -> list[Stamp]:
    """Of the text, the permissions and each edit of the metadata."""
    return [state.text_stamp, state.acl_stamp, *(edit.stamp for edit in state.edits.values())]


def stamp_of_format_1(version: int) -> Stamp:
    """Format 1 kept stated versions and times in one number."""
    if version in _TIMES:
        return Stamp(accepted=version, old_version=version)
    return Stamp(version, is_stated=version != UNSTATED)


def follows(new: Stamp, stored: Stamp, now: float) -> bool:
    """Whether the new event replaces the stored one."""
    if new.is_stated:
        is_higher = new.counter > _bar(stored, new)
        return is_higher and (stored.is_stated or not is_late(new.accepted, stored, now))
    return new.accepted not in (0, stored.accepted) and not is_late(new.accepted, stored, now)


def is_tie(new: Stamp, stored: Stamp) -> bool:
    """Whether they may be the same event."""
    return new.counter == _bar(stored, new) if new.is_stated else new.accepted == stored.accepted


def is_late(accepted: int, stored: Stamp, now: float) -> bool:
    """A time that is still to come was read from another clock, and proves nothing."""
    is_overtaken = accepted < stored.accepted <= now or accepted <= stored.streamed <= now
    return is_overtaken and accepted != stored.accepted


def is_overtaken(record: Record, version: int | None, accepted: int, now: float) -> bool:
    """Whether a later event has deleted or replaced the text of an event with this version."""
    stamp = stamp_of(version, accepted, record.state, now)
    stored = record.state.text_stamp
    return not follows(stamp, stored, now) and (record.deleted or not is_tie(stamp, stored))


def merged(winner: Stamp, loser: Stamp, now: float) -> Stamp:
    """An event with no version keeps the bar where the stated ones before it have put it."""
    times = (stamp.streamed for stamp in (winner, loser) if stamp.streamed <= now)
    winner = structs.replace(winner, streamed=max(times, default=0))
    if winner.is_stated or (loser.is_stated and loser.counter <= _bar(winner, loser)):
        return winner
    return structs.replace(
        winner,
        counter=max(winner.counter, loser.counter),
        old_version=max(winner.old_version, loser.old_version),
    )


def _bar(stored: Stamp, new: Stamp) -> int:
    return max(stored.counter, stored.old_version if new.counter >= _TIMES.start else UNSTATED)
