"""Which sessions and records a choice covers, as this machine's store now stands."""

from functools import cached_property
from pathlib import Path

from aggregator.config import is_full_path
from aggregator.search.visibility import Audience, visible
from aggregator.store.labels import EXACT_ID
from aggregator.store.local.snapshot import LocalSnapshot
from aggregator.store.local.store import Store
from aggregator.store.query import RECORDS, Term, all_of
from aggregator.store.rows import SessionRow, SourceRow
from aggregator.team.membership import Choice
from aggregator.team.projects import Projects
from aggregator.util.exclusions import Exclusions
from aggregator.util.projects import Aliases


class Shareable:
    """All that could leave at one moment: for the person's own machines, and for others."""

    def __init__(self, store: Store, private: tuple[str, ...], home: str) -> None:
        self.store = store
        self._private, self._home = private, home
        self._whole = LocalSnapshot(store)
        self.seq = self._whole.seq
        self.projects = Projects(self._whole.catalog)

    @cached_property
    def for_me(self) -> LocalSnapshot:
        return self._shown_under(())

    @cached_property
    def for_others(self) -> LocalSnapshot:
        return self._shown_under(self._private)

    @cached_property
    def private_folders(self) -> Exclusions:
        entries = list(filter(is_full_path, self._private))
        aliases = Aliases(self._whole.aliases, self._home)
        folders = Exclusions(entries, (Path(self._home),))
        return folders.across(aliases, self._whole.catalog.all_checkouts)

    def _shown_under(self, private: tuple[str, ...]) -> LocalSnapshot:
        """To an agent that is in no project."""
        audience = Audience("", self._home, private, frozenset(self._whole.sources))
        return visible(self._whole, audience)


class Selection:
    """What one choice covers."""

    def __init__(self, choice: Choice, shareable: Shareable) -> None:
        self.choice = choice
        self.shareable = shareable
        self.snapshot = shareable.for_me if choice.is_only_mine else shareable.for_others
        self._sources: set[str] = set()
        self.sessions = {row.id: row for row in self._sessions()}
        self.records = self._records()

    @property
    def sources(self) -> list[SourceRow]:
        names = self._sources.union(row.source for row in self.sessions.values())
        return [source for name, source in sorted(self.snapshot.sources.items()) if name in names]

    @property
    def is_private(self) -> bool:
        """Whether `private` keeps any of it from agents."""
        unseen = self.shareable.for_others.unseen
        has_rows = unseen.sessions.intersection(self.sessions) or unseen.records & self.records
        return bool(has_rows or unseen.sources & self._sources)

    def _sessions(self) -> list[SessionRow]:
        """A subagent goes with the session that started it."""
        catalog = self.snapshot.catalog
        rows = (row for row in catalog.sessions.values() if not row.author)
        return [
            row for row in rows if self._has(catalog.sessions[catalog.tops.get(row.id, row.id)])
        ]

    def _has(self, session: SessionRow) -> bool:
        if self.choice.kind != "project":
            return self.choice.kind == "source" and session.source == self.choice.name
        source = self.snapshot.sources.get(session.source)
        return source is not None and not source.is_chat and self._is_in_project(session.project)

    def _is_in_project(self, folder: str | None) -> bool:
        return folder is not None and self.choice.name in self.shareable.projects.names_of(folder)

    def _records(self) -> set[int]:
        snapshot, (kind, name) = self.snapshot, (self.choice.kind, self.choice.name)
        if kind == "note":
            rows = snapshot.first_rows(
                all_of([Term("facets", f"{EXACT_ID}={name}"), RECORDS]), 1, "id"
            )
            self._sources.update(getattr(row, "source", "") for row in rows)
            return {row.id for row in rows}
        ids: set[int] = set()
        for origin in snapshot.origins("records", only_third_party=False).all:
            source = snapshot.sources.get(origin.source)
            if not source or source.name in snapshot.unseen.sources:
                continue
            if kind == "source":
                is_wanted = source.name == name
            else:
                is_wanted = source.role == "commits" and self._is_in_project(origin.project)
            if is_wanted:
                ids.update(origin.ids)
                self._sources.add(source.name)
        return ids - snapshot.unseen.records
