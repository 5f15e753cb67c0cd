"""The name by which a team knows a project: its remote, or without one its path."""

import os
from collections import defaultdict
from pathlib import Path

from aggregator.config import is_full_path
from aggregator.errors import UsageError
from aggregator.store.catalog import Catalog
from aggregator.util.caller import Caller
from aggregator.util.memoize import memoized
from aggregator.util.paths import with_home
from aggregator.util.projects import checkout_of, comparable, project_of, repository_name


def remote_in(repository: str | None) -> str | None:
    """A repository without a remote goes by a folder."""
    return repository if repository and not is_full_path(repository) else None


class Projects:
    """This machine's projects, each by the folder that names it here."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._latest: dict[str, dict[str, int]] = defaultdict(dict)
        """For each project, when each of its remotes was last used."""
        for (_, project, repository), sessions in catalog.places.items():
            remotes = self._latest[project] if project else {}
            if remote := remote_in(repository):
                times = (catalog.sessions[one].last_ts or 0 for one in sessions)
                remotes[remote] = max(remotes.get(remote, 0), *times)

    @memoized
    def names_of(self, folder: str) -> list[str]:
        """Its name, and then all else that it has gone by: a repository may be renamed or moved."""
        project = self._catalog.checkouts.project_at(folder) or folder
        used = self._latest.get(project, {})
        remotes = [remote_in(project_of(folder).repository), *sorted(used, key=lambda r: -used[r])]
        return list(dict.fromkeys([*filter(None, remotes), project]))

    def names_at(self, folder: str, home: str) -> list[str]:
        """For any folder in a project."""
        return self.names_of(project_of(folder, (Path(home),)).path)

    @property
    def every_name(self) -> list[str]:
        return sorted({self.names_of(project)[0] for project in list(self._latest)})

    def named(self, given: str, caller: Caller) -> list[str]:
        """The names of the project with this remote or path, or these last names of either."""
        home = caller.get("home", "~")
        given = with_home(given, home)
        if not (is_full_path(given) or given in (".", "..")):
            ending = f"/{repository_name(given) or comparable(given)}"
            found = {
                names[0]: names
                for names in map(self.names_of, list(self._latest))
                if any(f"/{comparable(one)}".endswith(ending) for one in names)
            }
            if len(found) > 1:
                some = ", ".join(sorted(found)[:8])
                raise UsageError(
                    f"{len(found)} projects are named {given[:60]}: {some}.",
                    "Give the whole of one.",
                )
            for names in found.values():
                return names
        folder = os.path.normpath(os.path.join(caller.get("folder", ""), given))
        names = self.names_at(folder, home)
        is_checkout = os.path.isdir(folder) and checkout_of(folder, (Path(home),))
        return names if names[-1] in self._latest or is_checkout else []
