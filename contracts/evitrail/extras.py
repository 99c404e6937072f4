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
            f"{error.name} is not installed; in the folder that you installed Evitrail from, "
            f'run: pip install ".[{extra}]"'
        ) from None
