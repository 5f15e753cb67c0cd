"""The store protocol on this machine, and the routing between DuckDB's tables and the index.

| Request                                      | Runs on                                          |
|----------------------------------------------|--------------------------------------------------|
| A `Filter` without text                      | The tables, as one statement                     |
| Anything else                                | The index, narrowed by the rows below            |
| Its parts about `session.` fields            | `sessions`                                       |
| Its parts about `record.` fields             | `records`                                        |
| Its parts about `observation.` fields        | `observations`, unless the index has that facet  |
"""

import time
from collections.abc import Callable, Collection, Sequence, Sized
from copy import copy
from functools import partial
from operator import or_
from typing import TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from aggregator.model import Shape
from aggregator.store import query as tree
from aggregator.store.local import sql_filters
from aggregator.store.local.database import Rows
from aggregator.store.local.index_search import IndexSearch
from aggregator.store.local.sql_filters import FALSE, NeedsIndex, grouped_by_table, table_of
from aggregator.store.local.store import Store
from aggregator.store.protocol import (
    Hit,
    Moment,
    Origin,
    Origins,
    Search,
    Snapshot,
    Step,
    TermLookup,
    Unseen,
)
from aggregator.store.query import RECORDS, Bool, Match, Query, all_of, any_term
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow

_FACETED = ("observation.type", "observation.is", "observation.tool", "observation.server")
_ROWS = {
    "observations": "SELECT id, session, ts, idx FROM observations WHERE NOT echo AND",
    "records": "SELECT id, 0 AS session, updated_at AS ts, 0 AS idx FROM records WHERE",
}
_ORIGINS = {
    "sessions": """
        SELECT source, coalesce(author, '') <> '' AS third_party, project, repository,
            [cwd, main_checkout] || visited, list(id)
        FROM sessions WHERE third_party OR {every} GROUP BY ALL""",
    "records": """
        SELECT source, third_party, project,
            if({every}, array_to_string(split(url, '/')[:5], '/'), NULL),
            [if({every}, unit, NULL)], list(id)
        FROM records WHERE third_party OR {every} GROUP BY ALL""",
}
_known_origins: WeakKeyDictionary[Store, dict[tuple[Shape, bool], tuple[object, Origins]]] = (
    WeakKeyDictionary()
)

_Answer = TypeVar("_Answer", bound=Sized | int)


class LocalSnapshot(Snapshot):
    """The index at one commit, and the archive's rows up to the same change."""

    def __init__(self, store: Store) -> None:
        searcher, self.seq = store.index.snapshot
        self.moment = Moment(self.seq)
        self.num_docs = searcher.num_docs
        self.catalog = store.catalog  # taken second, so that it knows every indexed session
        self._whole_catalog = self.catalog
        self.sources = store.sources
        self.aliases = store.aliases
        self.embeddings = store.embeddings
        self.unseen = Unseen()
        self.steps = []
        self._store = store
        self._index = IndexSearch(searcher)
        self._left_out: list[Query] = []
        self._selected: dict[Query, dict[int, list[int]]] = {}
        self._rewritten: dict[int, tuple[Query, Query]] = {}

    @property
    def local(self) -> "LocalSnapshot":
        return self

    def as_of(self, moment: Moment) -> Snapshot:
        earlier = copy(self)
        earlier._left_out = [*self._left_out, tree.Range("id", moment.seq + 1, None)]
        return earlier

    def without(self, unseen: Unseen) -> "LocalSnapshot":
        if not any(unseen):
            return self
        unseen = Unseen(*map(or_, self.unseen, unseen))
        narrowed = copy(self)
        narrowed.unseen = unseen
        narrowed.catalog = self._whole_catalog.without(unseen.sessions)
        narrowed._left_out = [
            tree.in_sessions(unseen.sessions),
            any_term("id", unseen.records),
            *(tree.labelled("source", source) for source in unseen.sources),
        ]
        return narrowed

    def search(self, requests: Sequence[Search]) -> list[list[Hit]]:
        return list(map(self._search, requests))

    def _search(self, request: Search) -> list[Hit]:
        if request.beyond:
            query = all_of([request.query], but_not=[tree.in_sessions(request.beyond)])
            request = request._replace(query=query)
        if not (request.by and (rows := self._in_tables(request.query))):
            request = request._replace(query=self._for_index(request.query))
            return self._timed("search", partial(self._index.search, request))
        direction = "DESC" if request.descending else "ASC"
        order = f"ORDER BY {request.by} {direction}, id {direction}"
        if request.limit and request.per_session:
            rank = f"row_number() OVER (PARTITION BY session {order})"
            order = f"QUALIFY {rank} <= {request.limit} {order}"
        elif request.limit:
            order += f" LIMIT {request.limit}"
        found = self._select("search", rows, f"SELECT id, session, epoch_us(ts) FROM rows {order}")
        return [Hit(0, *row) for row in found]

    def counts(self, queries: Sequence[Query]) -> list[int]:
        return list(map(self._count, queries))

    def _count(self, query: Query) -> int:
        if rows := self._in_tables(query):
            return int(self._select("count", rows, "SELECT count(*) FROM rows")[0][0])
        return self._timed("count", partial(self._index.count, self._for_index(query)))

    def session_counts(self, queries: Sequence[Query]) -> list[dict[int, int]]:
        return list(map(self._session_counts, queries))

    def _session_counts(self, query: Query) -> dict[int, int]:
        if rows := self._in_tables(query):
            grouped = "SELECT session, count(*) FROM rows GROUP BY session ORDER BY session"
            return dict(self._select("group", rows, grouped))
        return self._timed("group", partial(self._index.session_counts, self._for_index(query)))

    def histogram(self, query: Query, edges: Sequence[int]) -> list[int]:
        return self._timed(
            "histogram", partial(self._index.histogram, self._for_index(query), edges)
        )

    def term_counts(self, lookups: Sequence[TermLookup]) -> list[dict[str, int]]:
        def look_up(lookup: TermLookup) -> dict[str, int]:
            lists_facets = lookup.is_prefix and lookup.field == "facets"
            if lookup.among is not None or (self._left_out and lists_facets):
                lookup = lookup._replace(among=self._for_index(lookup.among or tree.EVERYTHING))
            return self._index.term_counts(lookup)

        return self._timed("look up terms", lambda: list(map(look_up, lookups)))

    def rows(self, ids: Sequence[int]) -> dict[int, ObservationRow | RecordRow]:
        found = self._timed("read rows", partial(self._index.rows, ids))
        return {row.id: row for row in found.values() if not self._is_unseen(row)}

    def _is_unseen(self, row: ObservationRow | RecordRow) -> bool:
        if isinstance(row, ObservationRow):
            return row.session in self.unseen.sessions
        return row.id in self.unseen.records or row.source in self.unseen.sources

    def sessions(self, queries: Sequence[Query]) -> list[list[SessionRow]]:
        known = self.catalog.sessions
        found = [self._ids_by_session(query, "sessions") for query in queries]
        return [[known[one] for one in sorted(ids) if one in known] for ids in found]

    def origins(self, shape: Shape, only_third_party: bool) -> Origins:
        """Where the rows come from, which decides who may see them."""
        # Before the rows are read, so that what is kept is never older than it is said to be.
        version = self.catalog if shape == "sessions" else self._store.index.linkable_seq
        known, key = _known_origins.setdefault(self._store, {}), (shape, only_third_party)
        if (entry := known.get(key)) is None or entry[0] != version:
            sql = " ".join(_ORIGINS[shape].format(every=not only_third_party).split())
            found = self._run("check access", [shape], sql)
            entry = known[key] = version, Origins([Origin(*row) for row in found])
        return entry[1]

    def _in_tables(self, query: Query) -> dict[str, str]:
        """The condition on each table that can have rows of a query, if the tables can run it."""
        if not _has_filter(query):
            return {}
        query = all_of([query], self._left_out)
        try:
            if self._condition(query, sql_filters.TITLES) != FALSE:
                return {}
            conditions = {table: self._condition(query, table) for table in _ROWS}
        except NeedsIndex:
            return {}
        return {table: sql for table, sql in conditions.items() if sql != FALSE} or {
            "records": FALSE
        }

    def _for_index(self, query: Query) -> Query:
        return all_of([self._narrowed(query, None)], self._left_out)

    def _narrowed(self, query: Query, sessions: Collection[int | str] | None) -> Query:
        """The query with each part about a table replaced by the ids that it selects.

        `sessions` are all that matter here. Of thousands of ids, a card then needs only its own.
        """
        _, narrowed = self._rewritten.get(id(query), (None, None))
        if narrowed is query or (narrowed and sessions is None):
            return narrowed
        narrowed = self._rewrite(query, sessions)
        if narrowed == query:  # the same object, which the index has to translate only once
            narrowed = query
        if narrowed is query or sessions is None:
            self._rewritten[id(query)] = query, narrowed
        return narrowed

    def _rewrite(self, query: Query, sessions: Collection[int | str] | None) -> Query:
        if table := table_of(query):
            return self._selection(query, table, sessions)
        if isinstance(query, Bool):
            for clause in query.must:
                if isinstance(clause, tree.Terms) and clause.field == "session":
                    sessions = clause.values
            grouped = grouped_by_table(query)
            clauses = grouped.must, grouped.should, grouped.must_not
            return Bool(*(tuple(self._narrowed(q, sessions) for q in qs) for qs in clauses))
        if isinstance(query, tree.Filter | tree.Constant):
            return replace(query, query=self._narrowed(query.query, sessions))
        return query

    def _selection(self, query: Query, table: str, sessions: Collection[int | str] | None) -> Query:
        if isinstance(query, Match) and query.field in _FACETED and query.how != "contains":
            key, is_prefix = query.field.partition(".")[2], query.how == "prefix"
            lookups = [TermLookup("facets", f"{key}={one}", is_prefix) for one in query.values]
            facets = [facet for one in lookups for facet in self._index.term_counts(one)]
            return all_of([any_term("facets", facets)], but_not=[RECORDS])
        found = self._ids_by_session(query, table)
        kept = [one for one in found if sessions is None or one in sessions]
        field = "session" if table == "sessions" else "id"
        return any_term(field, [row for one in kept for row in found[one]])

    def _ids_by_session(self, query: Query, table: str) -> dict[int, list[int]]:
        if query not in self._selected:
            where = self._condition(query, table)
            found: Rows
            if where == FALSE:
                found = []
            elif table == "sessions":
                found = self._run("filter", [table], f"SELECT id, id FROM sessions WHERE {where}")
            else:
                found = self._select("filter", {table: where}, "SELECT id, session FROM rows")
            self._selected[query] = {}
            for row, session in found:
                self._selected[query].setdefault(session, []).append(row)
        return self._selected[query]

    def _condition(self, query: Query, table: str) -> str:
        return sql_filters.condition(query, table, lambda: self._index.long_commands)

    def _select(self, action: str, conditions: dict[str, str], select: str) -> Rows:
        """Run a statement on `rows`: those of each table that meet its condition."""
        parts = [f"{_ROWS[table]} id <= {self.seq} AND {sql}" for table, sql in conditions.items()]
        tables = list(conditions)
        if any("FROM sessions" in sql for sql in conditions.values()):
            tables.insert(0, "sessions")
        return self._run(action, tables, f"WITH rows AS ({' UNION ALL '.join(parts)}) {select}")

    def _run(self, action: str, tables: Sequence[str], sql: str) -> Rows:
        work = partial(self._store.archive.files.run, partial(sql_filters.run, sql=sql))
        return self._timed(action, work, ", ".join(tables), sql)

    def _timed(
        self, action: str, work: Callable[[], _Answer], on: str = "index", sql: str | None = None
    ) -> _Answer:
        start = time.perf_counter()
        answer = work()
        ms = round(1000 * (time.perf_counter() - start), 2)
        rows = len(answer) if isinstance(answer, Sized) else answer
        self.steps.append(Step(on=on, action=action, sql=sql, rows=rows, ms=ms))
        return answer


def _has_filter(query: Query) -> bool:
    if isinstance(query, Bool):
        return any(map(_has_filter, query.must))
    return isinstance(query, tree.Filter)
