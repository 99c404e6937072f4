"""`evitrail dead`."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from evitrail import wire
from evitrail.collection_names import DEFAULT_COLLECTION
from evitrail.errors import InvalidInput
from evitrail.streams import DeadLetter
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import note, print_json, table
from evitrail_workers.interfaces.cli.status import note_lanes_down
from evitrail_workers.streams.monitor import Monitor


def configure(parser: ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group().add_argument
    action(
        "--requeue",
        nargs="*",
        metavar="ID",
        help="send these events again; with no id, all of them",
    )
    action("--discard", nargs="*", metavar="ID", help="remove these; with no id, all of them")
    action("--json", action="store_true", help="JSON Lines, with each whole event")


def run(arguments: Namespace, config: Config) -> None:
    with backend_for(config).monitor() as monitor:
        note_lanes_down(monitor)
        letters = dict(monitor.dead_letters())
        ids = arguments.requeue if arguments.discard is None else arguments.discard
        if ids is None:
            return _print(letters, arguments.json)
        for id in set(ids) - letters.keys():
            raise InvalidInput(f"there is no dead letter {id}")
        if arguments.requeue is None:
            return _discard(monitor, set(ids or letters))
        return _requeue(monitor, letters, ids)


def _discard(monitor: Monitor, ids: set[str]) -> None:
    for id in ids:
        monitor.discard(id)
    note(f"{len(ids)} discarded")


def _requeue(monitor: Monitor, letters: dict[str, DeadLetter], ids: list[str]) -> None:
    events = [id for id, letter in letters.items() if monitor.can_requeue(id, letter)]
    for id in (chosen := dict.fromkeys(ids or events)):
        monitor.requeue(id, letters[id])
    note(f"{len(chosen)} requeued")
    if not ids and len(events) < len(letters):
        note(f"{len(letters) - len(events)} hold no event, and can only be discarded")


def _print(letters: dict[str, DeadLetter], as_json: bool) -> None:
    rows = [
        (id, letter.worker, _collection(letter), letter.error, _event(letter))
        for id, letter in letters.items()
    ]
    header = ("id", "worker", "collection", "error", "event")
    if as_json:
        for row in rows:
            print_json(dict(zip(header, row, strict=True)))
    elif rows:
        print(table(header, [(*row[:-1], row[-1][:80]) for row in rows]))
    else:
        note("no dead letters")


def _collection(letter: DeadLetter) -> str:
    return letter.fields.get("collection", DEFAULT_COLLECTION.encode()).decode(errors="replace")


def _event(letter: DeadLetter) -> str:
    data = letter.fields.get("data", b"")
    if wire.encoding_of(data) == "msgpack":
        with suppress(InvalidInput), wire.refusing("event"):
            data = wire.encode(wire.decode_event(data, len(data)), "json")
    return data.decode(errors="replace")
