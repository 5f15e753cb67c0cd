"""The catalog: every session's own row, in memory, for looking one up by its id."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter

from aggregator.store.rows import SessionRow
from aggregator.util.checkouts import Checkouts

_provenance_of = attrgetter(
    "cwd", "project", "checkout", "main_checkout", "repository", "evidence", "author", "is_shown"
)


class Provenance:
    """The sessions' sources and folders. It is kept across new lines, which do not change it."""

    def __init__(self, rows: Collection[SessionRow]) -> None:
        self._rows = rows

    @cached_property
    def sources(self) -> frozenset[str]:
        return frozenset(row.source for row in self._rows if row.is_shown)

    @cached_property
    def folders(self) -> tuple[str, ...]:
        shown = (row for row in self._rows if row.is_shown)
        return tuple(sorted({p for r in shown for p in (r.cwd, r.main_checkout, r.project) if p}))

    @cached_property
    def checkouts(self) -> Checkouts:
        return _checkouts(row for row in self._rows if row.is_shown)

    @cached_property
    def all_checkouts(self) -> Checkouts:
        return _checkouts(self._rows)


class Catalog:
    """The sessions at one commit. The writer publishes a new one, and changes no row in place."""

    def __init__(
        self, rows: Mapping[tuple[str, str], SessionRow], whole: "Catalog | None" = None
    ) -> None:
        self._by_name = rows
        self._whole = whole
        self.provenance = Provenance(rows.values())
        self._narrowed: dict[frozenset[int], Catalog] = {}

    @classmethod
    def of(cls, rows: Iterable[SessionRow]) -> "Catalog":
        return cls({}).updated(rows)

    def updated(self, rows: Iterable[SessionRow]) -> "Catalog":
        changed = {(row.source, row.session_id): row for row in rows}
        catalog = Catalog({**self._by_name, **changed})
        if all(
            name in self._by_name and _provenance_of(self._by_name[name]) == _provenance_of(row)
            for name, row in changed.items()
        ):
            catalog.provenance = self.provenance
            catalog.sessions = self.sessions | {r.id: r for r in changed.values() if r.is_shown}
        return catalog

    def beside(self, shared: Iterable[SessionRow]) -> "Catalog":
        """With a team's sessions, whose folders no rule of this machine goes by."""
        rows = {(row.source, row.session_id): row for row in shared}
        return Catalog({**self._by_name, **rows}, self._whole or self)

    def get(self, source: str, session_id: str) -> SessionRow | None:
        return self._by_name.get((source, session_id))

    def every_row(self) -> Iterable[SessionRow]:
        """Also those known only by name so far, and the withheld."""
        return self._by_name.values()

    @cached_property
    def sessions(self) -> dict[int, SessionRow]:
        """The sessions that have anything in them, by `id`."""
        return {row.id: row for row in self.every_row() if row.is_shown}

    @cached_property
    def third_party(self) -> list[SessionRow]:
        """The sessions that came with a repository."""
        return [row for row in self.sessions.values() if row.author]

    @cached_property
    def automated(self) -> frozenset[int]:
        """The sessions that programs held for their own ends, which are listed last."""
        return frozenset(row.id for row in self.sessions.values() if row.is_automated)

    def without(self, sessions: frozenset[int]) -> "Catalog":
        if sessions not in self._narrowed:
            kept = {name: row for name, row in self._by_name.items() if row.id not in sessions}
            self._narrowed[sessions] = Catalog(kept, self._whole or self)
        return self._narrowed[sessions]

    @cached_property
    def sources(self) -> set[str]:
        return {source for source, _ in self._by_name}

    @cached_property
    def places(self) -> dict[tuple[str | None, str | None, str | None], list[int]]:
        """The sessions of each folder, project and repository."""
        places = defaultdict(list)
        for row in self.sessions.values():
            places[row.cwd, row.project, row.repository].append(row.id)
        return dict(places)

    @property
    def checkouts(self) -> Checkouts:
        return self.provenance.checkouts

    @property
    def all_checkouts(self) -> Checkouts:
        """With those of hidden sessions, since a rule for one folder holds for the others."""
        return (self._whole or self).provenance.all_checkouts

    @cached_property
    def usual_length(self) -> float:
        """The mean number of messages in a session with its subagents."""
        messages = sum(row.messages for row in self.sessions.values())
        return max(1, messages / max(1, len(self.sessions) - len(self.parents)))

    @cached_property
    def parents(self) -> dict[int, int]:
        """Each subagent's parent, where we have it."""
        return {
            row.id: parent.id
            for row in self.sessions.values()
            if row.parent_id
            and (parent := self.get(row.source, row.parent_id))
            and parent.id in self.sessions
        }

    @cached_property
    def tops(self) -> dict[int, int]:
        """Each subagent's top-level session."""
        return {child: list(self.lineage(child))[-1] for child in self.parents}

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        for child, parent in self.parents.items():
            children[parent].append(child)
        return dict(children)

    def lineage(self, session: int) -> Iterator[int]:
        """A session, its parent, and so on up."""
        seen = set()
        ancestor: int | None = session
        while ancestor is not None and ancestor not in seen:
            seen.add(ancestor)
            yield ancestor
            ancestor = self.parents.get(ancestor)

    def family(self, session: int) -> list[int]:
        """A session and all the subagents under it."""
        members = [session]
        for member in members:
            members += [child for child in self._children.get(member, ()) if child != session]
        return members


def _checkouts(rows: Iterable[SessionRow]) -> Checkouts:
    return Checkouts({(row.project, row.checkout, row.main_checkout) for row in rows})
