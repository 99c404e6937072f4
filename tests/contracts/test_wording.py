"""What a decoder finds wrong is said in the user's terms."""

import re
from typing import Annotated, Any, Literal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta, Struct

from evitrail import wire
from evitrail.errors import InvalidInput

DECODERS_WORDS = re.compile(
    r"Expected `|got `|- at `|`\$[.\[]|Object (missing|contains)|Invalid enum|is malformed"
    r"|was truncated|codec can't|validation error"
)


class Turn(Struct, forbid_unknown_fields=True):
    role: Literal["user", "assistant"]


class Event(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(min_length=1, max_length=5, pattern=r"^[^\x00]*$")] = "a"
    limit: Annotated[int, Meta(ge=1, le=1000)] | None = None
    share: Annotated[float, Meta(gt=0)] = 1
    history: Annotated[list[Turn], Meta(max_length=2)] = []
    filter: dict[str, Any] | None = None


def refusal(body):
    try:
        with wire.refusing("event", Event):
            msgspec.json.decode(body, type=Event)
    except InvalidInput as error:
        return str(error).removeprefix("invalid event: ")
    return ""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"[]", "it must be an object, not a list"),
        (b'{"text": 1.5}', "`text` must be a string, not a number"),
        (b'{"text": ""}', "`text` must not be empty"),
        (b'{"text": "abcdef"}', "`text` must have at most 5 characters"),
        (b'{"text": "\\u0000"}', "`text` must hold no NUL character"),
        (b'{"limit": 1.5}', "`limit` must be a whole number, not a number with a decimal point"),
        (b'{"limit": 1001}', "`limit` must be at most 1,000"),
        (b'{"share": 0}', "`share` must be more than 0"),
        (b'{"share": 1e999}', "`share` is too large a number"),
        (b'{"history": [{}]}', "the field `role` is missing in `history[0]`"),
        (
            b'{"history": [{"role": "bot"}]}',
            "`history[0].role` can't be 'bot'; choose from assistant, user",
        ),
        (b'{"history": [{"x": 1}]}', "unknown field `x` in `history[0]`; choose from role"),
        (b"", "it is empty, or ends before its JSON is complete"),
        (b"text=a", "it is not valid JSON near byte 4"),
        (b"{} {}", "it holds more than one JSON value: another starts near byte 4"),
        (b'{"text": "\xff"}', "it is not UTF-8 text"),
    ],
)
def test_a_fault_is_named(body, words):
    assert refusal(body) == words


NAMES = st.sampled_from([*Event.__struct_fields__, "role", "other"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=7),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=5,
)


@given(st.dictionaries(NAMES, VALUES, max_size=2), st.integers(0, 60), st.binary(max_size=1))
def test_no_refusal_is_in_the_decoders_words(event, at, damage):
    body = msgspec.json.encode(event)
    for each in (body, body[:at] + damage + body[at + 1 :]):
        assert not DECODERS_WORDS.search(refusal(each))
