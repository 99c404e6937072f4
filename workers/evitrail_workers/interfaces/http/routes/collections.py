"""The routes that list, make and drop collections. A key learns nothing of those closed to it."""

from evitrail.calls import Call
from evitrail.collection_names import check_collection
from evitrail.collections import CollectionInfo, CollectionList
from evitrail_workers.interfaces.http.routing import Context, Route

_ONE = "/v1/collections/{collection}"


@Route("GET", "/v1/collections", "read", CollectionList, "List the collections", scope="caller")
def list_collections(context: Context) -> CollectionList:
    every = context.backend.perform(Call("collections", CollectionList)).collections
    return CollectionList([each for each in every if context.caller.may_use(each.name)])


@Route("PUT", _ONE, "write", CollectionInfo, "Make a collection, unless it exists", scope="caller")
def add_collection(context: Context) -> CollectionInfo:
    return context.backend.perform(Call("add_collection", CollectionInfo, name=_named(context)))


@Route("DELETE", _ONE, "operator", CollectionInfo, "Drop a collection", scope="caller")
def drop_collection(context: Context) -> CollectionInfo:
    return context.backend.perform(Call("drop_collection", CollectionInfo, name=_named(context)))


def _named(context: Context) -> str:
    name = check_collection(context.request.path_params["collection"])
    context.caller.require_collection(name)
    return name
