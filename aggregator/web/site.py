"""The server of the web page."""

import logging
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import msgspec
import uvicorn

from aggregator.engine import Engine
from aggregator.errors import AggregatorError
from aggregator.memory import Memory
from aggregator.util.caller import Caller
from aggregator.util.locations import write_private
from aggregator.web.guard import LOOPBACK, Guard, front_page
from aggregator.web.pages import application
from aggregator.web.rendering import compile_templates

_log = logging.getLogger(__name__)


class _Saved(msgspec.Struct):
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]


class Site:
    """The web page on a port of its own, which is saved so that a bookmark outlives the service."""

    def __init__(self, engine: Engine, on_use: Callable[[], None]) -> None:
        self._engine = engine
        self._on_use = on_use
        self._file = engine.locations.data / "web.json"
        self._caller = Caller()
        self._changing = threading.Lock()
        self._serving: tuple[Guard, uvicorn.Server, threading.Thread] | None = None

    def open(self, port: int | None, renews: bool, caller: Caller) -> dict[str, object]:
        """Serve on this port, or else on the last one. Pages take the caller's folder and zone."""
        self._engine.sync.register_caller(caller)
        with self._changing:
            # Not its session, whose current turn a search would then leave out.
            self._caller = Caller(folder=caller["folder"], zone=caller["zone"], home=caller["home"])
            guard = self._serving[0] if self._serving and not renews else None
            if not guard or port not in (None, guard.port) or guard.port != self._saved_port():
                guard = self._serve(port)
        return {
            "ok": True,
            "url": front_page(guard.port, guard.token),
            "one_time_url": front_page(guard.port, guard.tickets.issue()),
            "port": guard.port,
        }

    def close(self) -> None:
        if self._serving:
            _, server, thread = self._serving
            self._serving, server.should_exit = None, True
            thread.join()

    def _saved_port(self) -> int | None:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=_Saved).port
        except (OSError, msgspec.DecodeError):
            return None

    def _serve(self, port: int | None) -> Guard:
        if self._serving and port in (None, self._serving[0].port):
            self.close()
        listener = _listen(port, self._saved_port())
        port = listener.getsockname()[1]
        try:
            write_private(self._file, msgspec.json.encode(_Saved(port)))
        except OSError as error:
            listener.close()
            raise AggregatorError(
                f"{self._file} cannot be written: {error.strerror}.",
                "Check the folder's permissions and free space.",
            ) from error
        self.close()
        guard = Guard(application(lambda _: self._memory(), self._engine.locations.log), port)
        config = uvicorn.Config(
            guard,
            interface="asgi3",
            http="h11",  # the other parser takes no address over 64 KB, as a pasted query's may be
            h11_max_incomplete_event_size=1 << 20,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
        thread.start()
        threading.Thread(target=self._warm_up, daemon=True).start()
        self._serving = guard, server, thread
        return guard

    def _memory(self) -> Memory:
        self._on_use()
        return Memory(self._engine, self._caller)

    def _warm_up(self) -> None:
        """Templates and the list of prices take a second to load, as does the browser."""
        try:
            compile_templates()
            self._memory().sessions(limit=5)
        except Exception:  # a page that meets the same fault will explain it
            _log.debug("The web page was not warmed up", exc_info=True)


def _listen(port: int | None, saved: int | None) -> socket.socket:
    if saved and port is None:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, saved))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise AggregatorError(
            f"The web page cannot be served on {f'port {port}' if port else 'any port'}:"
            f" {(error.strerror or str(error)).partition(' (')[0]}.",
            "Choose another with --port, or leave that out to take a free one.",
        ) from error
