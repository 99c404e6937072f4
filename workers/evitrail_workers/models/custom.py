"""A user's own model, named `python:package.module:factory`."""

import pkgutil
from typing import Any

from evitrail.errors import InvalidInput
from evitrail.model_settings import SCHEME


def make_custom(name: str, *needs: str) -> Any:
    """Call the factory, and check that what it made has the attributes in `needs`."""
    try:
        factory = pkgutil.resolve_name(name.removeprefix(SCHEME))
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(
            f"can't import the model {name!r}: {error}. "
            "Write python:package.module:factory, with the package installed or on PYTHONPATH."
        ) from error
    if not callable(factory):
        raise InvalidInput(f"the model {name!r} must name a function or a class")
    model = factory()
    if lacking := [need for need in needs if not hasattr(model, need)]:
        raise InvalidInput(f"the model that {name!r} returns has no {' and no '.join(lacking)}")
    return model
