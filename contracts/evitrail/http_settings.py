"""The `http` section of a topology."""

from typing import Annotated

from msgspec import Meta

from evitrail.settings import Section


class Http(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8400
