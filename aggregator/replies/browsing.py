"""What a person browses by: the shape of a search, a stretch of a session, and days of work."""

from typing import TypedDict

from aggregator.replies.reading import Lens, Message


class Facet(TypedDict):
    name: str
    value: str
    """What to give its filter key."""
    count: int


class Bucket(TypedDict):
    """A stretch of a timeline. `from:` takes `first`, and `to:` takes `last`."""

    first: str
    last: str
    count: int


class Facets(TypedDict):
    """Of the exact matches. The commonest come first."""

    sources: list[Facet]
    projects: list[Facet]
    timeline: list[Bucket]
    """Matching observations and records, in equal stretches with no gaps."""


class Shown(Message):
    """An observation whose long text is cut to its start, or to the part that matches."""

    is_cut: bool


class Event(TypedDict):
    """An observation, which if it is a call comes with its results."""

    message: Shown
    results: list[Shown]


class Window(TypedDict):
    """A stretch of a session's events."""

    events: list[Event]
    before: int
    after: int
    """How many events lie on either side, under the lens."""
    earlier: int | None
    later: int | None
    """The `start` of the window on either side."""
    focus: int | None
    """The `idx` of the event that was asked for, or else of the first that matches."""
    hits: list[int]
    """The `idx` of every event that matches, under the lens."""
    marks: list[str]
    """The matching words, as these events write them."""
    checkout: str | None
    """The top of the clone or worktree that the session worked in."""
    lenses: dict[Lens, int]
    """How many events each shows."""


class Use(TypedDict):
    """What one day, project or model used."""

    name: str
    sessions: int
    """Top-level ones. A subagent counts with its parent."""
    messages: int
    tokens: int
    cost_usd: float | None
    """An estimate from list prices, of the tokens that have one. None if none has."""
    unpriced_tokens: int


class Activity(TypedDict):
    today: str
    calendar: dict[str, int]
    """The messages of each day that has any, whatever the period."""
    total: Use
    days: list[Use]
    projects: list[Use]
    models: list[Use]
