"""The shares and sessions of a store on a network, kept in memory from one snapshot to the next.

Each snapshot asks for the sessions that changed lately and for a checksum of every share. Where
the two do not add up, it reads that share's sessions again. So no clock has to be right.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from aggregator.store.catalog import Catalog
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.remote.listing import Listing
from aggregator.store.remote.messages import Answer, Sessions, Share
from aggregator.store.rows import SessionRow
from aggregator.util.clock import SECOND

_OVERLAP = 10 * SECOND  # for a push to be stored and refreshed
_KEPT_SECONDS = 3600
_LISTINGS = 8


@dataclass(frozen=True, eq=False)
class _Sessions:
    """One share's. A row's `seq` is the number of the push that last stored it."""

    rows: dict[int, SessionRow]
    checksum: list[int]

    @classmethod
    def of(cls, rows: Iterable[SessionRow]) -> "_Sessions":
        by_id = {row.id: row for row in rows}
        return cls(by_id, [len(by_id), sum(row.seq for row in by_id.values())])


@dataclass(frozen=True)
class Seen:
    """What one caller was last answered."""

    shares: list[Share]
    stamp: int | None = None
    time: int | None = None
    used: float = 0


_NONE = _Sessions.of([])


class Mirror:
    """Any thread may use it, since it replaces what it holds and changes nothing in place."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, Seen] = {}
        self._sessions: dict[int, _Sessions] = {}
        self._listing = lru_cache(_LISTINGS)(_listing)

    def seen_by(self, caller: Hashable) -> Seen:
        return self._seen.get(caller) or Seen([])

    @staticmethod
    def request(seen: Seen) -> Sessions:
        return Sessions(seen.time and seen.time - _OVERLAP, known_shares=seen.stamp)

    def note(self, caller: Hashable, seen: Seen, answer: Answer, at: int) -> list[Share]:
        """The caller's shares, by the answer to `request`."""
        shares, now = seen.shares if answer.shares is None else answer.shares, time.monotonic()
        self._seen[caller] = Seen(shares, answer.stamp, at, now)
        if answer.shares is not None:
            self._seen = {k: v for k, v in list(self._seen.items()) if now - v.used < _KEPT_SECONDS}
            used = {share.number for one in list(self._seen.values()) for share in one.shares}
            self._sessions = {n: rows for n, rows in list(self._sessions.items()) if n in used}
        return shares

    def listing(
        self,
        shares: list[Share],
        answer: Answer,
        fetch: Callable[[Sessions], Answer],
        local: Catalog | None,
        member: str,
    ) -> Listing:
        """The sessions of these shares, as the answer to `request` says that they now are."""
        changed, held, stale = _by_share(answer), {}, []
        for number, *checksum in answer.values:
            assert isinstance(number, int)
            sessions = self._sessions.get(number, _NONE)
            if sessions.checksum != checksum:
                sessions = _Sessions.of([*sessions.rows.values(), *changed[number]])
            if sessions.checksum != checksum:
                stale.append(number)
            held[number] = sessions
        if stale:
            whole = _by_share(fetch(Sessions(of_shares=tuple(stale), known_shares=answer.stamp)))
            held |= {number: _Sessions.of(whole[number]) for number in stale}
        self._sessions.update(held)
        owned = [(one.owner, held[one.number]) for one in shares if one.number in held]
        return self._listing(tuple(owned), local, member if local else None)


def _by_share(answer: Answer) -> dict[int, list[SessionRow]]:
    rows = defaultdict(list)
    for row in answer.sessions:
        rows[row.id // LOCAL_IDS].append(row)
    return rows


def _listing(
    owned: tuple[tuple[str, _Sessions], ...], local: Catalog | None, member: str | None
) -> Listing:
    rows = [(owner, row) for owner, sessions in owned for row in sessions.rows.values()]
    return Listing(rows, local, member)
