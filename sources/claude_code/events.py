"""The observations and usage in one record."""

import os
import zlib
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aggregator.adapter import Item, Observation, ObservationType, Usage, parse_time
from aggregator.adapter.calls import shell_tool
from aggregator.adapter.values import Fields, as_count, as_fields, as_text

from . import interaction, layout, speech, tools
from .background import BackgroundCommands
from .diffs import applied_edits
from .lines import Line
from .subagents import Delegations, Task
from .usage import response_usage

_NO_SUMMARY = "Conversation compacted"
_NO_REPLY = ("No response requested.", "(no content)")


class EventsState(msgspec.Struct, omit_defaults=True):
    compaction: Observation | None = None
    """A boundary, without text, whose summary has not come yet."""
    open_tasks: list[str] = []
    usages: list[Usage] = []
    shell_call: str | None = None
    """The key of the person's `!` command, until its output comes."""
    response: str = ""
    streamed: dict[str, tuple[str, int, int]] = {}
    """By type, the key, length and checksum of the latest text in that response."""
    background: BackgroundCommands = msgspec.field(default_factory=BackgroundCommands)


class Events:
    """Turns the records of one transcript into observations and token usage."""

    def __init__(self, path: Path, state: EventsState) -> None:
        self._path = path
        self._state = state
        self._tasks: dict[str, Task] = {}

    @cached_property
    def delegations(self) -> Delegations:
        return Delegations(self._path)

    def of(
        self, line: Line, session_id: str, key: str, cwd: str | None, in_subagent: bool
    ) -> Iterator[Item]:
        record = _Record(session_id, key, parse_time(line.timestamp))
        if line.is_boundary:
            yield from self.unsummarised_compaction()
            tokens = as_count(as_fields(line.compact_metadata).get("preTokens")) or None
            self._state.compaction = replace(record.observe("summary", ""), tokens_before=tokens)
        elif speech.is_summary(line):
            summary = self._state.compaction or record.observe("summary", "")
            self._state.compaction = None
            yield replace(summary, text=speech.summary_text(line) or _NO_SUMMARY)
        elif line.type == "assistant":
            yield from self.unsummarised_compaction()
            yield from self._reply(line, record, cwd)
        elif line.type == "user":
            self._state.response = ""
            said = speech.user_speech(line, in_subagent)
            if said and not line.is_meta:
                yield from self.unsummarised_compaction()
            for block in line.blocks:
                if block.get("type") == "tool_result":
                    yield from self._result(block, line, record, cwd)
            is_typed = any(kind == "user" for kind, _ in said)
            if not is_typed and (shell := list(self._shell(line, record, cwd))):
                yield from shell
            else:
                yield from starmap(record.observe, said)
        elif line.type == "attachment":
            yield from starmap(record.observe, speech.attachment_speech(line, in_subagent))
        elif line.type == "system":
            yield from starmap(record.observe, speech.system_speech(line))

    def unsummarised_compaction(self) -> Iterator[Observation]:
        if compaction := self._state.compaction:
            self._state.compaction = None
            yield replace(compaction, text=_NO_SUMMARY)

    def _shell(self, line: Line, record: "_Record", cwd: str | None) -> Iterator[Observation]:
        """The person's own `!` command and its output, which mostly has a record of its own."""
        parts = speech.elements(line)
        if command := parts.get("bash-input"):
            call = replace(
                record.observe("tool_use", command), tool=shell_tool("Bash", command, cwd)
            )
            self._state.shell_call = call.key
            yield call
        if self._state.shell_call and parts.keys() & {"bash-stdout", "bash-stderr"}:
            text, failed = interaction.shell_output(parts)
            result = record.observe("tool_result", text)
            yield replace(result, call_key=self._state.shell_call, is_error=failed)
            self._state.shell_call = None

    def _streamed(self, said: Observation, line: Line) -> Iterator[Observation]:
        """Some hosts log a response again each time it grows. It keeps its first key."""
        state, response = self._state, as_text(line.message.get("id"))
        if not response or response != state.response:
            state.response, state.streamed = response, {}
        key, length, checksum = state.streamed.get(said.type, (said.key, 0, 0))
        if _checksum(said.text[:length]) != checksum:
            key = said.key
        state.streamed[said.type] = key, len(said.text), _checksum(said.text)
        if key != said.key:
            yield replace(said, is_copy=True)
        yield replace(said, key=key)

    def _reply(self, line: Line, record: "_Record", cwd: str | None) -> Iterator[Item]:
        if not line.is_synthetic:
            record.model = as_text(line.message.get("model")) or None
        for block in line.blocks:
            kind = as_text(block.get("type"))
            if kind.endswith("tool_use"):
                yield self._call(block, record, cwd)
            elif kind.endswith("tool_result"):
                yield from self._result(block, line, record, cwd)
            elif (text := as_text(block.get("thinking"))).strip():
                yield from self._streamed(record.observe("thinking", text), line)
            elif (text := as_text(block.get("text"))).strip() and text not in _NO_REPLY:
                said = record.observe("system" if line.is_synthetic else "assistant", text)
                yield from self._streamed(said, line)
        usages = response_usage(record.session_id, line, record.key)
        # Each block of a response repeats its usage, and only the last is sure to be complete.
        if usages and (undated := [replace(one, ts=None) for one in usages]) != self._state.usages:
            self._state.usages = undated
            yield from usages

    def _call(self, block: Fields, record: "_Record", cwd: str | None) -> Observation:
        tool, text = tools.describe_call(block, cwd)
        call = record.observe("tool_use", text)
        call = replace(call, key=as_text(block.get("id")) or call.key, tool=tool)
        if tool.name in tools.AGENT_TOOLS:
            self._tasks[call.key] = Task(as_fields(block.get("input")), record.session_id)
            self._state.open_tasks = [*self._state.open_tasks, call.key]
        return call

    def _result(
        self, block: Fields, line: Line, record: "_Record", cwd: str | None
    ) -> Iterator[Item]:
        call_id = as_text(block.get("tool_use_id"))
        text = tools.result_text(block, line, self._path)
        agent_id = None
        if call_id in self._state.open_tasks:
            self._state.open_tasks.remove(call_id)
            text, named = tools.agent_report(text)
            agent_id = as_text(line.result_details.get("agentId")) or named
            agent_id = agent_id or self.delegations.agent_of_call.get(call_id)
            file = layout.find_agent(self._path, line.session_id, agent_id or "")
            if agent_id and file and not os.path.exists(layout.meta_file(file)):
                task = self._tasks.get(call_id) or self.delegations.tasks.get(call_id)
                if task:
                    yield task.given_to(agent_id)
        result = record.observe("tool_result", text)
        is_running = self._state.background.note_start(line, record.session_id, call_id, text)
        yield replace(
            result,
            call_key=call_id or None,
            is_error=None if is_running else tools.has_failed(block, line),
            edits=applied_edits(line.result_details, cwd),
            subagent_id=agent_id,
        )
        if typed := interaction.typed_reply(block, line, text):
            key = f"{result.key}:typed"
            yield replace(result, key=key, type="user", text=typed, part_of=result.key)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


class _Record(msgspec.Struct):
    """Makes a record's observations. The first bears the record's own key."""

    session_id: str
    key: str
    ts: datetime | None
    model: str | None = None
    count: int = 0

    def observe(self, kind: ObservationType, text: str) -> Observation:
        key = f"{self.key}:{self.count}" if self.count else self.key
        self.count += 1
        return Observation(self.session_id, key, kind, text, self.ts, self.model)
