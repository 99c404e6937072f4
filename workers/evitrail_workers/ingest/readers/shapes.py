"""What the readers take and return."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from evitrail.documents import Document
from evitrail.errors import InvalidInput

DateOrder = Literal["dmy", "mdy"]
Fields = dict[str, Any]

EVENT_FIELDS = frozenset({"_id", *Document.__struct_fields__})


@dataclass(frozen=True)
class ReadOptions:
    """The reading flags of `evitrail ingest`."""

    id_field: str | None = None
    text_fields: tuple[str, ...] = ()
    title_field: str | None = None
    url_prefix: str | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    """None is UTF-8. A byte-order mark overrides it."""

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy"):
            raise InvalidInput(f"--date-order is dmy or mdy, not {self.date_order!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise InvalidInput(
                f"--encoding {self.encoding} is unknown; common ones are utf-8, utf-16 and cp1252"
            ) from None


DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file to read. `named` says that the user named it, rather than its folder."""

    path: Path
    id: str
    relative: str
    named: bool = False
    target: str | None = None
    """The relative path that it leads to, where it is reached through a link."""
    known_text: str | None = None
    """What this very PDF gave before."""


@dataclass(frozen=True, slots=True)
class Content:
    """A whole file's text, with what its properties and its front matter (`fields`) say."""

    text: str
    markup: Literal["markdown", "plain", "paged"]
    title: str | None = None
    dates: Sequence[str] = ()
    """Best first. Those that aren't dates are passed over."""
    fields: Fields = field(default_factory=dict)
    anchors: Sequence[tuple[int, str]] = ()
    """Offsets into the text, in order, each with a link's fragment: `install`, `slide=3`."""
    first_line: int | None = None
    """The line of the file at which the text starts, where the text is the file's own."""
    left_out: str | None = None
    """What part of the file gave no text, and why."""


@dataclass(frozen=True, slots=True)
class Row:
    """One row or object. With a `delimiter` it is from a table, and its values are strings."""

    where: str
    values: Fields
    delimiter: str | None = None


@dataclass(frozen=True, slots=True)
class ReadEvent:
    """A document event, and the place that it was read from."""

    where: str
    event: Fields


@dataclass(frozen=True, slots=True)
class ReadProblem:
    """Something that wasn't read. `skipped` marks what is left out by design, not by fault."""

    where: str
    cause: str
    skipped: bool = False
    in_part: bool = False
    """The rest of the file was read."""
    held: bool = False
    """It was read, but nobody may see it until its permissions are stated."""

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}"
