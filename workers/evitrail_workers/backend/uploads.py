"""Takes an uploaded file through its steps, with the heavy ones in processes of their own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from evitrail import limits
from evitrail.corpus import ReadingOptions, Uploaded
from evitrail.documents import Document, parse_document
from evitrail.errors import InvalidInput, Unavailable
from evitrail_workers.backend import backend_for, child_process
from evitrail_workers.backend.base import Backend
from evitrail_workers.backend.embedded import Embedded
from evitrail_workers.backend.upload_storing import store_reading
from evitrail_workers.backend.writer import Writer
from evitrail_workers.config.config import Config
from evitrail_workers.ingest.upload_reading import FileToRead, read_upload

# Less than this is chunked and embedded in about the time that a process takes to load a model.
_STORED_IN_PLACE_BYTES = 200_000


class FileUpload:
    """What can be refused without the file is refused at once. Then its bytes go to `path`."""

    def __init__(
        self,
        writer: Writer,
        folder: Path,
        id: str,
        acl: list[str] | None,
        metadata: dict[str, Any] | None,
        reading: ReadingOptions | None,
    ) -> None:
        """`folder` is empty, and the caller removes it."""
        self._writer = writer
        self._folder = folder
        self._statement = _statement(id, acl, metadata or {})
        writer.check(self._statement)
        self._file = FileToRead(id, reading or ReadingOptions(), writer.prefix)
        self._file.check_options()
        self.path = self._file.path_in(folder)

    def store(self, backend: Backend, is_stopping: Callable[[], bool] = bool) -> Uploaded:
        reading = self._read(is_stopping)
        job = (self._writer, self._statement, reading)
        if reading.stat().st_size < _STORED_IN_PLACE_BYTES or _needs_this_process(backend.config):
            return store_reading(backend, *job)
        reopen = Embedded.of if isinstance(backend, Embedded) else backend_for
        arguments = (reopen, backend.config, *job)
        try:
            return child_process.call(_name(_store), arguments, Uploaded, self._folder, is_stopping)
        except child_process.Ended:
            raise Unavailable(
                "the process that stored the upload ended early, perhaps for lack of memory; "
                "upload the file again to store the rest"
            ) from None

    def _read(self, is_stopping: Callable[[], bool]) -> Path:
        output = self._folder / "reading"
        arguments = (self._file, self.path, output)
        allowed = child_process.Limits(limits.UPLOAD_SECONDS, limits.UPLOAD_MEMORY_BYTES)
        try:
            if not self.path.stat().st_size:
                raise InvalidInput("is empty")
            child_process.call(
                _name(read_upload), arguments, type(None), self._folder, is_stopping, allowed
            )
            return output
        except InvalidInput as error:
            cause = str(error)
        except child_process.TookTooLong:
            cause = f"takes more than {allowed.seconds} seconds to read; split it"
        except child_process.Ended:
            megabytes = allowed.memory // 10**6
            cause = f"stopped its reader: it is damaged, or needs over {megabytes:,} MB of memory"
        raise InvalidInput(f"{self._file.id}: {cause}")


def _statement(id: str, acl: list[str] | None, metadata: dict[str, Any]) -> Document:
    """What the uploader says of the file, checked as it would be beside a text."""
    event = {"id": id, "text": "", "set_metadata": metadata, "store_upload": id or None}
    statement = parse_document(event if acl is None else event | {"acl": acl})
    statement.text = None
    return statement


def _needs_this_process(config: Config) -> bool:
    """A user's own retriever may keep what it is given, and only this process has its script."""
    topology = config.topology
    is_in_script = topology.models.embedder.startswith("python:__main__:")
    return is_in_script or any(each.ingest for each in topology.custom_retrievers.values())


def _store(
    reopen: Callable[[Config], Backend],
    config: Config,
    writer: Writer,
    statement: Document,
    reading: Path,
) -> Uploaded:
    return store_reading(reopen(config), writer, statement, reading)


def _name(function: Callable[..., object]) -> str:
    return f"{function.__module__}:{function.__name__}"
