"""The patch format of OpenAI's models, which several agents let them use."""

import re

from msgspec.structs import replace

from aggregator.adapter.calls.text import absolute_path
from aggregator.adapter.edits import describe_edits, file_uses
from aggregator.model import Edit, EditAction, Tool

PATCH_START = "*** Begin Patch"
PATCH_END = "*** End Patch"
_PATCH_HEADING = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_PATCH_MARKS = {PATCH_START, PATCH_END, "*** End of File"}
PATCH_ACTIONS: dict[str, EditAction] = {"add": "write", "delete": "delete"}


def is_patch(text: str) -> bool:
    return PATCH_START in text or bool(_PATCH_HEADING.match(text))


def patch_input(patch: str, cwd: str | None) -> tuple[Tool, str]:
    """A patch's tool and text. What comes before its first file is kept as it is."""
    preamble: list[str] = []
    sections: list[tuple[Edit, list[str]]] = []
    lines = preamble
    for line in patch.strip().split("\n"):
        if heading := _PATCH_HEADING.fullmatch(line.rstrip()):
            verb, path = heading[1].split()[0].lower(), absolute_path(heading[2].strip(), cwd)
            if verb == "move" and sections:
                sections[-1] = Edit(path, "rename", old_path=sections[-1][0].path), lines
            else:
                lines = []
                sections.append((Edit(path, PATCH_ACTIONS.get(verb, "edit")), lines))
        elif line.rstrip() not in _PATCH_MARKS:
            lines.append(line)
    edits = [_with_lines(edit, lines) for edit, lines in sections]
    return Tool("apply_patch", files=file_uses(edits)), describe_edits(edits, "\n".join(preamble))


def _with_lines(edit: Edit, lines: list[str]) -> Edit:
    if edit.action == "write":
        return replace(edit, content="\n".join(line.removeprefix("+") for line in lines))
    return replace(edit, diff="\n".join(lines))
