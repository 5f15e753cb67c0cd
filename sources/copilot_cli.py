"""GitHub Copilot's command line."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from aggregator.adapter import (
    Adapter,
    Item,
    Problem,
    Session,
    Unit,
    file_unit,
    read_utf8,
    replay_document,
    replay_log,
)
from aggregator.adapter.values import Fields, as_blocks, as_fields, as_text, block_text

from ._shared.copilot_events import EventReader
from ._shared.files import may_exist, units_under

_EVENTS = "events.jsonl"
_WORKSPACE = "workspace.yaml"
_DOCUMENTS = "history-session-state"
_WORKING_FOLDERS = ("checkpoints", "files", "research", "rewind-snapshots")


class CopilotCli(Adapter):
    """Reads event logs, and the JSON documents that came before them."""

    shape = "sessions"
    label = "Copilot CLI"
    resume_command = "copilot --resume {id}"
    start_command = "copilot -i {prompt}"
    version = 2
    variables = ("COPILOT_HOME",)

    def roots(self) -> list[Path]:
        homes = self.machine.folders(".copilot", variable="COPILOT_HOME")
        earlier = [home / _DOCUMENTS for home in homes if may_exist(home / _DOCUMENTS)]
        return [home / "session-state" for home in homes] + earlier

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            yield from units_under(root, partial(_unit, root), _WORKING_FOLDERS)

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        path = unit.path
        if path.suffix == ".json":
            yield from replay_document(path, _DocumentReader(Session(path.stem)))
            return
        reader = EventReader(_workspace(path) if path.name == _EVENTS else Session(path.stem))
        yield from replay_log(path, cursor, reader)
        if reader.is_recognised:  # a new name changes no line of the log
            yield reader.session


def _unit(root: Path, path: Path) -> Unit | None:
    suffix = ".json" if root.name == _DOCUMENTS else ".jsonl"
    is_session = path.name == _EVENTS or (path.parent, path.suffix) == (root, suffix)
    return file_unit(path, path.with_name(_WORKSPACE)) if is_session else None


def _workspace(log: Path) -> Session:
    try:
        fields = as_fields(yaml.load(read_utf8(log.with_name(_WORKSPACE)), yaml.BaseLoader))
    except (OSError, yaml.YAMLError, RecursionError):
        fields = {}
    name = as_text(fields.get("name") or fields.get("summary")) or None
    return Session(
        log.parent.name,
        title=name if fields.get("user_named") == "true" else None,
        generated_title=name,
        cwd=as_text(fields.get("cwd")) or None,
        branch=as_text(fields.get("branch")) or None,
    )


class _DocumentReader(EventReader):
    """Reads a document's chat messages as the events that later versions would have logged."""

    def read(self, line: Fields) -> Iterator[Item]:
        if not isinstance(messages := line.get("chatMessages"), list):
            return
        events = [("session.start", line), *map(_as_event, as_blocks(messages))]
        for index, (kind, data) in enumerate(events):
            event = {"type": kind, "data": data, "timestamp": line.get("startTime")}
            yield from super().read({**event, "id": f"message-{index}"})


def _as_event(message: Fields) -> tuple[str, Fields]:
    text = block_text(message.get("content"))
    if message.get("role") == "tool":
        result = {"toolCallId": message.get("tool_call_id"), "result": text}
        return "tool.execution_complete", result
    requests = [
        {"toolCallId": call.get("id"), **as_fields(call.get("function"))}
        for call in as_blocks(message.get("tool_calls"))
    ]
    return f"{message.get('role')}.message", {"content": text, "toolRequests": requests}
