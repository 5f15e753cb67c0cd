"""Sessions' titles. No rollout has one: they are in an index, or only in the state database."""

import re
from collections.abc import Iterator
from pathlib import Path

from aggregator.adapter import Cursor, Item, JsonLines, Problem, Session, Unit, open_database
from aggregator.adapter.values import as_text, digest

from .lines import Payload

INDEX = "session_index.jsonl"


def read_index(path: Path) -> Iterator[Item]:
    yield Cursor(None)
    titles = {}
    with JsonLines(path, Payload) as lines:
        for line in lines:
            if isinstance(line, Problem):
                yield line
            elif as_text(line.id) and as_text(line.thread_name):
                titles[as_text(line.id)] = line.thread_name
    for session_id, title in titles.items():
        yield Session(session_id, title=title)


def state_database(home: Path) -> Path | None:
    """The one with the highest version in its name."""
    found = (path for path in home.glob("state_*.sqlite") if re.fullmatch(r"state_\d+", path.stem))
    return max(found, key=lambda path: int(path.stem[6:]), default=None)


def renamed_units(whole: Unit) -> list[Unit]:
    """A unit that changes only with the titles, since the database changes at every turn."""
    titles = _renamed(whole.path) if whole.size else []
    return [Unit(whole.id, digest(titles), whole.modified)] if titles else []


def read_renamed(path: Path) -> Iterator[Item]:
    for session_id, title in _renamed(path):
        yield Session(session_id, title=title)


def _renamed(path: Path) -> list[tuple[str, str]]:
    """A rename sets `name`. Earlier it set `title`, which otherwise repeats the first prompt."""
    with open_database(path) as database:
        columns = {row[1] for row in database.execute("PRAGMA table_info(threads)")}
        if not columns >= {"id", "title", "first_user_message"}:
            return []
        name = "nullif(name, '')" if "name" in columns else "NULL"
        query = f"""
            SELECT id, coalesce({name}, title) FROM threads
            WHERE {name} IS NOT NULL OR (
                title != '' AND first_user_message != ''
                AND instr(first_user_message, trim(title)) = 0
            ) ORDER BY id"""
        return database.execute(query).fetchall()
