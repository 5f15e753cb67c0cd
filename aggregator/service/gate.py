"""What the local service puts in front of its app: the token, and when to make way for another."""

import asyncio
import hmac
import json
import os
import re
import sys
import time
from contextlib import suppress
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

import aggregator
from aggregator.engine import Engine
from aggregator.errors import AggregatorError, UsageError
from aggregator.service.app import MemoryApp, error_response, json_response
from aggregator.service.connection import CALLER_HEADER, VARIABLES_HEADER, proof
from aggregator.tools import listing
from aggregator.tools.protocol import MAX_REQUEST_BYTES
from aggregator.util.caller import Caller

if TYPE_CHECKING:
    from aggregator.web.site import Site

_NO_TOKEN = UsageError("The request lacks the service's token.", "See service.json.")
_TOO_LARGE = UsageError(
    f"The request is over the limit of {MAX_REQUEST_BYTES >> 20} MB.", "Send less at a time."
)
_STOPPING = AggregatorError("The service is stopping.", "Ask its successor.")


class Gate:
    """The service's ASGI app. It admits requests to `app`, and adds /proof, /stop and /web."""

    def __init__(self, engine: Engine, token: str) -> None:
        self.app = MemoryApp(engine)
        self.stopping = asyncio.Event()
        self.last_used = time.monotonic()
        self._engine = engine
        self._token = token
        self._installed = _installation()
        adapters = entry_points(group="aggregator.sources")
        self._plugins = {one.name for one in adapters if not one.module.startswith("aggregator.")}
        self._site: Site | None = None

    def close(self) -> None:
        self.app.threads.shutdown(cancel_futures=True)
        if self._site:
            self._site.close()

    def note_use(self) -> None:
        self.last_used = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            handler = await self._handler(Request(scope, receive))
            await handler(scope, receive, send)
        except (
            asyncio.CancelledError,
            ClientDisconnect,
        ):  # it outlasted the service, or its client
            await error_response(_STOPPING, 503)(scope, receive, send)

    async def _handler(self, request: Request) -> ASGIApp:
        path, headers = request["path"], request.headers
        if path == "/proof":
            return json_response(proof(self._token, request.query_params.get("challenge", "")))
        given = headers.get("Authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {self._token}".encode()):
            return error_response(_NO_TOKEN, 401)
        self.note_use()
        if path == "/stop" or self._is_outdated(headers.get("User-Agent", "")):
            self.stopping.set()
        if self.stopping.is_set():
            return error_response(_STOPPING, 503)
        if int(headers.get("Content-Length", 0)) > MAX_REQUEST_BYTES:
            return error_response(_TOO_LARGE, 413)
        caller: Caller = json.loads(bytes.fromhex(headers.get(CALLER_HEADER, "")) or "{}")
        request.scope["caller"] = caller
        known = headers.get(VARIABLES_HEADER)
        if known is not None and known.split() != self._declared_variables():
            await self.app.in_thread(self._await_plugins, path, caller)
            return json_response(self._declared_variables(), 412)
        if path == "/web":
            return await self._open_site(caller, **await request.json())
        return self.app

    def _declared_variables(self) -> list[str]:
        """The environment variables that a client is to send."""
        sources = self._engine.store.sources.values()
        names = {name for source in sources for name in source.variables}
        names.update(listing.handshake()["variables"])
        return sorted(name for name in names if name.isascii() and name.isidentifier())

    def _await_plugins(self, path: str, caller: Caller) -> None:
        """Wait for new plugins to say what they declare, no longer than the call itself would."""
        new = self._plugins - {one.entry_point for one in self._engine.store.sources.values()}
        if new and path != "/memory/progress":
            with suppress(AggregatorError):  # the call will meet it too
                self._engine.wait_for_catch_up(caller)
            if path == "/memory/ingest":
                self._engine.sync.wait(new)

    async def _open_site(self, caller: Caller, port: int | None, renews: bool) -> ASGIApp:
        from aggregator.web.site import Site  # most services never need it

        self._site = self._site or Site(self._engine, self.note_use)
        try:
            return json_response(await self.app.in_thread(self._site.open, port, renews, caller))
        except AggregatorError as error:
            return error_response(error)

    def _is_outdated(self, user_agent: str) -> bool:
        """After an upgrade or a new plugin. An older client is served, lest two take turns."""
        name, _, version = user_agent.partition("/")
        is_newer = name == "aggregator" and _numbers(version) > _numbers(aggregator.__version__)
        return is_newer or _installation() != self._installed


def _installation() -> list[int]:
    """When each folder of installed packages last changed, the user's own included."""
    added = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    times = []
    for folder in sys.path:
        if folder.endswith(("site-packages", "dist-packages")) or folder in added:
            with suppress(OSError):
                times.append(os.stat(folder).st_mtime_ns)
    return times


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]{1,9}", version)]
