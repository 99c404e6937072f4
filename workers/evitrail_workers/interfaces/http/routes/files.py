"""The route that takes a file."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from evitrail.corpus import ReadingOptions, Uploaded
from evitrail.documents import Label, Tags
from evitrail.errors import InvalidInput
from evitrail_workers.backend.upload_folders import upload_folder
from evitrail_workers.backend.uploads import FileUpload
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.messages import SOME_REJECTED
from evitrail_workers.interfaces.http.refusals import json_response
from evitrail_workers.interfaces.http.routing import Context, Route
from evitrail_workers.interfaces.writing import writer_for

# Each has a process, which may use much memory.
_AT_ONCE = 2
# Large files take their own turns, so that a small one never waits for minutes behind them.
_LARGE_BYTES = 2_000_000


class FileOptions(Struct, forbid_unknown_fields=True):
    acl: Annotated[Tags, Meta(description="Who may read it. Left out, that stays as it is.")] = []
    metadata: dict[str, Any] | None = None
    id_field: Label | None = None
    text_field: Annotated[list[Label], Meta(max_length=100)] = []
    title_field: Label | None = None
    url_prefix: Label | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: Annotated[str, Meta(pattern=r"^[\w.: -]{1,40}$")] | None = None


@Route(
    "PUT",
    "/v1/files/{id}",
    "write",
    Uploaded,
    "Store a file, which is read by its id's extension",
    raw_body="application/octet-stream",
    parameters=FileOptions,
    statuses=SOME_REJECTED,
)
async def upload_file(context: Context) -> Response:
    asked: FileOptions = context.parameters
    _check_headers(context.request)
    reading = ReadingOptions(
        id_field=asked.id_field,
        text_fields=asked.text_field,
        title_field=asked.title_field,
        url_prefix=asked.url_prefix,
        date_order=asked.date_order,
        encoding=asked.encoding,
    )
    writer = writer_for(context.caller)
    server = context.server
    with upload_folder() as folder:
        upload = FileUpload(writer, folder, context.id, asked.acl or None, asked.metadata, reading)
        with upload.path.open("wb") as file:
            async for chunk in bodies.read_chunks(
                context.request, server.settings.max_upload_bytes
            ):
                await run_in_threadpool(file.write, chunk)
            turn = "large file" if file.tell() > _LARGE_BYTES else "small file"
        async with context.turn(turn, _AT_ONCE):
            uploaded = await run_in_threadpool(upload.store, context.backend, server.is_stopping)
    return json_response(uploaded, 422 if uploaded.error else 200)


def _check_headers(request: Request) -> None:
    """A form's wrapping would be stored as a part of the text."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInput("the body is the file itself, not a form; with curl, use -T FILE")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise InvalidInput("the body is the file itself; send it without a Content-Encoding")
