"""Checking the index's files. tantivy gives each a checksum, and never looks at it again."""

import json
import os
import struct
import sys
import zlib
from contextlib import suppress
from pathlib import Path

_PARTS = ("idx", "pos", "term", "store", "fast", "fieldnorm")
_TAIL = struct.Struct("<II")  # the length of the footer before it, and a magic number
_MAGIC = 1337
_CHUNK = 1 << 20
_OPEN_FILES_STAY = sys.platform == "win32"
"""Whether a file that anyone has open cannot be replaced."""


class Segments:
    """A checker of segment files, for any thread. It reads one again only if it has changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sound: set[tuple[str, int, int]] = set()

    def damage(self, thorough: bool = False, has_writer: bool = False) -> str | None:
        """What is wrong with them, if anything. `thorough` reads them all."""
        if has_writer and _OPEN_FILES_STAY:
            return self._damage_in_finished_files(thorough)
        names: list[str] = []
        while True:
            before = names
            try:
                names = self._names()
                self._sound = {self._checked(name, thorough) for name in names}
                return None
            except FileNotFoundError as error:
                if names == before:  # else a merge may have just replaced it
                    return str(error)
            except (OSError, ValueError, LookupError, TypeError, struct.error) as error:
                return str(error)

    def _damage_in_finished_files(self, thorough: bool) -> str | None:
        """Without opening meta.json, which a commit or a merge may be about to replace."""
        sound = set()
        for path in self._folder.glob("*.*"):
            # One that cannot be read is being written, or deleted.
            with suppress(OSError, struct.error):
                if path.suffix[1:] in (*_PARTS, "del") and _is_finished(path):
                    try:
                        sound.add(self._checked(path.name, thorough))
                    except (ValueError, LookupError, TypeError) as error:
                        return str(error)
        self._sound = sound
        return None

    def _names(self) -> list[str]:
        names = []
        for segment in json.loads((self._folder / "meta.json").read_bytes())["segments"]:
            deleted = [f"{segment['deletes']['opstamp']}.del"] if segment["deletes"] else []
            names += [f"{segment['segment_id'].replace('-', '')}.{p}" for p in (*_PARTS, *deleted)]
        return names

    def _checked(self, name: str, thorough: bool) -> tuple[str, int, int]:
        found = os.stat(self._folder / name)
        state = name, found.st_size, found.st_mtime_ns
        if (thorough or state not in self._sound) and not _is_whole(self._folder / name):
            raise ValueError(f"{name} does not match its checksum")
        return state


def _is_finished(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-_TAIL.size, os.SEEK_END)
        return bool(_TAIL.unpack(file.read())[1] == _MAGIC)


def _is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-_TAIL.size, os.SEEK_END)
        length, _ = _TAIL.unpack(file.read())
        size = file.seek(-_TAIL.size - length, os.SEEK_END)
        expected, checksum = json.loads(file.read(length))["crc"], 0
        file.seek(0)
        for start in range(0, size, _CHUNK):
            checksum = zlib.crc32(file.read(min(_CHUNK, size - start)), checksum)
    return bool(checksum == expected)
