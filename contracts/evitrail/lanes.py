"""Lanes: sets of streams with hash tags of their own, which spread queries over a Cluster.

A lane's tag depends only on the deployment's name and the lane's number, so it never changes.
"""

from binascii import crc_hqx
from functools import cache
from itertools import count

from evitrail.streams import Keys

SLOTS = 16_384
# How far round the ring of slots each lane lies from the first, in 48ths. Thirds come first, then
# sixths and twelfths, so three, six or twelve equal primaries get equal numbers of lanes.
_OFFSETS = [
    within + third for within in (0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15)
    for third in (0, 16, 32)
]  # fmt: skip
MOST_LANES = len(_OFFSETS)


@cache
def lane_keys(name: str, lane: int) -> Keys:
    """The first lane, 0, has the deployment's name as its tag."""
    if not lane:
        return Keys(name)
    middle = (slot_of(name) * MOST_LANES // SLOTS + _OFFSETS[lane]) % MOST_LANES + 0.5
    tags = (f"{name}/{lane}/{salt}" for salt in count())
    # Near the middle of its 48th, it is clear of the borders between primaries.
    return Keys(next(tag for tag in tags if abs(slot_of(tag) * MOST_LANES / SLOTS - middle) < 0.25))


def lanes_in(stated: bytes | int | None) -> int:
    """The number that a `lanes` key holds. Anything else there counts as one."""
    text = stated.decode(errors="replace") if isinstance(stated, bytes) else str(stated)
    return min(max(1, int(text)), MOST_LANES) if text.isdecimal() and len(text) < 9 else 1


def slot_of(tag: str) -> int:
    """As Redis Cluster computes it."""
    return crc_hqx(tag.encode(), 0) % SLOTS
