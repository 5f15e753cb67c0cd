"""Translating the query tree into conditions in DuckDB's SQL."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary

from aggregator.store import query as tree
from aggregator.store.labels import OPEN_STATES
from aggregator.store.local.database import Database, Rows
from aggregator.store.query import Bool, Comparison, Match, Query, all_of, any_of
from aggregator.text.folding import fold_label
from aggregator.text.surrogates import repaired

TRUE, FALSE = "true", "false"
TITLES = "titles"
"""No table holds titles as rows. A condition on them tells only whether it rules them all out."""


def literal(value: str | int) -> str:
    if isinstance(value, int):
        return str(value)
    return "'" + repaired(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _as_folder(column: str) -> str:
    return f"rtrim(replace({column}, '\\', '/'), '/')"


_TABLES = {"session": "sessions", "observation": "observations", "record": "records"}
_KINDS = {"observations": "observation", "records": "record", TITLES: "title"}
# The index's fields that a table has too.
_COLUMNS = {
    "observations": {"id": "id", "session": "session", "idx": "idx", "ts": "ts"},
    "records": {"id": "id", "session": "0", "ts": "updated_at", "created": "created_at"},
    TITLES: {"id": "id", "session": "session", "ts": "ts"},
}
_TIMES = ("ts", "updated_at", "created_at", "first_ts", "last_ts")
_MCP_NAME = "regexp_extract(tool, '(?s)^mcp__(.*?)__(.*)', {})"
# A field is the column of its name, unless it is here. One in brackets has several values.
_FIELDS = {
    "session.branch": "[v for v in branches]",
    "session.host": "[v for v in hosts]",
    "session.topic": "[v for v in topics]",
    "session.tag": "[v for v in user_tags || [t for t in derived_tags if t NOT IN removed_tags]]",
    "session.folder": f"[{_as_folder('cwd')}, {_as_folder('project')}]",
    "session.repository_name": "string_split(repository, '/')[-1]",
    "observation.is": "CASE is_error WHEN true THEN 'error' WHEN false THEN 'ok' END",
    "observation.tool": f"[tool, nullif({_MCP_NAME.format(2)}, '')]",
    "observation.server": f"nullif({_MCP_NAME.format(1)}, '')",
    "observation.path": "[replace(file.path, '\\', '/') for file in files]",
    "observation.cmd": "command",
}
# Besides these, a record has the values that its adapter gave it for the key.
_RECORD_FIELDS = {
    "source": "[source]",
    "host": "[host]",
    "branch": "[branch]",
    "tag": "tags",
    "topic": "topics",
    "project": f"[{_as_folder('project')}]",
    "state": f"[state, CASE nullif(state, '') IN {OPEN_STATES}"
    " WHEN true THEN 'open' WHEN false THEN 'closed' END]",
}


class NeedsIndex(Exception):
    """The query has text, or another part that only the index can run."""


def table_of(query: Query) -> str | None:
    """The table whose own fields are all that a query is about, if there is one."""
    if isinstance(query, Bool):
        tables = map(table_of, (*query.must, *query.should, *query.must_not))
        first = next(tables, None)
        return first if first and all(table == first for table in tables) else None
    owner, dot, _ = getattr(query, "field", "").partition(".")
    return _TABLES[owner] if dot else None


def grouped_by_table(query: Bool) -> Bool:
    """The same query, with its clauses on each table joined, so that one statement runs them."""

    def grouped(
        clauses: Iterable[Query], join: Callable[[list[Query]], Query]
    ) -> tuple[Query, ...]:
        groups = defaultdict(list)
        for clause in clauses:
            groups[table_of(clause)].append(clause)
        return (*groups.pop(None, ()), *map(join, groups.values()))

    must, should, must_not = query.must, query.should, query.must_not
    return Bool(grouped(must, all_of), grouped(should, any_of), grouped(must_not, any_of))


def condition(query: Query, table: str, long_commands: Callable[[], Mapping[int, str]]) -> str:
    """The SQL that holds for a query's rows in one table. What is constant is folded away."""
    own = table_of(query)
    if own == "sessions" and table in ("observations", TITLES):
        return f"session IN (SELECT id FROM sessions WHERE {condition(query, own, long_commands)})"
    if own and own != table:
        return FALSE
    match query:
        case tree.MatchAll():
            return TRUE
        case tree.Filter(inner):
            return condition(inner, table, long_commands)
        case Bool():
            query = query if own else grouped_by_table(query)
            must, should, must_not = (
                [condition(clause, table, long_commands) for clause in clauses]
                for clauses in (query.must, _merged(query.should), query.must_not)
            )
            ruled_out = _any(must_not)
            allowed = {TRUE: FALSE, FALSE: TRUE}.get(ruled_out, f"NOT {ruled_out}")
            return _all([*(must or [_any(should)]), allowed])
        case Match("observation.cmd", _, values):
            long, call = long_commands(), "coalesce(call, id)"
            found = [one for one, whole in long.items() if any(value in whole for value in values)]
            is_short = f"NOT {_among(call, list(long))}" if long else TRUE
            return _any([_all([is_short, _match(query)]), _among(call, found)])
        case Match():
            return _match(query)
        case tree.Term("facets", str(facet)):
            return _facet(facet, table)
        case tree.Term(field, value):
            return _among(_column(field, table), [value])
        case tree.Terms(field, terms):
            return _among(_column(field, table), terms)
        case tree.Range(field, start, end):
            return _range(_column(field, table), start, end)
    raise NeedsIndex


def _merged(alternatives: Iterable[Query]) -> list[Query]:
    """With the values of each field in one `Match`, so that the field is folded once."""
    values: dict[tuple[str, Comparison], list[str]] = defaultdict(list)
    others = []
    for query in alternatives:
        if isinstance(query, Match):
            values[query.field, query.how] += query.values
        else:
            others.append(query)
    return [*others, *(Match(*key, tuple(each)) for key, each in values.items())]


def _column(field: str, table: str) -> str | None:
    if field in ("id", "session", "idx", "ts", "created"):
        return _COLUMNS[table].get(field)
    if "." not in field:
        raise NeedsIndex
    return field.partition(".")[2]


def _facet(facet: str, table: str) -> str:
    match facet.split("=", 1):
        case "kind", kind:
            return TRUE if kind == _KINDS[table] else FALSE
        case "source" | "type" as key, value:
            if table == TITLES or (table, key) == ("observations", "source"):
                return FALSE
            return _match(Match(f"{_KINDS[table]}.{key}", "equals", (value,)))
    raise NeedsIndex


def _match(match: Match) -> str:
    owner, _, name = match.field.partition(".")
    column = _FIELDS.get(match.field, name)
    if owner == "record":
        pairs = f"[p.value for p in keys || hidden_keys if lower(p.key) = {literal(name)}]"
        column = f"[v for v in {_RECORD_FIELDS.get(name, '[]')} || {pairs}]"
    value = "v" if column.startswith("[") else column
    folded = f"if(strlen({value}) = length({value}), lower({value}), fold_label({value}))"
    if match.how == "equals":
        test = _among(folded, match.values)
    else:
        anchor = "^" if match.how == "prefix" else ""
        pattern = f"{anchor}({'|'.join(map(re.escape, match.values))})"
        test = f"regexp_matches({folded}, {literal(pattern)})" if match.values else FALSE
    if column.startswith("["):
        return f"len(list_filter({column}, lambda v: {test})) > 0"
    return f"coalesce({test}, false)"


def _among(column: str | None, values: Sequence[str | int]) -> str:
    return f"{column} IN ({', '.join(map(literal, values))})" if column and values else FALSE


def _range(column: str | None, start: int | None, end: int | None) -> str:
    bound = "make_timestamp({})::TIMESTAMPTZ" if column in _TIMES else "{}"
    sides = [(">=", start), ("<", end)]
    tests = [f"{column} {sign} {bound.format(at)}" for sign, at in sides if at is not None]
    return _all(tests) if column else FALSE


def _all(tests: list[str]) -> str:
    return FALSE if FALSE in tests else _joined(tests, "AND", TRUE)


def _any(tests: list[str]) -> str:
    return TRUE if TRUE in tests else _joined(tests, "OR", FALSE)


def _joined(tests: list[str], operator: str, neutral: str) -> str:
    kept = [test for test in tests if test != neutral] or [neutral]
    return f"({f' {operator} '.join(kept)})" if kept[1:] else kept[0]


_defining = threading.Lock()
_cursors_with_function: WeakKeyDictionary[Database, object] = WeakKeyDictionary()


def run(database: Database, sql: str) -> Rows:
    """DuckDB cannot fold beyond ASCII as we do, so it is given `fold_label` when first needed."""
    with _defining:
        if "fold_label(" in sql and database not in _cursors_with_function:
            database.cursor.create_function("fold_label", fold_label)
            _cursors_with_function[database] = database.cursor  # the function lives as long as it
    return database.query(sql)
