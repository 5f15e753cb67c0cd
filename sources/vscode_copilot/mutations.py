"""Replaying the log of changes in which VS Code has kept each chat since 1.109."""

from pathlib import Path
from typing import Any

from aggregator.adapter import Problem, read_utf8
from aggregator.adapter.values import Fields, as_fields, as_list, decode

_START, _SET, _PUSH, _DELETE = range(4)


def replay(path: Path) -> tuple[Fields, list[Problem]]:
    """The chat as it stands after the last whole line.

    One line can hold the whole chat, so lines are not held to the usual limit on their length.
    """
    holder: Fields = {}
    problems = []
    lines = read_utf8(path).split("\n")
    for number, line in enumerate(lines, 1):
        if isinstance(change := decode(line), dict):
            try:
                _apply(holder, change)
            except (LookupError, TypeError, AttributeError):
                problems.append(Problem("The line changes a missing part of the chat.", number))
        elif number < len(lines) and line.strip():
            problems.append(Problem("The line is not a JSON object.", number))
    if not holder and not problems and any(lines[:-1]):
        problems.append(Problem("No line of the file is part of a chat."))
    return as_fields(holder.get("chat")), problems


def _apply(holder: Fields, change: Fields) -> None:
    kind, value = change.get("kind"), change.get("v")
    if kind not in (_START, _SET, _PUSH, _DELETE):
        return
    *steps, last = ["chat", *as_list(change.get("k"))]
    parent: Any = holder
    for step in steps:
        parent = parent.setdefault(step, {}) if isinstance(parent, dict) else parent[step]
    if isinstance(parent, list) and last == len(parent):
        parent.append(None)
    if kind == _PUSH:
        items = as_list(parent.get(last) if isinstance(parent, dict) else parent[last])
        parent[last] = items[: change.get("i")] + as_list(value)
    else:
        parent[last] = None if kind == _DELETE else value
