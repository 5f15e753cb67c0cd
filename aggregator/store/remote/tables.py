"""The tabular part of the store protocol for shared rows, alone or with this machine's."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

from msgspec.structs import replace

from aggregator.store.query import Query, Term, all_of, any_term, between
from aggregator.store.remote import in_memory
from aggregator.store.remote.messages import Columns, Groups, Rows, TableName
from aggregator.store.remote.snapshot import RemoteSnapshot
from aggregator.store.rows import Row, SessionRow
from aggregator.store.tables import (
    Between,
    Condition,
    Grouping,
    Matches,
    Present,
    RowT,
    Tables,
    TextExtent,
    Where,
)

COLUMNS: dict[str, list[str]] = {
    "observations": "id session idx ts call type model is_error abandoned echo changes_files"
    " changed_path".split(),
    "records": ["id", "source"],
    "usage": "session ts after_idx model purpose service_tier input output cache_read cache_write"
    " cache_write_1h reasoning context".split(),
}
"""The fields that the store itself can test and group by. Others are tested here."""


class RemoteTables(Tables):
    """A snapshot's shared rows, and with `own` those of this machine too."""

    def __init__(self, snapshot: RemoteSnapshot, own: Callable[[], Tables] | None = None) -> None:
        self._snapshot = snapshot
        self._own = own

    def rows(
        self, table: type[RowT], where: Where, order: Sequence[str] = (), text: TextExtent = "whole"
    ) -> list[RowT]:
        rows = self._rows(table, where, whole=text != "none")
        if text == "none" and "text" in table.__struct_fields__:
            rows = [replace(row, text="") for row in rows]
        if own := self._own_part(table):
            rows += own.rows(table, where, order, text)
        return in_memory.ordered(rows, order, getattr)

    def values(
        self,
        table: type[Row],
        where: Where,
        fields: Sequence[str],
        order: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[tuple[Any, ...]]:
        read = list(dict.fromkeys([*fields, *(key.lstrip("-") for key in order)]))
        query, rest = self._split(table, where)
        found: list[Sequence[Any]]
        if not rest and set(read) <= set(COLUMNS.get(table.table, ())):
            found = [*self._snapshot.ask(Columns(_name(table), query, tuple(read))).values]
        else:
            rows = self._rows(table, where, whole="text" in read)
            found = [[self._value(row, field) for field in read] for row in rows]
        if own := self._own_part(table):
            found += own.values(table, where, read, order, limit)
        found = in_memory.ordered(found, order, lambda row, field: row[read.index(field)])
        return [tuple(row[read.index(field)] for field in fields) for row in found[:limit]]

    def groups(
        self,
        table: type[Row],
        where: Where,
        by: Sequence[Grouping],
        sums: Sequence[str] = (),
        minima: Sequence[str] = (),
        maxima: Sequence[str] = (),
    ) -> list[tuple[Any, ...]]:
        measures = tuple(sums), tuple(minima), tuple(maxima)
        query, rest = self._split(table, where)
        read = {getattr(one, "field", one) for each in (by, *measures) for one in each}
        groups: list[Sequence[Any]]
        if not rest and table.table in COLUMNS and read <= set(COLUMNS[table.table]):
            groups = [*self._snapshot.ask(Groups(_name(table), query, tuple(by), *measures)).values]
        else:
            rows = self._rows(table, where, whole=False)
            groups = in_memory.each_a_group(rows, by, [*sums, *minima, *maxima], self._value)
        if own := self._own_part(table):
            groups += own.groups(table, where, by, *measures)
        return in_memory.joined(groups, len(by), *map(len, measures))

    def fact(self, name: str) -> str | None:
        return self._own().fact(name) if self._own else None

    def _own_part(self, table: type[Row]) -> Tables | None:
        """The catalog has the sessions of both."""
        return self._own() if self._own and table is not SessionRow else None

    def _rows(self, table: type[Row], where: Where, whole: bool) -> list[Any]:
        query, rest = self._split(table, where)
        rows: list[Any] = []
        if table is SessionRow:
            rows += self._snapshot.catalog.sessions.values()
        elif table.table in COLUMNS:
            answer = self._snapshot.ask(Rows(_name(table), query, whole))
            rows += self._snapshot.as_listed(getattr(answer, table.table))
        return in_memory.meeting(rows, rest, self._value)

    def _split(self, table: type[Row], where: Where) -> tuple[Query, Where]:
        """The query for the store, and the conditions that are left to test."""
        parts: list[Query] = []
        rest: dict[str, Condition] = {}
        for field, condition in where.items():
            if field in COLUMNS.get(table.table, ()) and (part := _query(field, condition)):
                parts.append(part)
                continue
            if field == "command" and isinstance(condition, Present | Matches):
                parts.append(Term("has_command", "true"))
                if isinstance(condition, Present):
                    continue
            rest[field] = condition
        return self._snapshot.narrowing.of(all_of(parts)), rest

    def _value(self, row: Row, field: str) -> Any:
        if field == "is_top":
            return cast(SessionRow, row).id not in self._snapshot.catalog.parents
        return in_memory.value_of(row, field)


def _name(table: type[Row]) -> TableName:
    return cast(TableName, table.table)


def _query(field: str, condition: Condition) -> Query | None:
    match condition:
        case bool():
            return Term(field, str(condition).lower())
        case str() | int():
            return Term(field, condition)
        case Between(start, end):
            return between(field, start, end)
        case Collection():
            return any_term(field, condition)
    return None
