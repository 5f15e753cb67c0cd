"""The shell and file tools that most agents have, which differ only in their names."""

import re
from typing import Literal

from aggregator.adapter.calls.patches import is_patch, patch_input
from aggregator.adapter.calls.shell import shell_tool
from aggregator.adapter.calls.text import absolute_path, describe_input, edit_text
from aggregator.adapter.edits import describe_edits
from aggregator.adapter.values import Fields, as_fields, as_list, as_objects, as_text, decode, dig
from aggregator.model import Edit, FileAction, FileUse, Tool

ToolKind = Literal["shell", "read", "write", "edit", "delete"]

_SHELLS = frozenset(
    "bash powershell shell run_shell_command run_in_terminal run_terminal_cmd run_terminal_command"
    " execute_command run_commands Shell Bash".split()
)
_FILE_TOOLS: dict[FileAction, str] = {
    "read": "read read_file read_files view Read ReadFile",
    "write": "write write_file write_to_file create create_file Write",
    "edit": "edit editor multiedit edit_file edit_notebook edit_notebook_file replace str_replace"
    " search_replace search_and_replace replace_in_file replace_string_in_file"
    " multi_replace_string_in_file insert insert_content insert_edit_into_file patch apply_diff"
    " apply_patch ApplyPatch Edit MultiEdit StrReplace",
    "delete": "delete_file Delete",
}
_ACTIONS = {name: action for action, names in _FILE_TOOLS.items() for name in names.split()}
_VERSION = re.compile(r"_v\d+$")
_REPLACEMENT = re.compile(
    r"^[<-]{3,} SEARCH>?\n(?::\w+_line:.*\n)*(?:-------\n)?((?s:.*?))^={3,}\n((?s:.*?))"
    r"^[>+]{3,} REPLACE$",
    re.M,
)
_MCP_NAME = re.compile(r"mcp_([^_]+)_(.+)|(?!mcp__)(.+?)__(.+)")

# The names that each argument goes by.
_PATH = (
    "path filePath file_path absolute_path absolutePath target_file targetFile"
    " relativeWorkspacePath target_notebook filepath"
)
_CONTENT = "content file_text contents code_edit diff streamingContent changes"
_OLD = "old_string oldString old_str oldText old_text search"
_NEW = "new_string newString new_str newText new_text replace"
_SEVERAL = "edits replacements files file_paths paths"
_PATCH = "input patch patchText"
_FOLDER = "workdir cwd directory dir_path working_directory"


def file_action(name: str) -> FileAction | None:
    return _ACTIONS.get(_VERSION.sub("", name))


def is_shell(name: str) -> bool:
    return _VERSION.sub("", name) in _SHELLS


def describe_call(
    name: str, arguments: object, cwd: str | None, kind: ToolKind | None = None
) -> tuple[Tool, str]:
    """A call's tool and text. Its arguments may be an object, JSON text or free text.

    `kind` says what the tool does, if its name is not a usual one.
    """
    given = decode(arguments)
    rest = dict(given) if isinstance(given, dict) else {"input": arguments}
    action = file_action(_take(rest, "command") if name == "str_replace_editor" else name)
    if kind and kind != "shell":
        action = kind
    tool, parts = Tool(name), []
    if (kind == "shell" or is_shell(name)) and (command := _take_command(rest)):
        folder = absolute_path(_take(dict(rest), _FOLDER), cwd) or cwd
        tool = shell_tool(name, command, folder)
        parts = [command, _take(rest, "description explanation")]
    elif action and any(is_patch(as_text(rest.get(key))) for key in _PATCH.split()):
        patched, text = patch_input(_take(rest, _PATCH), cwd)
        return Tool(name, files=patched.files), "\n".join(
            filter(None, [describe_input(rest), text])
        )
    elif action:
        edits = _take_files(rest, action, cwd)
        paths = dict.fromkeys(edit.path for edit in edits if edit.path)
        tool = Tool(name, files=tuple(FileUse(path, action) for path in paths))
        if action != "read":
            return tool, describe_edits(edits, describe_input(rest))
        parts = [describe_edits(edits)]
    elif named := _MCP_NAME.fullmatch(name):
        tool = Tool("__".join(["mcp", *filter(None, named.groups())]))
    return tool, "\n".join(filter(None, [*parts, describe_input(rest)]))


def _take(fields: Fields, names: str) -> str:
    """Remove and return the first of these arguments that holds text."""
    for name in names.split():
        if as_text(fields.get(name)):
            return str(fields.pop(name))
    return ""


def _take_command(rest: Fields) -> str:
    if as_list(rest.get("commands")):
        return "\n".join(map(_command_line, rest.pop("commands")))
    return _take(rest, "command")


def _command_line(command: object) -> str:
    """One of several commands: a text, or a program and its arguments."""
    words = [dig(command, "command"), *as_list(dig(command, "args"))]
    return as_text(command) or " ".join(map(as_text, words))


def _take_files(rest: Fields, action: FileAction, cwd: str | None) -> list[Edit]:
    """Take the edits out of a call's arguments. One without a path is of the file before it."""
    changes = [rest]
    for name in _SEVERAL.split():
        if several := as_list(rest.get(name)):
            rest[name] = [
                {"path": one} if isinstance(one, str) else dict(as_fields(one)) or one
                for one in several
            ]
            changes += as_objects(rest[name])
    edits = []
    for change in changes:
        path, content = absolute_path(_take(change, _PATH), cwd), _take(change, _CONTENT)
        if action == "edit":
            content = _REPLACEMENT.sub(lambda block: edit_text("", block[1], block[2]), content)
        diff = edit_text("", _take(change, _OLD), _take(change, _NEW))
        edits.append(Edit(path, diff="\n".join(filter(None, [content, diff]))))
    return edits
