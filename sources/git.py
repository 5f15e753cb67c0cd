"""The commits of the repositories that sessions worked in, and of any that are configured."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, Field, PositiveInt

from aggregator.adapter import (
    TRUNKS,
    Adapter,
    AggregatorError,
    Commit,
    Cursor,
    Exclusions,
    FilterKey,
    Item,
    Machine,
    Problem,
    Record,
    Repository,
    Settings,
    Unit,
    file_unit,
    git_program,
    walk_files,
)

from ._shared.settings import ONE_OR_MANY

_MAX_FILES = 1_000


class GitSettings(Settings):
    repos: Annotated[tuple[str, ...], ONE_OR_MANY] = Field(
        (), validation_alias=AliasChoices("repos", "repositories", "paths")
    )
    max_commits: PositiveInt = 10_000
    """How far back one read goes: on the main branches, and again on all the others."""


class Git(Adapter[GitSettings]):
    """Reads each repository as one unit, and each of its commits as a record."""

    shape = "records"
    role = "commits"
    version = 2
    uses_projects = True
    filter_keys = (
        FilterKey("author", "A commit's author: a name, an address, or @me"),
        FilterKey("repo", "A repository, as owner/name or name"),
    )
    _exclusions = Exclusions((), ())

    @classmethod
    def configure(cls, name: str, config: Mapping[str, Any], machine: Machine) -> Iterable[Self]:
        [source] = super().configure(name, config, machine)
        source._exclusions = Exclusions(config.get("exclude", ()), machine.homes)
        return [source]

    def roots(self) -> Iterable[Path]:
        # Not HEAD itself: git replaces that file, which would end the watch on it.
        names = ("refs/heads", "reftable", "logs/HEAD")
        return [one.git_folder / name for one in self._repositories() for name in names]

    def units(self) -> Iterator[Unit | Problem]:
        if not git_program():
            if self._configured:
                raise AggregatorError("git was not found.", "Install it, or put it on the PATH.")
            return
        for folder in self._configured:
            if not (folder.is_absolute() and Repository.around(folder, self.machine.homes)):
                yield Problem(
                    f"{folder} is not a git repository. Under [sources.git], give the full path"
                    " of one, or start it with ~."
                )
        for repository in self._repositories():
            yield from self._units_of(repository)

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        if not (repository := Repository.around(Path(unit.id), self.machine.homes)):
            return
        is_own = repository.has_own_commit(self.settings.max_commits)
        reach = f"{self._reach(repository)} {is_own}"
        known = cursor["tips"] if cursor and cursor["reach"] == reach else []
        tips, me = repository.tips(), repository.own_email().lower()
        # The main branches go first, so that what others share with them is said to be theirs.
        trunks = [tip for tip, branch in tips.items() if branch in TRUNKS]
        for wanted, seen in ((trunks, known), (sorted(tips.keys() - trunks), known + trunks)):
            for commit in repository.commits(wanted, seen, self.settings.max_commits):
                if record := self._record(commit, repository, tips.get(commit.tip), me, is_own):
                    yield record
        yield Cursor({"reach": reach, "tips": sorted(tips)})

    @cached_property
    def _configured(self) -> list[Path]:
        home = self.machine.homes[0] if self.machine.homes else "~"
        given = self.settings.repos
        return [Path(f"{home}{path[1:]}" if path.startswith("~") else path) for path in given]

    def _repositories(self) -> list[Repository]:
        """One for all the worktrees of each."""
        folders = filter(Path.is_absolute, [*self._configured, *self.machine.projects])
        found = filter(None, (Repository.around(one, self.machine.homes) for one in folders))
        return list(
            {
                os.path.realpath(one.project): one
                for one in found
                if not self._exclusions.cover(str(one.project), repository=one.identity)
            }.values()
        )

    def _units_of(self, repository: Repository) -> Iterator[Unit | Problem]:
        folder = repository.git_folder
        files = [folder / name for name in ("HEAD", "packed-refs", "reftable/tables.list")]
        if not os.path.isfile(heads := folder / "refs/heads"):  # as it is beside a reftable
            branches = list(walk_files(heads))
            files += [path for path in branches if isinstance(path, Path)]
            yield from (problem for problem in branches if isinstance(problem, Problem))
        files += sorted(folder.glob("worktrees/*/HEAD"))
        found = list(filter(None, map(file_unit, files)))
        marks = repr([self._reach(repository), [(one.id, one.fingerprint) for one in found]])
        modified = max((one.modified for one in found), default=datetime.fromtimestamp(0, UTC))
        yield Unit(str(repository.project), sha256(marks.encode()).hexdigest(), modified)

    def _reach(self, repository: Repository) -> str:
        """Changes when commits that were read or passed over might now be read differently."""
        files = (repository.git_folder / "shallow", repository.project / ".mailmap")
        marks = [unit and unit.fingerprint for unit in map(file_unit, files)]
        return f"{self.settings.max_commits} {repository.names} {marks}"

    def _record(
        self, commit: Commit, repository: Repository, branch: str | None, me: str, is_own: bool
    ) -> Record | None:
        """`is_own` says that the user has committed to the repository, and not merely cloned it."""
        project = str(repository.project)
        files = [file for file in commit.files if not self._exclusions.cover(f"{project}/{file}")]
        if commit.files and not files:
            return None
        mine = ("@me",) if me and commit.email.lower() == me else ()
        return Record(
            id=commit.hash,
            subject=commit.subject,
            body=commit._replace(files=files[:_MAX_FILES]).as_text(),
            created_at=commit.authored,
            updated_at=commit.committed,
            project=project,
            branch=branch,
            third_party=not (is_own or mine),
            keys={"author": commit.author, "repo": repository.names[0]},
            hidden_keys={
                "author": (commit.email, *commit.signed_as, *mine),
                "repo": repository.names[1:],
            },
        )
