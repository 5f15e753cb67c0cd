"""Worker processes: started when needed, replaced when they die or hang, retired when idle."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from aggregator.ingest.messages import Discover, Done, Reply, Request, receive, send
from aggregator.util.processes import NO_WINDOW, module_command

SILENCE_SECONDS = 45.0
"""How long an adapter may go without a word before it counts as hung."""

START_SECONDS = 0.5  # about what a new process takes, with loading an adapter
_WATCH_SECONDS = 2.0
_PIPE_BYTES = 1 << 20  # a reader takes the GIL from the writer each time that the pipe fills
_decode = msgspec.msgpack.Decoder(Reply).decode


class WorkerProcess:
    """One worker process, which answers one request at a time."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            module_command("aggregator.ingest.worker"),
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            creationflags=NO_WINDOW,
        )
        self.has_hung = False
        self._silent_since: float | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        if sys.platform == "linux" and self._process.stdout:
            import fcntl

            with suppress(OSError):  # the system may allow no more
                fcntl.fcntl(self._process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def ask(self, request: Request) -> Iterator[Reply]:
        assert self._process.stdin
        assert self._process.stdout
        send(self._process.stdin, request)
        while True:
            self._silent_since = time.monotonic()
            try:
                reply: Reply = _decode(receive(self._process.stdout))
            finally:
                self._silent_since = None
            yield reply
            if isinstance(reply, Done):
                return

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            if (since := self._silent_since) and time.monotonic() - since > SILENCE_SECONDS:
                self.has_hung = True
                self.kill()

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._closed.set()
        self.kill()
        with suppress(OSError), self._process:  # closes the pipes and reaps it
            pass


class WorkerPool:
    """The worker processes. Any thread may put a request to an idle or a new one."""

    def __init__(self, idle: Iterable[WorkerProcess] = ()) -> None:
        # A copy, since a start fails if another thread changes the environment meanwhile.
        self._environment = dict(os.environ)
        self._lock = threading.Condition()
        self._is_resting = False
        self._idle = list(idle)
        self._busy: set[WorkerProcess] = set()
        self._is_closed = False

    def ask(self, request: Request) -> Iterator[Reply]:
        """The replies to a request, which end with `Done` unless the pool is closed meanwhile."""
        failure = "The adapter's process died, twice. The input may be too large for memory."
        may_pass = True
        for _ in range(2):  # the first death may be none of this request's doing
            try:
                process = self._take(is_brief=isinstance(request, Discover))
            except OSError as error:
                failure = (
                    f"The adapter's process could not be started: {error.strerror}. If that lasts,"
                    " run `aggregator service stop`."
                )
                break
            if process is None:
                return
            is_sound = False
            try:
                yield from process.ask(request)
                is_sound = True
                return
            except msgspec.DecodeError as error:
                failure = f"The adapter yielded a value of the wrong type: {error}."
                may_pass = False
                break
            except (EOFError, OSError):
                if process.has_hung:
                    failure = f"The adapter hung: it was silent for {SILENCE_SECONDS:.0f} seconds."
                    may_pass = False
                    break
            finally:
                self._give_back(process, is_sound)
        if not self._is_closed:
            yield Done(failure, may_pass=may_pass)

    def retire_spares(self) -> None:
        """Keep one idle worker, so that an appended line does not wait for one to start."""
        for process in self.take_idle(leaving=1):
            process.close()

    def take_idle(self, leaving: int = 0) -> list[WorkerProcess]:
        with self._lock:
            self._idle, taken = self._idle[:leaving], self._idle[leaving:]
            self._is_resting = True
        return taken

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for process in self._busy:
                process.kill()
            for process in self._idle:
                process.close()

    def _take(self, is_brief: bool) -> WorkerProcess | None:
        with self._lock:
            if is_brief and self._is_resting and self._busy:  # taking turns costs less than a start
                self._lock.wait_for(lambda: self._idle, START_SECONDS)
            if self._is_closed:
                return None
            self._is_resting &= bool(self._idle)
            process = self._idle.pop() if self._idle else WorkerProcess(self._environment)
            self._busy.add(process)
            return process

    def _give_back(self, process: WorkerProcess, is_sound: bool) -> None:
        with self._lock:
            self._busy.remove(process)
            if is_sound and not self._is_closed:
                self._idle.append(process)
                self._lock.notify()
                return
        process.close()
