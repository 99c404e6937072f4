"""Finds the one Redis server that holds a lane.

All its keys share a slot, so a plain connection serves a single server, Sentinel and Cluster alike.
After any trouble, callers locate the server again.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from evitrail.errors import InvalidInput, Unavailable
from evitrail.lanes import lane_keys, lanes_in
from evitrail.streams import Keys

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
# A retry could add an entry twice, and the shape of stream replies depends on the protocol.
TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 4}
# With driver info, each connection would look up the library's version on disk.
PLAIN_REPLIES = {"protocol": 2, "decode_responses": False, "driver_info": None}
_LANES_THAT_ARE_ASKED = 3
# A host that hangs costs a timeout, so it is asked last the next time.
_failed_at: dict[str, float] = {}


class SlotDown(Unavailable):
    """The Cluster answers, but has no primary for these keys."""


def connect(url: str) -> Any:
    """A client for a URL that `locate` gave."""
    try:
        options = TIMEOUTS | redis.connection.parse_url(url) | PLAIN_REPLIES
        pool = redis.ConnectionPool(**options, retry=Retry(NoBackoff(), 0))
        pool.connection_class(**pool.connection_kwargs)
        return redis.Redis.from_pool(pool)
    except (ValueError, TypeError):
        raise InvalidInput(f"the Redis URL {redacted(url)} has a bad port or option") from None


def locate(url: str, keys: Keys) -> str:
    """The URL of the primary that holds these keys now. Hosts may be a list: `a:6379,b:6379`."""
    parts = _split(url)
    credentials, at, hosts = parts.netloc.rpartition("@")
    trouble: Exception | None = None
    is_slot_down = False
    for host in sorted(hosts.split(","), key=lambda host: _failed_at.get(host, 0.0)):
        try:
            if parts.scheme.endswith("+sentinel"):
                return _ask_sentinel(parts, credentials + at, host)
            return _ask_server(url, parts, credentials + at, host, keys)
        except (redis.RedisError, OSError) as error:
            _failed_at[host] = time.monotonic()
            trouble = error
            is_slot_down |= isinstance(error, redis.exceptions.ClusterDownError)
    refusal = unreachable(url, trouble)
    raise SlotDown(str(refusal)) if is_slot_down else refusal


def count_lanes(url: str, name: str, first_failure: Exception | None = None) -> int:
    """Asks the first lane. If its primary is down, the next two are on others, if they exist."""
    causes = [first_failure] if first_failure else []
    for lane in range(len(causes), _LANES_THAT_ARE_ASKED):
        keys = lane_keys(name, lane)
        try:
            with connect(locate(url, keys)) as client:
                stated = client.get(keys.lanes)
        except (redis.RedisError, SlotDown) as error:
            causes.append(error)
        else:
            if stated or not causes:
                return lanes_in(stated)
    raise unreachable(url, causes[0])


def check_primary(url: str, located: str, keys: Keys) -> None:
    """An old primary goes on answering for some seconds after Sentinel has named another."""
    if _split(url).scheme.endswith("+sentinel"):
        with suppress(Unavailable):
            if locate(url, keys) != located:
                raise redis.ConnectionError("Sentinel has named another primary")


@contextmanager
def connected(url: str, keys: Keys) -> Iterator[Any]:
    """A client for a few commands. Trouble with Redis becomes one clear error."""
    try:
        with connect(locate(url, keys)) as client:
            yield client
    except redis.RedisError as error:
        raise unreachable(url, error) from None


def unreachable(url: str, cause: object) -> Unavailable:
    if isinstance(cause, Unavailable):
        return cause
    return Unavailable(f"can't use Redis at {redacted(url)}: {cause}")


def redacted(url: str) -> str:
    """The URL without its credentials and options, either of which can hold a password."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return "(not a URL)"
    address, _, options = rest.partition("?")
    # With an @ after the ?, there is no telling which side of it is the secret.
    return f"{scheme}://{'…' if '@' in options else address.rpartition('@')[2]}"


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in _SCHEMES:
        raise InvalidInput(
            f"a Redis URL starts with one of {', '.join(f'{s}://' for s in _SCHEMES)}"
        )
    after_host = parts.path + parts.fragment + parts.query.partition("=")[0]
    if parts.scheme != "unix" and "@" in after_host:
        raise InvalidInput("percent-encode the special characters in the Redis URL's password")
    return parts


def _ask_server(url: str, parts: SplitResult, credentials: str, host: str, keys: Keys) -> str:
    seed = url if parts.scheme == "unix" else parts._replace(netloc=credentials + host).geturl()
    with connect(seed) as client:
        try:
            client.exists(keys.queries)
        except redis.exceptions.MovedError as moved:
            owner = _address(moved.host or urlsplit(seed).hostname or "", moved.port)
            return parts._replace(netloc=credentials + owner).geturl()
    return seed


def _ask_sentinel(parts: SplitResult, credentials: str, host: str) -> str:
    """The path is `/SERVICE` or `/SERVICE/DB`. The credentials are the primary's."""
    scheme = parts.scheme.removesuffix("+sentinel")
    options = dict(parse_qsl(parts.query))
    service, _, database = parts.path.strip("/").partition("/")
    password = options.pop("sentinel_password", None)
    login = f":{quote(password, safe='')}@" if password else ""
    with connect(f"{scheme}://{login}{host}?{urlencode(options)}") as sentinel:
        found = sentinel.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
    if not found:
        raise redis.ConnectionError(f"Sentinel knows no service named {service!r}")
    primary = _address(found[0].decode(), int(found[1]))
    return f"{scheme}://{credentials}{primary}/{database or 0}?{urlencode(options)}"


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
