"""Paging: page tokens, and the result sets that they point into.

Scores drift as history grows, so the first page fixes the order in a file, which holds only
numbers. It outlives the service, and so does the token.
"""

import base64
import os
import time
from collections import deque
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec import Struct

from aggregator.errors import UsageError
from aggregator.search.compiler import Turn
from aggregator.search.results import Entry
from aggregator.store.protocol import Moment
from aggregator.util import clock
from aggregator.util.locations import open_private

LIFETIME_SECONDS = 3600
_MAX_FILES = 20_000
_SWEEP_SECONDS = 60
_CHECK_BYTES = 4
_OVERWRITING = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
_REMEDY = (
    "Search again without page_token, and pass on the new token unchanged with the same query."
)
_unsaved: deque[tuple[str, bytes]] = deque(maxlen=100)


class ResultSet(Struct, array_like=True):
    """Every row that paging will give: those in `head`, then any other observations by time."""

    head: list[Entry]
    total: int
    exact: int
    has_records: bool
    moment: Moment
    """Rows that arrived after it are no part of the set."""
    left_out: list[Turn]
    is_one_session: bool
    """Then the order of events counts for more than their clocks."""


class PageCursor(Struct, array_like=True):
    """What a page token holds: its query, its result set, and how far paging has come."""

    query: bytes
    now: clock.Micros
    zone: str
    order: bytes = b""
    given: int = 0
    """How many rows the earlier pages went through."""
    last: tuple[int, int] | None = None
    """The time and id of the last row given after the head."""
    offset: int = 0
    """How much of one long body the earlier pages held."""


def cursor_for(dsl: str, drilldown: bool, token: str | None, zone: str) -> PageCursor:
    """Where a token points, or without one the start of a query's first page."""
    query = _digest(f"{drilldown} {dsl.strip()}".encode(errors="replace"), 6)
    return _read_token(token, query) if token else PageCursor(query, clock.now(), zone)


def write_token(cursor: PageCursor) -> str:
    data = msgspec.msgpack.encode(cursor)
    # The letter keeps a token from starting with a dash, which would read as an option.
    return "p" + base64.urlsafe_b64encode(data + _digest(data, _CHECK_BYTES)).decode().rstrip("=")


def _read_token(token: str, query: bytes) -> PageCursor:
    token = token.strip()
    try:
        data = base64.urlsafe_b64decode(token[1:1000] + "==")
        cursor = msgspec.msgpack.decode(data[:-_CHECK_BYTES], type=PageCursor)
        if write_token(cursor) != token:
            raise ValueError
    except (ValueError, msgspec.DecodeError):
        raise UsageError("The page token is damaged, or is not one of ours.", _REMEDY) from None
    if cursor.query != query:
        raise UsageError("The page token belongs to another query.", _REMEDY)
    if abs(clock.now() - cursor.now) > LIFETIME_SECONDS * 10**6:
        raise _expired()
    return cursor


class ResultStore(Protocol):
    """Where result sets are kept for an hour, as bytes under a name."""

    def put(self, name: str, data: bytes) -> None: ...

    def get(self, name: str) -> bytes | None: ...


def save(order: ResultSet, store: ResultStore) -> bytes:
    """Returns its name, which is its digest."""
    data = msgspec.msgpack.encode(order)
    store.put((name := _digest(data, 10)).hex(), data)
    return name


def load(name: bytes, store: ResultStore) -> ResultSet:
    data = store.get(name.hex()) or b""
    with suppress(msgspec.DecodeError):
        if _digest(data, 10) == name:
            return msgspec.msgpack.decode(data, type=ResultSet)
    raise _expired()


class ResultFolder:
    """Result sets in files, which outlive the service."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._swept = float("-inf")

    def put(self, name: str, data: bytes) -> None:
        try:
            self._write(name, data)
        except OSError:  # a full or read-only disk must not stop a search
            _unsaved.append((name, data))
            return
        if time.monotonic() - self._swept > _SWEEP_SECONDS:
            self._swept = time.monotonic()
            self._sweep()

    def _write(self, name: str, data: bytes) -> None:
        """In place: a name always stands for the same bytes, so writing them again harms none."""
        try:
            file = open_private(f"{self._folder}{os.sep}{name}", _OVERWRITING)
        except FileNotFoundError:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            file = open_private(f"{self._folder}{os.sep}{name}", _OVERWRITING)
        with open(file, "wb") as stream:
            stream.write(data)

    def get(self, name: str) -> bytes | None:
        try:
            return dict(_unsaved).get(name) or (self._folder / name).read_bytes()
        except OSError:
            return None

    def _sweep(self) -> None:
        with suppress(FileNotFoundError):  # another thread may be at it too
            files = sorted((file.stat().st_mtime, file) for file in self._folder.iterdir())
            for at, (used, file) in enumerate(reversed(files)):
                if at >= _MAX_FILES or used < time.time() - LIFETIME_SECONDS:
                    file.unlink()


def _expired() -> UsageError:
    return UsageError("The page token has expired: one lasts an hour.", _REMEDY)


def _digest(data: bytes, size: int) -> bytes:
    return blake2b(data, digest_size=size).digest()
