"""A request's tool calls, each kept twice: as it was shown, and as the model made it."""

import re
from typing import Any

from msgspec import Struct

from aggregator.adapter import FileUse, Tool
from aggregator.adapter.calls import describe_call, file_action, is_shell
from aggregator.adapter.values import Fields, as_fields, as_list, as_objects, as_text, dig

from .._shared.editors import uri_path

_MODEL_NAMES = {
    "copilot_replaceString": "replace_string_in_file",
    "copilot_multiReplaceString": "multi_replace_string_in_file",
    "copilot_insertEdit": "insert_edit_into_file",
    "copilot_editNotebook": "edit_notebook_file",
    "copilot_findTextInFiles": "grep_search",
    "copilot_findFiles": "file_search",
    "copilot_listDirectory": "list_dir",
    "copilot_searchCodebase": "semantic_search",
}
_REFUSALS = (0, 5)
"""The kinds of confirmation that mean denied and skipped."""
_FAILURE = re.compile(
    r"ERROR(?: while calling tool)?:|String replacement failed|Applying patch failed"
    r"|The user (?:chose to skip|cancelled)"
)
_EXIT_CODE = re.compile(r"Command exited with code (-?\d+)\s*$")
_EMPTY_LINK = re.compile(r"\[\]\(([^)#]+)[^)]*\)")


class Call(Struct):
    """One tool call in a chat's response, with its input and outcome."""

    shown: Fields = {}
    made: Fields = {}
    """Written only when the request ends, and not at all by some versions."""

    @property
    def name(self) -> str:
        return as_text(self.made.get("name")) or _model_name(self.shown)

    def describe(self, cwd: str | None, is_running: bool) -> tuple[Tool, str]:
        """While a request runs, the text is only the start of the final one."""
        if self.made:
            return describe_call(self.name, self.made.get("arguments"), cwd)
        data = as_fields(self.shown.get("toolSpecificData"))
        if command := as_text(dig(data, "commandLine", "original") or data.get("command")):
            return Tool(self.name, command), command
        if given := data.get("rawInput") or dig(self.shown, "resultDetails", "input"):
            return describe_call(self.name, given, cwd)
        message = self.shown.get("invocationMessage") or self.shown.get("pastTenseMessage")
        text = as_text(message) or as_text(dig(message, "value"))
        if (action := file_action(self.name)) and (link := _EMPTY_LINK.search(text)):
            path = uri_path(link[1])
            return Tool(self.name, files=(FileUse(path, action),)), path
        text = _EMPTY_LINK.sub(lambda link: uri_path(link[1]), text)
        return describe_call(self.name, None, cwd)[0], "" if is_running else text

    def output(self, results: Fields) -> str | None:
        id = as_text(self.made.get("id") or self.shown.get("toolCallId"))
        if (result := results.get(id)) is not None:
            return "\n".join(
                _output(part.get("value")) for part in as_objects(dig(result, "content"))
            )
        data = self.shown.get("toolSpecificData")
        details = as_objects(dig(self.shown, "resultDetails", "output"))
        return (
            as_text(dig(data, "terminalCommandOutput", "text") or dig(data, "result"))
            or "\n".join(as_text(part.get("value")) for part in details if part.get("isText"))
            or None
        )

    def is_error(self, tool: Tool, output: str | None, edited: set[str]) -> bool | None:
        confirmed = self.shown.get("isConfirmed")
        if confirmed is False or dig(confirmed, "type") in _REFUSALS:
            return True
        code = dig(self.shown, "toolSpecificData", "terminalCommandState", "exitCode")
        if isinstance(code, int):
            return code != 0
        if dig(self.shown, "resultDetails", "isError"):
            return True
        if is_shell(tool.name):
            stated = _EXIT_CODE.search(output or "")
            return stated[1] != "0" if stated else None
        if _FAILURE.match(output or ""):
            return True
        if changed := {use.path for use in tool.files if use.action != "read"}:
            return False if changed & edited or "successfully" in (output or "") else None
        return False if output is not None or self.shown.get("isComplete") else None


def pair_calls(shown: list[Fields], made: list[Fields]) -> list[Call]:
    """A call for each one shown, in order, then those never shown. Few versions share their ids."""
    calls = [Call(part) for part in shown]
    left = list(made)
    for matches in (_same_id, _same_tool, lambda part, _: not _is_known(part)):
        for call in calls:
            found = None if call.made else next((m for m in left if matches(call.shown, m)), None)
            if found:
                call.made = found
                left.remove(found)
    return calls + [Call(made=call) for call in left]


def _same_id(shown: Fields, made: Fields) -> bool:
    return shown.get("toolCallId") in (made.get("id", ""), as_text(made.get("id")).split("__vs")[0])


def _same_tool(shown: Fields, made: Fields) -> bool:
    return made.get("name") in (shown.get("toolId"), _model_name(shown))


def _is_known(shown: Fields) -> bool:
    name = _model_name(shown)
    return is_shell(name) or file_action(name) is not None or name in _MODEL_NAMES.values()


def _model_name(shown: Fields) -> str:
    name = as_text(shown.get("toolId")) or "tool"
    if not name.startswith("copilot_"):
        return name
    snake_case = re.sub("(?=[A-Z])", "_", name.removeprefix("copilot_")).lower()
    return _MODEL_NAMES.get(name, snake_case)


def _output(value: Any) -> str:
    """A tool's output, which is a text or a tree with text in its leaves."""
    texts: list[str] = []
    pending = [dig(value, "node")]
    while pending:
        node = as_fields(pending.pop())
        if text := as_text(node.get("text")):
            if node.get("lineBreakBefore") and texts and not texts[-1].endswith("\n"):
                texts.append("\n")
            texts.append(text)
        pending += reversed(as_list(node.get("children")))
    return as_text(value) or "".join(texts)
