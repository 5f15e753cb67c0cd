"""Committing what workers send: each batch, and then its cursors, problems and originals."""

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from aggregator.ingest.batch import Batch
from aggregator.ingest.messages import AdapterContext, Done, Items, Read, Reply
from aggregator.ingest.originals.capture import Copy
from aggregator.ingest.originals.writer import OriginalWriter
from aggregator.ingest.policy import Policy
from aggregator.ingest.projects import note_excluded
from aggregator.ingest.rereading import reconciled
from aggregator.ingest.schedule import Job
from aggregator.model import Cursor, Item, Problem, Record, Unit
from aggregator.store.local.store import Store
from aggregator.store.rows import (
    ProblemRow,
    SessionRow,
    SourceRow,
    UnitRow,
    UnknownTypeRow,
    key_hash,
)


class Committer:
    """Commits batches, and knows how far each unit has been read. One thread at a time uses it."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self._store = store
        self._archive = store.archive
        self.policy = policy
        self.originals = OriginalWriter(store)
        self.reload()

    def reload(self) -> None:
        self._revealed = self._archive.fact("revealed")
        self._units: dict[str, dict[str, UnitRow]] = defaultdict(dict)
        for row in self._archive.table(UnitRow).find():
            self._units[row.source][row.unit] = row

    def configure(self, context: AdapterContext) -> None:
        if self.policy.configure(context):
            self.reload()

    def unread(self, source: SourceRow, unit: Unit, even_if_same: bool) -> UnitRow | None:
        """Where to go on reading a unit from, or None if it is as it was when last read."""
        reader = f"{source.version} {self.policy.fingerprint}"
        row = self._units[source.name].get(unit.id)
        if row is None or row.reader != reader:
            return UnitRow(source.name, unit.id, reader, revising=row is not None)
        return copy.copy(row) if even_if_same or row.fingerprint != unit.fingerprint else None

    def register(self, source: SourceRow) -> None:
        with self._archive.transaction():
            if source.name in self._store.sources:
                self._archive.table(SourceRow).remove(name=source.name)
            self._archive.insert([source])
        self._store.sources = {**self._store.sources, source.name: source}

    def retire(self, source: SourceRow) -> None:
        """Remove a mirror that is no longer configured."""
        self.keep_only(source, set())
        self._archive.table(SourceRow).remove(name=source.name)
        self._store.sources = {n: s for n, s in self._store.sources.items() if n != source.name}

    def remember(self, revealed: str) -> None:
        if revealed != self._revealed:
            with self._archive.transaction():
                self._archive.set_fact("revealed", revealed)
            self._revealed = revealed

    def relabel(self, name: tuple[str, str], change: Callable[[SessionRow], None]) -> SessionRow:
        """Change what the user calls a session."""
        with self.policy.writers() as (sessions, _):
            change(row := sessions.session(*name))
        return row

    def report_problems(self, sources: list[str]) -> int:
        problems = self._archive.table(ProblemRow)
        if count := problems.count(reported=False, source=sources):
            problems.set("reported", True, source=sources)
        return count

    def keep_only(self, source: SourceRow, present: set[str], absent: Iterable[str] = ()) -> None:
        """Forget the units that are gone. Their sessions stay; a mirror's records go with them.

        Those in the `absent` folders are only out of reach.
        """
        folders = tuple(os.path.join(folder, "") for folder in absent)
        gone = [u for u in self._units[source.name].keys() - present if not u.startswith(folders)]
        if not gone:
            return
        with self.policy.writers() as (sessions, records):
            has_dropped = sessions.drop_third_party(source.name, set(gone))
            if has_dropped:  # another clone may hold the same sessions
                self._archive.table(UnitRow).set("fingerprint", None, source=source.name)
            self._archive.table(UnitRow).remove(source=source.name, unit=gone)
            self._archive.table(ProblemRow).remove(source=source.name, unit=gone)
            if source.mirrors:
                records.prune(source, gone)
        for unit in gone:
            del self._units[source.name][unit]
        if has_dropped:
            self.reload()

    def commit(self, replies: list[tuple[Job, Reply]]) -> None:
        replied = _Replies()
        for job, reply in replies:
            self.policy.catch_up(job.request.context, reply)
            replied.take(job, reply, self._store.sources)
        if replied.restarted and self._store.catalog.third_party:
            with self.policy.writers() as (sessions, _):
                for source, restarted in replied.restarted.items():
                    sessions.drop_third_party(source, restarted)
        for job in [job for job in replied.progress if job.skipped is not None]:
            del replied.progress[job]
            job.skipped = [*(job.skipped or ()), *replied.problems.pop(job, ())]
        for batch, (job, _) in zip(replied.batches, replied.items, strict=True):
            if job.is_from_start and batch.source.shape == "sessions":
                batch.items = reconciled(self._store, batch.source.name, batch.items)
        before = self._archive.seq
        with self.policy.writers() as (sessions, records):
            sessions.write(replied.batches)
            note_excluded(sessions, replied.batches)
            records.write(replied.batches)
            for source, (units, keep) in replied.mirrored.items():
                records.prune(self._store.sources[source], units, keep)
        if not sessions.has_removed:  # otherwise earlier batches are dropped too, as out of date
            self._store.index.changes.keep_at_hand(before, sessions.written)
        self.originals.note(replied.items, sessions.written)
        self._commit_progress(replied)

    def _commit_progress(self, replied: "_Replies") -> None:
        """After a crash before this, the batch is read again, and nothing is stored twice."""
        with self._archive.transaction():
            self.originals.write(replied.ended)
            problems = self._archive.table(ProblemRow)
            for source, units in replied.resumed.items():
                problems.remove(source=source, unit=units, line=0)
            for source, units in replied.restarted.items():
                problems.remove(source=source, unit=units)
            self._archive.insert([row for rows in replied.problems.values() for row in rows])
            anew = [key_hash(s, unit) for s, units in replied.restarted.items() for unit in units]
            self._archive.table(UnknownTypeRow).remove(unit=anew)
            self._archive.insert(replied.unknown)
            # Only reading them again would tell which lines to scrub.
            rows = [
                replace(row, cursor=None) if self.originals.owes_scrubbing(job) else copy.copy(row)
                for job, row in replied.progress.items()
            ]
            self._archive.replace(rows, "source", "unit")
        for row in rows:
            self._units[row.source][row.unit] = row


class _Replies:
    """Replies, sorted into what each table needs."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.items: list[tuple[Job, list[Item]]] = []
        """Those of each batch, with the job that read them."""
        self.ended: list[Job] = []
        """The reads that are over, and may have originals to store."""
        self.unknown: list[UnknownTypeRow] = []
        self.restarted: dict[str, set[str]] = defaultdict(set)
        """By source, the units that are read from their start."""
        self.progress: dict[Job, UnitRow] = {}
        self.problems: dict[Job, list[ProblemRow]] = defaultdict(list)
        self.resumed: dict[str, set[str]] = defaultdict(set)
        """By source, the units that are read on from a cursor."""
        self.mirrored: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        """By source, the units that were read whole, and the ids that they still hold."""

    def take(self, job: Job, reply: Reply, sources: dict[str, SourceRow]) -> None:
        assert isinstance(job.request, Read)
        assert job.progress
        if job.request.source not in sources:  # taken out of the configuration meanwhile
            return
        row = self.progress[job] = job.progress
        mirrors = sources[row.source].mirrors
        if job.is_retry and _is_same_failure(job, reply):
            row.fingerprint = None
            return
        if not job.has_begun:
            job.has_begun, row.fingerprint = True, None
            if row.cursor:
                self.resumed[row.source].add(row.unit)
            else:
                self._restart(job, row)
        if isinstance(reply, Copy):
            job.copies[reply.path] = reply
            return
        if isinstance(reply, Done):
            if job.is_remote or not reply.may_pass:
                row.fingerprint, row.revising = job.request.unit.fingerprint, False
                if job.complete:
                    self.ended.append(job)
            if reply.failure and not job.is_remote:  # which is tried again, and said of the source
                self.problems[job].append(ProblemRow(row.source, row.unit, 0, reply.failure))
            elif mirrors and not reply.failure:
                self.mirrored[row.source][0].append(row.unit)
                self.mirrored[row.source][1].extend(job.names)
            return
        assert isinstance(reply, Items)
        items, host = reply.items, job.kept_on or job.request.context.host_of(job.request.unit)
        self.items.append((job, items if job.complete else []))
        self.batches.append(Batch(sources[row.source], job.request.unit, items, row.revising, host))
        for item in items:
            if isinstance(item, Cursor) and not mirrors:  # a mirror is always read whole
                row.cursor = item.state
                if item.state is None:
                    self._restart(job, row)
                    self.problems.pop(job, None)
            elif isinstance(item, Problem):
                problem = ProblemRow(row.source, row.unit, item.line or 0, item.message)
                self.problems[job].append(problem)
            elif isinstance(item, Record) and mirrors:
                job.names.add(item.id)
        unit = key_hash(row.source, row.unit)
        self.unknown += [UnknownTypeRow(row.source, unit, *one) for one in reply.unknown.items()]

    def _restart(self, job: Job, row: UnitRow) -> None:
        job.is_from_start = True
        self.restarted[row.source].add(row.unit)


def _is_same_failure(job: Job, reply: Reply) -> bool:
    """Whether a retry has got nowhere so far. The problem that is stored then stands as it is."""
    if job.has_begun:
        return False
    if isinstance(reply, Items):
        return not reply.items
    return isinstance(reply, Done) and reply.may_pass
