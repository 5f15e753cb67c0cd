"""OpenHands' command line."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from aggregator.adapter import (
    Adapter,
    Cursor,
    Item,
    Problem,
    Recorder,
    Session,
    Unit,
    file_unit,
    read_utf8,
    walk_files,
)
from aggregator.adapter.calls import ToolKind
from aggregator.adapter.values import (
    Fields,
    as_fields,
    as_objects,
    as_text,
    block_text,
    decode,
    dig,
)

_STATE = "base_state.json"
_EDITOR_KINDS: dict[str, ToolKind] = {"view": "read", "create": "write"}
_STILL_RUNNING = -1


class OpenHands(Adapter):
    """The source `openhands`: a conversation is its state, and a file for each event."""

    shape = "sessions"
    label = "OpenHands"
    resume_command = "openhands --resume {id}"
    start_command = "openhands --task {prompt}"
    variables = ("OPENHANDS_PERSISTENCE_DIR", "OPENHANDS_CONVERSATIONS_DIR")

    def roots(self) -> list[Path]:
        homes = self.machine.folders(".openhands", variable="OPENHANDS_PERSISTENCE_DIR")
        moved = self.machine.folders(variable="OPENHANDS_CONVERSATIONS_DIR")
        return list(dict.fromkeys([*(home / "conversations" for home in homes), *moved]))

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            for found in walk_files(root, skip=("events", "observations")):
                if isinstance(found, Problem):
                    yield found
                elif found.name == _STATE and (unit := file_unit(found, *_events(found)[-1:])):
                    yield unit

    def original_files(self, unit: Unit) -> list[Path]:
        return [unit.path, *_events(unit.path)]

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        yield Cursor(None)
        folder, state = unit.path.parent, as_fields(decode(read_utf8(unit.path)))
        if not state:
            yield Problem("The file is not valid JSON. It is read again when it changes.")
            return
        session = Session(
            folder.name,
            cwd=as_text(dig(state, "workspace", "working_dir")) or None,
            parent_id=folder.parents[1].name if folder.parent.name == "subagents" else None,
        )
        yield session
        conversation = _Conversation(session, state)
        for path in _events(unit.path):
            if event := as_fields(decode(read_utf8(path))):
                yield from conversation.read(path.stem, event)
            else:
                yield Problem(f"{path.name} is not valid JSON. Restore it from a copy.")


def _events(state: Path) -> list[Path]:
    """Their names start with their number."""
    with suppress(FileNotFoundError):
        names = sorted(name for name in os.listdir(state.with_name("events")))
        return [state.with_name("events") / name for name in names if name.startswith("event-")]
    return []


def _local_time(text: object) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(as_text(text)).astimezone()
    return None


class _Conversation:
    """Turns one conversation's events into items."""

    def __init__(self, session: Session, state: Fields) -> None:
        self._recorder = Recorder(session.id, session.cwd)
        self._recorder.model = _without_provider(dig(state, "agent", "llm", "model"))
        self._is_subagent = bool(session.parent_id)
        self._tokens = {
            as_text(tokens.get("response_id")): tokens
            for metrics in as_fields(dig(state, "stats", "usage_to_metrics")).values()
            for tokens in as_objects(dig(metrics, "token_usages"))
        }

    def read(self, key: str, event: Fields) -> Iterator[Item]:
        recorder, call = self._recorder, as_text(event.get("tool_call_id"))
        recorder.ts = _local_time(event.get("timestamp"))
        yield from self._usage(key, event)
        match event.get("kind"):
            case "MessageEvent":
                yield from self._message(key, event, as_fields(event.get("llm_message")))
            case "ActionEvent":
                yield from recorder.say(
                    f"{key}:thinking", "thinking", event.get("reasoning_content")
                )
                yield from recorder.say(key, "assistant", block_text(event.get("thought")))
                yield from self._action(call or f"{key}:call", event)
            case "ObservationEvent" if call in recorder:
                seen = as_fields(event.get("observation"))
                yield from recorder.result(call, block_text(seen.get("content")), _has_failed(seen))
            case "AgentErrorEvent" | "UserRejectObservation" if call in recorder:
                yield from recorder.result(
                    call, event.get("error") or event.get("rejection_reason"), True
                )
            case "Condensation":
                yield from recorder.summary(key, event.get("summary"))
            case "ConversationErrorEvent":
                yield from recorder.say(key, "system", event.get("detail"))

    def _message(self, key: str, event: Fields, message: Fields) -> Iterator[Item]:
        recorder, text = self._recorder, block_text(message.get("content"))
        if event.get("source") == "agent":
            yield from recorder.say(f"{key}:thinking", "thinking", message.get("reasoning_content"))
            yield from recorder.say(key, "assistant", text)
        else:
            is_typed = event.get("source") == "user" and not self._is_subagent
            yield from recorder.say(key, "user" if is_typed else "system", text)
            added = block_text(event.get("extended_content"))
            yield from recorder.say(f"{key}:added", "system", added)

    def _action(self, key: str, event: Fields) -> Iterator[Item]:
        recorder, name = self._recorder, event.get("tool_name")
        given = as_fields(decode(dig(event, "tool_call", "arguments")))
        given.pop("security_risk", None)
        match name:
            case "finish":
                return recorder.say(f"{key}:message", "assistant", given.get("message"))
            case "think":
                return recorder.say(f"{key}:thought", "thinking", given.get("thought"))
            case "file_editor":
                kind = _EDITOR_KINDS.get(as_text(given.pop("command", None)), "edit")
                return recorder.call(key, name, given, kind)
            case "terminal" | "execute_bash" if not given.get("is_input"):
                return recorder.call(key, name, given, "shell")
        return recorder.call(key, name, given)

    def _usage(self, key: str, event: Fields) -> Iterator[Item]:
        """The state has each response's tokens, and the first event of that response its time."""
        if tokens := self._tokens.pop(as_text(event.get("llm_response_id")), None):
            self._recorder.model = _without_provider(tokens.get("model"))
            yield from self._recorder.inclusive_usage(
                key,
                tokens.get("prompt_tokens"),
                tokens.get("completion_tokens"),
                cache_read=tokens.get("cache_read_tokens"),
                cache_write=tokens.get("cache_write_tokens"),
                reasoning=tokens.get("reasoning_tokens"),
                is_compaction=event.get("kind") == "Condensation",
            )


def _without_provider(model: object) -> str | None:
    return as_text(model).rpartition("/")[2] or None


def _has_failed(observation: Fields) -> bool | None:
    if (code := observation.get("exit_code")) == _STILL_RUNNING and not observation.get("is_error"):
        return None
    return bool(code or observation.get("is_error"))
