"""Looking through another program's folders, where anything may be missing or half written."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from aggregator.adapter import AggregatorError, Problem, Unit, read_utf8, walk_files
from aggregator.adapter.values import decode

_CHECK = "Check its permissions and its disk."


def distinct(paths: Iterable[Path]) -> list[Path]:
    """Each path once, however many links lead to it."""
    found: dict[str, Path] = {}
    for path in paths:
        found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def obstacles(path: Path) -> list[Problem]:
    """Why a path is out of reach, such as a locked parent. Empty if it is there or only missing."""
    if os.path.exists(path):
        return []
    return [found for found in walk_files(path) if isinstance(found, Problem)]


def may_exist(path: Path) -> bool:
    """Whether it is there or out of reach. Listing it then tells which."""
    return os.path.exists(path) or bool(obstacles(path))


def usual_and_present(folders: Sequence[Path]) -> list[Path]:
    """The first, which is watched though it is not there yet, and those others that are."""
    return distinct([folders[0], *filter(may_exist, folders[1:])])


def units_under(
    root: Path, unit_of: Callable[[Path], Unit | None], skip: Container[str] = ()
) -> Iterator[Unit | Problem]:
    """The unit of each file under a folder that has one, and what could not be listed."""
    for found in walk_files(root, skip):
        if isinstance(found, Problem):
            yield found
        elif not found.name.startswith("._") and (unit := unit_of(found)):  # macOS metadata
            yield unit


def best_copies(
    found: Iterable[Unit | Problem],
    session_of: Callable[[Path], str],
    preference: Callable[[Unit], Any],
) -> Iterator[Unit | Problem]:
    """Of the files that hold one session, only the one that is preferred."""
    best: dict[str, Unit] = {}
    for one in found:
        if isinstance(one, Problem):
            yield one
        else:
            session = session_of(one.path)
            best[session] = max(best.get(session, one), one, key=preference)
    yield from best.values()


def entries(folder: Path) -> Sequence[Path | Problem]:
    """What is directly in a folder, or why it cannot be listed. A missing one is empty."""
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except FileNotFoundError:
        return obstacles(folder)
    except OSError as error:
        return [Problem(f"{folder} cannot be listed ({error.strerror}). {_CHECK}")]


def in_subfolders(
    folder: Path, look: Callable[[Path], Iterable[Unit | Problem]]
) -> Iterator[Unit | Problem]:
    """What `look` finds in each folder that is directly in this one."""
    for entry in entries(folder):
        if isinstance(entry, Problem):
            yield entry
        elif not os.path.isfile(entry):
            yield from look(entry)


def unreadable_settings(path: Path) -> list[Problem]:
    """For a settings file that may name a folder of history, which would go unseen."""
    try:
        read_utf8(path)
    except (FileNotFoundError, NotADirectoryError):
        return obstacles(path)
    except OSError as error:
        return [Problem(f"{path} cannot be read ({error.strerror}). {_CHECK}")]
    return []


def json_file(path: Path) -> Any:
    if (value := decode(read_utf8(path))) is None:
        raise AggregatorError(
            "The file is not valid JSON: it is damaged, or was being written.",
            "It is read again when it changes.",
        )
    return value


def side_file(path: Path) -> Any:
    """The JSON of a file that only adds detail, or None."""
    try:
        return decode(read_utf8(path))
    except OSError:
        return None
