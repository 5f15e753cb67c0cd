"""Reading one rollout, line by line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from aggregator.adapter import Item, LinePosition, Observation, Session, parse_time
from aggregator.adapter.values import as_fields, as_text

from .known import unknown_types
from .lines import Labels, Line, Payload, number, texts
from .messages import (
    Passage,
    agent_letter,
    answer_passages,
    input_passages,
    summary_text,
    typed_answers,
)
from .origins import Inheritance, session_of
from .recorder import Recorder, digest_of
from .relatives import imported_from
from .tokens import Tokens
from .tools import Tools

_ID_IN_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FOLDER = re.compile(r"<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)")
_IMPORTED_TURN = "external-import-"
_IMPORT_END = "<EXTERNAL SESSION IMPORTED>"
_KNOWN_LINES = {"session_meta", "response_item", "event_msg", "turn_context", "function_call"}


class Progress(Recorder):
    """The cursor: all that must be known to read on."""

    position: LinePosition = field(default_factory=LinePosition)
    inheritance: Inheritance = field(default_factory=Inheritance)
    tools: Tools = field(default_factory=Tools)
    tokens: Tokens = field(default_factory=Tokens)
    after_header: bool = False
    in_import: bool = False
    """Whether this turn was imported from another agent's transcript, which is there to be read."""
    thought: tuple[str, int] = ("", 0)
    """The last reasoning item's id and length. A migrated file repeats the item as it grows."""


class Rollout:
    """Turns the lines of one session's log into items."""

    def __init__(self, path: Path, progress: Progress, claude_folders: Sequence[Path] = ()) -> None:
        self._claude_folders = claude_folders
        self._path = path
        self._progress = progress

    def read(self, line: Line) -> Iterator[Item]:
        progress = self._progress
        record = line.payload if isinstance(line.payload, Payload) else line
        if record.type == "task_started":
            yield from self._begin_turn(as_text(record.turn_id))
        for item in self._items(line, record):
            if not isinstance(item, Observation):
                yield item
            elif progress.in_import or item.text == _IMPORT_END:
                progress.in_import &= item.text != _IMPORT_END
                yield replace(item, is_copy=True)
            else:
                yield item
                yield from _answers(item)

    def _begin_turn(self, turn_id: str) -> Iterator[Session]:
        progress = self._progress
        if not turn_id.startswith(_IMPORTED_TURN):
            progress.in_import = False
        elif not progress.in_import:
            origin = imported_from(self._path, progress.session_id, self._claude_folders)
            progress.in_import = origin is not None
            yield Session(progress.session_id, forked_from=origin)

    def _items(self, line: Line, record: Payload) -> Iterator[Item]:
        progress = self._progress
        time = parse_time(line.timestamp)
        progress.advance(time)
        yield from unknown_types(line, record)
        if not progress.session_id:
            yield from self._begin(line, record)
            if progress.after_header or not progress.session_id:
                return
        if progress.after_header:
            progress.after_header = False
            yield from self._unnamed_origin(line, record)
        if line.type == "turn_context":
            if as_text(record.cwd) not in ("", progress.cwd):
                progress.cwd = as_text(record.cwd)
                yield Session(progress.session_id, cwd=progress.cwd)
            progress.model = as_text(record.model) or progress.model
        progress.tokens.note_tier(record)
        if progress.inheritance.holds(progress.session_id, line, record, time):
            return
        if line.type == "token_usage_record":
            yield from progress.tokens.record(progress, record)
        elif line.type == "compacted":
            yield from self._compaction(record)
        elif line.type == "event_msg":
            item = record.item if record.type == "item_completed" else record
            if isinstance(item, Payload):
                yield from self._event(item)
        elif line.type == "response_item" or record is line:
            is_summary = isinstance(line.metadata, Labels) and line.metadata.compaction_output
            if not is_summary:
                yield from self._response_item(record)

    def _begin(self, line: Line, record: Payload) -> Iterator[Session]:
        """The session, from its header or, when that is lost, from the name of its file."""
        progress = self._progress
        is_header = line.type == "session_meta" or bool(
            line.type is None and line.id and line.timestamp
        )
        if not (is_header or as_text(line.type) in _KNOWN_LINES or (line.role and line.content)):
            return
        header = record if is_header else Payload(cwd=record.cwd)
        named = _ID_IN_NAME.search(self._path.name)
        fallback = named[0] if named else self._path.name.partition(".")[0]
        session = session_of(as_text(header.id) or fallback, header)
        progress.session_id, progress.cwd = session.id, session.cwd
        progress.model = as_text(header.model) or None
        progress.is_subagent = bool(session.parent_id or session.agent_type)
        progress.inheritance = Inheritance.of(header)
        progress.after_header = is_header
        yield session

    def _unnamed_origin(self, line: Line, record: Payload) -> Iterator[Session]:
        """The first forks did not name their origin, but its header follows their own."""
        progress, origin = self._progress, as_text(record.id)
        is_copy = line.type == "session_meta" and origin not in ("", progress.session_id)
        if is_copy and not (progress.inheritance.until_ordinal or progress.inheritance.burst):
            is_named = progress.inheritance.may_begin
            progress.inheritance = Inheritance(burst=progress.time)
            if not (progress.is_subagent or is_named):
                yield Session(progress.session_id, forked_from=origin)

    def _response_item(self, item: Payload) -> Iterator[Item]:
        """What the model was sent, or sent back."""
        progress = self._progress
        match item.type:
            case "message" | None if item.role == "assistant":
                yield from self._say(answer_passages(item), is_event=False)
            case "message" | None if item.role:
                yield from self._folder(item)
                yield from self._say(input_passages(item, is_event=False), is_event=False)
            case "reasoning":
                yield from self._think(texts(item.summary) + texts(item.content), is_event=False)
            case "agent_message":
                yield from progress.say("system", agent_letter(item), is_event=False)
            case _:
                yield from progress.tools.read(progress, item, is_event=False)

    def _event(self, event: Payload) -> Iterator[Item]:
        """What the person was shown."""
        progress = self._progress
        match event.type:
            case "token_count":
                yield from progress.tokens.count(progress, event)
            case "user_message" | "UserMessage":
                yield from self._say(input_passages(event, is_event=True), is_event=True)
            case "agent_message" | "AgentMessage" | "Plan":
                yield from self._say(answer_passages(event), is_event=True)
            case "agent_reasoning" | "agent_reasoning_raw_content":
                yield from self._think(texts(event.text), is_event=True)
            case "Reasoning":
                yield from self._think(self._new_sections(event), is_event=True)
            case "thread_rolled_back":
                yield from progress.rewind(number(event.num_turns))
            case "thread_name_updated" if title := as_text(event.thread_name):
                yield Session(progress.session_id, title=title)
            case "thread_goal_updated" if goal := as_text(as_fields(event.goal).get("objective")):
                yield from progress.say_once(
                    f"/goal {goal}", "system" if progress.is_subagent else "user"
                )
            case "entered_review_mode" | "EnteredReviewMode":
                command = f"/review {as_text(event.user_facing_hint)}"
                yield from progress.say("system", command, is_event=True)
            case "error":
                yield from progress.say("system", as_text(event.message), is_event=True)
            case "task_complete":  # ends with any error, which some versions also log on its own
                error = as_text(as_fields(event.error).get("message"))
                yield from progress.say("system", error, is_event=False)
            case _:
                yield from progress.tools.read(progress, event, is_event=True)

    def _say(self, passages: Iterable[Passage], is_event: bool) -> Iterator[Item]:
        for kind, text in passages:
            yield from self._progress.say(kind, text, is_event)

    def _think(self, sections: list[str], is_event: bool) -> Iterator[Item]:
        return self._say((("thinking", section) for section in sections), is_event)

    def _new_sections(self, item: Payload) -> list[str]:
        sections = [text for text in texts(item.summary_text) + texts(item.raw_content) if text]
        last_id, length = self._progress.thought
        self._progress.thought = (as_text(item.id), len(sections))
        return sections[length:] if item.id == last_id and len(sections) > length else sections

    def _folder(self, message: Payload) -> Iterator[Session]:
        """The oldest headers have no folder, but the environment block that follows does."""
        progress = self._progress
        if progress.cwd is not None:
            return
        for text in texts(message.content):
            if found := _FOLDER.match(text):
                progress.cwd = found[1].strip()
                yield Session(progress.session_id, cwd=progress.cwd)

    def _compaction(self, record: Payload) -> Iterator[Item]:
        progress = self._progress
        yield from progress.tokens.compacted(record)
        text = summary_text(record)
        key = progress.new_key(digest_of("summary", text))
        yield progress.observe(key, "summary", text, tokens_before=progress.tokens.context_size)


def _answers(result: Observation) -> Iterator[Observation]:
    is_answered = result.type == "tool_result" and result.text.startswith('{"answers"')
    if is_answered and (text := typed_answers(result.text)):
        key = f"{result.key}:typed"
        yield Observation(result.session_id, key, "user", text, result.ts, part_of=result.key)
