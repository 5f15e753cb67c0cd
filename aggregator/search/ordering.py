"""Ordering: making a search's result set, by relevance or by time, and reading a page of it."""

from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from aggregator.search.aggregations import exact_cards
from aggregator.search.compiler import CompiledQuery
from aggregator.search.paging import PageCursor, ResultSet
from aggregator.search.ranking import Ranking
from aggregator.search.results import Entry
from aggregator.store.protocol import Hit
from aggregator.store.query import OBSERVATIONS, Query, all_of, any_of, any_term, between

_TIME_AND_ID = attrgetter("ts", "id")


class Ordering:
    """The order of one query's results."""

    def __init__(self, query: CompiledQuery, ranking: Ranking, lists_observations: bool) -> None:
        self._query = query
        self._snapshot = query.snapshot
        self._sort = query.plan.sort
        self._is_ranked = self._sort == "relevance" or bool(query.like)
        self._ranking = ranking
        self._lists_observations = lists_observations

    def fix(self) -> ResultSet:
        """The result set, whose order later pages keep."""
        query, sessions = self._query, self._snapshot.catalog.sessions
        lists_cards = not self._lists_observations
        head, exact = self._cards() if lists_cards else self._observations()
        order = ResultSet(
            head,
            total=len(head) if lists_cards else exact + sum(entry.is_near for entry in head),
            exact=exact,
            has_records=lists_cards and any(entry.id not in sessions for entry in head),
            moment=self._snapshot.moment,
            left_out=query.left_out,
            is_one_session=query.is_one_session,
        )
        if not lists_cards and query.follows_sessions and order.total > len(head):
            head += [Entry(hit.id) for hit in self._tail(order, None, order.total - len(head))]
        return order

    def entries(
        self, order: ResultSet, cursor: PageCursor, size: int
    ) -> Iterator[tuple[Entry, PageCursor]]:
        """The next entries, each with the cursor that follows it."""
        cursor = replace(cursor, offset=0)
        head = order.head[cursor.given : cursor.given + size]
        for entry in head:
            yield entry, (cursor := replace(cursor, given=cursor.given + 1))
        left = min(size - len(head), order.total - cursor.given)
        if self._lists_observations and left > 0:
            for hit in self._tail(order, cursor.last, left):
                cursor = replace(cursor, given=cursor.given + 1, last=(hit.ts, hit.id))
                yield Entry(hit.id), cursor

    def _cards(self) -> tuple[list[Entry], int]:
        if self._is_ranked:
            automated = self._snapshot.catalog.automated
            ranked = sorted(self._ranking.cards(), key=lambda entry: entry.id in automated)
            return ranked, len(ranked) - sum(entry.is_near for entry in ranked)
        entries, times = exact_cards(self._query)
        sessions = self._snapshot.catalog.sessions
        times |= {card: sessions[card].last_ts or 0 for card in entries if card not in times}
        by_time = sorted(entries, key=lambda id: (times[id], id), reverse=self._sort == "newest")
        by_time.sort(key=self._snapshot.catalog.automated.__contains__)
        return [entries[card] for card in by_time], len(entries)

    def _observations(self) -> tuple[list[Entry], int]:
        if self._is_ranked:
            return self._ranking.observations()
        return [], self._snapshot.count(all_of([self._query.exact, OBSERVATIONS]))

    def _tail(self, order: ResultSet, last: tuple[int, int] | None, limit: int) -> list[Hit]:
        """Observations by time and then id, from after the last one given: any page costs alike."""
        descending = self._sort != "oldest"

        def past(field: str, value: int) -> Query:
            return between(field, None, value) if descending else between(field, value + 1, None)

        def at(ts: int) -> Query:
            return between("ts", ts, ts + 1)

        snapshot, parts = self._snapshot.as_of(order.moment), [self._query.exact, OBSERVATIONS]
        ranked = [any_term("id", [entry.id for entry in order.head])]
        if order.is_one_session:
            parts += [past("id", last[1])] if last else []
            return snapshot.first(all_of(parts, ranked), limit, "id", descending)
        if last:
            parts.append(any_of([past("ts", last[0]), all_of([at(last[0]), past("id", last[1])])]))
        rows = all_of(parts, ranked)
        hits = snapshot.first(rows, limit, "ts", descending)
        # In the local index, the limit may have fallen anywhere among the rows of one time.
        if len(hits) == limit and snapshot.local:
            edge = hits[-1].ts
            hits = [hit for hit in hits if hit.ts != edge]
            hits += snapshot.first(all_of([rows, at(edge)]), limit - len(hits), "id", descending)
        return sorted(hits, key=_TIME_AND_ID, reverse=descending)
