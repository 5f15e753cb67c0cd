"""The `project:` filter: which sessions and records belong to the project that a caller means."""

import os
from collections.abc import Iterable
from pathlib import Path

from aggregator.config import is_full_path
from aggregator.errors import UsageError
from aggregator.store.catalog import Catalog
from aggregator.store.protocol import Snapshot
from aggregator.store.query import Comparison, Match, Query, any_of, any_term, in_sessions
from aggregator.store.rows import SessionRow
from aggregator.text.folding import fold_label
from aggregator.util.caller import Caller
from aggregator.util.checkouts import Checkouts
from aggregator.util.paths import with_home
from aggregator.util.projects import Aliases, comparable, project_of, worktree_at


class ProjectFilter:
    """A project in all its folders: by a fragment of a path, by `=` and a whole one, or by `.`."""

    def __init__(self, given: str, snapshot: Snapshot, caller: Caller) -> None:
        if given == "." and not (snapshot.local or caller.get("folder")):
            raise UsageError(
                "The team's server does not know which project you are in.",
                "Give the project's name, such as the last name of its git remote.",
            )
        home, checkouts = caller.get("home", ""), snapshot.catalog.checkouts
        aliases = Aliases(snapshot.aliases, home)
        is_exact = given == "." or given.startswith("=")
        self._how: Comparison = "equals" if is_exact else "contains"
        repositories = set()
        if is_exact:
            folder = _folder_meant(given.removeprefix("="), snapshot.catalog, caller)
            path, repository = project_of(folder, (Path(home),))
            repositories.add(repository)
            names = projects_at(folder, path, checkouts, aliases)
        else:
            names = {with_home(given, home or "~").strip("*")}
        self._given = tuple(sorted(map(_folded, names)))

        inside, named = snapshot.sessions(
            [self._named_in("session.folder"), self._named_in("session.repository_name")]
        )
        named = [] if is_exact else named
        in_folders = _any_of("session.project", (row.project for row in inside))
        repositories |= {row.repository for row in named + snapshot.sessions([in_folders])[0]}
        clones = snapshot.sessions([_any_of("session.repository", repositories)])[0]
        paths = {row.project for row in inside + clones if row.project}
        rows: list[SessionRow] = clones + snapshot.sessions([_any_of("session.project", paths)])[0]
        self.sessions = sorted({row.id for row in rows})
        self._paths = {_folded(top) for path in paths for top in checkouts.of(path)}
        self._paths.update(map(_folded, filter(None, repositories)))  # as a shared record has it
        for group in aliases.groups:
            if self.covers_label(group[0]):
                self._paths.update(map(_folded, group))

    @property
    def rows(self) -> Query:
        own = Match("record.project", "equals", tuple(sorted(self._paths)))
        return any_of([in_sessions(self.sessions), self._named_in("record.project"), own])

    def covers_label(self, project: str) -> bool:
        """Whether a record with this project belongs to it."""
        path = _folded(project)
        is_named = any(path == one if self._how == "equals" else one in path for one in self._given)
        return bool(project) and (is_named or path in self._paths)

    def _named_in(self, field: str) -> Query:
        return Match(field, self._how, self._given)


def projects_at(folder: str, main: str, checkouts: Checkouts, aliases: Aliases) -> set[str]:
    """What a folder's project may be stored as, also if no session has run in that folder yet."""
    if alias := aliases.find(folder) or aliases.find(main):
        return {main, alias.project}
    worktree = worktree_at(main)
    tops = [main, worktree.main] if worktree and worktree.main else [main]
    return {main, *filter(None, map(checkouts.project_at, tops))}


def _folder_meant(given: str, catalog: Catalog, caller: Caller) -> str:
    """By its full path, its short name, or its path from the caller's folder."""
    given = with_home(given, caller.get("home", "~"))
    if is_full_path(given):
        return given
    ending = f"/{_folded(given)}"
    places = [(cwd or project, project) for cwd, project, _ in catalog.places if project]
    named = sorted({project for _, project in places if _folded(project).endswith(ending)})
    # Else it is the name of another of a project's folders, as before a rename.
    named = named or sorted({project for cwd, project in places if _folded(cwd).endswith(ending)})
    if len(named) > 1:
        raise UsageError(
            f"{len(named)} projects are named {given[:60]}, such as {', '.join(named[:5])}.",
            "Give more of the path after the =, or leave the = out to search them all.",
        )
    return named[0] if named else os.path.normpath(os.path.join(caller.get("folder", ""), given))


def _any_of(field: str, values: Iterable[str | None]) -> Query:
    return any_term(field, sorted(set(filter(None, values))))


def _folded(path: str) -> str:
    return fold_label(comparable(path))
