"""Conditions on `session.` fields, tested in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from aggregator.store import query as tree
from aggregator.store.query import Query
from aggregator.store.rows import SessionRow
from aggregator.text.folding import fold_label
from aggregator.util.memoize import memoized
from aggregator.util.paths import slashed

# A field is the attribute of its name, unless it is here.
_FIELDS: dict[str, Callable[[SessionRow], Iterable[str | None]]] = {
    "branch": lambda row: row.branches,
    "host": lambda row: row.hosts,
    "topic": lambda row: row.topics,
    "tag": lambda row: row.tags,
    "folder": lambda row: _folders(row.cwd, row.project),
    "project_folder": lambda row: _folders(row.project),
    "repository_name": lambda row: [row.repository and row.repository.rpartition("/")[2]],
}


def is_about_sessions(query: Query) -> bool:
    return getattr(query, "field", "").startswith("session.")


class SessionFilter:
    """Selects among some sessions. It lists each field's values when first asked about it."""

    def __init__(self, sessions: Mapping[int, SessionRow]) -> None:
        self._sessions = sessions

    def select(self, query: Query) -> set[int]:
        field = getattr(query, "field", "").removeprefix("session.")
        match query:
            case tree.Bool(must, should, must_not):
                met = [*map(self.select, must)] or [set().union(*map(self.select, should))]
                return set.intersection(*met).difference(*map(self.select, must_not))
            case tree.MatchAll():
                return set(self._sessions)
            case tree.Match(_, "equals", values):
                # On another machine, the same folder may hold another project.
                return _among(
                    self._folded("project_folder" if field == "folder" else field), values
                )
            case tree.Match(_, "prefix", values):
                folded = self._folded(field)
                return _among(folded, [one for one in folded if one.startswith(values)])
            case tree.Match(_, _, values):
                folded = self._folded(field)
                return _among(folded, [one for one in folded if any(v in one for v in values)])
            case tree.Terms(_, terms):
                return _among(self._written(field), map(str, terms))
            case tree.Range(_, start, end):
                return {
                    row.id
                    for row in self._sessions.values()
                    if (at := getattr(row, field)) is not None
                    if (start is None or start <= at) and (end is None or at < end)
                }
        raise TypeError(f"Sessions cannot be selected by {query}")

    @memoized
    def _written(self, field: str) -> dict[str, list[int]]:
        values = _FIELDS.get(field, lambda row: [getattr(row, field)])
        ids = defaultdict(list)
        for row in self._sessions.values():
            for value in values(row):
                if value is not None:
                    ids[value].append(row.id)
        return dict(ids)

    @memoized
    def _folded(self, field: str) -> dict[str, list[int]]:
        ids: dict[str, list[int]] = defaultdict(list)
        for value, its in self._written(field).items():
            ids[fold_label(value)] += its
        return dict(ids)


def _folders(*paths: str | None) -> list[str]:
    return [slashed(path).rstrip("/") for path in paths if path]


def _among(ids: Mapping[str, list[int]], values: Iterable[str]) -> set[int]:
    return {one for value in values for one in ids.get(value, ())}
