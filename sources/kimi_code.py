"""Moonshot's Kimi Code."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aggregator.adapter import (
    Adapter,
    Edit,
    Item,
    Problem,
    Recorder,
    Session,
    Unit,
    file_unit,
    parse_time,
    read_utf8,
    replay_log,
    walk_files,
)
from aggregator.adapter.calls import edit_text
from aggregator.adapter.values import (
    Fields,
    as_count,
    as_fields,
    as_text,
    block_text,
    decode,
    dig,
    digest,
)

_MAIN = "main"
_SUBAGENT = re.compile(r"agent_id: (\S+)\n")


class KimiCode(Adapter):
    """The source `kimi-code`: the log of each agent of a session is one unit."""

    shape = "sessions"
    label = "Kimi Code"
    resume_command = "kimi --session {id}"
    variables = ("KIMI_CODE_HOME",)
    copies_history = True

    def roots(self) -> list[Path]:
        homes = self.machine.folders(".kimi-code", variable="KIMI_CODE_HOME")
        return [home / "sessions" for home in homes]

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            for found in walk_files(root, skip=("file-history", "logs")):
                if isinstance(found, Problem):
                    yield found
                elif found.match("agents/*/wire.jsonl"):
                    yield from filter(None, [file_unit(found, _state_file(found))])

    def original_files(self, unit: Unit) -> list[Path]:
        return [unit.path, _state_file(unit.path)]

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        state = as_fields(decode(read_utf8(_state_file(unit.path))))
        reader = _WireReader(unit.path, state)
        yield from replay_log(unit.path, cursor, reader)
        if reader.is_recognised:  # a new title changes only the state
            yield reader.session


def _state_file(log: Path) -> Path:
    return log.parents[2] / "state.json"


class _WireReader:
    """Turns one agent's records into items. Only those that build the model's context count."""

    def __init__(self, log: Path, state: Fields) -> None:
        self.is_recognised = False
        self._top = log.parents[2].name
        self.session = self._describe(log.parent.name, state)
        # A fork starts with a copy of its origin, which is needed only if the origin has gone.
        origin = as_text(state.get("forkedFrom"))
        has_origin = origin and file_unit(log.parents[3] / origin / "state.json")
        self._copied_until = as_count(state.get("createdAt")) if has_origin else 0
        self._recorder = Recorder(self.session.id, self.session.cwd)
        self._prompts: list[int] = []
        """For each prompt that stands, how many observations came before it."""
        self._is_compacting = False

    def _id_of(self, agent: str) -> str:
        """Every session numbers its subagents from 0."""
        return self._top if agent == _MAIN else f"{agent}-{self._top.removeprefix('session_')}"

    def _describe(self, agent: str, state: Fields) -> Session:
        cwd = as_text(state.get("cwd") or state.get("workDir")) or None
        if agent != _MAIN:
            about = as_fields(dig(state, "agents", agent))
            parent = self._id_of(as_text(about.get("parentAgentId")) or _MAIN)
            kind = as_text(dig(about, "labels", "profileName")) or None
            return Session(self._id_of(agent), cwd=cwd, parent_id=parent, agent_type=kind)
        title = as_text(state.get("title")) or None
        return Session(
            self._top,
            title=title if state.get("isCustomTitle") else None,
            generated_title=title if state.get("titleKind") == "generated" else None,
            cwd=cwd,
            forked_from=as_text(state.get("forkedFrom")) or None,
        )

    def read(self, line: Fields) -> Iterator[Item]:
        recorder, kind = self._recorder, as_text(line.get("type"))
        if not self.is_recognised and (kind == "metadata" or kind.startswith("context.")):
            self.is_recognised = True
            yield self.session
        if as_count(line.get("time")) < self._copied_until:
            return
        recorder.ts = parse_time(line.get("time")) or recorder.ts
        match kind:
            case "context.append_message":
                yield from self._message(line, as_fields(line.get("message")))
            case "context.append_loop_event":
                yield from self._step(as_fields(line.get("event")))
            case "context.apply_compaction":
                text = line.get("summary") or line.get("contextSummary")
                text = as_text(text) or block_text(dig(text, "content"))
                key = digest(kind, line.get("time"))
                yield from recorder.summary(key, text, line.get("tokensBefore"))
            case "context.undo" if undone := min(as_count(line.get("count")), len(self._prompts)):
                yield from recorder.abandon_from(self._prompts[-undone])
                del self._prompts[-undone:]
            case "llm.request":
                recorder.model = as_text(line.get("model")) or None
                self._is_compacting = line.get("kind") == "compaction"
            case "usage.record":
                yield from self._usage(line, as_fields(line.get("usage")))

    def _message(self, line: Fields, message: Fields) -> Iterator[Item]:
        recorder, origin = self._recorder, as_fields(message.get("origin"))
        if origin.get("kind") == "injection":  # reminders of the date and of the mode
            return
        text = block_text(message.get("content"))
        key = as_text(message.get("id")) or digest(line.get("time"), text)
        if message.get("role") == "assistant":
            yield from recorder.say(key, "assistant", text)
            return
        is_typed = message.get("role") == "user" and origin.get("kind", "user") == "user"
        if (is_typed or origin.get("trigger") == "user-slash") and not origin.get("inTurn"):
            self._prompts.append(len(recorder.keys))
        yield from recorder.say(key, "user" if is_typed else "system", text)

    def _step(self, event: Fields) -> Iterator[Item]:
        recorder, key = self._recorder, as_text(event.get("uuid"))
        match event.get("type"):
            case "content.part" if key:
                yield from recorder.say(key, "thinking", dig(event, "part", "think"))
                yield from recorder.say(key, "assistant", dig(event, "part", "text"))
            case "tool.call" if key:
                name, given = event.get("name"), as_fields(event.get("args"))
                if name == "Write" and given.get("mode") == "append":
                    added = edit_text("", "", as_text(given.get("content")))
                    yield from recorder.edit(
                        key, name, [Edit(as_text(given.get("path")), diff=added)]
                    )
                else:
                    yield from recorder.call(key, name, given)
            case "tool.result" if (call := as_text(event.get("parentUuid"))) in recorder:
                text = block_text(dig(event, "result", "output"))
                started = _SUBAGENT.match(text)
                subagent = self._id_of(started[1]) if started else None
                yield from recorder.result(
                    call, text, bool(dig(event, "result", "isError")), subagent
                )

    def _usage(self, line: Fields, tokens: Fields) -> Iterator[Item]:
        self._recorder.model = self._recorder.model or as_text(line.get("model")) or None
        return self._recorder.usage(
            digest(line.get("time"), tokens),
            self._is_compacting,
            input=tokens.get("inputOther"),
            output=tokens.get("output"),
            cache_read=tokens.get("inputCacheRead"),
            cache_write=tokens.get("inputCacheCreation"),
        )
