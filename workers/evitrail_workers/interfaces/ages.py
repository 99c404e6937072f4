"""A time as people state it when they search the request log."""

import re
import time

from evitrail.errors import InvalidInput
from evitrail.timestamps import parse_timestamp

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_AGE = re.compile(
    r"(\d{1,9}(?:\.\d+)?) ?([smhdw]|(?:sec|second|min|minute|hour|day|week)s?)(?: ago)?"
)


def milliseconds_of(text: str | None) -> float | None:
    """Since the epoch, of an age such as `2h` or of a timestamp."""
    if text is None:
        return None
    if ago := _AGE.fullmatch(text.strip().lower()):
        return (time.time() - float(ago[1]) * _SECONDS[ago[2][0]]) * 1000
    try:
        return parse_timestamp(text).timestamp() * 1000
    except InvalidInput:
        raise InvalidInput(
            f"{text!r} is not a time; give an age such as 30m, 2h or 7d, or 2026-03-01T09:00Z"
        ) from None
