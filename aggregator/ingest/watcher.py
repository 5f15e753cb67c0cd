"""The file watcher, which notices that a source's files have changed."""

import logging
import os
import threading
from collections.abc import Callable, Mapping

import watchfiles

_log = logging.getLogger(__name__)

_CHECK_ROOTS_MS = 500
_STEP_MS = 75  # a change is reported within two steps, and each step wakes an idle service
_POLL_SECONDS = 1.5


class Watcher:
    """Calls `changed` with the owners of the roots under which something happened.

    If all that happened is that files were written to, it is given those too.
    """

    def __init__(
        self, changed: Callable[[set[str], set[str] | None], None], polls: bool = False
    ) -> None:
        """One that `polls` holds no folder open."""
        self._polls = polls
        self.roots: Mapping[str, set[str]] = {}
        """Each file or folder to watch, with its owners. Replace it at any time."""
        self._changed = changed
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _present(self) -> dict[str, int]:
        """The roots that exist, each with its inode: a replaced one needs a new watch."""
        found = {}
        for root in self.roots:
            try:
                found[root] = os.stat(root).st_ino
            except (OSError, ValueError):
                continue
        return found

    def _run(self) -> None:
        while not self._stopping.is_set():
            present = self._present()
            try:
                if present:
                    self._watch(present)
                else:
                    self._stopping.wait(_CHECK_ROOTS_MS / 1000)
            except (OSError, RuntimeError) as error:  # such as the system's limit on watches
                _log.debug("Polling, since watching failed: %s", error)
                self._stopping.wait(_POLL_SECONDS)
                self._report(list(self.roots))

    def _watch(self, present: dict[str, int]) -> None:
        real = {root: os.path.realpath(root) for root in present}
        is_first = True
        for changes in watchfiles.watch(
            *set(real.values()),
            watch_filter=None,
            debounce=200,
            step=_STEP_MS,
            stop_event=self._stopping,
            rust_timeout=_CHECK_ROOTS_MS,
            yield_on_timeout=True,
            raise_interrupt=False,
            ignore_permission_denied=True,
            force_polling=self._polls,  # left to itself, it polls every 300 ms on WSL
            poll_delay_ms=round(_POLL_SECONDS * 1000),
        ):
            # The first report covers whatever happened before the watch was in place.
            for root in present:
                own = [(kind, path) for kind, path in changes if path.startswith(real[root])]
                if is_first or any(kind != watchfiles.Change.modified for kind, _ in own):
                    self._report([root])
                elif own:
                    self._report([root], {root + path[len(real[root]) :] for _, path in own})
            is_first = False
            if (now := self._present()) != present:
                self._report([root for root in present if root not in now])
                return

    def _report(self, roots: list[str], written: set[str] | None = None) -> None:
        if owners := {owner for root in roots for owner in self.roots.get(root, ())}:
            self._changed(owners, written)
