"""Turns rows into document events."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any
from urllib.parse import quote

from evitrail.errors import InvalidInput

from .guards import check_text_length, problem
from .names import Names, listed
from .rows import read_rows
from .shapes import EVENT_FIELDS, Fields, ReadEvent, ReadOptions, ReadProblem, Row, SourceFile
from .table_values import typed_rows
from .timestamps import normalise_timestamp

# An event with one of the first, and nothing outside the second, needs no text.
_CHANGES = {"acl", "set_metadata", "store_state"}
_IN_A_CHANGE = {
    *_CHANGES,
    *("id", "acl_version", "version", "if_revision", "folder", "synced_from", "reply_to"),
}
_CHOOSABLE = {"id", "_id", "text", "title"}


class RecordReader:
    """Knows which fields of a row are the id, the text and the title."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        chosen = filter(None, (options.id_field, options.title_field, *options.text_fields))
        self.columns = [*chosen, *EVENT_FIELDS]
        spelling = Names(self.columns).spelling
        self.ids = [spelling(options.id_field)] if options.id_field else ["id", "_id"]
        self._texts = [spelling(name) for name in options.text_fields] or ["text"]
        self._title = spelling(options.title_field or "title")

    def rows(self, file: SourceFile) -> Iterator[Row | ReadProblem]:
        return read_rows(file.path, self._options, columns=self.columns, where=file.relative)

    def is_record(self, row: Row) -> bool:
        content = (*self._texts, "chunks", "deleted", "acl", "set_metadata")
        return all(any(name in row.values for name in names) for names in (self.ids, content))

    def fits(self, columns: Collection[str]) -> bool:
        """Whether a table with these columns has what records need."""
        has_text = all(name in columns for name in self._texts) or self._needs_no_text(columns)
        return has_text and any(name in columns for name in self.ids)

    def records(self, rows: Iterator[Row | ReadProblem]) -> Iterator[ReadEvent | ReadProblem]:
        first = None
        for first in rows:
            if isinstance(first, Row):
                break
            yield first
        if first is None:  # What a failed export leaves must not pass for an empty corpus.
            raise InvalidInput("holds no records")
        if isinstance(first, ReadProblem):
            return
        rows = chain([first], rows)
        if first.delimiter:
            self._check_columns(first.values)
            verbatim = {*self.ids, *self._texts, self._title}
            rows = typed_rows(rows, verbatim, self._options.date_order)
        for row in rows:
            try:
                yield ReadEvent(row.where, self._event(row)) if isinstance(row, Row) else row
            except InvalidInput as error:
                yield problem(row.where, error)

    def _check_columns(self, columns: Fields) -> None:
        """A table's missing column gets one message, rather than one for each row."""
        if not any(name in columns for name in self.ids):
            raise _missing(self.ids[0], "--id-field", columns)
        if self._options.title_field and self._title not in columns:
            raise _missing(self._title, "--title-field", columns)
        for name in self._texts:
            if name not in columns and not self._needs_no_text(columns):
                raise _missing(name, "--text-field", columns)

    def _needs_no_text(self, columns: Collection[str]) -> bool:
        others = {*columns} - {*self.ids, *_IN_A_CHANGE, "deleted"}
        is_change = not others and ("acl" in columns or "deleted" in columns)
        return not self._options.text_fields and ("chunks" in columns or is_change)

    def _event(self, row: Row) -> Fields:
        fields = row.values
        id_field = next((name for name in self.ids if name in fields), None)
        if id_field is None:
            raise _missing(self.ids[0], "--id-field", fields)
        event = {"id": _identifier(fields[id_field], id_field, row), **self._content(row)}
        for name, value in fields.items():
            if name not in (id_field, self._title) and name not in self._texts:
                # The file's own `id`, `text` or `title` gives way to the field that was chosen.
                event[f"original_{name.lstrip('_')}" if name in _CHOOSABLE else name] = value
        if "text" in event or "chunks" in event:
            self._add_source(event)
        elif not event.get("deleted") and not _is_change(event):
            raise _missing(self._texts[0], "--text-field", fields)
        self._add_timestamp(event, row)
        return event

    def _content(self, row: Row) -> Fields:
        content = {}
        title = row.values.get(self._title)
        if title is not None and (not row.delimiter or (title := title.strip())):
            content["title"] = _as_text(title, self._title)
        parts = [_as_text(row.values[n], n) for n in self._texts if row.values.get(n) is not None]
        if parts:
            content["text"] = "\n\n".join(filter(None, parts))
            check_text_length(len(content["text"]))
        if row.delimiter and parts and not content["text"].strip():
            if row.values.get("deleted") or "chunks" in row.values:
                del content["text"]
            elif "title" not in content:
                raise InvalidInput(f"column {self._texts[0]} is empty")
        return content

    def _add_source(self, event: Fields) -> None:
        if self._options.url_prefix and not event.get("source"):
            event["source"] = link(self._options.url_prefix, event["id"])

    def _add_timestamp(self, event: Fields, row: Row) -> None:
        if row.delimiter and "date" in event and "timestamp" not in event:
            event["timestamp"] = event.pop("date")
        if (value := event.pop("timestamp", None)) not in (None, ""):
            event["timestamp"] = normalise_timestamp(value, self._options.date_order)


def _is_change(event: Fields) -> bool:
    return not _CHANGES.isdisjoint(event) and {*event} <= _IN_A_CHANGE


def link(prefix: str, relative: str) -> str:
    separator = "" if prefix.endswith(("/", "=", "#", "?")) else "/"
    return prefix + separator + quote(relative)


def _identifier(value: Any, name: str, row: Row) -> str:
    # JSON has one kind of number, so 7.0 is 7.
    text = _as_text(int(value) if isinstance(value, float) and value.is_integer() else value, name)
    if not text.strip():
        raise InvalidInput(f"{name} is empty")
    return text.strip() if row.delimiter else text


def _as_text(value: Any, name: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"{name} must be a string or a number, not {str(value)[:40]}")
    return str(value)


def _missing(name: str, option: str, fields: Fields) -> InvalidInput:
    if name in fields:
        return InvalidInput(f"{name} is null")
    return InvalidInput(
        f"has no field {name!r}; name the right one with {option} (found: {listed(fields)})"
    )
