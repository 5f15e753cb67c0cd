"""Edits as a part of an observation's text, and read back from it.

An edit is stored as its path on a line of its own, and then its diff or content. Being ordinary
text, it is searched, masked, hidden, forgotten and backed up like any other.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from aggregator.model import Edit, FileUse, Observation

_SIGNS = ("+", "-", " ", "@@", "\\")
_HUNK = "@@"
_ARGUMENT = re.compile(r"\w[\w.]*: ")


def file_uses(edits: Iterable[Edit]) -> tuple[FileUse, ...]:
    """The files of these edits, as `Tool.files` has them."""
    uses: list[FileUse] = []
    for edit in edits:
        if edit.old_path:
            uses += [FileUse(edit.old_path, "delete"), FileUse(edit.path, "rename")]
        elif uses[-1:] != [use := FileUse(edit.path, edit.action)]:
            uses.append(use)
    return tuple(uses)


def describe_edits(edits: Iterable[Edit], text: str = "") -> str:
    """A call's text: `text`, such as its other arguments, and then each edit under its path."""
    parts = [text]
    for edit in edits:
        diff = _under_hunk(edit.diff) if edit.diff and edit.action == "write" else edit.diff
        parts += [edit.old_path or "", edit.path, diff or edit.content]
    return "\n".join(filter(None, parts))


def with_edits_as_text(item: Observation) -> Observation:
    """An observation as it is stored: its `edits` have moved into its text and its tool's files."""
    edits, tool = item.edits, item.tool
    if tool:
        paths = {use.path for use in file_uses(edits)}
        others = tuple(use for use in tool.files if use.path not in paths)
        tool = replace(tool, files=others + file_uses(edits))
    if item.type == "tool_result":
        edits = tuple(Edit(edit.path, diff=_under_hunk(edit.diff)) for edit in edits if edit.diff)
    return replace(item, text=describe_edits(edits, item.text), tool=tool, edits=())


def read_edits(files: Sequence[FileUse], call: str, result: str = "") -> list[Edit]:
    """The edits in the stored texts of a call and its result, in the order of the call's files."""
    changed = [file for file in files if file.action != "read"]
    applied = _applied_diffs({file.path for file in changed}, result)
    edits: list[Edit] = []
    for file, lines in zip(changed, _sections(changed, call), strict=True):
        follows_deletion = bool(edits) and edits[-1].action == "delete" and not edits[-1].diff
        if follows_deletion and _is_rename(file, lines, edits[-1]):
            edit = Edit(file.path, "rename", _diff(lines), old_path=edits.pop().path)
        elif file.action == "write" and not _has_hunk(lines):
            edit = Edit(file.path, "write", content="\n".join(lines))
        else:
            edit = Edit(file.path, "edit" if file.action == "read" else file.action, _diff(lines))
        edits.append(replace(edit, diff=applied.get(file.path, edit.diff)))
    return edits


def only_diffs(files: Sequence[FileUse], result: str) -> str:
    """A result's stored text without all else that the tool printed."""
    applied = _applied_diffs({file.path for file in files if file.action != "read"}, result)
    return describe_edits(Edit(path, diff=_under_hunk(diff)) for path, diff in applied.items())


def _under_hunk(diff: str) -> str:
    """A hunk's heading tells a diff from a file's content, and from the rest of a result."""
    return diff if _has_hunk([diff]) else f"{_HUNK}\n{diff}"


def _has_hunk(lines: list[str]) -> bool:
    return bool(lines) and bool(re.match(r"@@(?: -\d|$|\n)", lines[0]))


def _sections(files: list[FileUse], text: str) -> list[list[str]]:
    """The lines of each file. Those before the first path are the call's other arguments."""
    sections: list[list[str]] = [[] for _ in files]
    unseen: dict[str, list[int]] = {}
    for at, file in enumerate(files):
        unseen.setdefault(file.path, []).append(at)
    seen: dict[str, int] = {}
    current = None
    lines = text.replace("\r\n", "\n").split("\n")
    for line in lines:
        if unseen.get(line):
            current = seen[line] = unseen[line].pop(0)
        elif current is None:
            continue
        elif line in seen and files[current].action != "write":  # a file may hold its own path
            current = seen[line]
        else:
            sections[current].append(line)
    if current is None and len(files) == 1 and text:  # an adapter that leaves the path out
        return [lines]
    return sections


def _is_rename(file: FileUse, lines: list[str], deletion: Edit) -> bool:
    """Format 2 stored a rename as a deletion, and then a write that has a diff for its content."""
    if file.action != "write" or file.path == deletion.path:
        return file.action == "rename"
    return bool(lines) and lines[0].startswith(_HUNK)


def _diff(lines: list[str]) -> str:
    """Without the arguments that format 2 stored after it."""
    end = len(lines)
    if lines and lines[0].startswith(_SIGNS):
        while _ARGUMENT.match(lines[end - 1]):
            end -= 1
    return "\n".join(lines[:end]).rstrip("\n")


def _applied_diffs(paths: set[str], result: str) -> dict[str, str]:
    diffs: dict[str, list[str]] = {}
    lines = result.split("\n")
    current: list[str] = []
    for at, line in enumerate(lines):
        if line in paths and _has_hunk(lines[at + 1 : at + 2]):
            current = diffs[line] = []
        else:
            current.append(line)
    return {path: "\n".join(diff).removeprefix(f"{_HUNK}\n") for path, diff in diffs.items()}
