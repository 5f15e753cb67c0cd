"""The client of the service. It starts one, replaces one, and does without where it must."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from aggregator.errors import AggregatorError, UsageError
from aggregator.service.connection import (
    CALLER_HEADER,
    VARIABLES_HEADER,
    Connection,
    NotRunning,
    dismiss_unreachable_service,
    running_pid,
)
from aggregator.text.surrogates import repaired
from aggregator.tools.protocol import STATELESS_VERSION, mcp_headers, stateless_request
from aggregator.util.caller import Caller, this_process, with_only
from aggregator.util.locations import Locations, write_private

if TYPE_CHECKING:
    from aggregator.engine import Engine

_MAX_RETRIES = 8
"""Starts and lost connections in one call. A death costs two or three."""
_STOP_SECONDS = 30
_CLOSE_SECONDS = 600  # after a large ingest, its last merges and a compaction take minutes
_KEPT_CONNECTIONS = 2
_RECONNECT_SECONDS = 1


class NoSocket(Exception):
    """This process may not have a socket, as in some sandboxes, or the folder can hold none."""


class Client:
    """One process's way to a data folder. Any thread may use it."""

    def __init__(
        self, locations: Locations, use_service: bool = True, caller: Caller | None = None
    ) -> None:
        """`caller` has what is known of the caller beyond this process's own state."""
        self._caller = caller or Caller()
        self.locations = locations
        self.memory: Any = _Methods(self)
        """`Memory`'s methods, without the half second that it takes to import."""
        self._use_service = use_service
        self._engine: Engine | None = None
        self._kept: list[Connection] = []
        self._declared: list[str] = []
        """The variables that adapters declare, as the service last said. No other is sent."""
        self._starting = threading.Lock()
        self._opening = threading.Lock()
        self._is_closed = False
        self._job_began_after: bytes | None = None

    def begin_job(self) -> None:
        """From the first such call on, all calls are one job, which `service stop` ends."""
        if self._job_began_after is None:
            self._job_began_after = self._last_stop()

    def _last_stop(self) -> bytes:
        with suppress(OSError):
            return self.locations.stop_mark.read_bytes()
        return b""

    def close(self) -> None:
        with self._opening:
            self._is_closed = True
            while connection := self._kept_connection():
                connection.close()
            if self._engine:
                self._engine.close()

    def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """Call a method of `Memory`."""
        caller = this_process() | self._caller
        try:
            # Read as the service would, so that a call means the same with it and without.
            arguments = json.loads(json.dumps({"args": args, "kwargs": kwargs}, default=os.fspath))
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"An argument is wrong: {error}.",
                "Give text, paths, numbers, booleans or lists of them.",
            ) from None
        began_after = self._last_stop() if self._job_began_after is None else self._job_began_after
        try:
            return self._post(f"/memory/{method}", arguments, caller, {}, began_after)
        except NoSocket:
            from aggregator.service.calls import call_method

            with self._own_engine() as engine:
                return call_method(engine, method, arguments, caller)

    def call_tool(self, name: str, arguments: dict[str, Any], caller: Caller) -> dict[str, Any]:
        """The MCP result of a tool call."""
        request = stateless_request("tools/call", name=name, arguments=arguments)
        try:
            response = self._post("/mcp", request, caller, mcp_headers(request, STATELESS_VERSION))
        except NoSocket:
            return self._call_own_tool(name, arguments, caller)
        if "error" in response:
            raise UsageError(response["error"]["message"], "Correct it and call again.")
        return dict(response["result"])

    def send_mcp(self, request: dict[str, Any], version: str, caller: Caller) -> dict[str, Any]:
        """The SDK's response to a JSON-RPC request in this version of the protocol."""
        try:
            return dict(self._post("/mcp", request, caller, mcp_headers(request, version)))
        except NoSocket:
            from aggregator.tools.results import failure_result
            from aggregator.tools.server import McpEndpoint

        async def call_tool(name: str, arguments: dict[str, Any], caller: Caller) -> dict[str, Any]:
            try:
                return self._call_own_tool(name, arguments, caller)
            except AggregatorError as error:
                return failure_result(name, error)

        return McpEndpoint(list, call_tool).exchange(request, version, caller)

    def open_web(self, port: int | None, renews: bool = False) -> dict[str, Any]:
        """Have the service serve the web page. The reply has its `url` and `port`."""
        try:
            return dict(self._post("/web", {"port": port, "renews": renews}, this_process(), {}))
        except NoSocket:
            raise AggregatorError(
                "The web page needs a socket, and this process may have none.",
                "Run the command outside the sandbox.",
            ) from None

    def stay_connected(self) -> None:
        """Keep the service, and each successor, from ending by itself. This blocks.

        It starts none, so one that was stopped stays stopped until the next call.
        """
        while self._use_service and not self._is_closed:
            with (
                suppress(NotRunning, OSError),
                closing(Connection(self.locations)) as connection,
            ):
                connection.socket.recv(1)  # it sends nothing unasked, so this waits for its end
            time.sleep(_RECONNECT_SECONDS)

    def running_pid(self) -> int | None:
        return running_pid(self.locations)

    def stop_service(self, timeout: float = _STOP_SECONDS) -> bool:
        """Whether one was running. It has let go of the files when this returns."""
        from filelock import FileLock

        if not self.locations.data.is_dir():
            return False
        try:
            # One that is starting is waited for, and no other starts until it has gone.
            with FileLock(self.locations.start_lock, timeout=timeout, mode=0o600):
                with suppress(OSError):  # a full disk must not keep it running
                    write_private(self.locations.stop_mark, os.urandom(8).hex().encode())
                if not dismiss_unreachable_service(self.locations):
                    with closing(Connection(self.locations)) as service, suppress(ConnectionError):
                        service.socket.settimeout(timeout)
                        service.post("/stop", None, {})
                with FileLock(self.locations.owner_lock, timeout=_CLOSE_SECONDS, mode=0o600):
                    return True
        except NotRunning:
            return False
        except OSError as error:
            why = "it does not respond" if isinstance(error, TimeoutError) else error.strerror
            raise AggregatorError(
                f"The service cannot be stopped: {why}.",
                f"End the process that {self.locations.address} names. Nothing will be lost.",
            ) from error

    def _post(
        self,
        path: str,
        message: object,
        caller: Caller,
        headers: Mapping[str, str],
        began_after: bytes | None = None,
    ) -> Any:
        """The service's reply. One is started if need be, and a lost request is sent again.

        Work that `began_after` one stop is given up at the next.
        """
        retries, deadline = 0, time.monotonic() + _STOP_SECONDS
        while self._use_service:
            if retries >= _MAX_RETRIES:
                raise self._failure("keeps stopping before it answers")
            try:
                status, reply = self._exchange(path, message, caller, headers)
            except NotRunning:
                if began_after not in (None, self._last_stop()):
                    raise AggregatorError(
                        "The service was stopped before this had finished.",
                        "Run it again to go on. Nothing is lost.",
                    ) from None
                retries += 1
                self._start_service()
            except ConnectionError:  # a write that was applied knows its request id again
                retries += 1
                time.sleep(0.1)
            except OSError:
                self._use_service = False
            else:
                if status == 412:
                    self._declared = reply
                elif status == 503:  # it is making way for a new one
                    if time.monotonic() > deadline:
                        retries += 1
                    time.sleep(0.1)
                elif status == 200 or "jsonrpc" in reply:
                    return reply
                else:
                    failure = UsageError if status < 500 else AggregatorError
                    raise failure(reply["reason"], reply["remediation"])
        raise NoSocket

    def _exchange(
        self, path: str, message: object, caller: Caller, headers: Mapping[str, str]
    ) -> tuple[int, Any]:
        declared = self._declared
        sent = repaired(json.dumps(with_only(caller, declared), ensure_ascii=False))
        own = {CALLER_HEADER: sent.encode().hex(), VARIABLES_HEADER: " ".join(declared)}
        connection = self._kept_connection() or Connection(self.locations)
        try:
            response = connection.post(path, message, {**headers, **own})
        except BaseException:  # its response may still come, and must not pass for the next one's
            connection.close()
            raise
        if self._is_closed or len(self._kept) >= _KEPT_CONNECTIONS:
            connection.close()
        else:
            self._kept.append(connection)
        return response

    def _kept_connection(self) -> Connection | None:
        with suppress(IndexError):
            while not (connection := self._kept.pop()).is_current:
                connection.close()
            return connection
        return None

    def _failure(self, what: str) -> AggregatorError:
        return AggregatorError(f"The service {what}.", f"See why in {self.locations.log}.")

    def _start_service(self) -> None:
        from aggregator.service.launch import launch

        self.locations.create()
        if self.locations.obstacle():
            raise NoSocket
        with self._starting:
            if not self._use_service or self.running_pid():  # another thread has settled it
                return
            if (outcome := launch(self.locations)) is None:  # perhaps killed, and not at fault
                outcome = launch(self.locations)
            if outcome is None:
                raise self._failure("ended as it was starting")
            self._use_service = not outcome.get("no_socket")
        if "reason" in outcome and not self.running_pid():
            raise AggregatorError(outcome["reason"], outcome["remediation"])

    def _call_own_tool(
        self, name: str, arguments: dict[str, Any], caller: Caller
    ) -> dict[str, Any]:
        from aggregator.service.calls import call_tool

        with self._own_engine() as engine:
            return call_tool(engine, name, arguments, caller)

    @contextmanager
    def _own_engine(self) -> Iterator["Engine"]:
        from aggregator.engine import Engine

        with self._opening:
            if self._is_closed:
                raise UsageError("This memory is closed.", "Use it inside its `with` block.")
            engine = self._engine or Engine(self.locations, this_process())
            if engine.store.obstacle or self._use_service:
                with closing(engine):  # the next call may find the folder writable
                    yield engine
                return
            self._engine = engine
        yield engine


class _Methods:
    def __init__(self, client: Client) -> None:
        self._client = client

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._client.call, method)
