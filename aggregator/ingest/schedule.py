"""The jobs that wait for a worker, and the replies that wait for the writer."""

import heapq
import itertools
import logging
import threading
import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Literal, get_args

from aggregator.ingest.messages import Done, Items, Read, Reply, Request
from aggregator.ingest.originals.capture import Copy
from aggregator.store.rows import ProblemRow, UnitRow

Lane = Literal["built-in", "plugin", "remote"]
"""Each has its own readers, so that a slow network or a hung plugin holds up nothing else."""

_log = logging.getLogger(__name__)

_BATCH_SIZE = 12_000_000
_GATHER_SECONDS = 0.5
_LIVE_SECONDS = 60.0


@dataclass(eq=False, slots=True)
class Job:
    """One request to a worker, with what the writer must remember between its replies."""

    request: Request
    progress: UnitRow | None = None
    """For a read: the row that is committed with each of its batches."""
    is_remote: bool = False
    has_begun: bool = False
    is_void: bool = False
    names: set[str] = field(default_factory=set)
    """What it has yielded so far: the sources of a discovery, or the record ids of a mirror."""
    skipped: list[ProblemRow] | None = None
    """For an import, which is read once and whole: its problems, for the one who waits for it."""
    complete: Callable[[Read], Read] | None = None
    """Adds to a read's request what the archive holds, once a worker is free for it."""
    kept_on: str | None = None
    """For a read of kept originals: the host that they came from."""
    is_from_start: bool = False
    is_retry: bool = False
    """Whether the unit is as it was when its last read failed."""
    sessions: set[str] = field(default_factory=set)
    """Those that it has yielded observations of."""
    described: set[str] = field(default_factory=set)
    """Those that it has yielded a `Session` for."""
    copies: dict[str, Copy] = field(default_factory=dict)
    """By path, until they are stored with its end."""
    _finished: threading.Event | None = None

    def __post_init__(self) -> None:
        # An event outweighs all the rest, and a first ingest has a job for each file.
        if self.skipped is not None:
            self._finished = threading.Event()

    def finish(self) -> None:
        if self._finished:
            self._finished.set()

    def wait(self) -> None:
        """For an import to be stored, or given up."""
        assert self._finished
        self._finished.wait()

    @property
    def is_live(self) -> bool:
        """Whether it reads a unit that is being written now, which is shown at once."""
        assert isinstance(self.request, Read)
        age = time.time() - self.request.unit.modified.timestamp()
        return self.skipped is None and not self.is_remote and 0 <= age < _LIVE_SECONDS


class Schedule:
    """The queues between the writer and the workers.

    Listings go first, then the newest units. Workers wait when the writer is a batch behind.
    """

    def __init__(self, plugins: Container[str]) -> None:
        lock = threading.RLock()
        self._changed = threading.Condition(lock)
        self._has_job = {lane: threading.Condition(lock) for lane in get_args(Lane)}
        self._waiting: dict[Lane, list[tuple[float, int, Job]]] = {n: [] for n in get_args(Lane)}
        self._plugins = plugins
        self._order = itertools.count()
        self._running: set[Job] = set()
        self._replies: list[tuple[Job, Reply]] = []
        self._size = 0
        self._is_urgent = False
        self._is_closed = False
        self._retries: dict[str, float] = {}

    def add(self, job: Job) -> None:
        request = job.request
        rank = -request.unit.modified.timestamp() if isinstance(request, Read) else float("-inf")
        lane: Lane = "plugin" if request.entry_point in self._plugins else "built-in"
        lane = "remote" if job.is_remote else lane
        with self._changed:
            heapq.heappush(self._waiting[lane], (rank, next(self._order), job))
            self._has_job[lane].notify()

    def take(self, lane: Lane) -> Job | None:
        queue = self._waiting[lane]
        with self._changed:
            self._has_job[lane].wait_for(lambda: queue or self._is_closed)
            if self._is_closed:
                return None
            job = heapq.heappop(queue)[2]
            self._running.add(job)
        if job.complete and isinstance(job.request, Read):
            try:
                job.request = job.complete(job.request)
            except Exception:  # the writer meets the same fault, and reports it
                _log.exception("The kept originals could not be looked up")
        return job

    def discover_later(self, entry_point: str, at: float) -> None:
        """Have a source looked at again at a time of the monotonic clock, or sooner."""
        with self._changed:
            self._retries[entry_point] = min(at, self._retries.get(entry_point, at))

    def due_surveys(self) -> set[str]:
        with self._changed:
            due = {name for name, at in self._retries.items() if at <= time.monotonic()}
            self._retries = {name: at for name, at in self._retries.items() if name not in due}
            return due

    def deliver(self, job: Job, reply: Reply) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._size < _BATCH_SIZE or self._is_closed)
            self._replies.append((job, reply))
            if isinstance(reply, Items):
                self._size += reply.size
            elif isinstance(reply, Copy):
                self._size += sum(len(frame.data) for frame in reply.frames)
            if isinstance(reply, Done):
                self._running.discard(job)
                self._is_urgent |= job.progress is None  # a discovery may have found newer units
            self._changed.notify_all()

    def void_all(self) -> None:
        with self._changed:
            queued = [job for queue in self._waiting.values() for *_, job in queue] + [
                job for job, _ in self._replies
            ]
            for job in (*self._running, *queued):
                job.is_void = True
                job.finish()
            for queue in self._waiting.values():
                queue.clear()

    def wake(self) -> None:
        with self._changed:
            self._is_urgent = True
            self._changed.notify_all()

    def collect(self, timeout: float) -> list[tuple[Job, Reply]]:
        """The next batch. While more is coming it waits a moment, as a commit has a fixed cost."""
        with self._changed:
            waits = (max(at - time.monotonic(), _GATHER_SECONDS) for at in self._retries.values())
            self._changed.wait_for(lambda: self._replies or self._is_urgent, min([timeout, *waits]))
            deadline = time.monotonic() + _GATHER_SECONDS
            while not self._is_urgent and self._size < _BATCH_SIZE:
                left = deadline - time.monotonic()
                is_more_coming = (
                    self._waiting["built-in"]
                    or self._waiting["plugin"]
                    or not all(job.is_remote for job in self._running)
                )
                if not is_more_coming or not self._changed.wait(max(left, 0)):
                    break
            replies, self._replies, self._size, self._is_urgent = self._replies, [], 0, False
            self._changed.notify_all()
            return replies

    def close(self) -> None:
        self.void_all()
        with self._changed:
            self._is_closed = self._is_urgent = True
            for condition in (self._changed, *self._has_job.values()):
                condition.notify_all()
