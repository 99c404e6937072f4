"""`evitrail reindex`."""

from argparse import ArgumentParser, Namespace
from types import NoneType

from evitrail.calls import Call
from evitrail_workers.backend import backend_for
from evitrail_workers.backend.upkeep import Recipes
from evitrail_workers.config.config import Config
from evitrail_workers.interfaces.cli.output import Progress, note, table


def configure(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Name the change in the topology or with --set, such as --set models.embedder=NAME."
    )
    action = parser.add_mutually_exclusive_group().add_argument
    action(
        "--no-promote",
        action="store_true",
        help="only build it, to score it with `eval --generation N`",
    )
    action("--promote", type=int, metavar="N", help="bring generation N up to date and serve it")
    action("--rollback", action="store_true", help="serve the generation that served before")
    action("--drop", type=int, metavar="N", help="free the chunks of generation N")
    action("--list", action="store_true", help="show the generations")
    parser.add_argument(
        "--fresh",
        action="store_true",
        help="build a new generation even with the same settings, as for a changed remote model",
    )


def run(arguments: Namespace, config: Config) -> None:
    backend = backend_for(config)
    if arguments.list:
        return _list(backend.perform(Call("recipes", Recipes)))
    if arguments.drop is not None:
        return backend.perform(Call("drop_generation", NoneType, generation=arguments.drop))
    call = Call(
        "reindex",
        int,
        settings=None if backend.reaches_store else backend.stated_settings,
        generation=arguments.promote,
        rollback=arguments.rollback,
        fresh=arguments.fresh,
        promote=not arguments.no_promote,
    )
    with Progress("documents") as progress:

        def advance(done: int, total: int) -> None:
            progress.total = max(total, progress.total or 0)
            progress.advance(done)

        generation = backend.perform(call, on_progress=advance)
    return note(f"generation {generation} {'is built' if arguments.no_promote else 'is serving'}")


def _list(recipes: Recipes) -> None:
    rows = [
        (
            id,
            "serving" if id == recipes.serving else "",
            recipe.pinned_embedder,
            recipe.chunk_tokens,
            f"{recipe.chunk_overlap:.0%}",
            recipe.language,
        )
        for id, recipe in recipes.by_generation.items()
    ]
    print(table(("generation", "", "embedder", "chunk tokens", "overlap", "language"), rows))
