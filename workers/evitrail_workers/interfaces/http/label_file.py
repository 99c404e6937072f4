"""The labelled set that grows as results are marked correct. `evitrail eval` reads it."""

from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from evitrail import wire
from evitrail.overrides import fingerprint
from evitrail.queries import Query

Label = dict[str, Any]

# What makes two queries the same question.
_QUESTION = ("text", "history", "principals", "filter")


def expected(path: Path, query: Query) -> tuple[list[str], int]:
    """The documents that are expected for this question, and the number of labels in the file."""
    labels = _read(path)
    label = _label_of(_question(msgspec.to_builtins(query)), labels) or {}
    return list(label.get("expect", [])), len(labels)


def mark(path: Path, query: Query, doc_id: str, *, correct: bool) -> tuple[list[str], int]:
    """Adds or removes one document, and gives what `expected` then would."""
    question = _question(msgspec.to_builtins(query))
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        labels = _read(path)
        label = _label_of(question, labels)
        if label is None:
            labels.append(label := {"id": fingerprint(question), **question})
        others = [id for id in label.get("expect", []) if id != doc_id]
        label["expect"] = [*others, doc_id] if correct else others
        kept = [each for each in labels if each is not label or label["expect"]]
        _write(path, kept)
    return label["expect"], len(kept)


def _label_of(question: Label, labels: list[Label]) -> Label | None:
    return next((each for each in labels if _question(each) == question), None)


def _question(event: Label) -> Label:
    return {name: event[name] for name in _QUESTION if event.get(name)}


def _read(path: Path) -> list[Label]:
    with wire.refusing(f"labels file {path}"):
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf") if path.exists() else b""
        return msgspec.json.Decoder(Label).decode_lines(data)


def _write(path: Path, labels: list[Label]) -> None:
    """Aside and then renamed, so that a crash loses no label."""
    aside = path.with_name(f".{path.name}.new")
    aside.write_bytes(msgspec.json.Encoder().encode_lines(labels))
    aside.replace(path)
