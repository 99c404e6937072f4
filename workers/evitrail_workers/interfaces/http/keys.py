"""Who a request comes from."""

import os

from evitrail.errors import EvitrailError, InvalidInput
from evitrail.http_settings import Http, Key
from evitrail_workers.backend.keys import KEY_PREFIX, hash_of
from evitrail_workers.interfaces.access import Caller
from evitrail_workers.interfaces.http.refusals import Refusal, retry_after
from evitrail_workers.interfaces.http.stored_keys import Holder, StoredKeys

_SHORTEST_KEY = 16
# With no keys the server is on loopback, and whoever calls is its operator.
_KEYLESS = Holder("", Caller(role="operator"), 0)


class Keyring:
    """The topology's keys and the store's. A server that has had a key stays closed."""

    def __init__(self, settings: Http, stored: StoredKeys, *, needs_key: bool = False) -> None:
        """With `needs_key`, having no keys lets nobody in, rather than everybody."""
        self.stored = stored
        holders = [_holder(name, key) for name, key in settings.keys.items()]
        self._fixed = {holder.sha256: holder for holder in holders}
        if len(self._fixed) < len(holders):
            raise InvalidInput("two of http.keys are the same key; give each its own")
        self._needs_key = needs_key or bool(holders)

    @property
    def is_closed(self) -> bool:
        """Whether every caller is known to need a key."""
        return self._needs_key or bool(self.stored.is_required)

    @property
    def admits_anyone(self) -> bool:
        """False while the store can't be read, unless the topology has keys."""
        return bool(self._fixed) or self.stored.is_current

    async def holder(self, authorization: str, is_monitoring: bool = False) -> Holder:
        scheme, _, secret = authorization.partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        sha256 = hash_of(secret.encode("latin-1"))
        holder = self._fixed.get(sha256) or self.stored.known.get(sha256)
        if not holder and secret.startswith(KEY_PREFIX):
            try:
                holder = await self.stored.look_up(sha256)
            except EvitrailError as error:
                raise self._unreadable(str(error)) from None
        return self.confirmed(holder or _KEYLESS, is_monitoring)

    def confirmed(self, holder: Holder, is_monitoring: bool = False) -> Holder:
        """Raises unless the key still holds. It asks nobody, so a long request can check often."""
        if holder.sha256 in self._fixed:
            return holder
        is_keyless = holder is _KEYLESS
        if self.is_closed if is_keyless else holder.sha256 not in self.stored.known:
            message = "send a valid key, as `Authorization: Bearer KEY`"
            raise Refusal(401, message, {"WWW-Authenticate": "Bearer"})
        # An open server's metrics are needed most while its store is down.
        is_excused = is_keyless and is_monitoring and self.stored.is_required is False
        if not (self.stored.is_current or is_excused):
            raise self._unreadable(self.stored.trouble)
        return holder

    def _unreadable(self, cause: str) -> Refusal:
        told = "the server's log has the cause" if self.is_closed else cause
        return Refusal(503, f"the server can't check keys now: {told}", retry_after(1))


def _holder(name: str, key: Key) -> Holder:
    sha256 = key.sha256.lower() if key.sha256 else hash_of(_from_environment(name, key))
    if sha256 == hash_of(b""):
        raise InvalidInput(f"http.keys.{name}.sha256 is the hash of an empty key")
    return Holder(sha256, Caller.of(name, key), key.requests_per_second)


def _from_environment(name: str, key: Key) -> bytes:
    secret = os.environ.get(key.env or "", "").strip()
    if len(secret) < _SHORTEST_KEY:
        raise InvalidInput(
            f"http.keys.{name}: set {key.env} to a key of {_SHORTEST_KEY} or more characters"
        )
    return os.fsencode(secret)
