"""Timestamps are ISO 8601, and kept in UTC."""

from datetime import UTC, datetime

from evitrail.errors import InvalidInput


def parse_timestamp(value: object) -> datetime:
    """A date means its midnight, and a time with no zone is in UTC."""
    try:
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"the timestamp {str(value)[:60]!r} is not ISO 8601, such as 2026-03-01T09:00:00Z"
        ) from None


def format_timestamp(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
