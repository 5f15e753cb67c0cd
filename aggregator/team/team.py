"""A data folder's team, if it has one. Without one, nothing more of this package is imported."""

import threading
from typing import TYPE_CHECKING

from aggregator.embeddings.throttle import Throttle
from aggregator.errors import AggregatorError, UsageError
from aggregator.ingest.sync import Sync
from aggregator.store.local.store import Store

if TYPE_CHECKING:
    from aggregator.team.link import Link


class Team:
    """Holds the link, from joining until leaving."""

    def __init__(self, store: Store, sync: Sync, throttle: Throttle) -> None:
        self.link: Link | None = None
        self.problem: AggregatorError | None = None
        """Why `team.json` could not be used."""
        self.changing = threading.Lock()
        self._parts = store, sync, throttle
        self._file = store.locations.team
        self.reopen()

    def reopen(self) -> None:
        """Go by what the file now says."""
        self.close()
        self.problem = None
        if self._file.exists():
            from aggregator.team.link import Link
            from aggregator.team.membership import load

            try:
                membership = load(self._file)
                self.link = Link(membership, *self._parts) if membership else None
            except AggregatorError as error:
                self.problem = error

    def close(self) -> None:
        link, self.link = self.link, None
        if link:
            link.close()

    def wake(self) -> None:
        if link := self.link:
            link.wake()

    def joined(self) -> "Link":
        if link := self.link:
            return link
        raise self.problem or UsageError(
            "This machine is on no team.", "Join one with `aggregator team join URL`."
        )
