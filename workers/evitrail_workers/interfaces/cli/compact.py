"""`evitrail compact`."""

from argparse import ArgumentParser, Namespace

from evitrail.calls import Call
from evitrail.errors import InvalidInput
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.compaction import Compaction
from evitrail_workers.backend.upkeep import Compacted
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.options import stated_collection
from evitrail_workers.interfaces.cli.output import note


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Exits with 1 when something could not be erased."
    parser.add_argument(
        "--principal",
        action="append",
        default=[],
        metavar="TAG",
        help="also erase the logged questions and the feedback that came with this tag",
    )


def run(arguments: Namespace, config: Config) -> int:
    if not all(tag.strip() for tag in arguments.principal):
        raise InvalidInput("--principal needs a tag, such as user:4711")
    collection = stated_collection(arguments)
    call = Call("compact", Compacted, principals=arguments.principal, collection=collection)
    done = backend_for(config).perform(call)
    _print(done.compaction, done.store_file, bool(arguments.principal))
    return bool(done.compaction.erased.failures)


def _print(compaction: Compaction, file: str | None, has_principals: bool) -> None:
    report = compaction.erased
    if compaction.was_never_used:
        place = file or "EVITRAIL_STORE_URL"
        note(f"the store at {place} has never held a document")
    if not report.failures:
        note("erased deleted and replaced text")
    if report.dead_letters or report.results:
        note(f"removed from Redis: dead letters {report.dead_letters}, results {report.results}")
    if has_principals:
        note(f"logged requests erased: {report.requests}")
    if report.feedback:
        note(f"feedback events erased: {report.feedback}")
    for failure in report.failures:
        note(failure)
    if file is None:
        note("PostgreSQL's own files, and other hosts' snapshots, remain; see docs/erasure.md")
    if report.has_outside_redis:
        note("the outside Redis's own files remain; see docs/erasure.md")
