"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from evitrail.errors import EvitrailError


class MissingExtra(EvitrailError, ImportError):
    pass


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps the imports that an extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed; in Evitrail\'s folder, run: pip install ".[{extra}]"'
        ) from None
