"""The service's routes: `ask` for `Memory`, `tool` for MCP, `web` and `stop`."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import aggregator
from aggregator.engine import Engine
from aggregator.errors import AggregatorError
from aggregator.service.answers import answer_question
from aggregator.service.wire import GIVING_WAY, Route

if TYPE_CHECKING:
    from aggregator.web.site import Site

_MAX_CALLS = 64  # at once; most of them only wait, as `ingest` does


class App:
    def __init__(self, engine: Engine, wake: Callable[[], object]) -> None:
        """`wake` is called once it is stopping."""
        self.is_stopping = False
        self.last_used = time.monotonic()
        self._engine = engine
        self._wake = wake
        self._turns = threading.Semaphore(_MAX_CALLS)
        self._package_folders = _package_folders()
        self._installed = self._installation()
        self._site: Site | None = None
        self._opening_site = threading.Lock()

    def close(self) -> None:
        if self._site:
            self._site.close()

    def answer(self, route: Route, message: dict[str, Any], client_version: str) -> object:
        self.last_used = time.monotonic()
        if route == "stop" or self._is_outdated(client_version):
            self.is_stopping = True
            self._wake()
        if self.is_stopping:
            return GIVING_WAY
        with self._turns:
            if route == "tool":
                # On first use: a command need not wait the second that the SDK takes to import.
                from aggregator.service.endpoint import call_tool

                return call_tool(self._engine, message)
            if route == "web":
                return self._open_site(message)
            return answer_question(self._engine, message)

    def _open_site(self, message: dict[str, Any]) -> dict[str, object]:
        from aggregator.web.site import Site  # most services never need it

        def note_use() -> None:
            self.last_used = time.monotonic()

        with self._opening_site:
            self._site = self._site or Site(self._engine, note_use)
        try:
            return self._site.open(message["port"], message["caller"])
        except AggregatorError as error:
            return error.as_reply()

    def _is_outdated(self, client_version: str) -> bool:
        """After an upgrade or a new plugin. An older client is served, lest two take turns."""
        own = aggregator.__version__
        is_newer = client_version != own and _numbers(client_version) > _numbers(own)
        return is_newer or self._installation() != self._installed

    def _installation(self) -> list[int]:
        """When each folder of installed packages last changed."""
        times = []
        for folder in self._package_folders:
            with suppress(OSError):
                times.append(os.stat(folder).st_mtime_ns)
        return times


def _package_folders() -> list[str]:
    """The user's own included."""
    added = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [f for f in sys.path if f.endswith(("site-packages", "dist-packages")) or f in added]


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]{1,9}", version)]
