"""Which files are transcripts, and where the files that belong to one are.

PROJECT/SESSION.jsonl
PROJECT/agent-ID.jsonl                      a subagent, in version 2.0
PROJECT/SESSION/subagents/agent-ID.jsonl    with agent-ID.meta.json beside it
PROJECT/SESSION/subagents/model-calls/calls.jsonl.record
PROJECT/SESSION/tool-results/NAME
PROJECT/SESSION/custom-title.json
PROJECT/SESSION/subagents/workflows/RUN/    subagents, and a journal that is only bookkeeping

Claude Desktop gives each session a `NAME/.claude/projects` of its own, with NAME.json beside it.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from aggregator.adapter import Problem, Unit, file_unit
from aggregator.adapter.values import as_fields, as_text

from .._shared.files import side_file, units_under
from .._shared.loose_transcripts import SUFFIXES

DESKTOP_FOLDER = "local-agent-mode-sessions"
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,200}")
_SPILL_NAME = re.compile(rb"tool-results[\\/]+(\w[\w.-]{0,200}\w)")


def transcript_units(root: Path) -> Iterator[Unit | Problem]:
    def unit_of(path: Path) -> Unit | None:
        inside = path.parts[len(root.parts) :]
        if root.name == DESKTOP_FOLDER:
            inside = inside[inside.index(".claude") + 2 :] if _desktop_session(path) else ()
        is_wanted = inside and is_transcript(path.name) and not _is_bookkeeping(inside)
        return transcript_unit(path) if is_wanted else None

    own_files = {"outputs", "uploads"} if root.name == DESKTOP_FOLDER else set()
    return units_under(root, unit_of, skip={"tool-results", *own_files})


def _is_bookkeeping(inside: tuple[str, ...]) -> bool:
    """`inside` is a file's path from its project's folder on."""
    *folders, name = inside
    if folders[1:2] == ["memory"] or name == "journal.jsonl":
        return True
    return "workflows" in folders[2:] and not name.startswith("agent-")


def _desktop_session(path: Path) -> Path | None:
    if DESKTOP_FOLDER not in path.parts:
        return None
    roots = (folder for folder in path.parents if folder.parts[-2:] == (".claude", "projects"))
    return next((root.parent.parent for root in roots if DESKTOP_FOLDER in root.parts), None)


def _desktop_files(path: Path) -> list[Path]:
    folder = _desktop_session(path)
    return [folder.with_name(f"{folder.name}.json")] if folder else []


def desktop_title(path: Path) -> str:
    titles = (as_text(as_fields(side_file(file)).get("title")) for file in _desktop_files(path))
    return next(titles, "")


def transcript_unit(path: Path) -> Unit | None:
    return file_unit(path, *_companions(path))


def _companions(path: Path) -> list[Path]:
    if agent_of(path):
        return [meta_file(path)]
    folder = session_folder(path)
    return [title_file(path), calls_file(path)] if os.path.isdir(folder) else []


def side_files(path: Path) -> list[Path]:
    """A transcript's companions, and the long outputs that it names. A link is no side file."""
    files = _companions(path)
    folder = session_folder(path)
    if os.path.isdir(folder / "tool-results"):
        with path.open("rb") as file:
            names = {name.decode() for line in file for name in _SPILL_NAME.findall(line)}
        files += filter(None, (spill_file(folder, name) for name in sorted(names)))
    return [file for file in files if not os.path.islink(file)]


def is_transcript(name: str) -> bool:
    return name.endswith(SUFFIXES) and not name.startswith(".")


def stem(path: Path) -> str:
    return path.name.removesuffix(".zst").removesuffix(".jsonl")


def agent_of(path: Path) -> str:
    """The id of the subagent that a transcript is named for. Empty for a session's."""
    if path.name.startswith("agent-") or path.parent.name == "subagents":
        return stem(path).removeprefix("agent-")
    return ""


def session_folder(path: Path, session_id: str = "") -> Path:
    """The folder of side files, which a session shares with its subagents."""
    if not agent_of(path):
        return path.with_name(stem(path))
    for folder in path.parents[:3]:
        if folder.name == "subagents":
            return folder.parent
    return path.with_name(session_id if _PLAIN_NAME.fullmatch(session_id) else stem(path))


def meta_file(path: Path) -> Path:
    return path.with_name(f"{stem(path)}.meta.json")


def title_file(path: Path) -> Path:
    return session_folder(path) / "custom-title.json"


def calls_file(path: Path) -> Path:
    return session_folder(path) / "subagents" / "model-calls" / "calls.jsonl.record"


def spill_file(folder: Path, stored_path: str) -> Path | None:
    """The side file of that name in a session's folder, wherever the stored path points."""
    name = re.split(r"[\\/]", stored_path)[-1]
    path = folder / "tool-results" / name
    if _PLAIN_NAME.fullmatch(name) and os.path.isfile(path) and not os.path.islink(path):
        return path
    return None


def find_session(near: Path, session_id: str) -> Path | None:
    """A session's transcript, beside `near` or else in another project."""
    if not _PLAIN_NAME.fullmatch(session_id):
        return None
    for folder in _project_folders(near.parent):
        for suffix in SUFFIXES:
            if os.path.isfile(path := folder / f"{session_id}{suffix}"):
                return path
    return None


def _project_folders(first: Path) -> Iterator[Path]:
    yield first
    if first.parent.name == "projects":
        yield from sorted(first.parent.glob("*"))


def find_agent(path: Path, session_id: str, agent_id: str) -> Path | None:
    """The transcript of a subagent that was started in the transcript at `path`."""
    if not _PLAIN_NAME.fullmatch(agent_id):
        return None
    folders = (session_folder(path, session_id) / "subagents", path.parent)
    files = (folder / f"agent-{agent_id}.jsonl" for folder in folders)
    return next(filter(os.path.isfile, files), None)
