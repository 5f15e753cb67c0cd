"""The server's routes: the API, MCP, the web page, health and metrics."""

import logging
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from aggregator.errors import AggregatorError, UsageError
from aggregator.server import api
from aggregator.server.gate import FAILED, Gate
from aggregator.server.memory import Backend, ServerMemory
from aggregator.server.metrics import Metrics
from aggregator.service.app import json_response
from aggregator.service.calls import wrong_argument
from aggregator.store.opensearch.directory import Admission
from aggregator.tools import listing
from aggregator.tools.registry import TOOLS
from aggregator.tools.results import failure_result, text_result
from aggregator.tools.server import McpEndpoint
from aggregator.util.caller import Caller
from aggregator.web import pages

_log = logging.getLogger(__name__)

_TOOLS = listing.chosen_tools("default")
_SOURCES = "what your team has shared with you, and your own other machines"


def application(backend: Backend, metrics: Metrics, rate: float) -> ASGIApp:
    def health(request: Request) -> ASGIApp:
        """It fails without the cluster, so that a load balancer passes this server over."""
        if "admission" in request.scope:
            return site
        try:
            state = backend.cluster.state()
        except AggregatorError:
            state = "unreachable"
        is_ok = state != "unreachable"
        return json_response({"ok": is_ok, "cluster": state}, 200 if is_ok else 503)

    def report(request: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def mcp(request: Request) -> ASGIApp:
        async def call(name: str, arguments: dict[str, Any], _: Caller) -> dict[str, Any]:
            admission = request["admission"]
            return await run_in_threadpool(_call_tool, backend, admission, name, arguments)

        request.scope["caller"] = Caller()
        return McpEndpoint(lambda: listing.with_sources(_TOOLS, _SOURCES), call)

    def memory(request: Request) -> ServerMemory:
        return ServerMemory(backend, request["admission"], is_agent=False)

    routes = [
        Route("/health", health),
        Route("/metrics", report),
        Route("/mcp", mcp, methods=["POST"]),  # it keeps no session, and has nothing to stream
        *api.routes(backend),
    ]
    site = pages.application(memory, "the server's log")
    return Gate(Router(routes, redirect_slashes=False, default=site), backend, metrics, rate)


def _call_tool(
    backend: Backend, admission: Admission, name: str, arguments: dict[str, Any]
) -> dict[str, Any]:
    try:
        if name not in _TOOLS:
            raise UsageError(
                "A team's server has no such tool.", f"Use one of {', '.join(_TOOLS)}."
            )
        memory = ServerMemory(backend, admission, is_agent=True)
        return text_result(TOOLS[name].run(memory, arguments))
    except ValidationError as error:
        return failure_result(name, wrong_argument(error))
    except AggregatorError as error:
        return failure_result(name, error)
    except Exception:
        _log.exception("A tool failed")
        return failure_result(name, FAILED)
