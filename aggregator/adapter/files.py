"""Finding and reading files, for any adapter."""

import errno
import io
import json
import os
import re
import stat
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from aggregator.model import Problem

# Among all code pages, a short Western text is often taken for another script.
_SAVED_ENCODINGS = ["utf_16", "utf_32", "cp1252"]
_NON_ASCII = re.compile(r"[^\0-\x7f]")
_SURROGATE_START = re.compile(r"\\u[dD]")
# Group 1 is what stays: an escaped backslash, or a whole surrogate pair.
_SURROGATE_ESCAPE = re.compile(r"\\(?:(\\|ud[89ab]\w\w\\ud[c-f]\w\w)|ud[89a-f]\w\w)", re.IGNORECASE)
JSON_PADDING = "\ufeff\0\x1a \t\r\n"
"""What editors and crashes leave around a JSON value."""
_JSON = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def walk_files(root: Path, skip: Container[str] = ()) -> Iterator[Path | Problem]:
    """Every file under a folder, but not under folders named in `skip`.

    A missing root is empty. One that is a file or lies behind a broken link is a `Problem`, as is
    anything that cannot be listed or looked at.

    Links are followed, except to a folder above the root, and each folder is entered once, so a
    loop of links ends. Broken links, named pipes and devices under the root are left out.
    """
    entered = set()
    pending = [str(root)]
    while pending:
        folder = pending.pop()
        try:
            # By way of ".", which fails for a folder that shows its names but cannot be entered.
            found = os.stat(os.path.join(folder, os.curdir))
            # Some network drives number every folder 0.
            identity = (found.st_dev, found.st_ino or os.path.realpath(folder))
            if identity in entered:
                continue
            entered.add(identity)
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except (FileNotFoundError, NotADirectoryError):
            if problem := _in_the_way(Path(folder)):
                yield problem
            continue
        except OSError as error:
            yield _unreadable(folder, "listed", error)
            continue
        for entry in entries:
            try:
                mode, is_link = entry.stat().st_mode, entry.is_symlink()
            except OSError as error:
                if error.errno not in _LEADS_NOWHERE and entry.name not in skip:
                    yield _unreadable(entry.path, "read", error)
                continue
            if stat.S_ISREG(mode):
                yield Path(entry.path)
            elif entry.name in skip or not stat.S_ISDIR(mode):
                continue
            elif not is_link:
                pending.append(entry.path)
            elif not root.resolve().is_relative_to(os.path.realpath(entry)):
                # Links wait, so a folder reachable both ways is found under its own name.
                pending.insert(0, entry.path)


def _in_the_way(folder: Path) -> Problem | None:
    """What stands where a folder or one of its parents should be. None if it is only missing."""
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)), None)
    if nearest is None or os.path.isdir(nearest):
        return None
    if os.path.exists(nearest):
        cause, remedy = "is not a folder", "Move it away, or put the folder back."
    else:
        cause, remedy = "is a broken link", "Connect its disk, or fix or remove the link."
    subject = "it" if nearest == folder else nearest
    return Problem(f"{folder} cannot be listed ({subject} {cause}). {remedy}")


def _unreadable(path: str, verb: str, error: OSError) -> Problem:
    suspect = "its permissions" if isinstance(error, PermissionError) else "its path and its disk"
    return Problem(f"{path} cannot be {verb} ({error.strerror}). Check {suspect}.")


def open_file(path: Path) -> io.FileIO:
    """A file to read. A named pipe or a device, which might never end, raises `OSError`."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    return io.FileIO(path)


def read_text(path: Path) -> str:
    """A text file as people save it: see `decode_text`."""
    with open_file(path) as file:
        return decode_text(file.readall())


def decode_text(data: bytes) -> str:
    """Text in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end as a line feed."""
    text = data.decode("utf-8-sig", "replace")
    # Mostly valid UTF-8 is UTF-8 with a stray byte: a guess would garble all its other letters.
    if 2 * text.count("\ufffd") > len(_NON_ASCII.findall(text)):
        from charset_normalizer import from_bytes

        guess = from_bytes(data, cp_isolation=_SAVED_ENCODINGS, threshold=float("inf")).best()
        text = str(guess or text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path) -> str:
    """A file that a program wrote. A byte that is not UTF-8 becomes U+FFFD."""
    with io.TextIOWrapper(open_file(path), "utf-8-sig", "replace") as file:
        return file.read()


def parse_json(data: bytes | str) -> Any:
    """JSON as programs write it. Raises `ValueError`, or `RecursionError` for deep nesting.

    Bad UTF-8 becomes U+FFFD, and so does the half of an emoji that JavaScript leaves where it
    cuts a text.
    """
    text = data if isinstance(data, str) else data.decode(errors="replace")
    if _SURROGATE_START.search(text):  # which is far quicker than visiting every escape
        text = _SURROGATE_ESCAPE.sub(lambda escape: escape[0] if escape[1] else "\ufffd", text)
    return _JSON.decode(text.strip(JSON_PADDING))


def parse_time(value: object) -> datetime | None:
    """An ISO 8601 text (UTC when it has no zone), or seconds or milliseconds since 1970."""
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None
