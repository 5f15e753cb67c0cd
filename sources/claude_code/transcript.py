"""Reading one transcript from a cursor.

The cursor holds what the common case needs. For the rare ones (a fork, a rewind, an old-style
subagent) the file is looked through a second time, at most once in a read.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from aggregator.adapter import (
    Abandoned,
    Cursor,
    Item,
    JsonLines,
    LinePosition,
    Observation,
    Problem,
    Session,
    Unit,
)
from aggregator.adapter.values import as_fields, as_text

from .._shared.files import side_file
from . import layout, speech, subagents
from .events import Events, EventsState
from .forks import Inheritance, find_inheritance, sessions_named
from .known import unknown_types
from .lines import RECORD_TYPES, Line, records
from .rewinds import find_rewinds
from .titles import TITLE_TYPES, LeafTitles
from .usage import compaction_usage, warmup_usage

_CURSOR_BYTES = 2 * 1024 * 1024
_RECENT_RECORDS = 16
_SETTLED = timedelta(minutes=10)
_BOOKKEEPING_TYPES = TITLE_TYPES | {"file-history-snapshot", "file-history-delta"}
_PROBES = ("usage", "status", "cost")
_UNRECOGNISED = "Nothing in this file is a Claude Code record. If it is no transcript, move it."


class State(msgspec.Struct, omit_defaults=True):
    """The cursor of a transcript: what reading must remember of the lines so far."""

    position: LinePosition = LinePosition()
    events: EventsState = msgspec.field(default_factory=EventsState)
    records: int = 0
    recognised: bool = False
    session_id: str = ""
    cwd: str | None = None
    past_copies: bool = False
    has_ai_title: bool = False
    is_warmup: dict[str, bool] = {}
    """For each subagent that has begun."""
    recent: list[str] = []
    """The uuids of the current turn's latest records."""
    left_turn: bool = False
    """Whether a record of the current turn follows none of those."""
    last_key: str = ""
    has_begun: bool = False
    """Whether anything has been asked or answered."""
    is_probe: bool = False


def read_transcript(unit: Unit, cursor: Any) -> Iterator[Item]:
    if subagents.is_warmup_reply(unit.path):
        yield Cursor(None)
        yield from warmup_usage(unit.path, next(records(unit.path)), 0)
        return
    state = msgspec.convert(cursor or {}, State)
    with JsonLines(unit.path, Line, state.position if cursor else None) as lines:
        if not lines.resumed:
            state = State()
            yield Cursor(None)
        transcript = _Transcript(unit.path, state)
        unknown = False
        for line in lines:
            if isinstance(line, Line):
                yield from unknown_types(line)
            if isinstance(line, Problem):
                yield line
            elif line.type in RECORD_TYPES:
                state.recognised = True
                yield from transcript.record(line)
            elif line.type in _BOOKKEEPING_TYPES or (line.type and line.session_id):
                state.recognised = True
                transcript.note_title(line)
            else:
                unknown = True
            if isinstance(line, Line):
                yield from state.events.background.outcomes(line)
            if lines.position.offset - state.position.offset >= _CURSOR_BYTES:
                yield from transcript.checkpoint(lines.position)
        if unknown and not state.recognised:
            yield Problem(_UNRECOGNISED)
        yield from transcript.finish(settled=datetime.now(UTC) - unit.modified > _SETTLED)
        yield from transcript.checkpoint(lines.position)


class _Transcript:
    """Decides which session each record belongs to, and whether it is a copy or a rewind."""

    def __init__(self, path: Path, state: State) -> None:
        self._path = path
        self._state = state
        self._name = layout.stem(path)
        self._agent = subagents.describe_agent(path) if layout.agent_of(path) else None
        self._events = Events(path, state.events)
        self._leaf_titles = LeafTitles(path)
        self._began_past_copies = state.past_copies
        self._announced: dict[str, tuple[Any, Any]] = {}
        self._titles: dict[tuple[str, str], Session] = {}

    @cached_property
    def _inheritance(self) -> Inheritance:
        return Inheritance() if self._agent else find_inheritance(self._path)

    @cached_property
    def _rewinds(self) -> dict[int, str]:
        return find_rewinds(self._path, self._inheritance.copies)

    def record(self, line: Line) -> Iterator[Item]:
        state = self._state
        number = state.records
        state.records += 1
        in_subagent = bool(self._agent or line.is_sidechain)
        rewound = not in_subagent and self._may_rewind(line)
        if self._is_copy(line):
            return
        session = self._session_of(line, number)
        if in_subagent and self._is_warmup(session.id, line):
            yield from warmup_usage(self._path, line, number)
            return
        state.cwd = as_text(line.cwd) or state.cwd
        yield from self._announce(session, line)
        if not (state.has_begun or in_subagent):
            yield from self._note_purpose(session.id, line)
            if state.is_probe:
                return
        if rewound and (first_key := self._rewinds.get(number)):
            yield Abandoned(session.id, first_key, state.last_key)
        for item in self._events.of(line, session.id, line.key(number), state.cwd, in_subagent):
            if not in_subagent and isinstance(item, Observation) and not item.is_copy:
                state.last_key = item.key
            yield item

    def _note_purpose(self, session_id: str, line: Line) -> Iterator[Session]:
        """Menu-bar apps start a session every few minutes, only to read the usage limits."""
        state, parts = self._state, speech.elements(line)
        command = parts.get("command-name", "").removeprefix("/")
        if command in _PROBES and not (state.last_key or state.is_probe):
            state.is_probe = True
            yield Session(session_id, is_automated=True)
        elif line.type == "assistant" or (
            command not in (*_PROBES, "exit") and speech.opens_turn(line)
        ):
            if state.is_probe:
                yield Session(session_id, is_automated=False)
            state.has_begun, state.is_probe = True, False
        elif speech.is_observer(line):
            state.has_begun = True
            yield Session(session_id, is_automated=True)

    def _is_copy(self, line: Line) -> bool:
        if self._state.past_copies:
            return False
        copies = self._inheritance.copies
        if copies and line.identity in copies:
            return True
        if line.type == "assistant" and not line.is_synthetic:
            self._state.past_copies = not sessions_named(line, self._name)
        return False

    def _session_of(self, line: Line, number: int) -> Session:
        """A record belongs to the session whose id it bears, whatever file it is in."""
        state = self._state
        if self._agent:
            state.session_id = state.session_id or as_text(line.agent_id) or self._agent.id
            if state.session_id in self._announced:
                return Session(state.session_id)
            parent_id = self._agent.parent_id or subagents.spawning_session(self._path, line)
            return replace(self._agent, id=state.session_id, parent_id=parent_id)
        if line.is_sidechain and (agent := self._events.delegations.agent_of_record.get(number)):
            return agent
        state.session_id = line.session_id or state.session_id or self._name
        return Session(state.session_id)

    def _announce(self, session: Session, line: Line) -> Iterator[Session]:
        location = line.cwd, line.git_branch
        if self._announced.get(session.id) != location:
            self._announced[session.id] = location
            branch = as_text(line.git_branch)
            yield replace(
                session,
                cwd=as_text(line.cwd) or None,
                branch=None if branch in ("", "HEAD") else branch,
            )

    def _is_warmup(self, agent_id: str, line: Line) -> bool:
        known = self._state.is_warmup
        if line.prompt_source == "typed":
            known[agent_id] = False
        elif agent_id not in known and line.type in ("user", "assistant"):
            known[agent_id] = subagents.is_warmup(line)
        return known.get(agent_id, False)

    def _may_rewind(self, line: Line) -> bool:
        """Whether this record opens a turn that may not follow the one before it."""
        state = self._state
        if not line.uuid:
            return False
        if state.recent and line.parent_uuid not in state.recent and not line.is_boundary:
            state.left_turn = True
        if not speech.opens_turn(line):
            state.recent = [*state.recent[1 - _RECENT_RECORDS :], line.uuid]
            return False
        left, state.left_turn, state.recent = state.left_turn, False, [line.uuid]
        return left

    def note_title(self, line: Line) -> None:
        """Titles repeat, and come before the session's folder is known, so they wait."""
        if self._agent or line.type not in TITLE_TYPES:
            return
        session_id = line.session_id or self._state.session_id
        if title := as_text(line.custom_title):
            self._titles[session_id, "chosen"] = Session(session_id, title=title)
        elif as_text(line.summary) and as_text(line.leaf_uuid):
            for session in self._leaf_titles.attach(line, bool(self._inheritance.copies)):
                self._titles[session.id, "generated"] = session
        elif title := as_text(line.ai_title or line.summary or line.agent_name):
            if line.type != "agent-name" or not self._state.has_ai_title:
                self._titles[session_id, "generated"] = Session(session_id, generated_title=title)
            self._state.has_ai_title |= line.type != "agent-name"

    def finish(self, settled: bool) -> Iterator[Item]:
        """What the companion files add, since they can change while the transcript does not."""
        session_id = self._state.session_id
        if settled:
            yield from self._events.unsummarised_compaction()
        if self._agent:
            if self._state.is_warmup.get(session_id) is False:
                yield replace(self._agent, id=session_id)
            return
        chosen = as_fields(side_file(layout.title_file(self._path))).get("customTitle")
        if session_id and as_text(chosen):
            self._titles[session_id, "chosen"] = Session(session_id, title=chosen)
        if session_id and (title := layout.desktop_title(self._path)):
            self._titles[session_id, "generated"] = Session(session_id, generated_title=title)
        if session_id and (usage := list(compaction_usage(session_id, self._path))):
            yield Session(session_id)
            yield from usage

    def checkpoint(self, position: LinePosition) -> Iterator[Item]:
        state = self._state
        for session in self._titles.values():
            yield replace(session, id=session.id or state.session_id or self._name)
        self._titles.clear()
        if not self._began_past_copies and self._inheritance.forked_from:
            yield Session(self._inheritance.session_id, forked_from=self._inheritance.forked_from)
        state.position = position
        yield Cursor(msgspec.to_builtins(state))
