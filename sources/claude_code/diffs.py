"""The diff in an editing tool's result, which Claude Code calls its `structuredPatch`."""

import re

from aggregator.adapter import Edit
from aggregator.adapter.calls import absolute_path
from aggregator.adapter.values import Fields, as_count, as_list, as_objects, as_text

_LEADING_TABS = re.compile(r"^\t+")


def applied_edits(details: Fields, cwd: str | None) -> tuple[Edit, ...]:
    """A result's diff, where its call does not tell it.

    That is so of an overwrite, of a replacement everywhere or within a line, and of an edit that
    the person amended.
    """
    hunks = as_objects(details.get("structuredPatch"))
    path = absolute_path(as_text(details.get("filePath")), cwd)
    if not (hunks and path) or _is_told_by_call(details, hunks):
        return ()
    with_tabs = _tabbed_lines(details)
    diff = []
    for hunk in hunks:
        lines = [line[:1] + with_tabs.get(line[1:], line[1:]) for line in _lines(hunk)]
        old, new = (sum(line.startswith((" ", sign)) for line in lines) for sign in "-+")
        old_start, new_start = as_count(hunk.get("oldStart")), as_count(hunk.get("newStart"))
        diff += [f"@@ -{old_start},{old} +{new_start},{new} @@", *lines]
    return (Edit(path, diff="\n".join(diff)),)


def _lines(hunk: Fields) -> list[str]:
    return list(map(as_text, as_list(hunk.get("lines"))))


def _is_told_by_call(details: Fields, hunks: list[Fields]) -> bool:
    if details.get("type") == "update" or details.get("replaceAll") or details.get("userModified"):
        return False
    if "oldString" not in details:
        return True
    quoted = f"{as_text(details['oldString'])}\n{as_text(details.get('newString'))}"
    known = {"", *map(str.strip, quoted.split("\n"))}
    changed = (line for hunk in hunks for line in _lines(hunk) if line.startswith(("+", "-")))
    return all(line[1:].strip() in known for line in changed)


def _tabbed_lines(details: Fields) -> dict[str, str]:
    """The file's lines that start with tabs, by how a hunk shows them: two spaces for each."""
    before, old, new = (
        as_text(details.get(name)) for name in ("originalFile", "oldString", "newString")
    )
    after = before.replace(old, new) if old else as_text(details.get("content"))
    lines = set(f"{before}\n{after}\n{old}\n{new}".splitlines())
    shown = {_LEADING_TABS.sub(lambda tabs: "  " * len(tabs[0]), line): line for line in lines}
    return {spaced: line for spaced, line in shown.items() if spaced not in lines}
