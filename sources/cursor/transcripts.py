"""The transcripts that Cursor's agent writes, as JSON lines or, earlier, as plain text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from dateutil.parser import parse

from aggregator.adapter import Item, JsonLines, Problem, Session, Unit, read_utf8
from aggregator.adapter.calls import describe_call
from aggregator.adapter.values import (
    Fields,
    as_blocks,
    as_fields,
    as_objects,
    as_text,
    block_text,
    dig,
)

from .._shared.turns import Turns
from .projects import folder_of_slug

Message = tuple[object, list[Fields]]
"""A role, and the blocks of its content."""

FOLDER = "agent-transcripts"
_PATH_START = 1000
"""Enough to hold a project's folder, whose slug is a file name of at most 255 characters."""
_QUERY = re.compile(r"<user_query>(.*)</user_query>", re.DOTALL)
_CONTEXT = re.compile(r"\s*<(\w+_\w+|rules|timestamp)>.*</\w+>\s*", re.DOTALL)
_TIMESTAMP = re.compile(
    r"<timestamp>([^<(]{8,80})\((?:UTC|GMT)(?:([+\u2212-])(\d\d?):?(\d\d)?)?\)\s*</timestamp>"
)
_PLACEHOLDER = re.compile(r"(?m)^\[REDACTED\]$|\[REDACTED\]\s*\Z")
_SPEAKER = re.compile(r"(?m)^(user|assistant):[ \t]*$")
_BLOCK = re.compile(r"(?m)^\[(Thinking|Tool call|Tool result)\] ?")
_ARGUMENT = re.compile(r"(?m)^ {1,2}(\w+): ?")


def read_transcript(unit: Unit, workspaces: list[str]) -> Iterator[Item]:
    """Where its prompts state no time, events take the time at which the file last changed."""
    path = unit.path
    lines: list[Any]
    if path.suffix == ".txt":
        lines = list(_text_messages(path))
    else:
        with JsonLines(path, dict[str, Any]) as file:
            lines = list(file)
    yield from (line for line in lines if isinstance(line, Problem))
    messages = [(line.get("role"), _blocks(line)) for line in as_objects(lines)]
    if not any(line.get("role") or line.get("type") for line in as_objects(lines)) and (
        lines or (path.suffix == ".txt" and unit.size)
    ):
        yield Problem("No line of the file is part of a Cursor transcript.")

    project = next(folder for folder in path.parents if folder.name == FOLDER).parent
    session = Session(
        path.stem,
        cwd=folder_of_slug(project, workspaces + paths_named(messages)),
        parent_id=path.parent.parent.name if path.parent.name == "subagents" else None,
    )
    turns = Turns(session, unit.modified)
    read_messages(turns, messages)
    yield from turns.items()


def paths_named(messages: list[Message]) -> list[str]:
    """The start of every argument of every call, any of which may be a path."""
    inputs = (as_fields(block.get("input")) for _, blocks in messages for block in blocks)
    texts = (text for given in inputs for text in map(as_text, given.values()))
    return [text[:_PATH_START] for text in texts]


def read_messages(turns: Turns, messages: list[Message]) -> None:
    calls: dict[str, str] = {}
    for role, blocks in messages:
        for block in blocks:
            _read_block(turns, role, block, calls)


def _blocks(line: Fields) -> list[Fields]:
    return as_blocks(dig(line, "message", "content") or line.get("content"))


def _read_block(turns: Turns, role: object, block: Fields, calls: dict[str, str]) -> None:
    text = as_text(block.get("text"))
    match block.get("type"):
        case "text" if role == "user":
            turns.ts = _stated_time(text.partition("<user_query>")[0]) or turns.ts
            if query := _QUERY.search(text):
                text = query[1]
            if query or not _CONTEXT.fullmatch(text):
                turns.prompt(text, "system" if turns.session.parent_id else "user")
        case "text" if role == "assistant":
            turns.say("assistant", _PLACEHOLDER.sub("", text))
        case "thinking":
            turns.say("thinking", as_text(block.get("thinking")) or text)
        case "tool_use":
            name, given = as_text(block.get("name")) or "tool", block.get("input")
            if name == "CallMcpTool":
                name = f"mcp__{dig(given, 'server')}__{dig(given, 'toolName')}"
                given = dig(given, "arguments")
            key = turns.call(*describe_call(name, given, turns.session.cwd))
            calls[as_text(block.get("id"))] = key
        case "tool_result" if output := block_text(block.get("content")).strip():
            is_error = block.get("is_error")
            call = calls.pop(as_text(block.get("tool_use_id")), None)
            turns.result(call, output, is_error if isinstance(is_error, bool) else None)


def _stated_time(context: str) -> datetime | None:
    """The time that Cursor told the model, as in `Tuesday, Mar 10, 2026, 2:15 PM (UTC+1)`."""
    if stated := _TIMESTAMP.search(context):
        clock, sign, hours, minutes = stated.groups()
        offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
        with suppress(ValueError, OverflowError):
            local: datetime = parse(clock, ignoretz=True)
            return local.replace(tzinfo=timezone(offset if sign == "+" else -offset))
    return None


def _text_messages(path: Path) -> Iterator[Fields]:
    """A plain text transcript, in the shape of the later JSON lines."""
    for role, text in _sections(_SPEAKER, read_utf8(path))[1]:
        opening, sections = _sections(_BLOCK, text) if role == "assistant" else (text, [])
        blocks: list[Fields] = [{"type": "text", "text": opening}]
        for kind, section in sections:
            heading, _, rest = section.partition("\n")
            # The reply goes on, unmarked, at the first paragraph that is not indented.
            body, *reply = re.split(
                r"\n\n(?=\S)", section if kind == "Thinking" else f"\n{rest}", maxsplit=1
            )
            if kind == "Thinking":
                blocks.append({"type": "thinking", "text": body})
            elif kind == "Tool call":
                loose, named = _sections(_ARGUMENT, body)
                given = {"input": loose.strip()} | {name: value.strip() for name, value in named}
                blocks.append({"type": "tool_use", "name": heading.strip(), "input": given})
            else:
                is_name = re.fullmatch(r"\w*\s*", heading)
                blocks.append(
                    {"type": "tool_result", "content": body if is_name else heading + body}
                )
            blocks += [{"type": "text", "text": text} for text in reply]
        yield {"role": role, "message": {"content": blocks}}


def _sections(heading: re.Pattern[str], text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text before the first heading, then each heading with what follows it."""
    opening, *rest = heading.split(text)
    return opening, list(zip(rest[::2], rest[1::2], strict=True))
