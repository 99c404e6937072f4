"""Errors whose message is written for the user: interfaces print it without a traceback."""


class EvitrailError(Exception):
    """Base of every error that Evitrail raises on purpose."""


class InvalidInput(EvitrailError, ValueError):
    """An event, file, filter or setting that can't be accepted. Trying again won't help."""


class Unavailable(EvitrailError):
    """Redis, the store, a model or a remote service can't be used now. Trying again may help."""


class NotFound(InvalidInput, LookupError):
    """There is no such document, collection or request, or none that this caller may see."""


class Forbidden(EvitrailError):
    """The caller's key is not accepted, or may not do this."""
