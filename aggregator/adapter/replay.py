"""Reading a log whose lines depend on earlier ones, and a session that is one JSON document."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import msgspec

from aggregator.adapter.files import read_utf8
from aggregator.adapter.jsonl import JsonLines, LinePosition
from aggregator.adapter.values import Fields, decode
from aggregator.model import Cursor, Item, Problem

_CURSOR_BYTES = 2 * 1024 * 1024
_UNRECOGNISED = "Nothing in this file looks like a session. A newer aggregator may read it."


class LogReader(Protocol):
    """Turns each JSON object of one file into items."""

    is_recognised: bool
    """Whether any object so far was of its format. If none is, `status` names the file."""

    def read(self, line: Fields) -> Iterable[Item]: ...


class _Progress(msgspec.Struct, frozen=True):
    position: LinePosition = LinePosition()
    records: int = 0


def replay_log(path: Path, cursor: Any, reader: LogReader) -> Iterator[Item]:
    """What the lines after `cursor` add.

    The reader is given the earlier lines too, so the cursor need not hold what it knows.
    """
    done = msgspec.convert(cursor, _Progress | None) or _Progress()
    with JsonLines(path, Fields, done.position) as lines:
        if cursor is None or not lines.resumed:
            done = _Progress()
            yield Cursor(None)
    saved, records = done.position.offset, 0
    with JsonLines(path, Fields) as lines:
        for line in lines:
            if isinstance(line, Problem):
                if (line.line or 0) > done.position.line:
                    yield line
                continue
            items = list(reader.read(line))
            records += 1
            if records > done.records:
                yield from items
            if lines.position.offset - saved >= _CURSOR_BYTES:
                saved = lines.position.offset
                yield Cursor(_Progress(lines.position, records))
        if lines.position.offset and not reader.is_recognised:
            yield Problem(_UNRECOGNISED)
        yield Cursor(_Progress(lines.position, records))


def replay_document(path: Path, reader: LogReader) -> Iterator[Item]:
    """All of a file that its program rewrites at each change."""
    yield Cursor(None)
    text = read_utf8(path)
    if isinstance(document := decode(text), dict):
        yield from reader.read(document)
    if document is None and text.strip():
        yield Problem("The file is not valid JSON. Restore it from a copy.")
    elif document is not None and not reader.is_recognised:
        yield Problem(_UNRECOGNISED)
