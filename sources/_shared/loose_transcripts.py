"""Recognising transcripts of JSON lines that lie outside their agent's folders."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from aggregator.adapter import JsonLines, Unit, file_unit, file_units
from aggregator.adapter.values import Fields

SUFFIXES = (".jsonl", ".jsonl.zst")
_SKIPPED = ("__MACOSX", ".git", ".venv", "node_modules", "tool-results")
_LINES_SAMPLED = 100
_FIRST_LINE_BYTES = 4 * 1024 * 1024


def offered_files(path: Path, *suffixes: str) -> list[Unit]:
    """A lone file whatever its name, or those in a folder whose names end so."""
    found = file_units(path, *suffixes, skip=_SKIPPED) if path.is_dir() else [file_unit(path)]
    return [unit for unit in found if isinstance(unit, Unit)]


def has_line(path: Path, is_sign: Callable[[Fields], bool]) -> bool:
    """Whether one of a file's first lines shows whose transcript it is."""
    with suppress(OSError):
        return any(map(is_sign, _first_lines(path)))
    return False


def _first_lines(path: Path) -> Iterator[Fields]:
    if not path.name.endswith(SUFFIXES):
        with path.open("rb") as file:  # an export can be one line of a gigabyte
            if len(file.readline(_FIRST_LINE_BYTES)) == _FIRST_LINE_BYTES:
                return
    with JsonLines(path, Fields) as lines:
        yield from (line for line in islice(lines, _LINES_SAMPLED) if isinstance(line, dict))
