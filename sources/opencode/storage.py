"""Where opencode has kept sessions, messages and parts: in a database, and earlier in files."""

import sqlite3
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from aggregator.adapter import Problem, Unit, file_unit, parse_time, walk_files
from aggregator.adapter.values import (
    Fields,
    as_count,
    as_fields,
    as_objects,
    as_text,
    decode,
    dig,
    digest,
)

from .._shared.databases import has_table
from .._shared.files import entries, side_file
from .version2 import convert

# Parts change in place, but only in the latest messages. Reading every part's time is slow.
_CHANGES = """
SELECT id, time_updated, title, {revert} IS NULL,
    (SELECT count(*) || ':' || sum(time_updated) FROM message WHERE session_id = session.id),
    (SELECT count(*) FROM part WHERE session_id = session.id),
    (SELECT sum(time_updated) FROM part WHERE message_id IN (
        SELECT id FROM message WHERE session_id = session.id ORDER BY time_created DESC LIMIT 3))
FROM session
"""
_CHANGES_V2 = """
SELECT id, time_updated, title, revert IS NULL,
    (SELECT count(*) || ':' || sum(time_updated) FROM session_message WHERE session_id = s.id)
FROM session_v2 AS s
"""
_AUTHOR = """
SELECT id FROM {sessions} AS s WHERE time_created <= :time
    AND EXISTS (SELECT 1 FROM {messages} WHERE session_id = s.id AND time_created = :time)
"""
_MESSAGE_TABLES = {"session": "message", "session_v2": "session_message"}
"""By the table of their sessions."""


def created(fields: Fields) -> int:
    return as_count(dig(fields, "time", "created"))


class Database:
    """The tables of opencode 1 and 2. Only those of sessions are read: others hold credentials.

    An upgrade copies sessions to the new tables, but without the ids of their parts, which are our
    keys. So what the old tables have is still read from them.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._tables = [name for name in _MESSAGE_TABLES if has_table(connection, name)]
        self.problems: list[Problem] = []

    def units(self, whole: Unit) -> Iterator[Unit]:
        changes: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        for query in self._change_queries():
            for session_id, updated, title, *marks in self._connection.execute(query).fetchall():
                changes[session_id].append((updated, digest(title), *marks))
        for session_id, rows in changes.items():
            modified = parse_time(rows[-1][0]) or whole.modified
            yield Unit(f"{whole.id}::{session_id}", str(rows), modified, whole.size // len(changes))

    def _change_queries(self) -> Iterator[str]:
        # Without either table this query fails, so an unknown layout is reported, and not empty.
        if self._tables != ["session_v2"]:
            columns = [row[1] for row in self._connection.execute("PRAGMA table_info(session)")]
            yield _CHANGES.format(revert="revert" if "revert" in columns else "NULL")
        if "session_v2" in self._tables:
            yield _CHANGES_V2

    def session(self, session_id: str) -> Fields:
        row: Fields = {}
        for table in self._tables:
            found = self._connection.execute(f"SELECT * FROM {table} WHERE id = ?", [session_id])
            row |= zip(
                [name for name, *_ in found.description], found.fetchone() or (), strict=False
            )
        return {
            **row,
            "parentID": row.get("parent_id"),
            "time": {"created": row.get("time_created")},
            "revert": decode(row.get("revert") or ""),
        }

    def messages(self, session_id: str) -> list[Fields]:
        messages = []
        if "session" in self._tables:
            query = "SELECT id, time_created FROM message WHERE session_id = ?"
            times = dict(self._connection.execute(query, [session_id]).fetchall())
            for row in self._rows(
                "message", "session_id = ? ORDER BY time_created, id", session_id
            ):
                time = {"created": times.get(row["id"])} | as_fields(row.get("time"))
                messages.append(row | {"time": time})
        if "session_v2" in self._tables:
            messages += list(self._messages_v2(session_id, messages))
        return messages

    def _messages_v2(self, session_id: str, earlier: list[Fields]) -> Iterator[Fields]:
        # What an upgrade split off a message has a new id, and that message's time.
        copied = {one["id"] for one in earlier} | set(map(created, earlier))
        query = "SELECT id, type, time_created FROM session_message WHERE session_id = ?"
        heads = {id: rest for id, *rest in self._connection.execute(query, [session_id]).fetchall()}
        for row in self._rows("session_message", "session_id = ? ORDER BY seq", session_id):
            kind, time = heads.get(row["id"], ("", 0))
            if copied.isdisjoint([row["id"], time]):
                if kind == "assistant" and not row.get("content"):
                    row["content"] = self._separate_content(row["id"])
                yield convert(kind, row | {"time": {"created": time}})

    def _separate_content(self, message_id: str) -> list[Any]:
        """opencode 2 can keep a reply's blocks in a table of their own."""
        if not has_table(self._connection, "session_part"):
            return []
        query = "SELECT CAST(data AS TEXT) FROM session_part WHERE message_id = ? ORDER BY ordinal"
        return [decode(data) for (data,) in self._connection.execute(query, [message_id])]

    def parts(self, message: Fields) -> list[Fields]:
        if "parts" in message:
            return as_objects(message["parts"])
        return self._rows("part", "message_id = ? ORDER BY id", message["id"])

    def author(self, time: int) -> str | None:
        """The session in which a message of this time was first written."""
        for table in self._tables:
            query = _AUTHOR.format(sessions=table, messages=_MESSAGE_TABLES[table])
            if row := self._connection.execute(query, {"time": time}).fetchone():
                return str(row[0])
        return None

    def _rows(self, table: str, condition: str, owner: str) -> list[Fields]:
        query = f"SELECT id, CAST(data AS TEXT) FROM {table} WHERE {condition}"
        rows = []
        for row_id, data in self._connection.execute(query, [owner]).fetchall():
            if isinstance(fields := decode(data or ""), dict):
                rows.append({**fields, "id": str(row_id)})
            else:
                self.problems.append(Problem(f"The {table} {row_id} is not a JSON object."))
        return rows


class FileTree:
    """One JSON file for each session, message and part. A session is named by its file."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.problems: list[Problem] = []

    def units(self, migrated: Container[str]) -> Iterator[Unit | Problem]:
        for found in walk_files(self._root / "session"):
            if isinstance(found, Problem):
                yield found
            elif found.suffix == ".json" and found.stem not in migrated:
                messages = self._files("message", found.stem)
                latest = [file for last in messages[-1:] for file in self._files("part", last.stem)]
                if unit := file_unit(found, *messages[-2:], *latest):
                    yield replace(unit, fingerprint=digest(unit.fingerprint, len(messages)))
        yield from self.problems

    def session(self, path: str) -> Fields:
        session = next(iter(self._read([Path(path)])), {})
        if not as_text(session.get("directory")):
            project = side_file(self._root / "project" / f"{Path(path).parent.name}.json")
            if (worktree := dig(project, "worktree")) != "/":  # which stands for no repository
                session["directory"] = worktree
        return session

    def messages(self, session_id: str) -> list[Fields]:
        return sorted(self._read(self._files("message", session_id)), key=created)

    def parts(self, message: Fields) -> list[Fields]:
        return self._read(self._files("part", message["id"]))

    def author(self, time: int) -> str | None:
        """The session in which a message of this time was first written."""
        others = FileTree(self._root)  # their problems are their own
        sessions = others._read(sorted(self._root.glob("session/*/*.json")))
        for session in sorted(sessions, key=created, reverse=True):
            if created(session) <= time and time in map(created, others.messages(session["id"])):
                return str(session["id"])
        return None

    def _files(self, kind: str, owner: str) -> list[Path]:
        listed = entries(self._root / kind / owner)
        self.problems += [entry for entry in listed if isinstance(entry, Problem)]
        return [entry for entry in listed if isinstance(entry, Path) and entry.suffix == ".json"]

    def _read(self, paths: list[Path]) -> list[Fields]:
        found = []
        for path in paths:
            if isinstance(fields := side_file(path), dict):
                found.append({**fields, "id": path.stem})
            else:
                self.problems.append(Problem(f"{path} cannot be read as a JSON object."))
        return found
