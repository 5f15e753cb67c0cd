"""The chats in the editor's `state.vscdb`, which is live and can be tens of gigabytes."""

import sqlite3
import zlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from aggregator.adapter import Item, Problem, Session, Unit, open_database, parse_time
from aggregator.adapter.values import Fields, as_fields, as_objects, as_text, decode, dig, digest

from .._shared.databases import has_table, stored_item
from .._shared.editors import workspace_folder
from .._shared.turns import Turns
from .bubbles import model_name, read_bubble
from .projects import Workspaces, folder_from_files

_CHAT = "composerData:"
PANE_CHATS = "workbench.panel.aichat.view.aichat.chatdata"
_UNDER = "FROM cursorDiskKV WHERE key >= ?1 || ':' AND key < ?1 || ';'"
"""A range of keys uses the index, where LIKE would scan the table."""
_LIVE_CHATS = 5
"""How many of the newest chats have their messages measured, to see one change in place."""


class ChatIndex:
    """Lists a database's chats, decoding only those whose record has changed."""

    def __init__(self) -> None:
        self.with_messages: set[str] = set()
        self._times: dict[str, tuple[int, datetime | None]] = {}

    def units(self, whole: Unit) -> list[Unit]:
        with open_database(whole.path) as database:
            if not has_table(database, "cursorDiskKV"):
                return []
            chats = []
            query = f"SELECT key, CAST(value AS BLOB) {_UNDER} AND value IS NOT NULL"
            for key, value in database.execute(query, [_CHAT.rstrip(":")]):
                checksum = zlib.crc32(value)
                if key not in self._times or self._times[key][0] != checksum:
                    chat = as_fields(decode(value))
                    updated = parse_time(chat.get("lastUpdatedAt") or chat.get("createdAt"))
                    self._times[key] = checksum, updated
                    if chat.get("conversation"):
                        self.with_messages.add(key.removeprefix(_CHAT))
                time = self._times[key][1] or whole.modified
                chats.append((time, key.removeprefix(_CHAT), checksum, len(value)))
            headers = _header_rows(database)
            for id in headers.keys() - {id for _, id, _, _ in chats}:
                chats.append((whole.modified, id, 0, 0))
            units = []
            for rank, (time, id, checksum, size) in enumerate(sorted(chats, reverse=True)):
                # A row that is written again gets a new rowid, which the index alone can tell.
                length = "total(length(value))" if rank < _LIVE_CHATS else "0"
                query = f"SELECT count(*), max(rowid), {length} {_UNDER}"
                marks = tuple(database.execute(query, [f"bubbleId:{id}"]).fetchone())
                if marks[0]:
                    self.with_messages.add(id)
                if id and (size or marks[0]):
                    fingerprint = f"{checksum} {marks} {digest(headers.get(id))}"
                    units.append(Unit(f"{whole.id}::{id}", fingerprint, time, size))
            return units


def read_chat(path: Path, id: str, cursor: Any, workspaces: Workspaces) -> Iterator[Item]:
    with open_database(path) as database:
        header = _header(database, id)
        if (stored := _value(database, _CHAT + id)) is None and not header:
            return
        chat = header if stored is None else as_fields(decode(stored))
        bubbles, broken = _bubbles(database, id, chat)
        broken += not chat
    chat = header | {name: value for name, value in chat.items() if value}
    user = path.parent.parent
    session = Session(
        id,
        generated_title=as_text(chat.get("name")) or None,
        cwd=workspaces.of_chat(user, id, chat)
        or folder_from_files(chat, bubbles, workspaces.folders(user)),
        branch=as_text(chat.get("createdOnBranch")) or None,
        parent_id=as_text(dig(chat, "subagentInfo", "parentComposerId")) or None,
        agent_type=as_text(dig(chat, "subagentInfo", "subagentTypeName")) or None,
    )
    turns = Turns(session, parse_time(chat.get("createdAt")))
    turns.model = model_name(chat.get("modelConfig"))
    for bubble in bubbles:
        read_bubble(turns, bubble)
    turns.say("summary", as_text(dig(chat, "latestConversationSummary", "summary", "summary")))
    yield from turns.items()
    problem = Problem(f"Rows of this chat that are not valid JSON were skipped: {broken}.")
    yield from turns.ending(cursor, [problem] if broken else [])


def _header_rows(database: sqlite3.Connection, id: str | None = None) -> dict[str, list[str]]:
    """The workspace and JSON of each chat, or of one, in the table that lists them since 3.14."""
    if not has_table(database, "composerHeaders"):
        return {}
    query = """SELECT CAST(composerId AS TEXT), CAST(workspaceId AS TEXT), CAST(value AS TEXT)
        FROM composerHeaders WHERE composerId = coalesce(?, composerId)"""
    return {chat: rest for chat, *rest in database.execute(query, [id]).fetchall()}


def _header(database: sqlite3.Connection, id: str) -> Fields:
    """A chat's entry in the list of chats, which has its name and workspace."""
    if row := _header_rows(database, id).get(id):
        workspace, value = row
        return {"workspaceIdentifier": {"id": workspace}} | as_fields(decode(value))
    headers = as_objects(dig(stored_item(database, "composer.composerHeaders"), "allComposers"))
    return next((header for header in headers if header.get("composerId") == id), {})


def _value(database: sqlite3.Connection, key: str) -> bytes | None:
    rows = database.execute("SELECT CAST(value AS BLOB) FROM cursorDiskKV WHERE key = ?", [key])
    return next((value for (value,) in rows.fetchall()), None)


def _bubbles(database: sqlite3.Connection, id: str, chat: Fields) -> tuple[list[Fields], int]:
    """The chat's messages in order, and how many more are damaged."""
    headers = as_objects(chat.get("fullConversationHeadersOnly"))
    if chat and not chat.keys() & {"fullConversationHeadersOnly", "conversation"}:
        rows = database.execute(f"SELECT key {_UNDER} ORDER BY rowid", [f"bubbleId:{id}"])
        headers = [{"bubbleId": key.rpartition(":")[2]} for (key,) in rows.fetchall()]
    if not headers:
        return as_objects(chat.get("conversation")), 0
    bubbles, broken = [], 0
    for header in headers:
        if stored := _value(database, f"bubbleId:{id}:{header.get('bubbleId')}"):
            if isinstance(bubble := decode(stored), dict):
                bubbles.append(header | bubble)
            else:
                broken += 1
    return bubbles, broken


def read_pane(path: Path) -> Iterator[Item]:
    with open_database(path) as database:
        tabs = as_objects(dig(stored_item(database, PANE_CHATS), "tabs"))
    cwd = workspace_folder(path.parent)
    for number, tab in enumerate(tabs):
        id = as_text(tab.get("tabId")) or f"{path.parent.name}-{number}"
        session = Session(id, generated_title=as_text(tab.get("chatTitle")) or None, cwd=cwd)
        turns = Turns(session, parse_time(tab.get("lastSendTime")))
        for bubble in as_objects(tab.get("bubbles")):
            read_bubble(turns, bubble)
        yield from turns.items()
