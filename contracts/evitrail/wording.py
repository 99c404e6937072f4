"""Says in the user's terms what a decoder found wrong with an event, a body or a parameter."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import inspect

_PLACE = re.compile(r"(?s)(.*) - at (`key` in )?`\$\.?(.*)`")
_TYPES = {
    "str": "a string",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
    "bytes": "bytes",
}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}
_UNITS = {"str": "characters", "array": "items", "object": "fields", "bytes": "bytes"}
_NO_NUL = r"\\x00"
_SHOWN_CHARACTERS = 100


def fault_in(error: Exception, kind: Any = None) -> str:
    """With `kind`, the type that was wanted, it also names the choices."""
    if isinstance(error, UnicodeDecodeError) or str(error).startswith("Invalid UTF-8"):
        return "it is not UTF-8 text"
    if isinstance(error, UnicodeEncodeError):
        return "it holds half of a surrogate pair, which is not a character"
    if isinstance(error, OverflowError):
        return "it holds a number that is out of range"
    if isinstance(error, msgspec.ValidationError):
        return _mismatch(str(error), kind)
    if isinstance(error, msgspec.DecodeError):
        return _malformation(str(error))
    if found := re.match(r"Encoding objects of type (\S+) is unsupported", str(error)):
        return f"it holds a {found[1]}, which JSON can't carry"
    return str(error)


def _malformation(message: str) -> str:
    if "truncated" in message:
        return "it is empty, or ends before its JSON is complete"
    notation = "MessagePack" if message.startswith("MessagePack") else "JSON"
    if not (found := re.search(r"malformed: (.*) \(byte (\d+)\)", message)):
        return f"it is not valid {notation}"
    if "trailing characters" in found[1]:
        return f"it holds more than one {notation} value: another starts near byte {found[2]}"
    if "surrogate" in found[1]:
        return f"it holds half of a surrogate pair near byte {found[2]}, which is not a character"
    hint = ": JSON allows no comma before a closing bracket" if "comma" in found[1] else ""
    return f"it is not valid {notation} near byte {found[2]}{hint}"


def _mismatch(message: str, kind: Any) -> str:
    placed = _PLACE.fullmatch(message)
    fault, path = (placed[1], placed[3]) if placed else (message, "")
    subject = f"`{path}`" if path else "it"
    within = f" in `{path}`" if path else ""
    if placed and placed[2]:
        subject = f"each name{within}"
    if found := re.fullmatch(r"(?s)Object contains unknown field `(.*)`", fault):
        name = found[1][:_SHOWN_CHARACTERS]
        fields = [field.encode_name for field in getattr(_type_at(kind, path), "fields", ())]
        return f"unknown field `{name}`{within}{_choices(fields, name)}"
    if found := re.fullmatch(r"Object missing required field `(.*)`", fault):
        return f"the field `{found[1]}` is missing{within}"
    if found := re.fullmatch(r"(?s)Invalid (?:enum )?value (.*)", fault):
        value = found[1][:_SHOWN_CHARACTERS]
        values = [str(each) for each in getattr(_type_at(kind, path), "values", ())]
        return f"{subject} can't be {value}{_choices(values, value)}"
    if "out of range" in fault:
        return f"{subject} is too large a number"
    if found := re.fullmatch(r"(?s)Expected `(.*?)`(.*)", fault):
        return f"{subject} must {_requirement(found[1], found[2])}"
    # Our own checks' words.
    return fault + within


def _requirement(wanted: str, rest: str) -> str:
    if found := re.fullmatch(r", got `(.*)`", rest):
        options = [_TYPES.get(name, name) for name in wanted.split(" | ") if name != "null"]
        given = {"int": "a number"}.get(found[1]) or _TYPES.get(found[1], found[1])
        point = " with a decimal point" if found[1] == "float" and "int" in wanted else ""
        return f"be {' or '.join(options)}, not {given}{point}"
    if rest == " of length >= 1":
        return "not be empty"
    if found := re.fullmatch(r" of length ([<>]=) (\d+)", rest):
        return f"have {_BOUNDS[found[1]]} {int(found[2]):,} {_UNITS.get(wanted, 'items')}"
    if found := re.fullmatch(r" ([<>]=?) (\S+)", rest):
        return f"be {_BOUNDS[found[1]]} {float(found[2]):,.15g}"
    if found := re.fullmatch(r" matching regex (.*)", rest):
        return "hold no NUL character" if _NO_NUL in found[1] else f"have the form {found[1]}"
    return f"be {_TYPES.get(wanted, wanted)}{rest}"


def _choices(choices: Sequence[str], stated: str) -> str:
    close = difflib.get_close_matches(stated.strip("'"), choices, n=1)
    hint = f" (did you mean `{close[0]}`?)" if close else ""
    return f"; choose from {', '.join(choices)}{hint}" if choices else ""


def _type_at(kind: Any, path: str) -> Any:
    """What a path such as `history[0].role` leads to, or None if that can't be told."""
    at: Any = kind and inspect.type_info(kind)
    for step in re.findall(r"\[[^\]]*\]|[^.\[]+", path):
        at = _present(at)
        if step.startswith("["):
            at = getattr(at, "item_type", None) or getattr(at, "value_type", None)
        else:
            at = next((f.type for f in getattr(at, "fields", ()) if f.encode_name == step), None)
    return _present(at)


def _present(kind: Any) -> Any:
    """Without its metadata, and without the null that it may be."""
    kind = kind.type if isinstance(kind, inspect.Metadata) else kind
    if isinstance(kind, inspect.UnionType):
        return _present(next(each for each in kind.types if not isinstance(each, inspect.NoneType)))
    return kind
