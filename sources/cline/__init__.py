"""Cline's tasks and sessions, and the tasks of Roo Code, which began as a fork of it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aggregator.adapter import (
    Adapter,
    AggregatorError,
    Item,
    Problem,
    Session,
    Unit,
    file_unit,
    open_database,
    parse_time,
    read_text,
)
from aggregator.adapter.values import Fields, as_fields, as_objects, as_text, decode, dig

from .._shared.databases import STATE, stored_item
from .._shared.editors import EVERY_EDITOR, VARIABLES, user_folders
from .._shared.files import (
    distinct,
    in_subfolders,
    json_file,
    may_exist,
    obstacles,
    side_file,
    units_under,
    unreadable_settings,
    usual_and_present,
)
from .._shared.turns import Turns
from .messages import Conversation, stated_folder
from .shown import read_shown, requests_shown, subtract_cached

_EXTENSIONS = (
    "saoudrizwan.claude-dev",
    "rooveterinaryinc.roo-cline",
    "rooveterinaryinc.roo-code-nightly",
)
_STATE_KEYS = ("saoudrizwan.claude-dev", "RooVeterinaryInc.roo-cline")
_SHOWN = "ui_messages.json"
_TASK_FILES = ("api_conversation_history.json", "claude_messages.json", _SHOWN)
"""Each holds the whole conversation. The first that exists is read."""
_MESSAGES = ".messages.json"
# Settings allow comments, so they are searched rather than parsed.
_CUSTOM_STORAGE = re.compile(r'(?m)^(?:(?!//).)*"roo-cline\.customStoragePath"\s*:\s*("[^"\n]+")')


class Cline(Adapter):
    """Each task or session is one unit, read whole."""

    shape = "sessions"
    label = "Cline"
    version = 2
    variables = (*VARIABLES, "CLINE_DIR", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR")

    def roots(self) -> list[Path]:
        return self._session_folders() + self._task_folders()

    def units(self) -> Iterator[Unit | Problem]:
        for root in self._session_folders():
            yield from units_under(root, _session_unit)
        for root in self._task_folders():
            yield from in_subfolders(root, _task_units)
        for user in user_folders(self.machine, EVERY_EDITOR):
            yield from unreadable_settings(user / "settings.json")

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        content = json_file(unit.path)
        messages = content.get("messages") if isinstance(content, dict) else content
        if messages != [] and not any(
            {"role", "say", "ask"} & set(m) for m in as_objects(messages)
        ):
            yield Problem("The file holds no Cline messages. A newer aggregator may read it.")
        elif unit.path.name.endswith(_MESSAGES):
            yield from _session(unit.path, as_fields(content), as_objects(messages)).items()
        else:
            turns = _task(unit.path, as_objects(messages))
            yield from turns.items()
            yield from turns.ending(cursor)

    def _data_folders(self) -> list[Path]:
        usual = [base / "data" for base in self.machine.folders(".cline", variable="CLINE_DIR")]
        return usual + self.machine.folders(variable="CLINE_DATA_DIR")

    def _session_folders(self) -> list[Path]:
        in_data = [data / "sessions" for data in self._data_folders()]
        return usual_and_present(in_data + self.machine.folders(variable="CLINE_SESSION_DATA_DIR"))

    def _task_folders(self) -> list[Path]:
        stores = self._data_folders()
        for user in user_folders(self.machine, EVERY_EDITOR):
            stores += [user / "globalStorage" / extension for extension in _EXTENSIONS]
            with suppress(OSError):
                if custom := _CUSTOM_STORAGE.search(read_text(user / "settings.json")):
                    stores.append(user / as_text(decode(custom[1])))
        return distinct(filter(may_exist, (store / "tasks" for store in stores)))


def _session_unit(path: Path) -> Unit | None:
    return file_unit(path, _manifest(path)) if path.name.endswith(_MESSAGES) else None


def _task_units(task: Path) -> Sequence[Unit | Problem]:
    for name in _TASK_FILES:
        if unit := file_unit(task / name, task / _SHOWN, task / "history_item.json"):
            return [unit]
        if problems := obstacles(task / name):
            return problems
    return []


def _manifest(messages: Path) -> Path:
    return messages.with_name(messages.name.removesuffix(_MESSAGES) + ".json")


def _session(path: Path, content: Fields, messages: list[Fields]) -> Turns:
    manifest = as_fields(side_file(_manifest(path)))
    name, folder = _manifest(path).stem, path.parent.name
    id = as_text(content.get("sessionId")) or name
    parent = as_text(manifest.get("parent_session_id")) or None
    is_subagent = content.get("agent") in ("subagent", "teammate")
    if is_subagent and name != folder:  # it lies in its lead's folder
        parent = parent or folder
        id = f"{folder}-{name}" if id == folder else id
    lead = manifest or as_fields(side_file(path.with_name(f"{folder}.json")))
    session = Session(
        id,
        generated_title=as_text(dig(manifest, "metadata", "title")) or None,
        cwd=as_text(lead.get("cwd") or lead.get("workspace_root")) or None,
        parent_id=parent,
        agent_type=content["agent"] if is_subagent else None,
    )
    times = [
        manifest.get("started_at"),
        *(m.get("ts") for m in messages),
        content.get("updated_at"),
    ]
    turns = Turns(session, next(filter(None, map(parse_time, times)), None))
    turns.model = as_text(manifest.get("model")) or None
    metrics = [as_fields(message.get("metrics")) for message in messages]
    subtract_cached(metrics, "inputTokens", "cacheReadTokens", "cacheWriteTokens")
    Conversation(turns, is_tagged=False).read(messages, [])
    return turns


def _task(path: Path, messages: list[Fields]) -> Turns:
    task = path.parent
    entry = _history_entry(task)
    parent = as_text(entry.get("parentTaskId")) or None
    session = Session(
        task.name,
        cwd=as_text(entry.get("cwdOnTaskInitialization") or entry.get("workspace"))
        or stated_folder(messages),
        parent_id=parent,
        agent_type=(as_text(entry.get("mode")) or None) if parent else None,
    )
    started = int(task.name) if re.fullmatch(r"\d{13}", task.name) else entry.get("ts")
    turns = Turns(session, parse_time(started))
    turns.model = as_text(entry.get("modelId")) or None
    is_roo = task.parent.parent.name.startswith("rooveterinaryinc.") or "workspace" in entry
    if path.name == _SHOWN or not any("role" in message for message in messages):
        read_shown(turns, messages, is_roo)
    else:
        requests = requests_shown(as_objects(side_file(task / _SHOWN)), is_roo)
        Conversation(turns, is_tagged=True).read(messages, requests)
    return turns


def _history_entry(task: Path) -> Fields:
    if entry := as_fields(side_file(task / "history_item.json")):
        return entry
    listed = (entry for history in _histories(task.parent.parent) for entry in as_objects(history))
    return next((entry for entry in listed if entry.get("id") == task.name), {})


def _histories(store: Path) -> Iterator[Any]:
    """The lists of tasks, in each place where some version has kept one."""
    yield side_file(store / "state" / "taskHistory.json")
    yield dig(side_file(store / "tasks" / "_index.json"), "entries")
    if file_unit(state := store.parent / STATE):
        with suppress(AggregatorError, OSError), open_database(state) as database:
            histories = [dig(stored_item(database, key), "taskHistory") for key in _STATE_KEYS]
            yield from histories
