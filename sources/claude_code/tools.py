"""Tool calls and their results as plain text."""

import re
from pathlib import Path

from aggregator.adapter import Edit, FileAction, FileUse, Tool, describe_edits
from aggregator.adapter.calls import absolute_path, describe_input, edit_text, shell_tool
from aggregator.adapter.values import (
    Fields,
    as_blocks,
    as_fields,
    as_text,
    decode,
)

from .layout import session_folder, spill_file
from .lines import Line
from .speech import without_reminders

MAX_SPILL_BYTES = 128 * 1024 * 1024
AGENT_TOOLS = ("Agent", "Task")

_SHELLS = ("Bash", "PowerShell")
_FILE_ACTIONS: dict[str, FileAction] = {
    "Read": "read",
    "NotebookRead": "read",
    "Write": "write",
    "Edit": "edit",
    "MultiEdit": "edit",
    "NotebookEdit": "edit",
}
_SPILLED = re.compile(
    r"(?:<persisted-output>\s*|Error: result \([^)\n]*\) exceeds )"
    r"[^\n]*?[Ss]aved to:? ([^\n]*?)\.?\r?$",
    re.M,
)
_PREVIEW = re.compile(r"^Preview \(first [^\n]*\n(.*?)(?:\n\.\.\.)?\s*</persisted-", re.M | re.S)
_WRAPPED = re.compile(r"<(tool_use_error|system-reminder)>(.*)</\1>\s*", re.S)
_HAND_BACK = re.compile(r"^\[Subagent hand-back\].*\n", re.M)
_LAUNCHED = "Async agent launched successfully."
_AGENT_TRAILER = re.compile(r"^agentId: ([\w-]+) \(.*(?:\n(?:\w+: |<usage>).*)*\s*\Z", re.M)


def describe_call(block: Fields, cwd: str | None) -> tuple[Tool, str]:
    name = as_text(block.get("name")) or "unknown"
    given = block.get("input")
    rest = dict(given) if isinstance(given, dict) else {"input": given}
    tool, parts = Tool(name), []
    if name in _SHELLS and (command := _take(rest, "command")):
        tool, parts = shell_tool(name, command, cwd), [command, _take(rest, "description")]
    elif name in _FILE_ACTIONS and (path := _take(rest, "file_path", "notebook_path", "path")):
        path = absolute_path(path, cwd)
        tool = Tool(name, files=(FileUse(path, _FILE_ACTIONS[name]),))
        if _FILE_ACTIONS[name] != "read":
            edit = Edit(path, diff="\n".join(_diffs(rest)), content=_take(rest, "content"))
            return tool, describe_edits([edit], describe_input(rest))
        parts = [path]
    return tool, "\n".join(filter(None, [*parts, describe_input(rest)]))


def _take(fields: Fields, *names: str) -> str:
    """Remove and return the first of these fields that is a text."""
    return next((fields.pop(name) for name in names if isinstance(fields.get(name), str)), "")


def _diffs(fields: Fields) -> list[str]:
    edits = [fields]
    if isinstance(listed := fields.get("edits"), list):
        fields["edits"] = [dict(edit) if isinstance(edit, dict) else edit for edit in listed]
        edits += map(as_fields, fields["edits"])
    diffs = []
    for edit in edits:
        if not edit.get("replace_all"):
            edit.pop("replace_all", None)
        old, new = _take(edit, "old_string"), _take(edit, "new_string", "new_source")
        if old or new:
            diffs.append(edit_text("", old, new))
    return diffs


def has_failed(block: Fields, line: Line) -> bool:
    is_interrupted = line.result_details.get("interrupted") is True
    return bool(block.get("is_error") or line.tool_denial_kind or is_interrupted)


def result_text(block: Fields, line: Line, transcript: Path) -> str:
    text = _content_text(block.get("content"))
    if spilled := _SPILLED.match(text):
        whole = _read_spill(spill_file(session_folder(transcript, line.session_id), spilled[1]))
        return whole or _kept_output(line) or _preview(text)
    text = without_reminders(text) or text
    return wrapped[2] if (wrapped := _WRAPPED.fullmatch(text)) else text


def agent_report(text: str) -> tuple[str, str]:
    """A subagent's answer without its frame, and the id that the frame gives, if any."""
    if text.startswith(_LAUNCHED):
        named = re.search(r"^agentId: ([\w-]+)", text, re.M)
        return _LAUNCHED, named[1] if named else ""
    agent_id = ""
    if trailer := _AGENT_TRAILER.search(text):
        text, agent_id = text[: trailer.start()].rstrip(), trailer[1]
    if frame := _HAND_BACK.search(text):
        text = re.sub(r"(?m)^  ", "", text[frame.end() :])
    return text, agent_id


def _content_text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, map(_block_text, as_blocks(content))))


def _block_text(block: Fields) -> str:
    kind = block.get("type")
    if kind == "text":
        return as_text(block.get("text"))
    if kind in ("image", "document", "audio"):
        source = as_fields(block.get("source"))
        return as_text(source.get("data")) if source.get("type") == "text" else f"[{kind}]"
    if kind == "resource":
        block = as_fields(block.get("resource"))
    unreadable = ("type", "blob", "encrypted_content")
    return describe_input({name: block[name] for name in block if name not in unreadable})


def _read_spill(path: Path | None) -> str:
    if path is None:
        return ""
    try:
        with path.open("rb") as file:
            size, half = path.stat().st_size, MAX_SPILL_BYTES // 2
            start = file.read(min(size, half))
            # Ingest keeps less than this of each end, and reports that it cut the middle.
            file.seek(max(len(start), size - half))
            text = (start + file.read(min(size, half))).decode("utf-8-sig", "replace")
    except OSError:
        return ""
    blocks = decode(text) if path.suffix == ".json" else None
    if isinstance(blocks, list) and all("type" in as_fields(block) for block in blocks):
        return _content_text(blocks)
    return text


def _kept_output(line: Line) -> str:
    details = line.result_details
    return "\n".join(filter(None, (as_text(details.get(name)) for name in ("stdout", "stderr"))))


def _preview(text: str) -> str:
    return preview[1] if (preview := _PREVIEW.search(text)) else text
