"""OpenAI's Codex: the command line, the IDE extension and the app."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from aggregator.adapter import (
    Adapter,
    Cursor,
    Item,
    JsonLines,
    Problem,
    Unit,
    Unknown,
    file_unit,
    read_utf8,
)
from aggregator.adapter.values import Fields, as_fields, as_objects, decode

from .._shared.databases import Databases
from .._shared.files import side_file, units_under
from .._shared.loose_transcripts import SUFFIXES, has_line, offered_files
from .lines import Document, Line
from .relatives import earlier_segments
from .rollout import Progress, Rollout
from .titles import INDEX, read_index, read_renamed, renamed_units, state_database

_CURSOR_BYTES = 2 * 1024 * 1024
_UNRECOGNISED = "Nothing in this file looks like a Codex session. A newer aggregator may read it."


class Codex(Adapter):
    """Reads rollouts, as Codex calls its transcripts, and the index of their titles."""

    shape = "sessions"
    label = "Codex"
    resume_command = "codex resume {id}"
    start_command = "codex {prompt}"
    transcript_layout = "by_date"
    transcript_folder = ("CODEX_HOME", ".codex", "sessions")
    version = 2
    variables = ("CODEX_HOME", "CODEX_SQLITE_HOME", "CLAUDE_CONFIG_DIR")
    imports = "Codex rollouts"

    def roots(self) -> list[Path]:
        homes = self.machine.folders(".codex", variable="CODEX_HOME")
        return [home / name for home in homes for name in ("sessions", "archived_sessions", INDEX)]

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            if root.name != INDEX:
                yield from units_under(root, _history_unit)
            elif unit := file_unit(root):
                yield unit
        moved = self.machine.folders(variable="CODEX_SQLITE_HOME")
        for home in [*self.machine.folders(".codex", variable="CODEX_HOME"), *moved]:
            if path := state_database(home):
                yield from self._databases.units(path, renamed_units)

    @cached_property
    def _databases(self) -> Databases:
        return Databases()

    def relist(self, path: Path) -> Unit | None:
        return _history_unit(path)

    def recognise(self, path: Path) -> list[Unit]:
        offered = offered_files(path, *SUFFIXES, ".json")
        rollouts = [unit for unit in offered if _is_rollout(unit.path)]
        return rollouts and rollouts + [unit for unit in offered if unit.path.name == INDEX]

    def original_files(self, unit: Unit) -> list[Path]:
        """Not the lists of titles, which are about every session, excluded ones too."""
        return [] if unit.path.name == INDEX or unit.path.suffix == ".sqlite" else [unit.path]

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        if unit.path.name == INDEX:
            return read_index(unit.path)
        if unit.path.suffix == ".sqlite":
            return read_renamed(unit.path)
        if _is_document(unit.path.name):
            return _read_document(unit.path)
        claude = self.machine.folders(".claude", ".config/claude", variable="CLAUDE_CONFIG_DIR")
        return _read_lines(unit.path, msgspec.convert(cursor, Progress | None), claude)


def _history_unit(path: Path) -> Unit | None:
    is_log = path.name.endswith(SUFFIXES) and not path.name.startswith(".")
    return file_unit(path) if is_log or _is_document(path.name) else None


def _is_document(name: str) -> bool:
    return name.startswith("rollout-") and name.endswith(".json")


def _is_rollout(path: Path) -> bool:
    if _is_document(path.name):
        return as_fields(side_file(path)).keys() >= {"session", "items"}
    return has_line(path, _is_rollout_line)


def _is_rollout_line(line: Fields) -> bool:
    if line.get("type") == "message":  # from before there were envelopes
        return any(part.get("type") == "input_text" for part in as_objects(line.get("content")))
    return line.get("type") in ("session_meta", "response_item", "event_msg") and "payload" in line


def _read_lines(path: Path, progress: Progress | None, claude: list[Path]) -> Iterator[Item]:
    with JsonLines(path, Line, progress.position if progress else None) as lines:
        if progress is None or not lines.resumed:
            progress = Progress()
            yield Cursor(None)
            # The newest file is read first, and a thread's events must still come in order.
            for segment in earlier_segments(path):
                yield from _read_segment(segment, claude)
        rollout = Rollout(path, progress, claude)
        for line in lines:
            if isinstance(line, Problem):
                yield line
            else:
                yield from rollout.read(line)
            if lines.position.offset - progress.position.offset >= _CURSOR_BYTES:
                progress.position = lines.position
                yield Cursor(progress)
        progress.position = lines.position
        if progress.position.offset and not progress.session_id:
            yield Problem(_UNRECOGNISED)
        yield Cursor(progress)


def _read_segment(path: Path, claude: list[Path]) -> Iterator[Item]:
    """Its faults are left to its own reading."""
    rollout = Rollout(path, Progress(), claude)
    with JsonLines(path, Line) as lines:
        for line in lines:
            if isinstance(line, Line):
                yield from (item for item in rollout.read(line) if not isinstance(item, Unknown))


def _read_document(path: Path) -> Iterator[Item]:
    yield Cursor(None)
    try:
        document = msgspec.convert(decode(read_utf8(path)), Document)
    except msgspec.ValidationError:
        yield Problem(_UNRECOGNISED)
        return
    rollout = Rollout(path, Progress())
    for line in [document.session, *document.items]:
        if isinstance(line, Line):
            yield from rollout.read(line)
