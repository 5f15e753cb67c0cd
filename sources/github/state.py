"""What one sync leaves for the next, in the cursor. It holds no token and nobody's words."""

from msgspec import Struct, field

Validators = dict[str, str]


class Pause(Struct):
    """A rate limit that is being waited out."""

    until: float = 0
    resource: str | None = None
    """Which primary limit is spent. None for a secondary one."""
    strikes: int = 0
    """Secondary limits in a row. Each doubles the wait."""


class Search(Struct):
    mark: int = 0
    """Everything updated up to this second has been read."""
    recent: dict[str, int] = {}
    """The versions already read that the next search will find again, with their times."""
    seen: dict[str, int] = {}
    """By a checksum of each item that it has ever found, the time of the change that was read."""
    surplus: int = 0
    """By how much its total last exceeded those. A rise means older items have come into sight."""
    listed_at: float = 0
    """When it last went through all of time."""


class Verdict(Struct):
    """What one of the two systems of checks last said."""

    value: str | None = None
    validators: Validators = {}


class OpenPull(Struct):
    """Enough to tell cheaply whether a pull request has changed."""

    repository: str
    number: int
    updated: int = 0
    """A search from this second on finds it."""
    version: str = ""
    validators: Validators = {}
    head: str = ""
    mergeable: str | None = None
    runs: Verdict = field(default_factory=Verdict)
    statuses: Verdict = field(default_factory=Verdict)
    until: float | None = None
    """For one that was closed before its checks had finished: when to stop waiting for them."""

    @property
    def path(self) -> str:
        return f"/repos/{self.repository}/pulls/{self.number}"


class State(Struct):
    login: str = ""
    login_validators: Validators = {}
    pause: Pause = field(default_factory=Pause)
    searches: dict[str, Search] = {}
    """By query."""
    open_pulls: dict[str, OpenPull] = {}
    """By identity."""
    repositories: set[str] = set()
    """Every name that a record has been stored under."""
    has_synced: bool = False
    newcomers: list[str] = []
    """Names first seen since then. Each may be a known repository renamed, so all of it is read."""
    renamed: dict[str, str] = {}
    """The present names of listed repositories."""
