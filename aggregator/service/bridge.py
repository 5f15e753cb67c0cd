"""`aggregator mcp`: a bridge from MCP on standard input and output to the service's MCP endpoint.

Clients give up on a server that takes two seconds to start, and importing the SDK takes most of
that. So the handshake and `tools/list` are answered here, with results that the SDK generated.
"""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any

from aggregator.errors import AggregatorError
from aggregator.service.client import Client
from aggregator.tools import listing
from aggregator.tools.protocol import (
    BATCHING_VERSION,
    STATELESS_VERSION,
    VERSION_KEY,
    param,
    unknown_tool,
)
from aggregator.tools.results import failure_result
from aggregator.util.caller import new_request, this_process
from aggregator.util.processes import take_stdin

_MAX_CALLS = 64  # at once, so that a slow one holds up no other

_Json = dict[str, Any]


class Bridge:
    """One client's connection. It answers what the SDK would always answer alike."""

    def __init__(self, client: Client, tools: list[str], output: IO[bytes]) -> None:
        self._client = client
        self._tools = tools
        self._output = output
        self._process = this_process()
        self._writing = threading.Lock()
        self._results: dict[str, _Json] = listing.handshake()["results"]
        self._version = self._latest = max(self._results.keys() - {STATELESS_VERSION})
        self._awaited: set[str] = set()
        """The ids of the requests that are neither answered nor cancelled."""

    def serve(self, lines: IO[bytes]) -> None:
        threading.Thread(target=self._keep_service, daemon=True).start()
        with ThreadPoolExecutor(_MAX_CALLS) as threads:
            for line in filter(bytes.strip, lines):
                try:
                    message = json.loads(line.decode("utf-8-sig", "replace"))
                except (ValueError, RecursionError):
                    self._write(_response(None, _error(-32700, "Parse error")))
                    continue
                if message and isinstance(message, list) and self._version == BATCHING_VERSION:
                    threads.submit(self._answer_batch, list(filter(self._accept, message)))
                elif self._accept(message):
                    threads.submit(self._answer, message)

    def _keep_service(self) -> None:
        """Start the service now and keep it: it archives this agent's session, asked or not."""
        with suppress(AggregatorError):
            self._client.call_tool("aggregator_capabilities", {}, self._process)
        self._client.stay_connected()

    def _accept(self, message: object) -> bool:
        """Take note of a message as it arrives, and say whether it is owed a response."""
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                self._awaited.discard(repr(id))
                return False
            case {"method": "initialize", "id": id}:
                asked = param(message, "protocolVersion")
                is_known = "initialize" in self._results.get(str(asked), {})
                self._version = asked if is_known else self._latest
                self._awaited.add(repr(id))
                return True
            case {"result": _} | {"error": _}:
                return False
            case {"id": id}:
                self._awaited.add(repr(id))
                return True
        return not isinstance(message, dict)

    def _answer(self, request: object) -> None:
        if response := self._respond(request):
            self._write(response)

    def _answer_batch(self, requests: list[object]) -> None:
        if responses := list(filter(None, map(self._respond, requests))):
            self._write(responses)

    def _respond(self, request: object) -> _Json | None:
        """The response to a request, or None if it is cancelled before or while it runs."""
        if not isinstance(request, dict):
            return _response(None, _error(-32600, "Invalid request"))
        key = repr(request["id"])
        if key not in self._awaited:
            return None
        try:
            outcome = self._outcome(request)
        except Exception as error:  # a request left unanswered would hang its client
            outcome = _error(-32603, f"Internal error: {type(error).__name__}")
        if key not in self._awaited:
            return None
        self._awaited.discard(key)
        return _response(request["id"], outcome)

    def _outcome(self, request: _Json) -> _Json:
        method = request.get("method")
        if request.get("jsonrpc") != "2.0" or not isinstance(method, str):
            return _error(-32600, "Invalid request")
        if not isinstance(request.get("params"), dict | None):
            return _error(-32602, "Invalid params: they must be an object")
        usual = STATELESS_VERSION if method == "server/discover" else self._version
        version = str(param(request, "_meta", VERSION_KEY) or usual)
        if version not in self._results:  # at once, since a client is waiting to fall back
            data = {"supported": [STATELESS_VERSION], "requested": version}
            return _error(-32022, "Unsupported protocol version", data=data)
        if (result := self._results[version].get(method)) is not None:
            if method == "tools/list":
                result = {**result, "tools": listing.describe(self._tools, self._client.locations)}
            return {"result": result}
        if method == "tools/call" and param(request, "name") not in self._tools:
            return {"error": unknown_tool(self._tools)}
        try:
            return self._client.send_mcp(
                request, version, {**self._process, "request": new_request()}
            )
        except AggregatorError as error:
            if method != "tools/call":
                return _error(-32603, str(error))
            result = failure_result(param(request, "name"), error)
            return {"result": {**result, "resultType": "complete"}}

    def _write(self, response: object) -> None:
        line = json.dumps(response, separators=(",", ":"))
        with self._writing, suppress(OSError):  # the client has gone
            self._output.write(line.encode() + b"\n")
            self._output.flush()


def _error(code: int, message: str, **more: object) -> _Json:
    return {"error": {"code": code, "message": message, **more}}


def _response(id: object, outcome: _Json) -> _Json:
    return {**outcome, "jsonrpc": "2.0", "id": id}


def serve_stdio(client: Client, choice: str) -> None:
    tools = listing.chosen_tools(choice)
    # Only protocol messages may reach the client, whatever any library prints.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        Bridge(client, tools, output).serve(take_stdin())
