from datetime import date

import pytest

from evitrail.errors import InvalidInput
from evitrail_workers.ingest.readers import normalise_timestamp
from evitrail_workers.ingest.readers.shapes import DateOrder

DAYS = (
    "2026-03-14|2026/3/14|2026.03.14|20260314|14/03/2026|3/14/2026|14.3.2026|14 March 2026|"
    "March 14th, 2026|14-Mar-2026|14-Mar-26|Sat, 14 Mar 2026|2026年3月14日"
)
MOMENTS = (
    "2026-03-14T09:00:00Z|2026-03-14 10:00+01:00|2026-03-14 09:00:00 UTC|3/14/2026 9:00 AM|"
    "Sat, 14 Mar 2026 04:00:00 EST|14 March 2026 11:00 GMT+2|2026-03-14 01:00:00 -0800"
)


@pytest.mark.parametrize("value", [*DAYS.split("|"), date(2026, 3, 14)])
def test_days(value: object) -> None:
    assert normalise_timestamp(value, None) == "2026-03-14T00:00:00Z"


@pytest.mark.parametrize("value", [*MOMENTS.split("|"), 1773478800, 1773478800000, "1773478800.0"])
def test_moments(value: object) -> None:
    assert normalise_timestamp(value, None) == "2026-03-14T09:00:00Z"


def test_date_order_decides() -> None:
    assert normalise_timestamp("01/02/2024", "dmy") == "2024-02-01T00:00:00Z"
    assert normalise_timestamp("1/2/24 13:30", "mdy") == "2024-01-02T13:30:00Z"
    assert normalise_timestamp("2024/01/02", "dmy") == "2024-01-02T00:00:00Z"


@pytest.mark.parametrize(
    ("value", "order", "cause"),
    [
        ("01/02/2024", None, "--date-order"),
        ("9:30 01.02.2024", None, "--date-order"),
        ("24-03-14", None, "--date-order"),
        ("14/03/2026", "mdy", "doesn't fit"),
        ("14 March", None, "no year"),
        ("45984", None, "spreadsheet"),
        ("14 March 2026 09:00 IST", None, "time zone"),
        ("2026-14-03", None, "not a date"),
        ("2026-02-30", None, "not a date"),
        ("soon", None, "not a date"),
        (True, None, "not a date"),
    ],
)
def test_nothing_is_guessed(value: object, order: DateOrder | None, cause: str) -> None:
    with pytest.raises(InvalidInput, match=cause):
        normalise_timestamp(value, order)
