"""The parts of GitHub's replies that are used."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Self

import msgspec
from msgspec import Struct

REPOSITORY = re.compile(r"\w[\w.-]*/(?!\.\.?$)[\w.-]+", re.ASCII)

UNREADABLE = "unreadable"
"""The verdict of checks that the token may not read. They may have failed."""

_FAILURES = ("failure", "timed_out", "cancelled", "action_required", "startup_failure")


class User(Struct):
    login: str


class Author(Struct):
    login: str | None = None


class Label(Struct):
    name: str | None = None


class Repository(Struct):
    full_name: str = ""


class Commit(Struct):
    sha: str = ""


class Branch(Commit):
    ref: str | None = None
    repo: Repository | None = None


class Merge(Struct):
    merged_at: str | None = None


class Issue(Struct):
    """An issue or a pull request, as a search finds it or as the pull request's detail has it."""

    number: int
    updated_at: datetime
    title: str | None = None
    node_id: str | None = None
    html_url: str | None = None
    repository_url: str = ""
    state: str = "open"
    body: str | None = None
    user: Author | None = None
    labels: list[Label | str] | None = None
    created_at: datetime | None = None
    comments: int | None = None
    draft: bool | None = None
    pull_request: Merge | None = None
    base: Branch | None = None

    def __post_init__(self) -> None:
        if not REPOSITORY.fullmatch(self.repository):
            raise ValueError("it names no repository")

    @property
    def repository(self) -> str:
        if self.repository_url:
            return "/".join(self.repository_url.split("/")[-2:])
        named = self.base and self.base.repo and self.base.repo.full_name
        return named or "/".join((self.html_url or "").split("/")[-4:-2])

    @property
    def name(self) -> str:
        return f"{self.repository}#{self.number}"

    @property
    def identity(self) -> str:
        return f"{self.node_id or self.repository}#{self.number}"

    @property
    def checksum(self) -> str:
        return f"{zlib.crc32(self.identity.encode()):x}"

    @property
    def updated(self) -> int:
        return int(self.updated_at.timestamp())

    @property
    def version(self) -> str:
        """Tells apart two changes in one second, and a rename, which moves no time."""
        return f"{self.number} {zlib.crc32(msgspec.json.encode(self)):x}"


class Pull(Struct):
    """What a pull request's detail adds."""

    state: str | None = None
    draft: bool | None = None
    merged: bool | None = None
    merge_commit_sha: str | None = None
    mergeable: bool | None = None
    head: Branch | None = None
    commits: int | None = None
    review_comments: int | None = None


class Comment(Struct):
    """A comment on the whole or on a line, or a review."""

    body: str | None = None
    user: Author | None = None
    created_at: str | None = None
    submitted_at: str | None = None
    state: str | None = None
    path: str | None = None
    line: int | None = None


class Found(Struct):
    items: list[msgspec.Raw]
    """Decoded one by one, so that an odd item costs only itself."""
    total_count: int = 0
    incomplete_results: bool = False


class Reference(Struct):
    id: int | None = None


class CheckRun(Struct):
    id: int = 0
    name: str | None = None
    app: Reference | None = None
    check_suite: Reference | None = None
    status: str = "completed"
    conclusion: str | None = None
    started_at: str | None = None

    def is_repeated_by(self, other: "CheckRun") -> bool:
        """Two workflows may each have a job of one name, so a failure yields only in its suite."""
        if not self.name or (self.name, self.app) != (other.name, other.app):
            return False
        is_later = (other.id, other.started_at or "") > (self.id, self.started_at or "")
        is_void = self.conclusion in ("cancelled", "stale")
        has_run = other.conclusion != "skipped"
        return is_later and has_run and (is_void or self.check_suite == other.check_suite)

    @property
    def verdict(self) -> str:
        if self.status != "completed" or self.conclusion in (None, "stale"):
            return "pending"
        return "fail" if self.conclusion in _FAILURES else "pass"


class CheckRuns(Struct):
    check_runs: list[CheckRun] = []

    @classmethod
    def verdict_of(cls, pages: Sequence[Self]) -> str | None:
        """GitHub also lists a run that was repeated, if the new one is in another suite."""
        by_name: dict[str | None, list[CheckRun]] = defaultdict(list)
        for page in pages:
            for run in page.check_runs:
                by_name[run.name].append(run)
        standing = (
            run
            for runs in by_name.values()
            for run in runs
            if not any(map(run.is_repeated_by, runs))
        )
        return worst(*(run.verdict for run in standing))


class CombinedStatus(Struct):
    state: str = "pending"
    total_count: int = 0

    @classmethod
    def verdict_of(cls, pages: Sequence[Self]) -> str | None:
        return worst(*(page.verdict for page in pages))

    @property
    def verdict(self) -> str | None:
        if self.state == "pending":  # which it also is when there are no statuses
            return "pending" if self.total_count else None
        return "pass" if self.state == "success" else "fail"


class Quota(Struct):
    remaining: int = 0


class Quotas(Struct):
    resources: dict[str, Quota] = {}


def worst(*verdicts: str | None) -> str | None:
    return next((one for one in ("fail", "pending", UNREADABLE, "pass") if one in verdicts), None)
