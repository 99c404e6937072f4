"""Options that the commands on documents share."""

from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec

from evitrail import wire


def add_reading_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--url-prefix", metavar="URL", help="turns each file's path into a link")
    add("--id-field", metavar="NAME", help="the field of a record that holds its id")
    add(
        "--text-field",
        action="append",
        metavar="NAME",
        default=[],
        help="a field that holds its text; may be repeated",
    )
    add("--title-field", metavar="NAME", help="the field that holds its title")
    add("--date-order", choices=("dmy", "mdy"), help="how to read a date such as 01/02/2026")
    add("--encoding", help="default: UTF-8")


def reading_options(arguments: Namespace) -> dict[str, Any]:
    names = ("url_prefix", "id_field", "title_field", "date_order", "encoding")
    stated = {name: getattr(arguments, name) for name in names}
    return stated | {"text_fields": tuple(arguments.text_field)}


def json_object(text: str, option: str) -> dict[str, Any]:
    with wire.refusing(option):
        return msgspec.json.decode(text, type=dict[str, Any])
