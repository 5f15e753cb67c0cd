"""Factory's Droid."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from aggregator.adapter import (
    Adapter,
    Item,
    ObservationType,
    Problem,
    Recorder,
    Session,
    Unit,
    file_unit,
    file_units,
    parse_time,
    read_utf8,
    replay_log,
)
from aggregator.adapter.calls import ToolKind
from aggregator.adapter.values import Fields, as_blocks, as_fields, as_text, block_text, decode, dig

_KINDS: dict[str, ToolKind] = {"Execute": "shell", "Create": "write"}
_UNTITLED = "New Session"


class Droid(Adapter):
    """The source `droid`: each session's log, with its settings, is one unit."""

    shape = "sessions"
    label = "Droid"
    resume_command = "droid --resume {id}"
    start_command = "droid {prompt}"
    copies_history = True

    def roots(self) -> list[Path]:
        return self.machine.folders(".factory/sessions")

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            for found in file_units(root, ".jsonl"):
                if isinstance(found, Problem):
                    yield found
                elif unit := file_unit(found.path, _settings_file(found.path)):
                    yield unit

    def original_files(self, unit: Unit) -> list[Path]:
        return [unit.path, *filter(Path.is_file, [_settings_file(unit.path)])]

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        reader = _LogReader(unit.path.stem)
        yield from replay_log(unit.path, cursor, reader)
        if reader.is_recognised:
            yield reader.session  # a new title is written over the first line
            with suppress(FileNotFoundError):
                yield from reader.totals(as_fields(decode(read_utf8(_settings_file(unit.path)))))


def _settings_file(log: Path) -> Path:
    return log.with_suffix(".settings.json")


class _LogReader:
    """Turns the lines of one log into items."""

    def __init__(self, session_id: str) -> None:
        self.is_recognised = False
        self.session = Session(session_id)
        self._recorder = Recorder(session_id)

    def read(self, line: Fields) -> Iterator[Item]:
        recorder, kind, key = self._recorder, line.get("type"), as_text(line.get("id"))
        if not self.is_recognised and kind in ("session_start", "message"):
            yield self._start(line if kind == "session_start" else {})
        recorder.ts = parse_time(line.get("timestamp")) or recorder.ts
        if kind == "message" and key and not key.startswith("context-"):  # listings of tools
            yield from self._message(key, as_fields(line.get("message")))
        elif kind == "compaction_state" and key and self.is_recognised:
            yield from recorder.summary(key, line.get("summaryText"))

    def totals(self, settings: Fields) -> Iterator[Item]:
        """Droid counts tokens only for the whole session."""
        tokens = as_fields(settings.get("tokenUsage"))
        self._recorder.model = as_text(settings.get("model")) or self._recorder.model
        return self._recorder.usage(
            f"{self.session.id}:total",
            input=tokens.get("inputTokens"),
            output=tokens.get("outputTokens"),
            cache_read=tokens.get("cacheReadTokens"),
            cache_write=tokens.get("cacheCreationTokens"),
        )

    def _start(self, header: Fields) -> Session:
        self.is_recognised = True
        title = as_text(header.get("sessionTitle") or header.get("title")) or None
        is_chosen = header.get("isSessionTitleManuallySet")
        self.session = Session(
            as_text(header.get("id")) or self.session.id,
            title=title if is_chosen else None,
            generated_title=None if is_chosen or title == _UNTITLED else title,
            cwd=as_text(header.get("cwd")) or None,
            parent_id=as_text(header.get("callingSessionId")) or None,
            forked_from=as_text(header.get("parent")) or None,
        )
        self._recorder.session_id, self._recorder.cwd = self.session.id, self.session.cwd
        return self.session

    def _message(self, key: str, message: Fields) -> Iterator[Item]:
        recorder = self._recorder
        recorder.model = as_text(message.get("modelId")) or recorder.model
        for index, block in enumerate(as_blocks(message.get("content"))):
            match block.get("type"):
                case "text":
                    text = as_text(block.get("text"))
                    yield from recorder.say(f"{key}:{index}", self._speaker(message, text), text)
                case "thinking":
                    yield from recorder.say(f"{key}:{index}", "thinking", block.get("thinking"))
                case "tool_use":
                    call, name = as_text(block.get("id")) or key, as_text(block.get("name"))
                    if "___" in name:
                        name = f"mcp__{name.replace('___', '__', 1)}"
                    yield from recorder.call(call, name, block.get("input"), _KINDS.get(name))
                case "tool_result" if (call := as_text(block.get("tool_use_id"))) in recorder:
                    text = block_text(block.get("content"))
                    failed = block.get("is_error", text.startswith("Error: "))
                    failed = failed or dig(decode(text), "success") is False
                    yield from recorder.result(call, text, bool(failed))

    def _speaker(self, message: Fields, text: str) -> ObservationType:
        if message.get("visibility") in ("llm_only", "user_only"):
            return "system"
        if message.get("role") == "assistant":
            return "assistant"
        is_injected = self.session.parent_id or text.lstrip().startswith("<system-")
        return "system" if is_injected else "user"
