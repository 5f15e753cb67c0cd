"""history.jsonl, the log of typed prompts, which outlasts the transcripts that are deleted."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from aggregator.adapter import (
    Cursor,
    Item,
    JsonLines,
    Observation,
    Problem,
    Session,
    parse_time,
    read_utf8,
)
from aggregator.adapter.values import as_fields, as_text, digest

from .layout import stem
from .lines import records
from .siblings import seconds

NAME = "history.jsonl"
_GRACE = timedelta(minutes=1)
"""A prompt is logged a moment before its transcript is written."""
_PASTE = re.compile(r"\[Pasted text #(\d+)[^\]\n]*\]")
_NOT_A_PROMPT = re.compile(r"!|/[\w:.-]+\Z|/(?:model|effort|resume|config) ")


class _Entry(msgspec.Struct, rename="camel"):
    """One line of the log. Old versions did not name the session."""

    display: Any = None
    pasted_contents: Any = None
    timestamp: Any = None
    project: Any = None
    session_id: Any = None


def read_prompt_log(path: Path, cursor: Any, roots: Sequence[Path]) -> Iterator[Item]:
    """The prompts that have no transcript under `roots`."""
    on_disk = {stem(file) for root in roots for file in root.glob("*/*.jsonl*")}

    @cache
    def spans(project: str) -> list[tuple[float, float]]:
        name = re.sub(r"[^A-Za-z0-9]", "-", project)
        files = (file for root in roots for file in (root / name).glob("*.jsonl*"))
        firsts = ((file, next(records(file), None)) for file in files)
        return [(seconds(first), file.stat().st_mtime) for file, first in firsts if first]

    def has_transcript(entry: _Entry, time: datetime) -> bool:
        if session_id := as_text(entry.session_id):
            return session_id in on_disk
        at, slack = time.timestamp(), _GRACE.total_seconds()
        return any(start - slack <= at <= end for start, end in spans(as_text(entry.project)))

    now = datetime.now(UTC)
    with JsonLines(path, _Entry, cursor) as lines:
        if not lines.resumed:
            yield Cursor(None)
        position = lines.position
        for entry in lines:
            if isinstance(entry, Problem):
                yield entry
            elif (time := parse_time(entry.timestamp)) and not has_transcript(entry, time):
                if abs(now - time) < _GRACE:
                    break
                yield from _prompt(entry, time, path.parent)
            position = lines.position
        yield Cursor(position)


def _prompt(entry: _Entry, time: datetime, folder: Path) -> Iterator[Item]:
    def pasted(mark: re.Match[str]) -> str:
        paste = as_fields(as_fields(entry.pasted_contents).get(mark[1]))
        name = as_text(paste.get("contentHash"))
        file = folder / "paste-cache" / f"{name}.txt"
        if name.isalnum() and file.is_file() and not file.is_symlink():
            return read_utf8(file)
        return as_text(paste.get("content")) or mark[0]

    shown, project = as_text(entry.display).strip(), as_text(entry.project)
    if shown and not _NOT_A_PROMPT.match(shown):
        session_id = as_text(entry.session_id) or digest(project, time.date().isoformat())
        key, text = digest(entry.timestamp, shown), _PASTE.sub(pasted, shown)
        yield Session(session_id, cwd=project or None)
        yield Observation(session_id, key, "user", text, time, is_fallback=True)
