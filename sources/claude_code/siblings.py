"""What is known of the other transcripts in a project's folder, kept from one read to the next.

A folder may hold thousands, so each is opened once, and only when a question needs it.
"""

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from aggregator.adapter import Unit, file_unit, parse_time
from aggregator.adapter.values import as_text

from .layout import agent_of, is_transcript, stem
from .lines import Line, records

_CLOCK_SLACK_SECONDS = 24 * 3600


class Holding(NamedTuple):
    """The records of one session in one file."""

    session_id: str
    cwd: str | None
    uuids: str
    """Each between two spaces: a fraction of the size of a set."""

    def distance_from_end(self, uuid: str) -> int | None:
        at = self.uuids.rfind(f" {uuid} ")
        return None if at < 0 else len(self.uuids) - at


def holdings(path: Path) -> list[Holding]:
    uuids = defaultdict(list)
    cwds: dict[str, str] = {}
    for line in records(path):
        session_id = line.session_id or stem(path)
        uuids[session_id].append(line.uuid)
        cwds[session_id] = cwds.get(session_id) or as_text(line.cwd)
    return [Holding(id, cwds[id] or None, f" {' '.join(held)} ") for id, held in uuids.items()]


def seconds(line: Line) -> float:
    return time.timestamp() if (time := parse_time(line.timestamp)) else 0.0


class Siblings:
    """A cache of how the transcripts in one folder begin, and which records they hold."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listed_at: int | None = None
        self._paths: dict[str, Path] = {}
        self._started: dict[str, float] = {}
        self._by_first_record: dict[str, set[Path]] = defaultdict(set)
        self._holdings: dict[str, tuple[Unit | None, list[Holding]]] = {}
        self._starts_stale = self._holdings_stale = True

    def starting_with(self, first: Line, path: Path) -> set[Path]:
        """The files besides `path` that begin with the same record."""
        self._read_starts(path)
        self._by_first_record[first.identity].add(path)
        return self._by_first_record[first.identity] - {path}

    def compacted_at(self, boundary: Line, path: Path) -> Path | None:
        """The file in which a compaction happened, which began before it and holds it."""
        self._read_starts(path)
        when = seconds(boundary)
        earlier = [(at, name) for name, at in self._started.items() if at < when]
        units = (file_unit(self._folder / name) for _, name in sorted(earlier, reverse=True))
        running = (
            unit.path
            for unit in units
            if unit and unit.modified.timestamp() > when - _CLOCK_SLACK_SECONDS
        )
        for other in running:
            if any(line.uuid == boundary.uuid and line.is_boundary for line in records(other)):
                return other
        return None

    def holdings(self, path: Path) -> list[Holding]:
        """What the files besides `path` hold."""
        self._list(path)
        if self._holdings_stale:
            known, self._holdings = self._holdings, {}
            for name, other in self._paths.items():
                unit = file_unit(other)
                unchanged = name in known and known[name][0] == unit
                self._holdings[name] = known[name] if unchanged else (unit, holdings(other))
            self._holdings_stale = False
        others = (held for name, (_, held) in self._holdings.items() if name != path.name)
        return [holding for held in others for holding in held]

    def _read_starts(self, path: Path) -> None:
        self._list(path)
        if self._starts_stale:
            for name, other in self._paths.items():
                if name not in self._started and (first := next(records(other), None)):
                    self._started[name] = seconds(first)
                    self._by_first_record[first.identity].add(other)
            self._starts_stale = False

    def _list(self, path: Path) -> None:
        try:
            changed = self._folder.stat().st_mtime_ns
            if changed == self._listed_at and path.name in self._paths:
                return
            names = sorted(filter(is_transcript, os.listdir(self._folder)))
        except OSError:
            return
        paths = (self._folder / name for name in names)
        self._paths = {other.name: other for other in paths if not agent_of(other)}
        self._listed_at = changed
        self._starts_stale = self._holdings_stale = True


@lru_cache(maxsize=256)
def siblings_in(folder: Path) -> Siblings:
    return Siblings(folder)
