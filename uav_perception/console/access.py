"""Keeps other web pages, strangers and floods out of the console."""

import hmac
import ipaddress
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-cache, private",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SIGNED_IN_FOR = 400 * 86_400  # the longest that browsers keep a cookie
_MOST_CLIENTS = 1000


class Allowance:
    """A token bucket for each client: `rate` requests a second, in bursts of up to `burst`."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst = rate, burst
        self._left: dict[str | None, tuple[float, float]] = {}

    def spend(self, client: str | None) -> None:
        now = time.monotonic()
        left, then = self._left.pop(client, (self._burst, now))
        left = min(left + (now - then) * self._rate, self._burst)
        self._left[client] = left - (left >= 1), now
        if len(self._left) > _MOST_CLIENTS:
            del self._left[next(iter(self._left))]
        if left < 1:
            raise web.HTTPTooManyRequests(text="too many requests: wait a moment")


class Gate:
    """The page's own files are public. All data and commands are under /api/."""

    def __init__(self, token: str, names: Iterable[str]) -> None:
        self._token, self._names = token, {"localhost", *names}
        if token:
            own = socket.gethostname().lower()
            self._names |= {own, f"{own}.local"}
        # The cookie outlasts a restart, ends when the token is changed, and does not reveal it.
        self._pass = hmac.new(token.encode(), b"console pass", "sha256").hexdigest()
        self._cookie = "uav_" + hmac.new(token.encode(), b"cookie name", "sha256").hexdigest()[:4]
        # Each kind has its own allowance, so that no flood of reads can hold up an acknowledgement.
        self._guesses, self._reads = Allowance(0.5, 10), Allowance(100, 500)
        self._writes = Allowance(20, 200)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_ours(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="unknown Host: list this name under `console.names`")
        if _is_foreign(request):
            raise web.HTTPForbidden(text="other web pages may not use the console")
        reading, guarded = request.method in {"GET", "HEAD"}, request.path.startswith("/api/")
        if guarded and not self._admits(request):
            raise web.HTTPUnauthorized(text="sign in with the console's token")
        (self._writes if guarded and not reading else self._reads).spend(request.remote)
        if not reading and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="send JSON, as application/json")
        return await handler(request)

    def sign_in(self, request: web.Request, token: str) -> web.Response:
        self._guesses.spend(request.remote)
        if not _same(token, self._token):
            raise web.HTTPUnauthorized(text="that is not the console's token")
        response = web.json_response({})
        secure = request.secure or request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(
            self._cookie,
            self._pass,
            max_age=_SIGNED_IN_FOR,
            httponly=True,
            samesite="Strict",
            secure=secure,
        )
        return response

    def _admits(self, request: web.Request) -> bool:
        return not self._token or _same(request.cookies.get(self._cookie, ""), self._pass)

    def _is_ours(self, host: str) -> bool:
        """A stranger's name can be made to lead here (DNS rebinding); a bare address cannot."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return (
                name in self._names or ipaddress.ip_address(name).is_loopback or bool(self._token)
            )
        return False


def _is_foreign(request: web.Request) -> bool:
    """A link from elsewhere may open the page, and nothing else."""
    origin, host = request.headers.get("Origin"), request.headers["Host"]
    if origin not in {None, f"http://{host}", f"https://{host}"}:
        return True
    own = request.headers.get("Sec-Fetch-Site", "none") in {"none", "same-origin"}
    return not own and (request.path, request.headers.get("Sec-Fetch-Dest")) != ("/", "document")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def operator_of(request: web.Request) -> str:
    """Who gave a command, for the record."""
    return f"console at {request.remote}"
