"""The pi coding agent."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from aggregator.adapter import (
    Adapter,
    Item,
    Problem,
    Recorder,
    Session,
    Unit,
    file_unit,
    file_units,
    parse_time,
    replay_log,
)
from aggregator.adapter.values import Fields, as_blocks, as_fields, as_text, block_text, dig, digest

_SKILL = re.compile(r'(<skill name="[^\n]*>\n.*?\n</skill>)\s*(.*)', re.S)


class Pi(Adapter):
    """The source `pi`: each session's log is one unit."""

    shape = "sessions"
    resume_command = "pi --session {file}"
    start_command = "pi {prompt}"
    variables = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    copies_history = True

    def roots(self) -> list[Path]:
        agents = self.machine.folders(".pi/agent", variable="PI_CODING_AGENT_DIR")
        moved = self.machine.folders(variable="PI_CODING_AGENT_SESSION_DIR")
        return list(dict.fromkeys([*(agent / "sessions" for agent in agents), *moved]))

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            yield from file_units(root, ".jsonl", skip=("subagent-artifacts",))

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        return replay_log(unit.path, cursor, _EntryReader(unit.path))


class _EntryReader:
    """Turns the entries of one log, which form a tree, into items."""

    def __init__(self, path: Path) -> None:
        self.is_recognised = False
        self._path = path
        self._recorder = Recorder(_session_id(path.name))
        self._copied_until: datetime | None = None
        self._ends: dict[str, int] = {}
        """For each entry on the live branch, how many observations there were after it."""

    def read(self, line: Fields) -> Iterator[Item]:
        recorder, kind = self._recorder, line.get("type")
        recorder.ts = parse_time(line.get("timestamp") or dig(line, "message", "timestamp"))
        if not self.is_recognised and kind in ("session", "message"):
            yield self._start(line if kind == "session" else {})
        if kind == "session" or not self.is_recognised:
            return
        yield from self._branch(line)
        if not (self._copied_until and recorder.ts and recorder.ts < self._copied_until):
            yield from self._entry(line)
        if entry_id := as_text(line.get("id")):
            self._ends[entry_id] = len(recorder.keys)

    def _start(self, header: Fields) -> Session:
        self.is_recognised = True
        recorder = self._recorder
        recorder.session_id = as_text(header.get("id")) or recorder.session_id
        recorder.cwd = as_text(header.get("cwd")) or None
        # A fork starts with a copy of its origin, which is needed only if the origin has gone.
        origin = PureWindowsPath(as_text(header.get("parentSession") or header.get("branchedFrom")))
        folders = (self._path.parent, self._path.parent.parent / origin.parent.name)
        if origin.name and any(file_unit(folder / origin.name) for folder in folders):
            self._copied_until = recorder.ts
        forked_from = _session_id(origin.name) or None
        return Session(recorder.session_id, cwd=recorder.cwd, forked_from=forked_from)

    def _branch(self, entry: Fields) -> Iterator[Item]:
        """An entry whose parent is not the latest one leaves behind all that followed it."""
        parent = as_text(entry.get("parentId"))
        if parent in self._ends:
            yield from self._recorder.abandon_from(self._ends[parent])
            while next(reversed(self._ends)) != parent:
                self._ends.popitem()
            self._ends[parent] = len(self._recorder.keys)
        elif self._ends and entry.get("parentId", "") is None:
            yield from self._recorder.abandon_from(0)
            self._ends.clear()

    def _entry(self, entry: Fields) -> Iterator[Item]:
        recorder, message = self._recorder, as_fields(entry.get("message"))
        # Not the entry's id: the first version had none, and pi adds them when it opens the file.
        content = message.get("content") or message.get("command") or entry.get("content")
        key = digest(entry.get("type"), entry.get("timestamp") or entry.get("id"), content)
        match entry.get("type"):
            case "message":
                yield from self._message(key, message)
            case "compaction":
                yield from recorder.summary(key, entry.get("summary"), entry.get("tokensBefore"))
                yield from self._usage(key, entry, is_compaction=True)
            case "branch_summary":
                yield from recorder.say(key, "system", entry.get("summary"))
            case "custom_message":
                yield from recorder.say(key, "system", _text(content))
            case "session_info":
                yield Session(recorder.session_id, title=as_text(entry.get("name")) or None)

    def _message(self, key: str, message: Fields) -> Iterator[Item]:
        recorder, text = self._recorder, _text(message.get("content"))
        match message.get("role"):
            case "user":
                if expanded := _SKILL.fullmatch(text):
                    yield from recorder.say(f"{key}:skill", "system", expanded[1])
                yield from recorder.say(key, "user", expanded[2] if expanded else text)
            case "assistant":
                yield from self._response(key, message)
            case "toolResult":
                failed = message.get("isError")
                call = as_text(message.get("toolCallId")) or key
                yield from recorder.result(call, text, failed if isinstance(failed, bool) else None)
            case "bashExecution":
                command, output = as_text(message.get("command")), as_text(message.get("output"))
                yield from recorder.say(key, "system", f"!{command}\n{output}")
            case "custom" | "hookMessage":
                yield from recorder.say(key, "system", text)

    def _response(self, key: str, message: Fields) -> Iterator[Item]:
        recorder = self._recorder
        recorder.model = as_text(message.get("model")) or None
        for index, block in enumerate(as_blocks(message.get("content"))):
            block_key = f"{key}:{index}"
            match block.get("type"):
                case "text":
                    yield from recorder.say(block_key, "assistant", block.get("text"))
                case "thinking" if not block.get("redacted"):
                    yield from recorder.say(block_key, "thinking", block.get("thinking"))
                case "toolCall":
                    call = as_text(block.get("id")) or block_key
                    yield from recorder.call(call, block.get("name"), block.get("arguments"))
        if message.get("stopReason") == "error":
            yield from recorder.say(key, "system", message.get("errorMessage"))
        yield from self._usage(key, message, is_compaction=False)

    def _usage(self, key: str, holder: Fields, is_compaction: bool) -> Iterator[Item]:
        usage = as_fields(holder.get("usage"))
        return self._recorder.usage(
            key,
            is_compaction,
            input=usage.get("input"),
            output=usage.get("output"),
            cache_read=usage.get("cacheRead"),
            cache_write=usage.get("cacheWrite"),
        )


def _session_id(file_name: str) -> str:
    return file_name.removesuffix(".jsonl").split("_", 1)[-1]


def _text(content: object) -> str:
    has_image = any(block.get("type") == "image" for block in as_blocks(content))
    return block_text(content) or ("[image]" if has_image else "")
