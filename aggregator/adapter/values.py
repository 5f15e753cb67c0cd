"""Loosely typed JSON. A value that is missing or of another type reads as empty."""

import hashlib
from typing import Any

import msgspec

from aggregator.adapter.files import parse_json

Fields = dict[str, Any]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_fields(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_objects(value: object) -> list[Fields]:
    """The objects in a list."""
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_blocks(content: object) -> list[Fields]:
    """Content as a list of blocks, whether it was one, a string or a single block."""
    return [
        {"type": "text", "text": block} if isinstance(block, str) else block
        for block in (content if isinstance(content, list) else [content])
        if isinstance(block, str | dict)
    ]


def block_text(content: object) -> str:
    """The text of a message's content, which is a text or a list of blocks."""
    return "\n".join(filter(None, (as_text(block.get("text")) for block in as_blocks(content))))


def dig(value: object, *keys: str) -> Any:
    """The value at a path of keys, or None."""
    for key in keys:
        value = as_fields(value).get(key)
    return value


def decode(value: object) -> Any:
    """The JSON in a text, or None if it holds none. A value that is no text is left as it is."""
    if not isinstance(value, str | bytes):
        return value
    try:
        return parse_json(value)
    except (ValueError, RecursionError):
        return None


def digest(*values: object) -> str:
    """A short key for an event that has no id, which is the same in every process."""
    return hashlib.blake2b(msgspec.json.encode(values), digest_size=8).hexdigest()


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
