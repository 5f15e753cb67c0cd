"""The read queue: which units are being read or wait to be, with progress and retries."""

import time
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from aggregator.ingest.committer import Committer
from aggregator.ingest.messages import AdapterContext, Done, Listing, Read, Request
from aggregator.ingest.rereading import outdated_units, with_originals
from aggregator.ingest.schedule import Job, Schedule
from aggregator.model import Unit
from aggregator.store.local.store import Store
from aggregator.store.rows import SourceRow, UnitRow
from aggregator.util import clock

_FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 3600.0


class _Retry(NamedTuple):
    """When to read a unit again whose failure may pass."""

    fingerprint: str
    failed_at: clock.Micros
    pause: float
    due: float


class Progress(NamedTuple):
    files_done: int = 0
    files: int = 0
    bytes_done: int = 0
    bytes: int = 0


class Reads:
    """Starts and finishes the read of each changed unit, under the writer's lock."""

    def __init__(self, store: Store, committer: Committer, schedule: Schedule) -> None:
        self._store = store
        self._committer = committer
        self._schedule = schedule
        self.local: dict[tuple[str, str], Unit] = {}
        """By source and id, each unit as it was last listed."""
        self.remote: dict[tuple[str, str], Unit] = {}
        """The same for sources on a network, which no question waits for."""
        self.imports: set[Job] = set()
        self.progress = Progress()
        self.asked_at = 0
        """When a person last asked for everything: a remote unit read before then is due."""
        self.failures: dict[tuple[str, str], str] = {}
        """Why the last fetch of a remote unit failed."""
        self._fetched_at: dict[tuple[str, str], clock.Micros] = {}
        self._retries: dict[tuple[str, str], _Retry] = {}

    @property
    def is_bulk(self) -> bool:
        return bool(self.local or self.imports)

    def include(self, source: str) -> bool:
        return any(name == source for name, _ in [*self.local, *self.remote])

    def abandon(self) -> None:
        self._schedule.void_all()
        self.local, self.remote, self.imports = {}, {}, set()

    def want(self, listing: Listing, discovery: Request) -> None:
        source = listing.source
        wanted = self.remote if source.interval else self.local
        listed = {(source.name, unit.id) for unit in listing.units}
        self.failures = {
            n: f for n, f in self.failures.items() if n[0] != source.name or n in listed
        }
        for unit in listing.units:
            if (source.name, unit.id) in wanted:
                wanted[source.name, unit.id] = unit
            else:
                self._start(source, unit, discovery)
        if source.version > 1 and _keeps_originals(source) and not listing.is_partial:
            self._reread_originals(source, {unit.id for unit in listing.units}, discovery)

    def _reread_originals(self, source: SourceRow, listed: set[str], like: Request) -> None:
        for unit, host in outdated_units(self._store, source, listed).items():
            name = source.name, unit.id
            if name in self.local or self._is_resting(source, unit):
                continue
            request = Read(like.entry_point, like.context, source.name, unit, None, originals={})
            row = UnitRow(*name, "", revising=True)
            complete = partial(with_originals, self._store)
            self.local[name] = unit
            self._add(Job(request, row, skipped=[], complete=complete, kept_on=host), unit)

    def start_import(self, listing: Listing, context: AdapterContext) -> list[Job]:
        source, jobs = listing.source, []
        for unit in listing.units:
            request = Read(source.entry_point, context, source.name, unit, None)
            jobs.append(Job(request, UnitRow(source.name, unit.id, ""), skipped=[]))
            self._add(self._keeping(jobs[-1], source), unit)
        self.imports.update(jobs)
        return jobs

    def finish(self, job: Job, outcome: Done) -> None:
        request, failure = job.request, outcome.failure
        assert isinstance(request, Read)
        name, done = (request.source, request.unit.id), self.progress
        source = self._store.sources.get(request.source)
        if job.is_remote:
            self.failures = {n: f for n, f in self.failures.items() if n != name}
            if failure:
                self.failures[name] = failure
            elif source and not any(failed == source.name for failed, _ in self.failures):
                self._committer.register(replace(source, last_synced=clock.now()))
        else:
            self.progress = done._replace(
                files_done=done.files_done + 1, bytes_done=done.bytes_done + request.unit.size
            )
        if job in self.imports:
            self.imports.remove(job)
            return
        wanted = self.remote if job.is_remote else self.local
        if not job.is_remote:
            self._plan_retry(request, outcome)
        is_over = job.kept_on is not None and wanted[name] == request.unit
        if is_over or not (source and self._start(source, wanted[name], request)):
            del wanted[name]

    def _plan_retry(self, request: Read, outcome: Done) -> None:
        name = request.source, request.unit.id
        last = self._retries.pop(name, None)
        if outcome.may_pass:
            pause = min(2 * last.pause, _LAST_RETRY_SECONDS) if last else _FIRST_RETRY_SECONDS
            due = time.monotonic() + pause
            self._retries[name] = _Retry(request.unit.fingerprint, clock.now(), pause, due)

    def _is_resting(self, source: SourceRow, unit: Unit) -> bool:
        """Whether it has failed, and is neither due, nor changed, nor asked for since."""
        retry = self._retries.get((source.name, unit.id))
        if not retry or retry.fingerprint != unit.fingerprint or retry.failed_at < self.asked_at:
            return False
        if retry.due <= time.monotonic():
            return False
        self._schedule.discover_later(source.entry_point, retry.due)
        return True

    def _keeping(self, job: Job, source: SourceRow) -> Job:
        if _keeps_originals(source):
            job.complete = self._committer.originals.with_extents
        return job

    def _start(self, source: SourceRow, unit: Unit, like: Request) -> bool:
        name = source.name, unit.id
        row = self._committer.unread(source, unit, even_if_same=self._is_due(source, name))
        if row is None or self._is_resting(source, unit):
            return False
        # `row` names the rules in force, which may have changed since the unit was listed.
        context = replace(like.context, config=self._committer.policy.config)
        request = Read(like.entry_point, context, source.name, unit, row.cursor)
        if source.interval:
            self.remote[name], self._fetched_at[name] = unit, clock.now()
            self._schedule.add(Job(request, row, is_remote=True))
        else:
            self.local[name] = unit
            retry = self._retries.get(name)
            is_retry = retry is not None and retry.fingerprint == unit.fingerprint
            self._add(self._keeping(Job(request, row, is_retry=is_retry), source), unit)
        return True

    def _is_due(self, source: SourceRow, name: tuple[str, str]) -> bool:
        if not source.interval:
            return False
        last = self._fetched_at.get(name, 0)
        return last < self.asked_at or clock.now() - last >= source.interval * 10**6

    def _add(self, job: Job, unit: Unit) -> None:
        done = self.progress
        self.progress = done._replace(files=done.files + 1, bytes=done.bytes + unit.size)
        self._schedule.add(job)


def _keeps_originals(source: SourceRow) -> bool:
    return source.shape == "sessions" and not (source.is_secondhand or source.interval)
