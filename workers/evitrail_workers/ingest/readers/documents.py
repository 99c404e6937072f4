"""Turns a whole file into one document event."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from evitrail.errors import InvalidInput
from evitrail_workers.ingest.outline import first_title, syntax_of

from .conversions import convert
from .decoding import read_text
from .front_matter import split_front_matter
from .guards import MAX_TEXT_CHARS, check_file_size, check_storable, check_text_length
from .kinds import Kind
from .markdown import first_heading
from .records import link
from .shapes import Content, Fields, ReadEvent, ReadOptions, ReadProblem, SourceFile
from .timestamps import normalise_timestamp

# What programs put in the properties when the author gave no title.
_NO_TITLE = re.compile(r"\(?(untitled|anonymous|(word )?document)\W*\d*|microsoft \w+ - .*", re.I)


def read_document(
    file: SourceFile, kind: Kind, options: ReadOptions
) -> Iterator[ReadEvent | ReadProblem]:
    yield from content_events(file, kind, _content(file, kind, options), options)


def content_events(
    file: SourceFile, kind: Kind, content: Content, options: ReadOptions
) -> Iterator[ReadEvent | ReadProblem]:
    event = {
        "id": file.id,
        "text": content.text,
        "title": content.fields.get("title") or _title(file, kind, content),
        "source": link(options.url_prefix, file.relative) if options.url_prefix else file.id,
        "markup": content.markup,
        "metadata": {},
        **({"anchors": list(content.anchors)} if content.anchors else {}),
        **({"starts_at_line": content.first_line} if content.first_line else {}),
        **_timestamp(content.dates),
        **content.fields,
    }
    check_storable(event)
    yield ReadEvent(file.relative, event)
    if content.left_out:
        yield ReadProblem(file.relative, content.left_out, skipped=True, in_part=True)


def _content(file: SourceFile, kind: Kind, options: ReadOptions) -> Content:
    if kind not in (Kind.MARKDOWN, Kind.TEXT, Kind.CODE):
        check_file_size(file.path)
        return convert(file, kind, options)
    text = read_text(file.path, options, MAX_TEXT_CHARS + 1)
    check_text_length(len(text))
    if kind is Kind.CODE:
        return Content(text, "plain", first_line=1)
    fields, body = split_front_matter(text, options.date_order)
    first_line = 1 + text.count("\n") - body.count("\n")
    return Content(
        body, "markdown" if kind is Kind.MARKDOWN else "plain", fields=fields, first_line=first_line
    )


def _title(file: SourceFile, kind: Kind, content: Content) -> str:
    if kind is Kind.CODE:
        return file.relative
    heading = first_heading(content.text) if content.markup == "markdown" else None
    if content.markup == "plain":
        heading = first_title(content.text, syntax_of("plain", file.relative))
    # Some programs end a property with NUL, as in C.
    stated = " ".join((content.title or "").replace("\0", " ").split())
    stated = "" if _NO_TITLE.fullmatch(stated) else stated
    if content.markup == "paged" and not stated:
        heading = first_heading(content.text.partition("\f")[0])
    return heading or stated or file.relative.rpartition("/")[2]


def _timestamp(dates: Iterable[str]) -> Fields:
    """Programs write these dates, so a bad one isn't the user's to fix."""
    for written in filter(None, dates):
        with suppress(InvalidInput):
            return {"timestamp": normalise_timestamp(written)}
    return {}
