"""Keeping the store in step with every source, in the background."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.metadata import entry_points

from aggregator.config import Config
from aggregator.errors import AggregatorError, UsageError
from aggregator.ingest.committer import Committer
from aggregator.ingest.context import ContextBuilder
from aggregator.ingest.discovery import Discovery
from aggregator.ingest.heap import release_freed_memory
from aggregator.ingest.indexing import Indexing
from aggregator.ingest.messages import ENTRY_POINTS, Discover, Done, Listing, Reply
from aggregator.ingest.policy import Policy
from aggregator.ingest.pool import WorkerPool
from aggregator.ingest.reads import Progress, Reads
from aggregator.ingest.schedule import Job, Lane, Schedule
from aggregator.model import FilterKey
from aggregator.store.local.store import Store
from aggregator.store.rows import ProblemRow, SessionRow
from aggregator.text.masking import Masker
from aggregator.util import clock
from aggregator.util.caller import Caller
from aggregator.util.locations import Locations

_log = logging.getLogger(__name__)

_READERS: dict[Lane, int] = {
    "built-in": max(2, min(4, (os.cpu_count() or 2) - 1)),
    "plugin": 3,
    "remote": 2,
}
_FILES_IN_A_CATCH_UP = 20
_DESCRIBE_SECONDS = 10.0  # for adapters to load; one that hangs must not hold up an import
_NEW_SECONDS = 600.0
_FIRST_RETRY_SECONDS = 1.0
_RESCAN_SECONDS = 60.0
"""For changes that no watch reports, as on a network drive."""
_RESCAN_FILES_A_SECOND = 15  # a larger history is listed less often, so that idling costs no more
_MAX_RESCAN_SECONDS = 600.0


class Sync:
    """The ingest loop.

    Reader threads feed worker processes, and one writer thread commits and indexes their replies.
    """

    def __init__(
        self,
        store: Store,
        locations: Locations,
        caller: Caller,
        on_idle: Callable[[], None],
        mask_own_files: Callable[[Masker], None],
    ) -> None:
        self._on_idle = on_idle
        self._store = store
        self._contexts = ContextBuilder(locations, store.archive.fact("revealed"), caller)
        self._committer = Committer(store, Policy(store, mask_own_files))
        adapters = entry_points(group=ENTRY_POINTS)
        self._schedule = Schedule(
            {a.name for a in adapters if not a.module.startswith("aggregator.")}
        )
        self._pool = WorkerPool()
        self._discovery = Discovery(
            adapters.names, store, self._committer, self._schedule, self._contexts
        )
        self._reads = Reads(store, self._committer, self._schedule)
        self._indexing = Indexing(store.index)
        self._state = threading.Condition()
        self._writing = threading.Lock()
        self._last_discovery = time.monotonic()
        self._retry_pause = 0.0  # grows for as long as writing fails
        self._erase_after = 0.0
        self._awaited: Counter[str] = Counter()
        self._first_request = ""
        self._new_until = 0.0 if store.archive.seq else time.monotonic() + _NEW_SECONDS
        self._is_closed = False
        self._is_stepping = self._has_new_rules = True
        self.catching_up_since: float | None = time.monotonic()
        """Set until it has caught up after starting, or after being told of new places."""
        self.failure = store.obstacle
        """What keeps everything from being read: a bad configuration, or a full disk."""
        self._threads = [threading.Thread(target=self._write, name="writer", daemon=True)]
        self._threads += [
            threading.Thread(target=self._read, args=(lane,), name="reader", daemon=True)
            for lane, count in _READERS.items()
            for _ in range(count)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._is_closed = True
        self._schedule.close()
        self._pool.close()
        self._discovery.close()
        for thread in self._threads:
            thread.join()
        with self._state:
            self._state.notify_all()

    @property
    def config(self) -> Config:
        return self._contexts.config

    @property
    def private(self) -> tuple[str, ...]:
        return self._committer.policy.private

    @property
    def rules_in_force(self) -> str:
        return self._committer.policy.rules_in_force

    @property
    def masker(self) -> Masker:
        return self._committer.policy.masker

    @property
    def progress(self) -> Progress:
        return self._reads.progress

    @property
    def problems(self) -> dict[str, list[str]]:
        """By source, what keeps it or a part of it from being read."""
        problems = dict(self._discovery.problems)
        for (source, _), failure in list(self._reads.failures.items()):
            if source in problems:  # which has every source that is still configured
                problems[source] = [*problems[source], failure]
        return problems

    @property
    def filter_keys(self) -> tuple[FilterKey, ...]:
        """Those of every adapter, whether its source is on or off."""
        stored = (key for source in self._store.sources.values() for key in source.filter_keys)
        return tuple(dict.fromkeys([*stored, *self._discovery.filter_keys]))

    @property
    def unit_counts(self) -> dict[str, int]:
        return self._discovery.unit_counts

    @property
    def fetching(self) -> set[str]:
        """The sources that are being fetched from a network now."""
        return {source for source, _ in list(self._reads.remote)}

    @property
    def is_idle(self) -> bool:
        """Whether all that is on this machine is searchable."""
        is_indexed = self._store.index.is_committed or self.failure
        return bool(is_indexed) and not (
            self._discovery.pending or self._reads.local or self._is_stepping
        )

    def register_caller(self, caller: Caller) -> None:
        """Look again if a caller reveals new folders, or the configuration has changed."""
        if not self._first_request:
            self._first_request = caller.get("request") or "?"
        is_news = self._contexts.learn(caller, self._discovery.variables)
        if self._contexts.has_config_changed() or self._discovery.has_unmet_rules:
            is_news = self._has_new_rules = True
        if is_news:
            self.catch_up(fetch=True)
        if self._contexts.learn_workspace(caller):
            self.catch_up(self._discovery.project_readers)
        self._await_rules()

    def await_rules(self) -> AggregatorError | None:
        """For work that no caller asked for. It gives what keeps the rules from being known."""
        if self._contexts.has_config_changed():
            self._has_new_rules = True
            self.catch_up()
        self._await_rules()
        return self.failure

    def was_made_for(self, caller: Caller) -> bool:
        """Whether the archive was empty until this call, and so holds only what is on disk."""
        return self._first_request == caller.get("request") and time.monotonic() < self._new_until

    def _await_rules(self) -> None:
        """However long it takes: no answer may hold what the configuration now says to hide."""
        if self._has_new_rules:
            with self._state:
                self._state.wait_for(lambda: self._is_closed or not self._has_new_rules)
        if self._discovery.has_unmet_rules and self.failure:
            raise self.failure

    def catch_up(self, adapters: Iterable[str] | None = None, fetch: bool = False) -> None:
        """Look at these adapters' sources, or at all, now. `fetch` takes in the network's too."""
        with self._state:
            self._erase_after = 0.0 if fetch else self._erase_after
            self._reads.asked_at = clock.now() if fetch else self._reads.asked_at
            self.catching_up_since = self.catching_up_since or time.monotonic()
            self._discovery.request(self._discovery.entry_points if adapters is None else adapters)

    def wait_for_catch_up(self, timeout: float) -> None:
        """Wait for the catch-up under way, but never for a network."""
        with self._state:
            self._state.wait_for(lambda: self._is_closed or not self.catching_up_since, timeout)

    def wait(self, sources: Collection[str] = ()) -> None:
        """Wait until all that is known to have changed, in these sources or any, is searchable."""

        def is_done() -> bool:
            if self._is_closed or (self.is_idle and not self._reads.remote):
                return True
            return bool(sources) and all(map(self._is_current, sources))

        with self._state:
            self._awaited.update(sources)
            try:
                self._state.wait_for(is_done)
            finally:
                self._awaited -= Counter(sources)

    def refresh(self, source: str) -> None:
        """Wait until what has just been written to a source of our own is searchable."""
        self._discovery.request([source])
        self.wait([source])
        if self.failure:
            raise self.failure

    def recognise(self, path: str) -> list[Listing]:
        """What each source that takes imports makes of a file or folder."""
        discovery = self._discovery
        with self._state:
            self._state.wait_for(
                lambda: discovery.finished >= discovery.entry_points or self.failure,
                _DESCRIBE_SECONDS,
            )
        context = self._contexts.read()
        takers = {source.entry_point for source in self._store.sources.values() if source.imports}
        return [
            reply
            for entry_point in sorted(takers & discovery.entry_points)
            for reply in self._pool.ask(Discover(entry_point, context, importing=path))
            if isinstance(reply, Listing)
        ]

    def take_in(self, listing: Listing) -> list[ProblemRow]:
        """Read recognised units, wait until they are searchable, and say what was skipped."""
        with self._storing():
            jobs = self._reads.start_import(listing, self._contexts.read())
        for job in jobs:
            job.wait()
        if any(job.is_void for job in jobs):
            raise self.failure or AggregatorError("The import was cut short.", "Run it again.")
        with self.changing():
            return [problem for job in jobs for problem in job.skipped or ()]

    def relabel(self, session: SessionRow, change: Callable[[SessionRow], None]) -> SessionRow:
        with self.changing():
            return self._committer.relabel((session.source, session.session_id), change)

    def erase_removed(self) -> AggregatorError | None:
        """Leave removed text in no file, or say what prevents that for now."""
        with self._writing:
            return self._erase_removed()

    def _erase_removed(self) -> AggregatorError | None:
        """It needs room for a copy of the archive. New history needs far less, and goes on."""
        if not self._store.needs_purge:
            return None
        try:
            self._store.purge()
        except Exception as error:
            _log.error("Removed text could not be erased", exc_info=error)
            self._erase_after = time.monotonic() + _RESCAN_SECONDS
            self._store.recover()
            return self._store.explain(error)
        return None

    def report_problems(self, sources: list[str]) -> int:
        """Count what these sources have skipped since this was last asked."""
        with self._storing():
            return self._committer.report_problems(sources)

    @contextmanager
    def changing(self, show: bool = True) -> Iterator[Committer]:
        """Write beside the writer's thread. With `show`, searches see it when the block ends."""
        self._await_rules()
        with self._storing():
            yield self._committer
            if show:
                self._index(is_live=True)
        self._schedule.wake()

    def pause_writes(self) -> AbstractContextManager[object]:
        """Nothing is written meanwhile."""
        return self._writing

    @contextmanager
    def _storing(self) -> Iterator[None]:
        if self._store.obstacle:
            raise self._store.obstacle
        with self._writing:
            try:
                yield
            except UsageError:
                raise
            except Exception as error:
                self._schedule.wake()
                raise self._give_up(error, []) from error

    def _is_current(self, name: str) -> bool:
        source = self._store.sources.get(name)
        if source is None or self._is_stepping or source.entry_point in self._discovery.pending:
            return False
        if source.uses_projects and not self.is_idle:  # any other source may reveal a project
            return False
        return not self._reads.include(name) and self._store.index.is_committed

    def _read(self, lane: Lane) -> None:
        while job := self._schedule.take(lane):
            for reply in self._pool.ask(job.request):
                self._schedule.deliver(job, reply)

    def _write(self) -> None:
        replies: list[tuple[Job, Reply]] = []
        while not self._is_closed:
            self._is_stepping = True
            with self._writing:
                try:
                    self._step([(job, reply) for job, reply in replies if not job.is_void])
                except Exception as error:
                    self._give_up(error, [job for job, _ in replies])
                if not self._reads.is_bulk:
                    if self._reads.progress.files > _FILES_IN_A_CATCH_UP:
                        release_freed_memory()
                    self._reads.progress = Progress()
            for job, reply in replies:
                if job.is_void or isinstance(reply, Done):
                    job.finish()
            with self._state:
                self._is_stepping = False
                if self.is_idle:
                    self.catching_up_since = None
                    self._retry_pause = self._retry_pause if self.failure else 0.0
                self._state.notify_all()
            is_rebuilding = self._store.index.is_behind and not self._retry_pause
            replies = self._schedule.collect(0 if is_rebuilding else self._pause())

    def _pause(self) -> float:
        """Until the next look at every source."""
        intervals = [source.interval for source in self._store.sources.values() if source.interval]
        by_size = sum(self._discovery.unit_counts.values()) / _RESCAN_FILES_A_SECOND
        routine = min(max(_RESCAN_SECONDS, by_size), _MAX_RESCAN_SECONDS)
        pause = min([self._retry_pause or routine, *intervals])
        return max(0, self._last_discovery + pause - time.monotonic())

    def _step(self, replies: list[tuple[Job, Reply]]) -> None:
        if not self._pause():
            self._last_discovery = time.monotonic()
            self._discovery.request(self._discovery.entry_points)
            self._pool.retire_spares()
        if self.failure and not self._has_new_rules and self._store.is_still_blocked():
            self._retry_pause = _FIRST_RETRY_SECONDS  # looking costs nothing
            self._discovery.abandon()
            return
        if self._retry_pause and self._store.archive.is_read_only:
            self._store.recover()
        reads = [(job, reply) for job, reply in replies if job.progress]
        if not all(job.is_live for job, _ in reads):
            with self._store.archive.in_bulk():
                self._committer.commit(reads)
            if self._reads.imports:  # which keeps one worker busy for long
                self._pool.retire_spares()
        elif reads:
            self._committer.commit(reads)
        for job, reply in replies:
            if isinstance(reply, Listing) and self._discovery.accept(job, reply):
                self._reads.want(reply, job.request)
            elif isinstance(reply, Done):
                (self._reads if job.progress else self._discovery).finish(job, reply)
        self._follow_evidence()
        if not (self._reads.local or self.failure):
            self._discovery.request_for_new_projects()
        self._start_discovery()
        self._index(is_live=bool(self._awaited) or any(job.is_live for job, _ in reads))
        if not (self._reads.is_bulk or self._discovery.pending):
            self._on_idle()
        if not (self._reads.is_bulk or self.failure) and time.monotonic() >= self._erase_after:
            self._erase_removed()

    def _follow_evidence(self) -> None:
        """A bulk read need not wait for projects, unless a rule may depend on them."""
        policy = self._committer.policy
        if policy.exclusions or policy.private or not self._reads.is_bulk:
            self._has_new_rules |= policy.follow_evidence()

    def _start_discovery(self) -> None:
        """Each start reads the configuration, and follows its rules."""
        self._has_new_rules |= self._contexts.has_config_changed()
        if self._has_new_rules:
            self.catching_up_since = self.catching_up_since or time.monotonic()
            self._discovery.request(self._discovery.entry_points)
        if self._store.obstacle:
            self._discovery.abandon()
        try:
            seq = self._store.archive.seq
            if self._discovery.start(even_if_none_is_due=self._has_new_rules):
                if self.failure:  # it is not known to be mended until all has been read
                    self.catching_up_since = self.catching_up_since or time.monotonic()
                self.failure = self._store.obstacle
            while self._store.archive.seq != seq and not self._store.index.is_committed:
                self._index(is_live=True)
        except AggregatorError as error:  # the configuration may have been meant to exclude more
            self.failure = error
        with self._state:
            self._has_new_rules = False
            self._state.notify_all()

    def _index(self, is_live: bool) -> None:
        index = self._store.index
        if not index.check():  # before a merge can give damage a new checksum
            self.catching_up_since = self.catching_up_since or time.monotonic()
            index.reopen()
        self._indexing.step(self._reads.is_bulk, is_live)

    def _give_up(self, error: Exception, jobs: list[Job]) -> AggregatorError:
        """Nothing after a lost batch may be committed. Reading resumes from the cursors."""
        _log.error("Ingest failed", exc_info=error)
        self.failure = self._store.explain(error)
        self._last_discovery = time.monotonic()
        self._retry_pause = min(2 * self._retry_pause or _FIRST_RETRY_SECONDS, _RESCAN_SECONDS)
        for job in jobs:
            job.is_void = True
        self._reads.abandon()
        self._discovery.abandon()
        self._has_new_rules = False
        try:
            self._store.recover()
        except Exception:
            _log.exception("The store could not be opened again")
        with suppress(Exception):  # then the next write fails too, and leads here
            self._committer.reload()
        return self.failure
