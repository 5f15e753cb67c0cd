"""Shared sessions as one catalog, alone or beside this machine's.

A session that one person has in several places is listed once. One person's never hides another's:
where they have the same id, `@` and the owner's name are added to it.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from aggregator.store.catalog import Catalog
from aggregator.store.protocol import LOCAL_IDS, is_shared
from aggregator.store.remote.session_filter import SessionFilter
from aggregator.store.rows import SessionRow

_Owned = tuple[str, SessionRow]


class Listing:
    """`catalog` has both kinds, and `sessions` the shared ones alone."""

    def __init__(self, shared: list[_Owned], local: Catalog | None, member: str | None) -> None:
        self.copies: set[int] = set()
        """The sessions, on either side, that another stands for."""
        own = [(member or "", row) for row in (local.sessions.values() if local else ())]
        names = self._names(own, shared)
        folders = {row.repository: row.project for _, row in own if row.repository and row.project}
        known = ((row.project, folders.get(row.repository or "")) for _, row in shared)
        folders |= {project: folder for project, folder in known if project and folder}
        in_share = {(row.id // LOCAL_IDS, row.source, row.session_id): row.id for _, row in shared}

        def as_listed(owner: str, row: SessionRow) -> SessionRow:
            parent = row.parent_id
            if parent:  # or anyone could put a subagent into another's session
                above = in_share.get((row.id // LOCAL_IDS, row.source, parent))
                parent = names.get(above, parent) if above else f"{parent}@{owner}"
            name = names.get(row.id, row.session_id)
            project = folders.get(row.project or "", row.project)
            if (name, parent, project) == (row.session_id, row.parent_id, row.project):
                return row
            return replace(row, session_id=name, parent_id=parent, project=project)

        listed = (as_listed(owner, row) for owner, row in shared if row.id not in self.copies)
        self.sessions = {row.id: row for row in listed if row.observations}
        self.local_copies = frozenset(one for one in self.copies if not is_shared(one))
        if local:
            self.catalog = local.without(self.local_copies).beside(self.sessions.values())
        else:
            self.catalog = Catalog.of(self.sessions.values())

    @cached_property
    def filter(self) -> SessionFilter:
        return SessionFilter(self.sessions)

    @cached_property
    def by_share(self) -> dict[int, set[int]]:
        ids = defaultdict(set)
        for one in self.sessions:
            ids[one // LOCAL_IDS].add(one)
        return dict(ids)

    def _names(self, own: list[_Owned], shared: list[_Owned]) -> dict[int, str]:
        """New ids for the shared sessions that need them. It notes the copies on the way."""
        namesakes: dict[str, list[_Owned]] = defaultdict(list)
        for one in shared:
            namesakes[one[1].session_id].append(one)
        for one in own:
            if one[1].session_id in namesakes:
                namesakes[one[1].session_id].append(one)
        names = {}
        for given, rows in namesakes.items():
            if len(rows) > 1 and len(kept := self._without_copies(rows)) > 1:
                owners = [owner for owner, row in kept if is_shared(row.id)]
                for owner, row in kept:
                    apart = f"-{row.id // LOCAL_IDS}" if owners.count(owner) > 1 else ""
                    names[row.id] = f"{given}@{owner}{apart}"
        return names

    def _without_copies(self, rows: Iterable[_Owned]) -> list[_Owned]:
        """Of each session the longest, and of equals the one on this machine."""
        kept: list[_Owned] = []
        for owner, row in sorted(rows, key=lambda one: _worth(one[1]), reverse=True):
            if any(_stands_for(other, row, owner == whose) for whose, other in kept):
                self.copies.add(row.id)
            else:
                kept.append((owner, row))
        return kept


def _worth(row: SessionRow) -> tuple[bool, int, int]:
    return not row.author, row.observations, -row.id


def _stands_for(row: SessionRow, copy: SessionRow, has_same_owner: bool) -> bool:
    if copy.author:  # the digest that came with a repository
        return True
    is_same = all(getattr(row, name) == getattr(copy, name) for name in ("source", "first_ts"))
    if has_same_owner:
        return is_same and row.first_prompt == copy.first_prompt
    return is_same and not is_shared(row.id) and row.subject == copy.subject
