"""Who may see the page, and what a browser may do with it.

The only credential is a token in the address. A cookie would go to every port of the host. The
token is good only while we hold the port, so whoever holds it next is sent a dead one.
"""

import hmac
import secrets
import time

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aggregator.web.addresses import TOKEN, address
from aggregator.web.rendering import problem_page

LOOPBACK = "127.0.0.1"

_TICKET_SECONDS = 120
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",  # or forgotten text would live on in the browser's files
}
_REMEDY = "Run `aggregator web`, and open the address that it prints."


def front_page(port: int, token: str) -> str:
    return f"http://{LOOPBACK}:{port}/?token={token}"


def with_headers(send: Send) -> Send:
    """Adds those that tell a browser what it may do with a response."""

    async def send_guarded(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS)
        await send(message)

    return send_guarded


class Tickets:
    """Stand-ins for the token that work once: anyone can read the arguments of a browser."""

    def __init__(self) -> None:
        self._expiries: dict[str, float] = {}

    def issue(self) -> str:
        self._expiries[ticket := secrets.token_urlsafe()] = time.monotonic() + _TICKET_SECONDS
        return ticket

    def redeem(self, given: str) -> bool:
        return self._expiries.pop(given, 0) > time.monotonic()


class Guard:
    """Lets in the requests that carry its token. Each listening socket gets a guard of its own."""

    def __init__(self, pages: ASGIApp, port: int) -> None:
        self.port = port
        self.token = secrets.token_urlsafe()
        self.tickets = Tickets()
        self._pages = pages
        self._hosts = {f"{name}:{port}" for name in (LOOPBACK, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handler(Request(scope))(scope, receive, with_headers(send))

    def _handler(self, request: Request) -> ASGIApp:
        TOKEN.set("")  # a refusal is a page with links too
        if refusal := self._misuse(request):
            return refusal
        given = request.query_params.get("token", "")
        if self._is_token(given):
            TOKEN.set(self.token)
            return self._pages
        if self.tickets.redeem(given):
            return RedirectResponse(address("", token=self.token), 303)
        if request.scope["path"].startswith("/static/"):
            return self._pages
        return problem_page(401, "This address does not have the page's current token.", _REMEDY)

    def _misuse(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if self._hosts.isdisjoint([host, f"{host}:80"]):
            return problem_page(403, "The page is not served under this name.", _REMEDY)
        if request.method != "GET":
            refusal = problem_page(405, "The page only reads.", "Use GET.")
            refusal.headers["Allow"] = "GET"
            return refusal
        return None

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), self.token.encode())
