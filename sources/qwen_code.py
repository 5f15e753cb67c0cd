"""Alibaba's Qwen Code."""

import re
from collections.abc import Iterator
from contextlib import suppress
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
    Unknown,
    file_unit,
    file_units,
    parse_time,
    read_utf8,
    replay_log,
)
from aggregator.adapter.calls import describe_input, hunks
from aggregator.adapter.values import (
    Fields,
    as_count,
    as_fields,
    as_objects,
    as_text,
    block_text,
    decode,
    dig,
)

_INJECTED = ("<system-reminder>", "<qwen:")
_TYPED = (None, "mid_turn_user_message")
_SHELL_REPORT = re.compile(
    r"Command: .*?\nDirectory: [^\n]*\nOutput: (.*)\nError: \(none\)\nExit Code: (\S+)\n.*", re.S
)


class QwenCode(Adapter):
    """The source `qwen-code`: each session's log, and each subagent's, is one unit."""

    shape = "sessions"
    label = "Qwen Code"
    resume_command = "qwen --resume {id}"
    start_command = "qwen -i {prompt}"
    variables = ("QWEN_HOME", "QWEN_RUNTIME_DIR")
    copies_history = True

    def roots(self) -> list[Path]:
        homes = self.machine.folders(".qwen", variable="QWEN_HOME")
        homes += self.machine.folders(variable="QWEN_RUNTIME_DIR")
        return [home / "projects" for home in dict.fromkeys(homes)]

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            for found in file_units(root, ".jsonl"):
                if isinstance(found, Problem) or _is_log(found.path):
                    yield found

    def original_files(self, unit: Unit) -> list[Path]:
        return [unit.path, *filter(Path.is_file, [_settings_file(unit.path)])]

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        return replay_log(unit.path, cursor, _LogReader(unit.path))


def _is_log(path: Path) -> bool:
    return "chats" in path.parts[-3:-1] or path.parts[-3] == "subagents"


def _settings_file(log: Path) -> Path:
    return log.with_suffix(".meta.json")


class _LogReader:
    """Turns the records of one log into items."""

    def __init__(self, path: Path) -> None:
        self.is_recognised = False
        self._path = path
        self._recorder = Recorder(path.stem)
        self._has_origin = False
        with suppress(OSError):  # a subagent's own records name no model
            settings = decode(read_utf8(_settings_file(path)))
            self._recorder.model = as_text(dig(settings, "persistedCliFlags", "model")) or None
        self._ends: dict[str, int] = {}
        """For each record, how many observations there were after it."""
        self._paths: dict[str, str] = {}
        """The file of each call."""

    def read(self, line: Fields) -> Iterator[Item]:
        recorder = self._recorder
        if not ((key := as_text(line.get("uuid"))) and as_text(line.get("sessionId"))):
            return
        recorder.ts = parse_time(line.get("timestamp"))
        recorder.cwd = as_text(line.get("cwd")) or recorder.cwd
        if not self.is_recognised:
            yield self._start(line)
        # A fork starts with a copy of its origin, which is needed only if the origin has gone.
        if self._has_origin and line.get("forkedFrom"):
            self._ends[key] = 0
            return
        parts = as_objects(dig(line, "message", "parts"))
        match line.get("type"):
            case "user":
                yield from self._request(key, line, parts)
            case "assistant":
                yield from self._response(key, line, parts)
            case "tool_result":
                for part in parts:
                    if answer := as_fields(part.get("functionResponse")):
                        yield from self._result(answer, as_fields(line.get("toolCallResult")))
            case "system":
                yield from self._event(key, line, as_fields(line.get("systemPayload")))
            case other:
                yield Unknown(as_text(other))
        self._ends[key] = len(recorder.keys)

    def _start(self, line: Fields) -> Session:
        self.is_recognised = True
        agent = as_text(line.get("agentId")) if line.get("isSidechain") else ""
        self._recorder.session_id = agent or line["sessionId"]
        origin = as_text(dig(line, "forkedFrom", "sessionId"))
        self._has_origin = bool(origin and file_unit(self._path.parent / f"{origin}.jsonl"))
        return Session(
            self._recorder.session_id,
            cwd=self._recorder.cwd,
            branch=as_text(line.get("gitBranch")) or None,
            parent_id=line["sessionId"] if agent else None,
            agent_type=as_text(line.get("agentName")) or None,
            forked_from=origin or None,
        )

    def _request(self, key: str, line: Fields, parts: list[Fields]) -> Iterator[Item]:
        is_typed = line.get("subtype") in _TYPED and not line.get("isSidechain")
        injected = [part for part in parts if as_text(part.get("text")).startswith(_INJECTED)]
        rest = block_text([part for part in parts if part not in injected])
        yield from self._recorder.say(key, "user" if is_typed else "system", rest)
        yield from self._recorder.say(f"{key}:injected", "system", block_text(injected))

    def _response(self, key: str, line: Fields, parts: list[Fields]) -> Iterator[Item]:
        recorder = self._recorder
        recorder.model = as_text(line.get("model")) or recorder.model
        thoughts = [part for part in parts if part.get("thought")]
        yield from recorder.say(f"{key}:thinking", "thinking", block_text(thoughts))
        yield from recorder.say(
            key, "assistant", block_text([p for p in parts if p not in thoughts])
        )
        for part in parts:
            if call := as_fields(part.get("functionCall")):
                name, arguments = call.get("name"), as_fields(call.get("args"))
                if name == "tool_call":  # how it calls a tool that was not listed at the start
                    name, arguments = arguments.get("name"), as_fields(arguments.get("arguments"))
                call_key = as_text(call.get("id")) or f"{key}:{name}"
                self._paths[call_key] = as_text(arguments.get("file_path"))
                yield from recorder.call(call_key, name, arguments)
        tokens = as_fields(line.get("usageMetadata"))
        prompt = as_count(tokens.get("promptTokenCount"))
        # Only the total tells whether a provider counts thoughts among the candidates.
        completion = as_count(as_count(tokens.get("totalTokenCount")) - prompt)
        yield from recorder.inclusive_usage(
            key,
            prompt,
            completion or tokens.get("candidatesTokenCount"),
            cache_read=tokens.get("cachedContentTokenCount"),
            reasoning=tokens.get("thoughtsTokenCount"),
        )

    def _result(self, answer: Fields, outcome: Fields) -> Iterator[Item]:
        key = as_text(answer.get("id") or outcome.get("callId"))
        response, shown = as_fields(answer.get("response")), as_fields(outcome.get("resultDisplay"))
        text = as_text(response.get("output") or response.get("error")) or describe_input(response)
        failed = bool(response.get("error")) or outcome.get("status") in ("error", "cancelled")
        if report := _SHELL_REPORT.fullmatch(text):  # earlier versions call any run a success
            text, failed = report[1], failed or report[2] != "0"
        diff, path = hunks(as_text(shown.get("fileDiff"))), self._paths.get(key)
        edits = [Edit(path, diff=diff)] if diff and path and not failed else []
        subagent = f"{shown.get('subagentName')}-{key}" if "subagentSessionReady" in shown else None
        if key in self._recorder:
            yield from self._recorder.result(key, text, failed, subagent, edits)

    def _event(self, key: str, line: Fields, payload: Fields) -> Iterator[Item]:
        recorder = self._recorder
        match line.get("subtype"):
            case "chat_compression":
                first = next(iter(as_objects(payload.get("compressedHistory"))), {})
                before = dig(payload, "info", "originalTokenCount")
                yield from recorder.summary(key, block_text(first.get("parts")), before)
            case "custom_title":
                field = "generated_title" if payload.get("titleSource") == "auto" else "title"
                named: dict[str, Any] = {field: as_text(payload.get("customTitle")) or None}
                yield Session(recorder.session_id, **named)
            case "rewind":
                parent = line.get("parentUuid")
                if parent is None or as_text(parent) in self._ends:
                    yield from recorder.abandon_from(self._ends.get(parent or "", 0))
            case "ui_telemetry":
                yield from self._other_usage(key, as_fields(payload.get("uiEvent")))

    def _other_usage(self, key: str, event: Fields) -> Iterator[Item]:
        """Of calls with no record of their own: compactions, and subagents that have no log."""
        is_compaction = as_text(event.get("prompt_id")).startswith("compress-")
        if is_compaction or ("subagent_name" in event and "subagent_id" not in event):
            yield from self._recorder.inclusive_usage(
                key,
                event.get("input_token_count"),
                event.get("output_token_count"),
                cache_read=event.get("cached_content_token_count"),
                reasoning=event.get("thoughts_token_count"),
                is_compaction=is_compaction,
            )
