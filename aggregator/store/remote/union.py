"""This machine's rows and a team's as one snapshot, so that they are ranked and read together."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from operator import add
from typing import TypeVar

from msgspec.structs import replace

from aggregator.store.catalog import Catalog
from aggregator.store.labels import EXACT_ID
from aggregator.store.protocol import (
    Hit,
    LastReply,
    Messages,
    Moment,
    Request,
    Search,
    Snapshot,
    Step,
    TermLookup,
    Unseen,
    is_shared,
)
from aggregator.store.query import RECORDS, Query, Term, all_of
from aggregator.store.remote.snapshot import RemoteSnapshot
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, SourceRow
from aggregator.util.memoize import memoized

_Key = TypeVar("_Key", int, str)


class Union(Snapshot):
    """Both stores get every request. Ids tell their rows apart, and their scores are alike."""

    is_remote = True

    def __init__(
        self, own: Snapshot, shared: RemoteSnapshot, on_copies: Callable[[frozenset[int]], None]
    ) -> None:
        """`on_copies` is told of the sessions here that a shared one stands for."""
        self._on_copies = on_copies
        self._own = own
        self.shared = shared
        self.member = shared.member
        self.aliases = own.aliases
        self.embeddings = own.embeddings
        self.unseen = own.unseen

    @cached_property
    def here(self) -> Snapshot:
        """This machine's rows, less the sessions that another machine has more of."""
        self._on_copies(copies := self.shared.listing.local_copies)
        return self._own.without(Unseen(copies))

    @property
    def local(self) -> Snapshot:
        return self._own

    @property
    def catalog(self) -> Catalog:  # type: ignore[override]
        return self.shared.catalog

    @property
    def num_docs(self) -> int:  # type: ignore[override]
        return self._own.num_docs + self.shared.num_docs

    @property
    def moment(self) -> Moment:  # type: ignore[override]
        return Moment(self._own.moment.seq, self.shared.moment.time)

    @property
    def sources(self) -> Mapping[str, SourceRow]:  # type: ignore[override]
        return {**self.shared.sources, **self._own.sources}

    @property
    def steps(self) -> list[Step]:  # type: ignore[override]
        return self._own.steps + self.shared.steps

    def owners(self) -> Mapping[int, str]:
        return self.shared.owners()

    def shared_languages(self) -> Collection[str]:
        return self.shared.shared_languages()

    def without(self, unseen: Unseen) -> Snapshot:
        return Union(self._own.without(unseen), self.shared.without(unseen), self._on_copies)

    def as_of(self, moment: Moment) -> Snapshot:
        return Union(self._own.as_of(moment), self.shared.as_of(moment), self._on_copies)

    def expect(self, requests: Iterable[Request]) -> None:
        self.shared.expect(requests)

    def search(self, requests: Sequence[Search]) -> list[list[Hit]]:
        answers = zip(
            requests, self.shared.search(requests), self.here.search(requests), strict=True
        )
        return [self._merged(*each) for each in answers]

    def _merged(self, request: Search, shared: list[Hit], own: list[Hit]) -> list[Hit]:
        if not shared:
            return own
        hits = {hit.id: hit for hit in own}
        for hit in shared:
            row_id = hit.id if hit.session else self._record(hit.id)
            hits.setdefault(row_id, replace(hit, id=row_id))
        if request.by == "idx":  # which orders one session, and that is in one store
            return list(hits.values())
        if request.by:
            merged = sorted(
                hits.values(),
                key=lambda hit: (hit.ts if request.by == "ts" else 0, hit.id),
                reverse=request.descending,
            )
        else:
            merged = sorted(hits.values(), key=lambda hit: -hit.score)
        return merged if request.per_session else merged[: request.limit]

    @memoized
    def _record(self, shared: int) -> int:
        """A shared record's id; or its copy's, if this machine has that commit or note too."""
        owner, _, name = self.shared.twins[shared].partition(" ")
        if owner in ("", self.member):
            copies = self._own.first(
                all_of([Term("facets", f"{EXACT_ID}={name}"), RECORDS]), 1, "id"
            )
            return copies[0].id if copies else shared
        return shared

    def counts(self, queries: Sequence[Query]) -> list[int]:
        return list(map(add, self.shared.counts(queries), self.here.counts(queries)))

    def session_counts(self, queries: Sequence[Query]) -> list[dict[int, int]]:
        return list(
            map(_sum, self.shared.session_counts(queries), self.here.session_counts(queries))
        )

    def histogram(self, query: Query, edges: Sequence[int]) -> list[int]:
        return list(
            map(add, self.shared.histogram(query, edges), self.here.histogram(query, edges))
        )

    def term_counts(self, lookups: Sequence[TermLookup]) -> list[dict[str, int]]:
        sums = map(_sum, self.shared.term_counts(lookups), self.here.term_counts(lookups))
        return [
            dict(Counter(counts).most_common(lookup.limit))
            for lookup, counts in zip(lookups, sums, strict=True)
        ]

    def rows(self, ids: Sequence[int]) -> dict[int, ObservationRow | RecordRow]:
        found = self.shared.rows(ids) | self.here.rows([one for one in ids if not is_shared(one)])
        return {one: found[one] for one in ids if one in found}

    def sessions(self, queries: Sequence[Query]) -> list[list[SessionRow]]:
        return list(map(add, self.here.sessions(queries), self.shared.sessions(queries)))

    def outlines(self, sessions: Collection[int]) -> dict[int, Messages]:
        shared = set(filter(is_shared, sessions))
        return self.shared.outlines(shared) | self.here.outlines(set(sessions) - shared)

    def cut_off(self, replies: Sequence[LastReply]) -> set[int]:
        own = [one for one in replies if not is_shared(one.id)]
        return self.shared.cut_off(replies) | self.here.cut_off(own)


def _sum(shared: dict[_Key, int], own: dict[_Key, int]) -> dict[_Key, int]:
    return own | {key: own.get(key, 0) + count for key, count in shared.items()}
