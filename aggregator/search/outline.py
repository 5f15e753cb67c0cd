"""The outline of a conversation: where its turns start, and which message ends each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from aggregator.store.protocol import Messages, Snapshot


class Turn(NamedTuple):
    """One turn, by its rows' ids. Those of one session rise with their `idx`."""

    start: int
    """Its ask; or the session itself, for what comes before the first."""
    end: int | None
    """The next ask."""
    last_reply: int
    """0 if the agent said nothing."""
    messages: int


class Outline:
    """The turns of the sessions that a search has met, known without reading any text."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._messages = {0: Messages([], [])}

    def load(self, sessions: Iterable[int]) -> None:
        if new := set(sessions).difference(self._messages):
            self._messages |= self._snapshot.outlines(new)

    def start(self, session: int, row: int) -> int:
        asks = self._messages[session].asks
        return asks[at - 1] if (at := bisect_right(asks, row)) else session

    def turn(self, session: int, row: int) -> Turn:
        asks, replies = self._messages[session]
        start = self.start(session, row)
        end = asks[at] if (at := bisect_right(asks, row)) < len(asks) else None
        first, last = (
            bisect_left(replies, start),
            bisect_left(replies, end) if end else len(replies),
        )
        return Turn(start, end, replies[last - 1] if last > first else 0, 1 + last - first)

    def message_before(self, session: int, row: int) -> int:
        """0 for the first."""
        earlier = (ids[: bisect_left(ids, row)][-1:] for ids in self._messages[session])
        return max((one for ids in earlier for one in ids), default=0)
