"""One type for a commit, whether it came from the index, from git or from a command's output."""

from typing import NamedTuple

from aggregator.adapter import Commit, Repository
from aggregator.store.rows import RecordRow, SessionRow
from aggregator.util.clock import Micros, to_micros
from aggregator.util.paths import last_name
from aggregator.util.projects import project_of

GIT = "git"
"""The origin that is given for a commit which no source has stored, and only the program knows."""


class KnownCommit(NamedTuple):
    """A commit, with the repository that it is in."""

    hash: str
    subject: str
    authored: Micros
    committed: Micros
    project: str
    identity: str | None
    """What the repository's clones share."""
    branch: str | None = None
    files: tuple[str, ...] = ()
    source: str = GIT
    stable_id: str = ""

    @classmethod
    def stored(cls, row: RecordRow) -> "KnownCommit":
        name, project = row.stable_id.removeprefix(f"{row.source}:"), row.project or ""
        times, where = (row.created_at, row.updated_at), (project, project_of(project).repository)
        files = tuple(Commit.files_in(row.text, name))
        return cls(name, row.subject, *times, *where, row.branch, files, row.source, row.stable_id)

    @classmethod
    def read(cls, commit: Commit, repository: Repository) -> "KnownCommit":
        times = to_micros(commit.authored), to_micros(commit.committed)
        where = str(repository.project), repository.identity
        return cls(commit.hash, commit.subject, *times, *where, None, tuple(commit.files))

    @property
    def id(self) -> str:
        return self.stable_id or f"{GIT}:{self.hash}"

    def is_near(self, session: SessionRow) -> bool:
        """Whether a session worked in this repository, on this machine or in its namesake."""
        return is_same_repository(session, self.project, self.identity)


def is_same_repository(session: SessionRow, project: str, identity: str | None) -> bool:
    if project in (session.project, session.main_checkout, session.repository):
        return True
    if session.repository and identity:
        return session.repository == identity
    # Of a folder that is gone, or on another machine, nothing but the name may be known.
    is_namesake = last_name(session.project or "").casefold() == last_name(project).casefold()
    return not session.repository and is_namesake
