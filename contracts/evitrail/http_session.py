"""Sends requests to one server with one key, and repeats those that are safe to repeat."""

import asyncio
import random
import re
from asyncio import sleep
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic
from urllib.parse import urlencode, urlsplit

import httpx2
from msgspec import Struct

from evitrail import wire
from evitrail.errors import EvitrailError, Forbidden, InvalidInput, NotFound, Unavailable
from evitrail.http_routes import HttpRequest

ATTEMPTS = 4
# All the waits between one request's attempts, together.
PATIENCE_SECONDS = 30
_FIRST_WAIT_SECONDS = 0.1
_CONNECT_SECONDS = 5
_CONNECTIONS = 64
# Well below the time after which the server, or a usual proxy, closes an idle connection.
_KEEP_ALIVE_SECONDS = 30
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_TRY_LATER = (408, 429, 502, 503, 504)
# A proxy of the environment's would get the key in clear, and could not reach this host anyway.
_WITHOUT_PROXY = dict.fromkeys(f"all://{host}" for host in ("localhost", "127.0.0.1", "[::1]"))
_NO_SUCH_ROUTE = "/openapi.json"
_ERRORS = {401: Forbidden, 403: Forbidden, 404: NotFound}


class _Problem(Struct):
    error: str


class HttpSession:
    """It follows no redirect, so the key goes to this server alone."""

    def __init__(self, url: str, key: str | None) -> None:
        self.url = _checked_url(url)
        self._key = None if key is None else _checked_key(key)
        self._opened: tuple[asyncio.AbstractEventLoop, httpx2.AsyncClient] | None = None

    async def send(
        self, request: HttpRequest, collection: str, patience: float = PATIENCE_SECONDS
    ) -> httpx2.Response:
        """The last response. Raises `Unavailable` if there was none."""
        give_up_at = monotonic() + patience
        attempts = 0
        while True:
            attempts += 1
            backoff = _FIRST_WAIT_SECONDS * 2 ** min(attempts - 1, ATTEMPTS)
            try:
                response = await self._send_once(request, collection)
            except httpx2.RequestError as error:
                outcome: httpx2.Response | Unavailable = self._unreachable(error, request)
                is_safe = request.is_repeatable or isinstance(error, _NEVER_SENT)
                may_repeat = is_safe and attempts < ATTEMPTS
                wait = backoff
            else:
                outcome = response
                may_repeat = _may_repeat(request, response, attempts)
                wait = max(backoff, retry_after(response) or 0) if may_repeat else 0
            # Callers that were refused together must not all come back together.
            wait *= random.uniform(1, 1.25)
            if not may_repeat or monotonic() + wait > give_up_at:
                break
            await sleep(wait)
        if isinstance(outcome, Unavailable):
            raise outcome
        return outcome

    def error_of(self, response: httpx2.Response) -> EvitrailError:
        """Only Evitrail's own words are passed on: a proxy's page may repeat the request."""
        status = response.status_code
        if 300 <= status < 400:
            target = self._without_key(response.headers.get("location", "")).partition("?")[0]
            return InvalidInput(
                f"{self.url} redirects to {target[:200]!r}, and the client follows no redirect; "
                "give the server's own URL"
            )
        problem = wire.try_decode(response.content, _Problem)
        if problem is None:
            kind: type[EvitrailError] = Forbidden if status in (401, 403) else Unavailable
            return kind(f"{self.url} gave HTTP {status}, and no answer of Evitrail's")
        # A wrong URL must not read as a missing document.
        if status == 404 and problem.error.endswith(_NO_SUCH_ROUTE):
            return InvalidInput(f"{self.url} has no such route; give its URL without /v1")
        is_passing = status in _TRY_LATER or status >= 500
        kind = _ERRORS.get(status, Unavailable if is_passing else InvalidInput)
        return kind(self._without_key(problem.error))

    async def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened and opened[0] is asyncio.get_running_loop():
            await opened[1].aclose()

    @property
    def _http(self) -> httpx2.AsyncClient:
        """A client may outlive its event loop, as it does over two calls of `asyncio.run`."""
        loop = asyncio.get_running_loop()
        if self._opened is None or self._opened[0] is not loop:
            limits = httpx2.Limits(
                max_connections=_CONNECTIONS,
                max_keepalive_connections=_CONNECTIONS,
                keepalive_expiry=_KEEP_ALIVE_SECONDS,
            )
            headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
            http = httpx2.AsyncClient(
                headers=headers, limits=limits, follow_redirects=False, mounts=_WITHOUT_PROXY
            )
            self._opened = loop, http
        return self._opened[1]

    async def _send_once(self, request: HttpRequest, collection: str) -> httpx2.Response:
        query = f"?{urlencode(request.parameters)}" if request.parameters else ""
        try:
            return await self._http.request(
                request.method,
                self.url + request.path_in(collection) + query,
                content=request.body,
                headers={} if request.body is None else {"Content-Type": request.media_type},
                timeout=httpx2.Timeout(request.seconds, connect=_CONNECT_SECONDS),
            )
        except httpx2.InvalidURL as error:
            raise InvalidInput(f"the id, filter or metadata doesn't fit a URL: {error}") from None

    def _unreachable(self, error: httpx2.RequestError, request: HttpRequest) -> Unavailable:
        # A protocol error quotes what the other side sent.
        is_quoting = isinstance(error, httpx2.ProtocolError)
        cause = self._without_key("" if is_quoting else str(error)) or type(error).__name__
        if request.is_repeatable or isinstance(error, _NEVER_SENT):
            return Unavailable(f"can't use the server at {self.url}: {cause}")
        return Unavailable(f"no answer came from {self.url} ({cause}); it may have done the work")

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "…") if self._key else text


def retry_after(response: httpx2.Response) -> float | None:
    """In seconds. The header holds those, or a date."""
    stated = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}", stated):
        return float(stated)
    try:
        moment = parsedate_to_datetime(stated)
    except (ValueError, OverflowError):
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return max(0.0, (moment - datetime.now(UTC)).total_seconds())


class _Answered(Struct):
    status: str


def _may_repeat(request: HttpRequest, response: httpx2.Response, attempts: int) -> bool:
    status = response.status_code
    # A query's own result says when to ask again, as it does on Redis.
    if status not in _TRY_LATER or wire.try_decode(response.content, _Answered) is not None:
        return False
    # A request over the key's rate was not begun, so it waits for as long as its patience lasts.
    return status == 429 or (request.is_repeatable and attempts < ATTEMPTS)


def _checked_url(url: str) -> str:
    """The error doesn't repeat the URL, which may hold a secret."""
    try:
        parts = urlsplit(url)
        is_sound = bool(parts.hostname) and parts.port != 0 and bool(httpx2.URL(url).host)
    except (ValueError, httpx2.InvalidURL):
        is_sound = False
    if not is_sound or set(url) & set("@?#"):
        raise InvalidInput(
            "the server's URL is like https://HOST[:PORT][/PREFIX]; the key is given apart from it"
        )
    return url.rstrip("/")


def _checked_key(key: str) -> str:
    """The HTTP library would quote a key that can't stand in a header."""
    if not isinstance(key, str) or not re.fullmatch(r"[ -~]+", key.strip()):
        raise InvalidInput("the key is blank, or holds other than printable ASCII characters")
    return key.strip()
