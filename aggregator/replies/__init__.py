"""What `Memory` answers with: plain data, as JSON holds it. Times are ISO 8601 with a zone.

Stored text in these is bare. `for_agent` gives the form in which it leaves for an agent.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NotRequired, TypedDict, cast, overload

from aggregator.replies.embedding import EmbeddingState
from aggregator.replies.keeping import HiddenCounts
from aggregator.replies.reading import guarded
from aggregator.text.external import label, wrap

Fields = Literal["summary", "full"]
Mode = Literal["sessions", "observations", "records"]


class SearchRow(TypedDict, total=False):
    """A card, an observation or a record. Empty fields are left out; an adapter may add some."""

    stable_id: str
    kind: Literal["session", "subagent", "observation", "record"]
    source: str
    match: Literal["near"]
    subject: str
    content: str
    truncated: bool
    tags: list[str]
    updated_at: str
    url: str
    state: str
    first_ts: str
    project: str
    branch: str
    parent_session_id: str
    agent_type: str
    forked_from: str
    author: str
    third_party: Literal[True]
    """It came with a repository: someone else wrote it, whatever name it gives."""
    owner: str
    """On a team, the member whose it is."""
    host: str
    matching_observations: int
    hit_session_id: str
    session_id: str
    idx: int
    type: str
    ts: str
    tool_name: str
    is_error: bool
    model: str
    abandoned: bool
    """It, or a card's best hit, is on a branch that was rewound."""
    values_left_out: int
    """How many of a record's tags and keys' values are not shown."""
    commits: list[str]
    more_commits: bool
    pull_requests: list[str]
    session: str
    pull_request: str


class SearchReply(TypedDict):
    ok: Literal[True]
    mode: Mode
    total: int
    records: list[SearchRow]
    notice: NotRequired[str]
    next_page_token: NotRequired[str]


class KeyHelp(TypedDict):
    key: str
    applies_to: str
    meaning: str
    example: NotRequired[str]
    values: NotRequired[list[str]]


class SourceSummary(TypedDict):
    name: str
    shape: str | None
    """None for an adapter that could not be loaded."""
    count: int
    """Its top-level sessions, or its records."""
    newest: str | None
    last_synced: str | None
    filter_keys: list[str]
    problem: NotRequired[str]


class IndexState(TypedDict):
    state: Literal["ready", "indexing", "failing"]
    sessions: int
    subagents: int
    observations: int
    records: int
    files_done: int
    """Of `files`, the ones that the current catch-up has to read. Both are 0 when it is ready."""
    files: int
    bytes_done: int
    bytes: int
    team: NotRequired[str]
    """The address of the team's server, which may have more."""
    problem: NotRequired[str]


class Capabilities(TypedDict):
    ok: Literal[True]
    sources: list[SourceSummary]
    keys: list[KeyHelp]
    date_range: dict[str, str | None]
    tags: list[str]
    projects: list[str]
    owners: NotRequired[list[str]]
    """On a team: the caller, and then the members who share anything with them."""
    index: IndexState
    embedding: EmbeddingState


class Skipped(TypedDict):
    """A file in which something was skipped."""

    file: str
    count: int
    lines: list[int]
    """The first few."""
    reason: str


class Place(TypedDict):
    path: str
    exists: bool


class SourceStatus(SourceSummary):
    looked_in: list[Place]
    files: int
    skipped_count: int
    skipped: list[Skipped]


class Status(TypedDict):
    ok: Literal[True]
    data_folder: str
    config_file: str
    format: int
    sources: list[SourceStatus]
    index: IndexState
    embedding: EmbeddingState
    hidden: NotRequired[HiddenCounts]
    """What the rules hide, if anything is stored that they do."""


class IngestReport(Status):
    newly_skipped: int
    """What was skipped since the last `ingest` that reported it."""


class Imported(TypedDict):
    """What one source gained from an import."""

    source: str
    sessions: int
    observations: int
    records: int
    """New or changed."""
    skipped: list[Skipped]
    rules: NotRequired[list[str]]
    """Those of a backup that were added to config.toml."""
    hidden: NotRequired[HiddenCounts]
    """After a backup: what is now stored but hidden, its own hidden text included."""
    forgotten_there: NotRequired[list[str]]
    """The ids of what is kept here, though the backup's machine had forgotten it."""


_PASSAGE_CHARACTERS = 1_000
_wrap_recent = lru_cache(maxsize=64)(wrap)  # a row is wrapped to be measured, then to be sent


def row_for_agent(row: SearchRow) -> dict[str, Any]:
    """Stored text inside its wrapper, and each label made harmless."""
    return {
        name: _wrapped(cast(str, value), row["source"])
        if name in ("subject", "content")
        else labels(value)
        for name, value in row.items()
    }


def _wrapped(text: str, source: str) -> str:
    return (_wrap_recent if len(text) < _PASSAGE_CHARACTERS else wrap)(text, source)


@overload
def for_agent(reply: Mapping[str, object]) -> dict[str, Any]: ...
@overload
def for_agent(reply: object) -> Any: ...
def for_agent(reply: Any) -> Any:
    """Any reply of `Memory` as a model may see it: stored text wrapped, and the rest harmless."""
    match reply:
        case {"mode": _, "records": list(rows)}:
            return {**reply, "records": [row_for_agent(row) for row in rows]}
        case str():
            return wrap(reply, "history")
        case [str(), *_]:
            return guarded(reply, field="warnings")
    return guarded(reply, "history")


def labels(value: Any) -> Any:
    """The same data with every text in it made a harmless label."""
    if isinstance(value, str):
        return label(value)
    if isinstance(value, list):
        return [labels(item) for item in value]
    if isinstance(value, dict):
        return {name: labels(item) for name, item in value.items()}
    return value
