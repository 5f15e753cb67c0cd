"""What briefings, usual commands, instructions, usage and a file's earlier text give."""

from typing import Literal, TypedDict

from aggregator.replies.reading import Gist, Quote, SessionHeader, Tokens

UsageGrouping = Literal["project", "model", "source", "day", "owner"]


class UsualCommand(TypedDict):
    """A command that has worked, without its `cd`, pipes and one-off arguments."""

    command: str
    sessions: int
    """Those in which it succeeded."""
    source: str
    id: str
    """Of its last run, as `SESSION:IDX`."""
    ts: str
    last_failed: bool


class UsualCommands(TypedDict):
    project: str
    commands: list[UsualCommand]
    """By how many sessions used them, and how lately."""


class SessionBriefing(Gist):
    """Where a session stands."""

    asks: list[Quote]
    """All of them in order, but those that only let the work go on, such as "OK"."""
    last_final_reply: Quote | None
    """Of the last turn that has one."""
    last_plan: Quote | None
    branches: list[str]
    """All that it worked on, the newest first."""
    files_changed: list[str]
    """By their paths in the project, the last changed first."""
    commits: list[str]
    """Their hashes, the latest first."""
    pull_requests: list[str]


class ProjectBriefing(TypedDict):
    """Where a project stands, by the person's own sessions in it."""

    project: str
    total: int
    sessions: list[Gist]
    """The latest few, without the calling one."""
    commands: list[UsualCommand]


class Saying(TypedDict):
    """A sentence of the person's, or a note."""

    text: str
    source: str
    id: str
    """`SESSION:IDX`, or the note's."""
    ts: str


class Instruction(Saying):
    """A sentence that gives a rule or a correction, or a note tagged `rule`."""

    is_note: bool
    earlier: list[Saying]
    """Those that said much the same, the latest first."""


class Instructions(TypedDict):
    project: str
    instructions: list[Instruction]
    """Repeated ones first, then notes, then the firmest and latest."""


class Spent(TypedDict):
    """What one project, model, source, day or owner used."""

    key: str
    sessions: int
    """Top-level ones. A subagent counts with its parent."""
    tokens: Tokens
    total_tokens: int
    cost_usd: float | None
    """An estimate from list prices, of the tokens that have one. None if none has."""
    unpriced_tokens: int


class UsageReport(TypedDict):
    first_day: str | None
    last_day: str | None
    """Both are None for all of history."""
    by: UsageGrouping
    total: Spent
    groups: list[Spent]
    """The costliest first, or the latest day first."""


class FileVersion(TypedDict):
    """A file as it was at one point of a session."""

    path: str
    session: SessionHeader
    text: str
    evidence: list[str]
    """The ids of the write or read that it starts from, and of the edits since."""
    notices: list[str]


class Pointer(TypedDict):
    """A passage of an earlier session that very likely bears on a prompt."""

    session: SessionHeader
    idx: int
    ts: str
    text: str
