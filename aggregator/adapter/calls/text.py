"""A tool call's input as plain text, the same whichever agent made the call."""

import difflib
import ntpath
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_MAX_COMPARISONS = 250_000
"""Matching lines up takes quadratic time, so a larger edit shows all its old, then new lines."""


def describe_input(mapping: Mapping[str, Any]) -> str:
    """One `name: value` line for each value, nested ones too. Strings are left unescaped."""
    return "\n".join(_named_values(mapping))


def _named_values(mapping: Mapping[str, Any]) -> Iterator[str]:
    pending = list(reversed(list(mapping.items())))
    while pending:
        name, value = pending.pop()
        if isinstance(value, Mapping):
            pending += reversed([(f"{name}.{inner}", item) for inner, item in value.items()])
        elif isinstance(value, list | tuple):
            pending += [(name, item) for item in reversed(value)]
        elif isinstance(value, bool):
            yield f"{name}: {str(value).lower()}"
        elif value is not None and value != "":
            yield f"{name}: {value}"


def edit_text(path: str, old: str, new: str) -> str:
    """The path (unless empty), then every line of both texts, marked `-`, `+` or with a space."""
    before, after = _lines(old), _lines(new)
    kept = [difflib.Match(len(before), len(after), 0)]
    if len(before) * len(after) <= _MAX_COMPARISONS:
        kept = difflib.SequenceMatcher(None, before, after).get_matching_blocks()
    lines = [path] if path else []
    old_at = new_at = 0
    for old_start, new_start, size in kept:
        lines += [f"-{line}" for line in before[old_at:old_start]]
        lines += [f"+{line}" for line in after[new_at:new_start]]
        old_at, new_at = old_start + size, new_start + size
        lines += [f" {line}" for line in before[old_start:old_at]]
    return "\n".join(lines)


def hunks(unified_diff: str) -> str:
    """A unified diff of one file as an `Edit` takes it: from its first `@@` line on."""
    start = re.search("^@@", unified_diff, re.MULTILINE)
    return unified_diff[start.start() :].rstrip("\n") if start else ""


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def absolute_path(path: str, cwd: str | None) -> str:
    """A path resolved against `cwd` by the rules of the system that wrote it, not of this one.

    The disk is not consulted. A path stays relative when `cwd` is unknown or it starts at `~`.
    """
    if _WINDOWS_ROOT.match(path):
        return ntpath.normpath(path)
    if path.startswith("/"):
        return posixpath.normpath(path)
    if not path or not cwd or path.startswith(("~/", "~\\")):
        return path
    rules = ntpath if _WINDOWS_ROOT.match(cwd) else posixpath
    return str(rules.normpath(rules.join(cwd, path)))
