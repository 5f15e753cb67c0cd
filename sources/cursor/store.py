"""The agent's own `store.db`: one chat, as JSON messages that a protobuf root puts in order."""

import hashlib
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from aggregator.adapter import Item, Session, Unit, open_database, parse_time
from aggregator.adapter.calls import describe_input
from aggregator.adapter.values import Fields, as_blocks, as_fields, as_text, block_text, decode, dig

from .._shared.databases import has_table
from .._shared.files import side_file
from .._shared.turns import Turns
from .projects import ancestors
from .transcripts import paths_named, read_messages

STORE = "store.db"
_JSON_BLOBS = "FROM blobs WHERE hex(substr(data, 1, 1)) = '7B'"
_REFERENCE = re.compile(rb"(?s)(?=\n\x20(.{32}))")
"""Protobuf for "field 1, 32 bytes long", then the id of a message."""
_WORKSPACE = re.compile(r"Workspace Path: (.+)")
_EXIT_CODE = re.compile(r"Exit code: (-?\d+)")
_UNNAMED = "New Agent"


def store_units(whole: Unit) -> list[Unit]:
    """Nothing for a store with no readable message, so that its transcript is read instead."""
    with open_database(whole.path) as database:
        return [whole] if any(_messages(database)) else []


def read_store(path: Path, workspaces: list[str]) -> Iterator[Item]:
    with open_database(path) as database:
        meta = as_fields(side_file(path.with_name("meta.json"))) | _meta(database)
        stored = _in_order(database, as_text(meta.get("latestRootBlobId")))
    messages = [(message["role"], list(_transcript_blocks(message))) for message in stored]
    stated = [
        folder.strip()
        for message in stored[:3]
        for folder in _WORKSPACE.findall(block_text(message.get("content")))
    ]
    name = as_text(meta.get("name") or meta.get("title"))
    session = Session(
        path.parent.name,
        generated_title=None if name in ("", _UNNAMED) else name,
        cwd=as_text(meta.get("cwd"))
        or _folder_of_hash(path.parent.parent.name, workspaces + paths_named(messages))
        or next(iter(stated), None),
    )
    turns = Turns(session, parse_time(meta.get("createdAt")))
    read_messages(turns, messages)
    yield from turns.items()


def _meta(database: sqlite3.Connection) -> Fields:
    meta: Fields = {}
    if has_table(database, "meta"):
        for (value,) in database.execute("SELECT CAST(value AS TEXT) FROM meta").fetchall():
            with suppress(ValueError, TypeError):
                meta |= as_fields(decode(bytes.fromhex(value)))
    return meta


def _messages(database: sqlite3.Connection) -> Iterator[tuple[str, Fields]]:
    """Each message with its id, in the order of writing."""
    if has_table(database, "blobs"):
        query = f"SELECT id, CAST(data AS BLOB) {_JSON_BLOBS} ORDER BY rowid"
        for id, data in database.execute(query):
            if "role" in (message := as_fields(decode(data))):
                yield id, message


def _in_order(database: sqlite3.Connection, root_id: str) -> list[Fields]:
    """What the root lists, after the older messages that a compaction took off that list."""
    messages = dict(_messages(database))
    root = database.execute("SELECT CAST(data AS BLOB) FROM blobs WHERE id = ?", [root_id])
    references = _REFERENCE.findall(b"".join(data or b"" for (data,) in root.fetchall()))
    listed = [id for reference in references if (id := reference.hex()) in messages]
    live, older = set(listed), []
    for id, message in messages.items():
        if id not in live:
            older.append(id)
        elif message["role"] == "assistant":
            break
    return [messages[id] for id in older + listed]


def _transcript_blocks(message: Fields) -> Iterator[Fields]:
    for block in as_blocks(message.get("content")):
        call = block.get("toolCallId")
        match block.get("type"):
            case "reasoning":
                yield block | {"type": "thinking"}
            case "tool-call":
                given = block.get("args") or block.get("input")
                yield {
                    "type": "tool_use",
                    "id": call,
                    "name": block.get("toolName"),
                    "input": given,
                }
            case "tool-result":
                result = block.get("result")
                output = block_text(result) or describe_input(as_fields(result))
                outcome = dig(message, "providerOptions", "cursor", "highLevelToolCallResult")
                code = _EXIT_CODE.match(output)
                is_error = code[1] != "0" if code else (as_fields(outcome) | block).get("isError")
                answer = {"tool_use_id": call, "content": output, "is_error": is_error}
                yield {"type": "tool_result", **answer}
            case _:
                yield block


def _folder_of_hash(name: str, paths: list[str]) -> str | None:
    """A store lies under the MD5 of its project, which is sought among and above these paths."""
    for folder in (folder for path in paths for folder in ancestors(path)):
        if hashlib.md5(folder.encode(errors="replace"), usedforsecurity=False).hexdigest() == name:
            return folder
    return None
