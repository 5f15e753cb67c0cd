"""What the `team` commands answer with."""

from typing import Literal, NotRequired, TypedDict


class ShareInfo(TypedDict):
    """One project, source or note that is shared, or is about to be."""

    kind: Literal["project", "source", "note"]
    name: str
    """A project's remote, or without one its path."""
    owner: str
    host: str
    readers: list[str] | None
    """None for every member, and empty for its owner alone."""
    extras: list[str]
    """Of `thinking`, `tool-output` and `originals`, those that leave too."""


class Leaving(ShareInfo):
    """A share of this machine's, with what it covers now."""

    folders: list[str]
    sessions: int
    subagents: int
    records: int
    """A project's are its commits."""
    kept_back: int
    """Its sessions that stay, being private."""
    elsewhere: NotRequired[list[ShareInfo]]
    """The same, as the person's other machines share it. Each keeps its own readers."""


class Outgoing(Leaving):
    is_up_to_date: bool


class TeamStatus(TypedDict):
    ok: Literal[True]
    url: str
    member: str
    host: str
    members: list[str]
    shares: list[Outgoing]
    """From this machine."""
    readable: list[ShareInfo]
    """From the person's other machines, and from other members."""
    problem: NotRequired[str]


def audience(share: ShareInfo) -> str:
    readers = share["readers"]
    if readers is None:
        return "every member, present and future"
    return ", ".join(readers) or f"only {share['owner']}"
