"""The methods that every client has beside asking and ingesting, each written once.

A method only describes its call. The client performs it: at once, or when it is awaited.
"""

import os
from collections.abc import Callable, Coroutine, Mapping
from functools import update_wrapper
from pathlib import Path
from types import MethodType
from typing import TYPE_CHECKING, Any, BinaryIO, Concatenate, Generic, ParamSpec, TypeVar, overload

import msgspec

from evitrail import limits, wire
from evitrail.calls import Call
from evitrail.collection_names import check_collection
from evitrail.collections import CollectionInfo, CollectionList
from evitrail.corpus import (
    Deletion,
    DocumentPage,
    ExportPage,
    ReadingOptions,
    StoredDocument,
    Uploaded,
)
from evitrail.documents import NotStored, Receipt
from evitrail.errors import InvalidInput
from evitrail.explanations import Explanation
from evitrail.queries import Query, parse_query

if TYPE_CHECKING:
    from evitrail.base_client import BaseClient
    from evitrail.client import AsyncClient

P = ParamSpec("P")
T = TypeVar("T")
QueryEvent = Mapping[str, Any] | Query
File = bytes | str | os.PathLike[str] | BinaryIO

# The most that one page of a listing holds.
PAGE_DOCUMENTS = 1_000


class operation(Generic[P, T]):
    """Makes a method that blocks on a `Client`, and is a coroutine on an `AsyncClient`."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[T]]) -> None:
        def method(client: Any, /, *arguments: P.args, **keywords: P.kwargs) -> Any:
            return client.perform(describe(client, *arguments, **keywords))

        self._method = update_wrapper(method, describe)

    @overload
    def __get__(self, client: "BaseClient", owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        return self._method if client is None else MethodType(self._method, client)


class Operations:
    # The collection that the client is bound to, and the settings that go with each query.
    collection_name: str
    query_settings: dict[str, Any]

    @operation
    def why(
        self,
        /,
        document: str,
        question: str | QueryEvent | None = None,
        *,
        quote: str | None = None,
        request: str | None = None,
        **fields: Any,
    ) -> Call[Explanation]:
        """Names the stage that lost a document, given by id, title or file name.

        Give a question, with other `fields` of a query event, or the id of a past `request`.
        """
        if (question is None) == (request is None) or (request is not None and fields):
            raise InvalidInput("give either a question, with its fields, or a past `request`")
        query = None if question is None else _query(question, fields, self.query_settings)
        return Call("why", Explanation, doc_id=document, query=query, request=request, quote=quote)

    @operation
    def upload(
        self,
        /,
        id: str,
        file: File,
        *,
        acl: list[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        check: bool = True,
        **reading: Any,
    ) -> Call[Uploaded]:
        """Stores a file, given as bytes, a path or an open file. The id's extension says its kind.

        `reading` takes the fields of `ReadingOptions`. The good documents of a file of records are
        stored even if others are rejected. Unless `check` is false, those then raise `NotStored`.
        """
        if acl is not None and (not acl or isinstance(acl, str)):
            raise InvalidInput('`acl` is a list of one or more tags; ["*"] is everyone')
        with wire.refusing("option"):
            options = msgspec.convert(reading, ReadingOptions)
        call = Call(
            "upload",
            Uploaded,
            id=_id(id),
            data=_content(file),
            acl=acl,
            metadata=wire.plain(metadata, "metadata"),
            reading=msgspec.to_builtins(options) or None,
        )
        return call.then(_all_stored) if check else call

    @operation
    def document(
        self,
        id: str,
        *,
        start: int | None = None,
        length: int | None = None,
        principals: list[str] | None = None,
    ) -> Call[StoredDocument]:
        """A document with its text, or `length` characters of it. Raises `NotFound`.

        With `principals`, a document that they may not read is not found either.
        """
        return Call(
            "document",
            StoredDocument,
            id=_id(id),
            start=start,
            length=length,
            principals=principals,
        )

    @operation
    def documents(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        filter: Mapping[str, Any] | None = None,
        search: str | None = None,
        principals: list[str] | None = None,
    ) -> Call[DocumentPage]:
        """A page of the documents that meet `filter`, and whose id or title holds `search`.

        Its `next` is the `cursor` of the following page.
        """
        return Call(
            "documents",
            DocumentPage,
            limit=limit,
            cursor=cursor,
            filter=wire.plain(filter, "filter"),
            search=search,
            principals=principals,
        )

    @operation
    def update(
        self, id: str, metadata: Mapping[str, Any], *, version: int | None = None
    ) -> Call[Receipt]:
        """Sets these fields of a document's metadata, and removes those that are None."""
        return Call(
            "update",
            Receipt,
            id=_id(id),
            metadata=wire.plain(metadata, "metadata"),
            version=version,
        )

    @operation
    def delete_where(self, filter: Mapping[str, Any], *, dry_run: bool = False) -> Call[Deletion]:
        """Deletes the documents that meet a filter, or in a dry run only counts them."""
        return Call("delete_where", Deletion, filter=wire.plain(filter, "filter"), dry_run=dry_run)

    @operation
    def export_page(self, cursor: str | None = None) -> Call[ExportPage]:
        """The next few megabytes of `export`, for a caller that must be able to resume."""
        return Call("export_page", ExportPage, cursor=cursor)

    @operation
    def collections(self) -> Call[list[CollectionInfo]]:
        """Those that the caller may use."""
        return Call("collections", CollectionList).then(lambda listed: listed.collections)

    @operation
    def add_collection(self, name: str) -> Call[CollectionInfo]:
        """Makes an empty collection, unless it is there. A first write also makes one."""
        return Call("add_collection", CollectionInfo, name=check_collection(name))

    @operation
    def drop_collection(self, name: str) -> Call[CollectionInfo]:
        """Removes a collection with its documents, feedback and logged requests."""
        return Call("drop_collection", CollectionInfo, name=check_collection(name))


def _id(id: object) -> str:
    """An empty one would name another route."""
    if not isinstance(id, str) or not id:
        raise InvalidInput("an id is a string that is not empty")
    return id


def _query(
    question: str | QueryEvent, fields: Mapping[str, Any], settings: dict[str, Any]
) -> dict[str, Any]:
    event = {"text": question} if isinstance(question, str) else wire.plain(question, "query")
    stated = {name: value for name, value in fields.items() if value is not None}
    query = parse_query(event | stated)
    query.settings = settings | query.settings
    return msgspec.to_builtins(query)


def _content(file: File) -> bytes:
    most = limits.DOCUMENT_EVENT_BYTES
    if isinstance(file, str | os.PathLike):
        limits.at_most(most, Path(file).stat().st_size, "the file", "bytes")
        return Path(file).read_bytes()
    data = file.read() if hasattr(file, "read") else file
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidInput("a file is bytes, a path, or a file that is open in binary mode")
    limits.at_most(most, len(data), "the file", "bytes")
    return bytes(data)


def _all_stored(uploaded: Uploaded) -> Uploaded:
    if uploaded.error:
        raise NotStored(uploaded.receipts)
    return uploaded
