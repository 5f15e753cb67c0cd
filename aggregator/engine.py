"""The one owner of a data folder: its store, and the ingest that keeps it current."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress

from filelock import FileLock, Timeout

from aggregator.embeddings import Embeddings
from aggregator.errors import AggregatorError
from aggregator.ingest.sync import Sync
from aggregator.notes.folder import NoteFolder
from aggregator.search.paging import ResultFolder
from aggregator.store.forgotten import record_mark
from aggregator.store.local.snapshot import LocalSnapshot
from aggregator.store.local.store import Store
from aggregator.store.query import RECORDS
from aggregator.team.team import Team
from aggregator.util.caller import Caller
from aggregator.util.locations import Locations, write_private

LOCK_SECONDS = 15.0  # enough for a service that is ending to let go
_CHECK_SECONDS = 1.0
CATCH_UP_SECONDS = 6.0
"""How long after a catch-up begins a question still waits for it to end."""
_LONG_CATCH_UP_BYTES = 100_000_000
"""With more than this left at half time it cannot end in time, so the newest rows answer."""


class Engine:
    """An open data folder: its lock, store, embeddings and background ingest."""

    def __init__(self, locations: Locations, caller: Caller) -> None:
        self.locations = locations
        locations.create()
        # DuckDB's own lock is lost whenever this process opens the file for any other reason.
        self._lock = FileLock(locations.owner_lock, mode=0o600, thread_local=False)
        if not (obstacle := locations.obstacle()):
            self._take_folder()
        elif not locations.archive.exists():
            raise obstacle
        self._checked_at = time.monotonic()
        try:
            self.store = Store(locations, obstacle, self.remove_forgotten_notes)
        except BaseException:
            self._lock.release()
            raise
        self.embeddings = self.store.embeddings = Embeddings(locations, self.store.archive)
        self.orders = ResultFolder(locations.pages)
        self._source_list: str | None = None
        self._wake_team: Callable[[], None] = lambda: None
        self.sync = Sync(
            self.store,
            locations,
            caller,
            on_idle=self._after_ingest,
            mask_own_files=NoteFolder(locations.data).mask_again,
        )
        self.embeddings.throttle.is_ingesting = lambda: bool(self.sync.progress.files)
        self.team = Team(self.store, self.sync, self.embeddings.throttle)
        self._wake_team = self.team.wake

    def _take_folder(self) -> None:
        try:
            self._lock.acquire(timeout=LOCK_SECONDS)
        except Timeout:
            raise AggregatorError(
                f"Another aggregator process is using {self.locations.data}.",
                "Try again when it has finished, or end it with `aggregator service stop`.",
            ) from None
        except OSError as error:
            raise AggregatorError(
                f"The lock {self.locations.owner_lock} cannot be taken: {error.strerror}.",
                "Mend its permissions, or set AGGREGATOR_HOME to another folder.",
            ) from error
        self.locations.make_private()
        shutil.rmtree(self.locations.scratch, ignore_errors=True)  # what a crash left behind
        if (
            notes := NoteFolder(self.locations.data)
        ).path.exists() and not notes.copies.path.exists():
            self.repair_notes()

    def remove_forgotten_notes(self) -> None:
        NoteFolder(self.locations.data).remove(lambda id: record_mark(id) in self.store.forgotten)

    def repair(self) -> None:
        """After a question has failed: find any damage, and wait while the store is reopened."""
        if damage := self.store.archive.files.damage:
            with suppress(AggregatorError), self.sync.changing():
                raise damage  # as after any failed write, the store is opened and loaded again
        if damage or not self.store.index.check(thorough=True):
            self.sync.catch_up()
        with self.sync.pause_writes():
            pass

    def close(self) -> None:
        try:
            self.team.close()
            self.sync.close()
            self.embeddings.close()
            self.store.close()
            self.locations.make_private()  # as a library, it wrote under its host's umask
        finally:
            self._lock.release()

    def _after_ingest(self) -> None:
        self._wake_team()
        self.embeddings.refresh()
        self._save_source_list()
        self.store.archive.files.tidy()
        if self.store.is_check_due and not self.sync.catching_up_since:  # so that no question waits
            self.check_files()

    def check_files(self) -> None:
        """Read every file, and repair what is damaged. Nothing else may be writing."""
        self.store.check()
        self.store.index.check(thorough=True)
        self.repair_notes()

    def repair_notes(self) -> None:
        with suppress(AggregatorError):  # without room to write, `status` names a damaged one
            NoteFolder(self.locations.data).repair()

    def _save_source_list(self) -> None:
        """For bridges, which describe the search tool without waiting for a service."""
        snapshot = LocalSnapshot(self.store)
        in_use = snapshot.catalog.provenance.sources.union(snapshot.labels("source", RECORDS))
        text = ", ".join(
            f"{name} ({'; '.join([source.shape, *(f'{key.name}:' for key in source.filter_keys)])})"
            for name, source in sorted(self.store.sources.items())
            if name in in_use
        )
        if text != self._source_list:
            with suppress(OSError):
                write_private(self.locations.source_list, text.encode())
                self._source_list = text

    def wait_for_catch_up(self, caller: Caller) -> None:
        """Let a small history, or a small change, arrive whole before answering."""
        self.embeddings.throttle.note_request()
        self.embeddings.refresh()
        self.sync.register_caller(caller)
        if self.sync.is_idle and time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._checked_at = time.monotonic()  # while it is busy, the writer checks
            if not self.store.index.check():
                self.sync.catch_up()
        if since := self.sync.catching_up_since:
            self.sync.wait_for_catch_up(since + CATCH_UP_SECONDS / 2 - time.monotonic())
            progress = self.sync.progress
            if progress.bytes - progress.bytes_done < _LONG_CATCH_UP_BYTES:
                self.sync.wait_for_catch_up(since + CATCH_UP_SECONDS - time.monotonic())
