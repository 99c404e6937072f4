"""`evitrail collections`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from difflib import get_close_matches

from evitrail.calls import Call
from evitrail.collection_names import check_collection
from evitrail.collections import CollectionInfo, CollectionList
from evitrail.errors import InvalidInput, NotFound
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.base import Backend
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import note, print_json, table


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "A collection is also made by its first write. `evitrail export --collection NAME` prints "
        "one. A drop can't be undone."
    )
    actions = ("list", "add", "drop", "remove")
    parser.add_argument("action", nargs="?", choices=actions, default="list")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--json", action="store_true")


def run(arguments: Namespace, config: Config) -> None:
    names = [check_collection(name) for name in arguments.names]
    if (arguments.action == "list") == bool(names):
        raise InvalidInput("use `evitrail collections`, or that with `add NAME` or `drop NAME`")
    with closing(backend_for(config)) as backend:
        if arguments.action == "list":
            return _print(_listed(backend), arguments.json)
        is_new = arguments.action == "add"
        if not is_new:
            require_collections(backend, names)
        for name in dict.fromkeys(names):
            operation = "add_collection" if is_new else "drop_collection"
            done = backend.perform(Call(operation, CollectionInfo, name=name))
            if arguments.json:
                print_json(done)
            else:
                note(f"{name} is ready" if is_new else f"dropped {name}")
    return None


def require_collections(backend: Backend, names: list[str]) -> None:
    """For a command on what must be there, so that a mistyped name isn't taken for an empty one."""
    known = [each.name for each in _listed(backend)]
    for name in names:
        if name not in known:
            raise _no_collection(name, known)


def _no_collection(name: str, names: list[str]) -> NotFound:
    folded = {each.lower(): each for each in names}
    nearest = get_close_matches(name.lower(), folded, n=1)
    advice = f"did you mean {folded[nearest[0]]!r}?" if nearest else "see `evitrail collections`"
    return NotFound(f"there is no collection {name!r}; {advice}")


def _listed(backend: Backend) -> list[CollectionInfo]:
    return backend.perform(Call("collections", CollectionList)).collections


def _print(collections: list[CollectionInfo], as_json: bool) -> None:
    if not as_json:
        rows = [(each.name, each.created_at or "", each.id) for each in collections]
        print(table(("collection", "created", "id"), rows))
        return
    for each in collections:
        print_json(each)
