"""What stands in front of the server's routes: the member's token, the limits, and the metrics."""

import logging
import time
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aggregator.errors import AggregatorError, UsageError
from aggregator.server import signing_in
from aggregator.server.limits import RateLimit
from aggregator.server.memory import Backend
from aggregator.server.metrics import Metrics
from aggregator.service.app import error_response
from aggregator.store.opensearch.directory import Admission, Unknown
from aggregator.store.remote.pushing import Busy
from aggregator.team import api
from aggregator.web.guard import with_headers
from aggregator.web.rendering import problem_page

_log = logging.getLogger(__name__)

FAILED = AggregatorError("The team's server could not answer.", "Try again, or see its log.")
_STATUSES: dict[type[AggregatorError], int] = {Unknown: 401, **api.STATUSES}


class TooLarge(UsageError):
    def __init__(self) -> None:
        reason = f"The request is over the limit of {api.MAX_REQUEST_BYTES >> 20} MB."
        super().__init__(reason, "Send less at a time.")


class Gate:
    """Puts the caller's `Admission` in the scope, and lets no reply out until it is checked."""

    def __init__(self, app: ASGIApp, backend: Backend, metrics: Metrics, rate: float) -> None:
        self._app = app
        self._backend = backend
        self._metrics = metrics
        self._limit = RateLimit(rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start, status = Request(scope), time.perf_counter(), 0
        route = _route(request)

        async def send_counted(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        guarded = with_headers(send_counted)
        try:
            await self._serve(request, route, _within_limit(request, receive), guarded)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, AggregatorError):
                _log.exception("A request failed")
            if not status:
                known = error if isinstance(error, AggregatorError) else FAILED
                await _refusal(known, route)(scope, receive, guarded)
        self._metrics.requests.labels(route, status).inc()
        self._metrics.seconds.labels(route).observe(time.perf_counter() - start)

    async def _serve(self, request: Request, route: str, receive: Receive, send: Send) -> None:
        scope = request.scope
        if route in ("health", "metrics", "static"):
            return await self._app(scope, receive, send)
        if route == "sign-in":
            token = await signing_in.given_token(Request(scope, receive))
            await run_in_threadpool((await self._admitted(request, token)).checked)
            return await signing_in.welcome(request, token)(scope, receive, send)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # Only a page goes by the cookie, which a browser would send with anyone's request.
            token = signing_in.remembered_token(request) if route == "web" else ""
        scope["admission"] = admission = await self._admitted(request, token.strip())

        # A search checks the grant in a round trip that it makes anyway. All else is checked here.
        reply: list[Message] = []

        async def hold(message: Message) -> None:
            reply.append(message)

        try:
            await self._app(scope, receive, hold)
        finally:
            if admission.refusal or not admission.is_checked:
                await run_in_threadpool(admission.checked)
        for message in reply:
            await send(message)
        return None

    async def _admitted(self, request: Request, token: str) -> Admission:
        if not token:
            raise Unknown("The request has no token.", "Send a member's as: Authorization: Bearer")
        directory = self._backend.directory
        if not (admission := Admission.remembered(directory, token)):
            address = f"address {request.client and request.client.host}"
            self._limit.check(address)
            try:
                admission = await run_in_threadpool(Admission, directory, token)
            except Unknown:
                self._limit.count(address)
                raise
        self._limit.check(admission.grant.member)
        self._limit.count(admission.grant.member)
        return admission


def _route(request: Request) -> str:
    """One of a few names, whatever the path. To a browser, /health is the page of that name."""
    path = request["path"]
    if path == "/health" and "text/html" in request.headers.get("Accept", ""):
        return "web"
    if path.startswith(f"{api.PATH}/"):
        return "push" if path.endswith("/pushes") else "read" if path.endswith("/read") else "api"
    if path in ("/health", "/metrics", "/mcp", signing_in.PATH):
        return str(path[1:])
    return "static" if path.startswith("/static/") else "web"


def _within_limit(request: Request, receive: Receive) -> Receive:
    """A body need not say how long it is."""
    size = 0
    with suppress(ValueError):
        if int(request.headers.get("Content-Length", 0)) > api.MAX_REQUEST_BYTES:
            raise TooLarge

    async def receive_some() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > api.MAX_REQUEST_BYTES:
            raise TooLarge
        return message

    return receive_some


def _refusal(error: AggregatorError, route: str) -> Response:
    kinds = ({TooLarge: 413} | _STATUSES).items()
    status = next((status for kind, status in kinds if isinstance(error, kind)), 500)
    if route not in ("web", "sign-in"):
        response = error_response(error, status)
    elif status == 401:
        response = signing_in.form(is_refused=route == "sign-in")
    else:
        response = problem_page(status, error.reason, error.remediation)
    if isinstance(error, Busy):
        response.headers["Retry-After"] = f"{error.seconds:.0f}"
    elif status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
