"""The lines of a rollout, and the text in their fields.

Fields are typed `Any`, so that an odd value costs that value and not its line. Whatever is not
named here (instructions, encrypted reasoning, copies of history) is dropped.
"""

import zlib
from typing import Any

import msgspec
from msgspec import Struct

from aggregator.adapter.calls import describe_input
from aggregator.adapter.values import as_fields, as_text, decode, dig

_NotAnObject = str | int | float | bool | list[Any] | None


class Labels(Struct):
    """What Codex notes about a message."""

    compaction_output: Any = None
    content_item_kinds: Any = None


class Payload(Struct):
    """The fields of every kind of record, event and item. Each uses a few."""

    type: Any = None
    id: Any = None
    timestamp: Any = None
    item: "Payload | _NotAnObject" = None

    # Sessions and turns
    cwd: Any = None
    git: Any = None
    source: Any = None
    forked_from_id: Any = None
    history_base: Any = None
    parent_thread_id: Any = None
    subagent_history_start_ordinal: Any = None
    agent_role: Any = None
    agent_path: Any = None
    thread_name: Any = None
    turn_id: Any = None
    num_turns: Any = None
    model: Any = None

    # Messages
    role: Any = None
    content: Any = None
    message: Any = None
    text: Any = None
    summary: Any = None
    summary_text: Any = None
    raw_content: Any = None
    goal: Any = None
    error: Any = None
    user_facing_hint: Any = None
    labels: Labels | _NotAnObject = msgspec.field(
        default=None, name="internal_chat_message_metadata_passthrough"
    )

    # Calls
    call_id: Any = None
    name: Any = None
    namespace: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    query: Any = None
    revised_prompt: Any = None
    command: Any = None
    process_id: Any = None
    changes: Any = None
    server: Any = None
    tool: Any = None
    invocation: Any = None

    # Outcomes
    status: Any = None
    success: Any = None
    exit_code: Any = None
    output: Any = None
    aggregated_output: Any = None
    stdout: Any = None
    stderr: Any = None
    result: Any = None
    results: Any = None
    agent_thread_id: Any = None

    # Tokens
    usage: Any = None
    service_tier: Any = None
    thread_settings: Any = None
    info: Any = None
    response_id: Any = None
    compaction_response_id: Any = None


class Line(Payload):
    """An envelope around a payload. Until late 2025 there was none: the line was the payload."""

    ordinal: Any = None
    payload: Payload | _NotAnObject = None
    metadata: Labels | _NotAnObject = None


class Document(Struct):
    """A whole session in one JSON value, as the first releases saved it."""

    session: Line
    items: list[Line | _NotAnObject]


def number(value: Any) -> int:
    return value if type(value) is int else 0


def sequence(value: Any) -> list[Any]:
    """A list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def parsed(text: str) -> Any:
    """The JSON object or array that a text consists of, or None."""
    return decode(text) if text.lstrip().startswith(("{", "[")) else None


def texts(content: Any) -> list[str]:
    """The text of each part of a message or an output. It is empty for a picture or a cipher."""
    return [part if isinstance(part, str) else _part_text(part) for part in sequence(content)]


def _part_text(value: Any) -> str:
    part = as_fields(value)
    if part.get("type") == "resource_link":
        return describe_input(part)
    return as_text(part.get("text") or dig(part, "resource", "text"))


def joined(parts: list[str]) -> str:
    return "\n".join(part for part in parts if part.strip())


def checksum(text: str, so_far: int = 0) -> int:
    """Lets a cursor, which may hold no text, recognise a text later."""
    return zlib.crc32(text.encode(), so_far)
