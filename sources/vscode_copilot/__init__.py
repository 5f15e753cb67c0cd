"""Copilot's chats in VS Code, wherever any version has kept them, and exported ones."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from aggregator.adapter import (
    Adapter,
    AggregatorError,
    Item,
    Problem,
    Unit,
    decode_text,
    file_units,
    open_database,
    open_member,
)
from aggregator.adapter.values import Fields, as_fields, as_objects, as_text, decode

from .._shared.databases import STATE, Databases, item_units, stored_item
from .._shared.editors import VARIABLES, VS_CODE, user_folders, workspace_folder
from .._shared.files import best_copies, in_subfolders, json_file
from .._shared.imports import units_opening_with
from .chat import read_chat
from .events import read_event_log
from .exports import export_id, is_export
from .mutations import replay

_CHATS = "chatSessions"
_WINDOWLESS = "globalStorage/emptyWindowChatSessions"
_EVENT_LOGS = ("GitHub.copilot-chat/transcripts", "github.copilot-chat/transcripts")
_OLDEST_CHATS = "interactive.sessions"


class VsCodeCopilot(Adapter):
    """Each chat is one unit: the best of the files that hold it, read whole."""

    shape = "sessions"
    label = "VS Code"
    version = 2
    copies_history = True
    variables = VARIABLES
    imports = "a chat exported from VS Code"

    @cached_property
    def _databases(self) -> Databases:
        return Databases()

    def roots(self) -> list[Path]:
        users = user_folders(self.machine, VS_CODE)
        return [user / name for user in users for name in ("workspaceStorage", _WINDOWLESS)]

    def units(self) -> Iterator[Unit | Problem]:
        yield from best_copies(self._files(), lambda path: path.stem, _preference)
        for user in user_folders(self.machine, VS_CODE):
            yield from in_subfolders(user / "workspaceStorage", self._oldest_units)

    def recognise(self, path: Path) -> list[Unit]:
        units = units_opening_with(path, is_export)
        if not path.is_dir() and len(units) == 1:
            _exported(units[0])  # so that one which is cut short is refused
        return units

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        path = unit.path
        if _is_event_log(path):
            yield from read_event_log(path, workspace_folder(path.parents[2]))
        elif path.name == STATE:
            yield from _oldest_chats(path)
        elif path.parent.name in (_CHATS, Path(_WINDOWLESS).name):
            yield from _stored_chat(unit, cursor)
        else:
            chat = _exported(unit)
            on_disk = (found.path for found in self._files() if isinstance(found, Unit))
            id = as_text(chat.get("sessionId")) or export_id(chat, on_disk)
            for turns in read_chat(chat, id, None):
                yield from turns.items()

    def _oldest_units(self, storage: Path) -> Sequence[Unit | Problem]:
        return self._databases.units(storage / STATE, item_units(_OLDEST_CHATS))

    def _files(self) -> Iterator[Unit | Problem]:
        for user in user_folders(self.machine, VS_CODE):
            yield from in_subfolders(user / "workspaceStorage", _workspace_chats)
            yield from _windowless_chats(user)
            yield from in_subfolders(user / "profiles", _windowless_chats)


def _workspace_chats(storage: Path) -> Iterator[Unit | Problem]:
    for name in (_CHATS, *_EVENT_LOGS):
        yield from file_units(storage / name, ".json", ".jsonl")


def _windowless_chats(profile: Path) -> Iterator[Unit | Problem]:
    return file_units(profile / _WINDOWLESS, ".json", ".jsonl")


def _is_event_log(path: Path) -> bool:
    return path.parent.as_posix().endswith(_EVENT_LOGS)


def _preference(unit: Unit) -> tuple[object, ...]:
    """The editor's file over the extension's, a log over the file it replaced, then the newest."""
    return unit.size > 0, not _is_event_log(unit.path), unit.path.suffix == ".jsonl", unit.modified


def _stored_chat(unit: Unit, cursor: Any) -> Iterator[Item]:
    path = unit.path
    if not unit.size:
        return
    chat, problems = replay(path) if path.suffix == ".jsonl" else (_checked(json_file(path)), [])
    id = as_text(chat.get("sessionId")) or path.stem
    main, *subagents = read_chat(chat, id, workspace_folder(path.parent.parent))
    for turns in (main, *subagents):
        yield from turns.items()
    yield from main.ending(cursor, problems)


def _oldest_chats(path: Path) -> Iterator[Item]:
    with open_database(path) as database:
        chats = as_objects(stored_item(database, _OLDEST_CHATS))
    for chat in chats:
        id = as_text(chat.get("sessionId")) or export_id(chat, ())
        for turns in read_chat(chat, id, workspace_folder(path.parent)):
            yield from turns.items()


def _exported(unit: Unit) -> Fields:
    with open_member(unit) as file:
        return _checked(decode(decode_text(file.read())))


def _checked(chat: object) -> Fields:
    if not isinstance(as_fields(chat).get("requests"), list):
        raise AggregatorError(
            "The file is not a whole VS Code chat.", "Export it again, or restore it from a copy."
        )
    return as_fields(chat)
