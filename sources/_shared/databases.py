"""Listing what is in another program's database, and reading an editor's `state.vscdb`."""

import sqlite3
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aggregator.adapter import AggregatorError, Problem, Unit, database_unit, open_database
from aggregator.adapter.values import decode

from .files import obstacles

STATE = "state.vscdb"


class Databases:
    """Remembers the units of each database, so that one is opened only after it has changed."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[str, list[Unit]]] = {}

    def units(self, path: Path, split: Callable[[Unit], list[Unit]]) -> Sequence[Unit | Problem]:
        if (whole := database_unit(path)) is None:
            return obstacles(path)
        if path not in self._known or self._known[path][0] != whole.fingerprint:
            try:
                self._known[path] = whole.fingerprint, split(whole)
            except AggregatorError as error:
                return [Problem(str(error))]
        return self._known[path][1]


def item_units(key: str) -> Callable[[Unit], list[Unit]]:
    """For `Databases.units`: one unit if the database has this item, which changes when it does."""

    def split(whole: Unit) -> list[Unit]:
        with open_database(whole.path) as database:
            item = stored_item(database, key)
        return (
            [Unit(whole.id, str(zlib.crc32(ascii(item).encode())), whole.modified)] if item else []
        )

    return split


def stored_item(database: sqlite3.Connection, key: str) -> Any:
    """One value of a `state.vscdb`. The table holds sign-in tokens too, so it is never listed."""
    if not has_table(database, "ItemTable"):
        return None
    row = database.execute("SELECT CAST(value AS BLOB) FROM ItemTable WHERE key = ?", [key])
    return next((decode(value) for (value,) in row.fetchall()), None)


def has_table(database: sqlite3.Connection, name: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())
