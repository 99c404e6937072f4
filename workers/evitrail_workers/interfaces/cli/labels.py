"""`evitrail labels`."""

import shlex
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

import msgspec

from evitrail.errors import InvalidInput
from evitrail_workers.backend import backend_for
from evitrail_workers.config.config import Config
from evitrail_workers.diagnosis.drafts.draft import MODEL_LABELLED, SOURCES, Drafted
from evitrail_workers.diagnosis.wording import counted, listed
from evitrail_workers.interfaces.cli.log_options import count
from evitrail_workers.interfaces.cli.observer import Printer
from evitrail_workers.interfaces.cli.output import note, print_json
from evitrail_workers.interfaces.cli.prose import wrapped

_ORIGINS = {"feedback": "from feedback", "log": "from the request log", "llm": "written by the LLM"}
_NOTHING = "no label could be drafted: ask some questions, send feedback, or set models.llm"


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The labels are JSON Lines, which `eval` and `tune` read."
    add = parser.add_argument
    add("-o", "--out", type=Path, metavar="FILE", help="a new file; default: standard output")
    add("--source", action="append", default=[], choices=SOURCES, help="default: all there are")
    add(
        "-n", "--limit", type=count, default=100, metavar="N", help="from each source; default: 100"
    )
    add(
        "--principal",
        action="append",
        default=[],
        metavar="TAG",
        help="who asks the LLM's questions; without any, it sees only public documents",
    )
    add("--seed", type=int, default=0, metavar="N", help="chooses the LLM's passages")
    add("--json", action="store_true", help="no prose; with --out, print the counts")


def run(arguments: Namespace, config: Config) -> int:
    out = arguments.out
    # Before minutes of work. An earlier draft may have been corrected since.
    if out and (out.exists() or not out.parent.is_dir()):
        raise InvalidInput(f"{out} can't be written: name a new file in a folder that exists")
    with closing(backend_for(config)) as backend:
        draft = backend.labels(
            sources=arguments.source,
            limit=arguments.limit,
            principals=arguments.principal,
            seed=arguments.seed,
            observer=Printer(),
        )
    if draft.dropped and not (arguments.json and draft.labels):
        reasons = listed(f"{number:,} {reason}" for reason, number in draft.dropped.items())
        note(wrapped(f"Left out: {reasons}."))
    if not draft.labels:
        raise InvalidInput(_NOTHING)
    if out:
        out.write_bytes(msgspec.json.Encoder().encode_lines(draft.labels))
    else:
        for label in draft.labels:
            print_json(label)
    if not arguments.json:
        note(_summary(draft, out))
    elif out:
        print_json({"labels": draft.counts, "dropped": draft.dropped})
    return 0


def _summary(draft: Drafted, out: Path | None) -> str:
    origins = listed(f"{number:,} {_ORIGINS[source]}" for source, number in draft.counts.items())
    text = f"{counted(len(draft.labels), 'label')}: {origins}."
    if any(MODEL_LABELLED in label["metadata"] for label in draft.labels):
        text += f" Check the fields that a label's metadata lists as {MODEL_LABELLED}."
    if draft.counts.get("log"):
        text += " Labels from the log repeat today's answers, so they show losses but no gains."
    return f"{wrapped(text)}\nScore them with: evitrail eval {shlex.quote(str(out or 'FILE'))}"
