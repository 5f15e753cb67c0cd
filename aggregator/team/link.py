"""This machine's link to its team: the pushing in the background, and the way to shared rows."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from aggregator.embeddings.throttle import Throttle
from aggregator.errors import AggregatorError
from aggregator.ingest.sync import Sync
from aggregator.store.local.store import Store
from aggregator.store.remote.messages import Batch, Degraded, Reader, Reply, Scope, Unreachable
from aggregator.store.remote.mirror import Mirror
from aggregator.store.remote.pushing import Busy, Outdated
from aggregator.store.remote.snapshot import RemoteSnapshot
from aggregator.team import membership as team_file
from aggregator.team.api import Refused, Withdrawn
from aggregator.team.connection import Connection
from aggregator.team.membership import Membership
from aggregator.team.shares import Shares

_log = logging.getLogger(__name__)

_IDLE_SECONDS = 60
_COMPARE_SECONDS = 600
_LONGEST_PAUSE = 30
_SYNC_SECONDS = 20
"""For so long `sync` goes on trying while nothing gets through."""
BUSY_SECONDS = 300
"""And for so long if the server has asked it to wait."""
_TROUBLE_SECONDS = 2


class Link:
    """One for each membership. Pushes go one at a time, from its thread or from one that waits."""

    def __init__(
        self, membership: Membership, store: Store, sync: Sync, throttle: Throttle
    ) -> None:
        self.membership = membership
        self.connection = Connection(membership.url, membership.token, membership.ca_file)
        self.shares = Shares(store, sync, self.connection)
        self.machine = self.shares.machine(membership)
        self.mirror = Mirror()
        self.outgrown: frozenset[int] = frozenset()
        """The sessions here that another machine of the person's was last seen to have more of."""
        self.problem: AggregatorError | None = None
        """Why pushing has stopped for now."""
        self._store, self._throttle = store, throttle
        self._trouble: tuple[Degraded, float] | None = None
        self._readers = ThreadPoolExecutor(16, "team")
        self._pushing = threading.RLock()
        self._wanted = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._push, name="pusher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """It does not wait for the server: a push that is cut off is made again."""
        self._closed.set()
        self.wake()
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._thread.join(timeout=1)
        self.connection.close()

    # Pushing

    def wake(self) -> None:
        self._wanted.set()

    @contextmanager
    def changing(self) -> Iterator[Callable[[Membership], None]]:
        """No push is under way meanwhile. It gives the function that saves a changed membership."""
        with self._pushing:
            self.shares.forget_server()
            try:
                yield self._save
            finally:
                self.wake()

    def compare(self) -> None:
        """Make the server's shares those that are chosen, without waiting for their rows."""
        with self._pushing:
            self.shares.compare(self.membership, self._save)

    def catch_up(self, patience: float = _SYNC_SECONDS) -> None:
        """Return when the server has all that is in the store now, and others can find it."""
        pauses, stuck_since = _pauses(), None
        wanted = self._store.archive.seq
        while True:
            try:
                is_last = self._store.index.snapshot[1] >= wanted
                if not self._step(hurry=True) and is_last:
                    self.connection.refresh()
                    return
                pauses, stuck_since = _pauses(), None
            except Refused:
                raise
            except (Unreachable, Busy, Outdated, Withdrawn) as error:
                stuck_since = stuck_since or time.monotonic()
                allowed = BUSY_SECONDS if isinstance(error, Busy) else patience
                if time.monotonic() - stuck_since >= allowed:
                    raise
                if self._closed.wait(max(min(next(pauses), 2), getattr(error, "seconds", 0))):
                    raise

    def _step(self, hurry: bool) -> bool:
        with self._pushing:
            if self._closed.is_set():
                raise AggregatorError("The service is stopping.", "Run the command again.")
            try:
                is_behind = self.shares.step(self.membership, self._save, hurry)
            except AggregatorError as error:
                self.problem = error
                raise
        self.problem = None
        return is_behind

    def _save(self, membership: Membership) -> None:
        if not self._closed.is_set():  # or the team has been left, and its file must stay away
            team_file.save(self._store.locations.team, membership)
        self.membership = membership

    def _push(self) -> None:
        pauses, compared = _pauses(), time.monotonic()
        self.learn_sessions()
        while not self._closed.is_set():
            self._wanted.clear()
            if time.monotonic() - compared > _COMPARE_SECONDS:
                with self._pushing:
                    self.shares.forget_server()
                compared = time.monotonic()
            try:
                self._throttle.wait_for_quiet()
                if not (self._step(hurry=False) or self._wanted.wait(_IDLE_SECONDS)):
                    self.learn_sessions()
                pauses = _pauses()
            except Exception as error:
                if not (isinstance(error, AggregatorError) or self._closed.is_set()):
                    _log.exception("Pushing failed")
                    self.problem = AggregatorError(
                        f"Pushing failed with {type(error).__name__}.", "See the service's log."
                    )
                self._closed.wait(max(next(pauses), getattr(error, "seconds", 0)))

    # Asking

    def learn_sessions(self) -> None:
        """The first listing of a team's sessions can take longer than a question may wait."""
        with suppress(AggregatorError):
            self.snapshot(self.connection, Scope(not_machine=self.machine)).listing  # noqa: B018

    def snapshot(self, reader: Reader, scope: Scope, **options: object) -> RemoteSnapshot:
        member, embeddings = self.membership.member, self._store.embeddings
        return RemoteSnapshot(reader, self.mirror, member, scope, embeddings, **options)  # type: ignore[arg-type]

    def read_within(self, batch: Batch, seconds: float) -> Reply:
        reading = self._readers.submit(self.connection.read, batch)
        try:
            reply = reading.result(max(seconds, 0))
        except TimeoutError:
            reading.cancel()
            raise Slow(self.membership.url) from None
        except Busy as error:
            raise Unreachable(error.reason, error.remediation) from None
        self._trouble = None
        return reply

    def note_outgrown(self, sessions: frozenset[int]) -> None:
        self.outgrown = sessions

    def note_trouble(self, trouble: Degraded) -> None:
        self._trouble = trouble, time.monotonic()

    @property
    def trouble(self) -> Degraded | None:
        """What a question has just met. A command asks for its warnings after its answer."""
        noted = self._trouble
        return noted[0] if noted and time.monotonic() - noted[1] < _TROUBLE_SECONDS else None


class Slow(Unreachable):
    """The server was given up on."""

    def __init__(self, url: str) -> None:
        super().__init__(f"The team's server at {url} is slow.", "Try again in a moment.")


def _pauses() -> Iterator[float]:
    """They double, and differ from one machine to the next."""
    pause = 0.25
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, _LONGEST_PAUSE)
