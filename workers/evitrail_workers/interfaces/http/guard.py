"""Keeps other sites' pages away from the server, and tells browsers to trust nothing in ours."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evitrail.http_settings import Http
from evitrail_workers.interfaces.http.keys import Keyring
from evitrail_workers.interfaces.http.refusals import Problem, json_response

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    b"require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class Guard:
    def __init__(self, app: ASGIApp, settings: Http, keyring: Keyring) -> None:
        self._app = app
        self._keyring = keyring
        self._hosts = {host_of(name) for name in (settings.host, *settings.allowed_hosts)} - {""}
        self._origins = origins_of(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        objection = self._objection(Headers(scope=scope))
        app = json_response(Problem(objection), 403) if objection else self._app
        await app(scope, receive, send_with_headers)

    def _objection(self, headers: Headers) -> str | None:
        authority = headers.get("host", "").lower()
        origin = headers.get("origin", "").lower()
        host = host_of(authority)
        has_keys = self._keyring.is_closed
        # A name can be pointed at this machine by someone else's DNS. An address can't.
        is_ours = is_loopback(host) or (has_keys and (host in self._hosts or _address(host)))
        if not is_ours:
            return "this Host is not allowed; name it in http.allowed_hosts, which needs keys"
        if origin and origin not in (f"http://{authority}", f"https://{authority}", *self._origins):
            return "this Origin is not allowed; name it in http.allowed_origins, which needs keys"
        if not has_keys and ("x-forwarded-for" in headers or "forwarded" in headers):
            return "a server behind a proxy needs keys; make one with `evitrail keys add NAME`"
        return None


def origins_of(settings: Http) -> list[str]:
    return [origin.lower().rstrip("/") for origin in settings.allowed_origins]


def host_of(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
