"""Other files with a rollout's history: earlier segments, and what it was imported from."""

import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from aggregator.adapter.values import as_fields, as_objects, as_text

from .._shared.files import side_file
from .._shared.loose_transcripts import SUFFIXES

_FOLDERS = ("sessions", "archived_sessions")
_SEGMENT = re.compile(r"rollout-.*-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})_[0-9a-f-]{36}\.")


def _home(rollout: Path) -> Path | None:
    return next((folder.parent for folder in rollout.parents if folder.name in _FOLDERS), None)


def earlier_segments(rollout: Path) -> list[Path]:
    """Oldest first. A thread goes on in `rollout-TIME-THREAD_SEGMENT.jsonl`."""
    if not (segment := _SEGMENT.match(rollout.name)):
        return []
    home = _home(rollout)
    folders = [home / name for name in _FOLDERS] if home else [rollout.parent]
    found = (file for folder in folders for file in folder.rglob(f"rollout-*-{segment[1]}*"))
    earlier = [file for file in found if file.name.endswith(SUFFIXES) and file.name < rollout.name]
    return sorted(filter(Path.is_file, earlier), key=lambda file: file.name)


def imported_from(rollout: Path, thread_id: str, claude_folders: Iterable[Path]) -> str | None:
    """The Claude Code session that the app made this thread from, if its transcript is here."""
    if not (home := _home(rollout)):
        return None
    imports = as_fields(side_file(home / "external_agent_session_imports.json"))
    for record in as_objects(imports.get("records")):
        if record.get("imported_thread_id") == thread_id:
            # The home may have been copied from another machine.
            source = PureWindowsPath(as_text(record.get("source_path")))
            files = (one / "projects" / source.parent.name / source.name for one in claude_folders)
            return source.stem if any(map(Path.is_file, files)) else None
    return None
