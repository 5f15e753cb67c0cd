"""What reading a session, a file's history or a period gives."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from aggregator.text.external import escape, label, wrap
from aggregator.text.prose import counted

Lens = Literal["diffs", "commands", "errors", "prompts", "conversation"]

THIRD_PARTY = "someone else's"
WORK_HEADINGS = {"commits": "Commits", "pull_requests": "Pull requests", "tasks": "Finished tasks"}
_STORED_TEXT = frozenset(
    """about ask command details diff error examples name open_todos passages plan prompt reason
    reply rows snippet subject summary text title""".split()
)
_SENTENCES = frozenset("notice notices warnings problem detail remedy meaning".split())
"""Our own words, which may quote stored text and are too long for a label."""


class Tokens(TypedDict):
    """Counted once for each model response. The five do not overlap."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int


class SessionHeader(TypedDict):
    """What is known of a session without reading it."""

    id: str
    source: str
    title: str | None
    """The user's, else the program's."""
    name: str
    """The title, else the first prompt."""
    project: str | None
    branch: str | None
    model: str | None
    author: str | None
    """The name that a teammate's shared session gives, which is only a claim."""
    third_party: bool
    """It came with a repository: someone else wrote it, whatever name it gives."""
    owner: str | None
    """The member who shared it. None if it is on this machine."""
    source_label: str
    """What its adapter calls its source: `Codex`."""
    tags: list[str]
    topics: list[str]
    started_at: str
    ended_at: str
    minutes: int
    observations: int
    messages: int
    """Prompts and replies."""
    parent_id: str | None
    agent_type: str | None
    forked_from: str | None


class SessionInfo(SessionHeader):
    """The figures are its own: a subagent has its own, and so has a fork's origin."""

    tokens: Tokens | None
    """None where the program logs none."""
    cost_usd: float | None
    """An estimate from list prices. None if a model is unknown."""
    files_changed: list[str]


class SessionList(TypedDict):
    total: int
    sessions: list[SessionInfo]


class Todo(TypedDict):
    """An item of the agent's to-do list."""

    text: str
    status: str
    """As the agent gave it, such as `pending`, `in_progress` or `completed`."""


class TurnChange(TypedDict):
    """A file that the call at `idx` changed."""

    idx: int
    path: str
    action: Literal["write", "edit", "delete", "rename"]
    old_path: str | None


class Run(TypedDict):
    """A shell command and its outcome, which is None if it is not known."""

    idx: int
    command: str
    is_error: bool | None


class Report(TypedDict):
    """The last words of the subagent that the call at `idx` started."""

    idx: int
    subagent_id: str
    text: str


class TurnCommit(TypedDict):
    """A commit, as the command that made it printed it."""

    hash: str
    subject: str


class Turn(TypedDict):
    """A person's prompt or slash command, and what followed it."""

    idx: int
    ts: str
    prompt: str
    reads: int
    edits: int
    """Calls that changed a file. One that failed counts under `errors` only."""
    commands: int
    tasks: int
    """Subagents started."""
    errors: int
    files_changed: list[str]
    reply: str | None
    """The agent's last words. None if it was still at work, or was interrupted."""
    plan: str | None
    todos: list[Todo]
    """The list as this turn left it, if it changed it."""
    changes: list[TurnChange]
    runs: list[Run]
    reports: list[Report]
    commits: list[TurnCommit]


class Outline(TypedDict):
    session: SessionInfo
    subagents: list[SessionHeader]
    turns: list[Turn]


class FileDiff(TypedDict):
    """What a call does to one file."""

    path: str
    action: Literal["write", "edit", "delete", "rename"]
    old_path: str | None
    """The path that a renamed file had."""
    diff: str
    """Its own lines, marked `+`, `-` or with a space. Empty if the transcript has none."""


class Message(TypedDict):
    """One observation."""

    idx: int
    type: str
    ts: str
    text: str
    length: int
    """Of the whole text, which `text` may be the start of."""
    model: str | None
    tool: str | None
    command: str | None
    files: list[dict[str, str]]
    """Each with its `path` and its `action`: read, write, edit, delete or rename."""
    edits: list[FileDiff]
    """What a call asked for. It is known to have been applied only if `is_error` is False."""
    is_error: bool | None
    subagent_id: str | None
    abandoned: bool


class Messages(TypedDict):
    session: SessionHeader
    total: int
    """In the whole session, under the lens."""
    remaining: int
    """After these; or before them, if they were read from the end."""
    messages: list[Message]


class Speech(TypedDict):
    idx: int
    type: str
    """`user`, `assistant` or `summary`; a subagent's task is `system`."""
    ts: str
    text: str
    tools: list[str]
    """Those called after it, before the next."""


class Conversation(TypedDict):
    session: SessionInfo
    messages: list[Speech]


class ContextPoint(TypedDict):
    idx: int
    ts: str
    tokens: int


class Compaction(TypedDict):
    idx: int
    ts: str
    tokens_before: int | None


class Context(TypedDict):
    """How full the model's context was. None where the program logs no such figure."""

    session: SessionHeader
    curve: list[ContextPoint] | None
    """For each response, the tokens that it was sent: its input, cached or not."""
    compactions: list[Compaction]


class Change(FileDiff):
    """A call that succeeded in changing a file."""

    ts: str
    idx: int
    session: SessionHeader
    prompt: str | None
    reason: str | None
    """What the agent said last before it, in the same turn."""
    abandoned: bool


class FileHistory(TypedDict):
    paths: dict[str, int]
    """The files of these changes, each with its number of changes in all."""
    total_paths: int
    total: int
    changes: list[Change]


class ChangedPaths(TypedDict):
    total: int
    paths: list[str]
    changes: dict[str, int]
    """The number for each of those paths."""


class RecordHeader(TypedDict):
    id: str
    source: str
    subject: str
    created_at: str
    updated_at: str
    tags: list[str]
    topics: list[str]
    state: str | None
    url: str | None
    keys: dict[str, list[str]]
    third_party: bool
    owner: str | None


class Records(TypedDict):
    total: int
    records: list[RecordHeader]
    """The latest first, and at most 200."""


class Span(TypedDict):
    start: str
    end: str
    """Not in the period."""


class Quote(TypedDict):
    """Stored text, or its start, with its place in the session."""

    idx: int
    text: str


class Gist(TypedDict):
    """A session's ask, its outcome, and what it left open."""

    session: SessionHeader
    ask: str
    last_reply: Quote | None
    is_final: bool
    """That reply ended its turn. Else the agent was stopped, or is still at work."""
    unanswered: Quote | None
    """An ask after that reply."""
    todos: Quote | None
    """Those that are still open, a line each."""
    failing: Quote | None
    """A command that failed, and was not seen to pass afterwards."""


class PeriodSummary(Span):
    first_day: str
    last_day: str
    messages: int
    files_changed: int
    sessions: list[SessionHeader]
    """The top-level sessions in which anything was said then, the latest first."""
    gists: list[Gist]
    """Those sessions, as they stood at the period's end. A machine's own have none."""
    projects: dict[str, int]
    """Each with its number of sessions, the busiest first."""
    title_words: list[str]
    topics: dict[str, int]
    records: dict[str, list[RecordHeader]]
    """By source, those made or changed then, the latest first, and at most 200."""
    record_counts: dict[str, int]
    work: dict[str, Records]
    """Of the records, the `commits`, `pull_requests` and finished `tasks`, where there are any."""


class Step(TypedDict):
    session_id: str
    idx: int
    kind: Literal["edit", "command", "said"]
    text: str
    """The diff, the command, or the agent's words."""
    files: list[str]
    is_error: bool | None


class Fix(TypedDict):
    """An earlier failure, and what led from it to a run that passed without it."""

    session: SessionHeader
    idx: int
    ts: str
    tool: str | None
    command: str | None
    error: str
    pasted: bool
    """The error is from a prompt, so there is no tool or command."""
    attempts: int
    """How many times it failed on the way."""
    fixed: bool
    """An equivalent or wider run passed afterwards."""
    confident: bool
    """The very same error, then a change, and the next rerun in that session passed."""
    fixed_in: SessionHeader | None
    """The session of the success."""
    conclusion: Step | None
    """The agent's words that best explain the error."""
    steps: list[Step]
    """The changes that mattered. If it was fixed, the last one that is a command is the success."""
    steps_left_out: int


class Found(TypedDict):
    """A session or a record, as a search in plain text ranks it."""

    score: float | None
    """From 0 to 1, within this one search. None without text."""
    is_near: bool
    passages: list[str]
    abandoned_passages: list[int]
    """The indexes in `passages` of those from a branch that was rewound."""
    session: SessionInfo | None
    record: RecordHeader | None


class Findings(TypedDict):
    total: int
    found: list[Found]
    notices: list[str]
    warnings: list[str]
    """Why search by meaning was of less use than it might have been."""


class Hit(TypedDict):
    session: SessionHeader
    idx: int
    type: str
    tool: str | None
    ts: str
    snippet: str
    is_near: bool
    abandoned: bool


class Hits(TypedDict):
    """Matching observations, with sums over every session that has one."""

    total: int
    sessions: int
    tokens: int
    cost_usd: float | None
    unpriced_sessions: int
    hits: list[Hit]
    notices: list[str]


class Coverage(TypedDict):
    """How much of a source of sessions is indexed."""

    source: str
    files: int
    """On disk now. The archive also keeps sessions whose files are gone."""
    sessions: int
    exchanges: int
    """A prompt with what followed it."""


def whose(header: SessionHeader | RecordHeader) -> str:
    """What follows the title of what a member shared, or of what came with a repository."""
    if header["third_party"]:
        return f" ({THIRD_PARTY})"
    return f" ({label(owner)}'s)" if (owner := header["owner"]) else ""


def verdict(fix: Fix) -> str:
    failures = counted(fix["attempts"], "failure")
    if fix["fixed"]:
        return f"Fixed after {failures}"
    if fix["pasted"] and (fix["conclusion"] or fix["steps"]):
        return "No fix seen: the agent answered, but no run confirms it"
    return f"No fix seen after {failures}"


def proof(fix: Fix) -> Step | None:
    """The run that passed. Any other may have failed behind a pipe."""
    commands = [step for step in fix["steps"] if step["kind"] == "command"]
    return commands[-1] if fix["fixed"] and commands else None


def guarded(data: Any, source: str = "", field: str = "") -> Any:
    """Data as an agent may see it. The name of a text's field says how it is made harmless."""
    if isinstance(data, list | tuple):
        return [guarded(item, source, field) for item in data]
    if isinstance(data, Mapping):
        owner = data["session"] if isinstance(data.get("session"), Mapping) else data
        source = owner["source"] if isinstance(owner.get("source"), str) else source
        # What is counted, such as a source or a project, has a label for its name.
        plain = "name" if "count" in data else None
        return {
            label(name): guarded(value, source, "" if name == plain else name)
            for name, value in data.items()
        }
    if not isinstance(data, str):
        return data
    if field in _STORED_TEXT:
        return wrap(data, source)
    return escape(data) if field in _SENTENCES else label(data)
