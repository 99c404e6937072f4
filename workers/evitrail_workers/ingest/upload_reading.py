"""Reads an uploaded file as `ingest` would. It runs in a process of its own, under limits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, msgpack, structs

from evitrail import limits
from evitrail.corpus import ReadingOptions
from evitrail.documents import Document, parse_document
from evitrail.errors import InvalidInput
from evitrail_workers.ingest.id_clashes import IdClashes
from evitrail_workers.ingest.readers import (
    ReadEvent,
    ReadOptions,
    ReadProblem,
    SourceFile,
    read_file,
)
from evitrail_workers.ingest.readers.kinds import kind_of, why_unsupported

# Whoever wrote a file needn't be trusted as its uploader is, so it can't steer the store.
_NOT_FROM_A_FILE = (
    *("store_state", "acl_version", "store_feedback", "synced_from", "store_upload"),
    *("set_metadata", "if_revision", "reply_to"),
)
_FLAG = re.compile(r"--(?:(?:id|text|title)-field|date-order|encoding)\b")
_BLANK = Document(id="")


class Reading(Struct):
    """What a file gave, in its order."""

    documents: list[Document]
    problems: list[ReadProblem]


class FileToRead(NamedTuple):
    id: str
    options: ReadingOptions
    # A record's id that doesn't start with this gets it.
    prefix: str = ""

    def path_in(self, folder: Path) -> Path:
        """Where its bytes go. Nothing of the id is kept but what selects a reader."""
        name = Path(self.id.rpartition("/")[2])
        if kind_of(name) is None:
            raise InvalidInput(f"{self.id}: {why_unsupported(name)}")
        return folder / (f"upload{name.suffix}" if name.suffix else name)

    def check_options(self) -> None:
        try:
            self.read_options()
        except InvalidInput as error:
            raise InvalidInput(_without_flags(str(error))) from None

    def read_options(self) -> ReadOptions:
        stated = structs.asdict(self.options)
        stated["text_fields"] = tuple(self.options.text_fields)
        return ReadOptions(**stated)


def read_upload(file: FileToRead, path: Path, output: Path) -> None:
    """Writes a `Reading` to `output`."""
    reading = Reading([], [])
    characters = 0
    for item in _items(file, path):
        if isinstance(item, ReadProblem):
            reading.problems.append(replace(item, cause=_without_flags(item.cause)))
        else:
            reading.documents.append(item)
            characters += len(item.body or "")
        if len(reading.documents) + len(reading.problems) > limits.UPLOAD_RECORDS:
            raise InvalidInput(f"has more than {limits.UPLOAD_RECORDS:,} records; split it")
        if characters > limits.UPLOAD_CHARACTERS:
            raise InvalidInput(f"has more than {limits.UPLOAD_CHARACTERS:,} characters; split it")
    output.write_bytes(msgpack.encode(reading))


def _items(file: FileToRead, path: Path) -> Iterator[Document | ReadProblem]:
    clashes = IdClashes()
    for item in read_file(SourceFile(path, file.id, file.id, named=True), file.read_options()):
        if isinstance(item, ReadProblem):
            yield item
            continue
        try:
            document = _document(file, item)
        except InvalidInput as error:
            yield ReadProblem(item.where, str(error))
        else:
            yield clashes.problem(item.where, document) or document


def _document(file: FileToRead, item: ReadEvent) -> Document:
    id = item.event["id"]
    document = parse_document(item.event | {"id": file.prefix + id.removeprefix(file.prefix)})
    for name in _NOT_FROM_A_FILE:
        if getattr(document, name) != getattr(_BLANK, name):
            raise InvalidInput(f"has {name!r}, which an upload can't state; ingest it as events")
    document.store_upload = file.id
    return document


def _without_flags(message: str) -> str:
    """The readers name the flags of `evitrail ingest`, which an upload has as parameters."""
    return _FLAG.sub(lambda flag: flag[0][2:].replace("-", "_"), message)
