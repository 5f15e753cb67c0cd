"""Tool calls as every source stores them. `Recorder.call` does all this for an adapter."""

from aggregator.adapter.calls.known import ToolKind, describe_call, file_action, is_shell
from aggregator.adapter.calls.patches import (
    PATCH_ACTIONS,
    PATCH_END,
    PATCH_START,
    is_patch,
    patch_input,
)
from aggregator.adapter.calls.shell import shell_tool
from aggregator.adapter.calls.text import absolute_path, describe_input, edit_text, hunks

__all__ = [
    "PATCH_ACTIONS",
    "PATCH_END",
    "PATCH_START",
    "ToolKind",
    "absolute_path",
    "describe_call",
    "describe_input",
    "edit_text",
    "file_action",
    "hunks",
    "is_patch",
    "is_shell",
    "patch_input",
    "shell_tool",
]
