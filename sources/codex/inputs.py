"""What a call asked for, as a `Tool` and plain text."""

import re
import shlex
from typing import Any

from aggregator.adapter import Edit, FileUse, Tool, describe_edits, file_uses
from aggregator.adapter.calls import (
    PATCH_ACTIONS,
    PATCH_END,
    absolute_path,
    describe_input,
    edit_text,
    patch_input,
    shell_tool,
)
from aggregator.adapter.values import as_fields, as_text, decode

from .lines import Payload, joined, sequence

Input = tuple[Tool, str]

_SHELL_TOOLS = {"shell", "shell_command", "exec_command", "local_shell", "container.exec"}
_SHELL = re.compile(r"(?:.*[\\/])?(?:(?:ba|z|da|k|fi)?sh|pwsh|powershell|cmd)(?:\.exe)?", re.I)
_SCRIPT_FLAGS = {"-c", "-lc", "-command", "/c"}
_SHELL_SETTINGS = {"command", "cmd", "type", "yield_time_ms", "max_output_tokens", "timeout_ms"}
_PIPED_PATCH = re.compile(r"(?:cd +(.+?) *&& *)?apply_?patch\s[^\n]*?\n?(?=\*\*\* Begin Patch)")
_CIPHER = re.compile(r"gAAAAA[\w=+/-]{40,}")


def call_arguments(call: Payload) -> dict[str, Any]:
    """A call's arguments, whether they came as an object, as JSON text or as free text."""
    value = call.arguments or call.input or call.action
    arguments = decode(value)
    return arguments if isinstance(arguments, dict) else {"input": value}


def call_name(call: Payload) -> str:
    name = as_text(call.name) or as_text(call.type).removesuffix("_call")
    if as_text(call.namespace).startswith("mcp__"):
        return f"{call.namespace.rstrip('_')}__{name.lstrip('_')}"
    # In 2025 an MCP tool was SERVER__TOOL.
    return f"mcp__{name}" if "__" in name and not name.startswith("mcp__") else name


def call_input(name: str, arguments: dict[str, Any], cwd: str | None) -> Input:
    if name in _SHELL_TOOLS:
        return _shell_input(name, arguments, cwd)
    if name == "apply_patch" and (patch := arguments.get("input") or arguments.get("patch")):
        return patch_input(as_text(patch), cwd)
    files: tuple[FileUse, ...] = ()
    path = as_text(arguments.get("path") or arguments.get("file_path"))
    if path and name in ("view_image", "read_file"):
        files = (FileUse(absolute_path(path, cwd), "read"),)
    readable = {
        key: item for key, item in arguments.items() if not _CIPHER.fullmatch(as_text(item))
    }
    return Tool(name, files=files), describe_input(readable)


def shell_command(value: Any) -> str:
    """A command as the model wrote it, without the shell that Codex ran it in."""
    if not isinstance(value, list):
        return as_text(value)
    words = [str(word) for word in value]
    if len(words) > 2 and _SHELL.fullmatch(words[0]) and words[-2].lower() in _SCRIPT_FLAGS:
        return words[-1]
    return shlex.join(words)


def _shell_input(name: str, arguments: dict[str, Any], cwd: str | None) -> Input:
    given = arguments.get("cmd") or arguments.get("command")
    command = shell_command(given)
    folder = absolute_path(as_text(arguments.get("workdir")), cwd) or cwd
    # Codex applies a patch that is handed to the shell itself: no command runs.
    if sequence(given)[0] in ("apply_patch", "applypatch"):
        return patch_input(as_text(sequence(given)[-1]), folder)
    if piped := _PIPED_PATCH.match(command):
        folder = absolute_path((piped[1] or "").strip("'\""), folder) or folder
        patch, end, _ = command[piped.end() :].rpartition(PATCH_END)
        if end:
            return patch_input(patch, folder)
    notes = {
        key: value
        for key, value in arguments.items()
        if key not in _SHELL_SETTINGS and value != cwd
    }
    tool = shell_tool(name, command, folder) if command else Tool(name)
    return tool, joined([command, describe_input(notes)])


def changes_input(changes: Any, cwd: str | None) -> Input:
    """A patch as Codex reports it once applied."""
    edits = applied_edits(changes, cwd)
    return Tool("apply_patch", files=file_uses(edits)), describe_edits(edits)


def applied_edits(changes: Any, cwd: str | None) -> list[Edit]:
    return [_edit(name, as_fields(change), cwd) for name, change in as_fields(changes).items()]


def _edit(name: str, change: dict[str, Any], cwd: str | None) -> Edit:
    path = absolute_path(name, cwd)
    action = PATCH_ACTIONS.get(as_text(change.get("type")), "edit")
    text = as_text(change.get("unified_diff") or change.get("content"))
    if action == "delete":
        return Edit(path, action, edit_text("", text, ""))
    text = text.removesuffix("\n")
    if target := as_text(change.get("move_path")):
        return Edit(absolute_path(target, cwd), "rename", text, old_path=path)
    return Edit(path, action, content=text) if action == "write" else Edit(path, action, text)
