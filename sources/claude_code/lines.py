"""One line of a transcript. Any field may be missing or oddly typed, and then reads as empty."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import zstandard

from aggregator.adapter import JsonLines
from aggregator.adapter.values import Fields, as_blocks, as_fields, as_text, block_text, digest

RECORD_TYPES = frozenset({"user", "assistant", "system", "attachment", "progress"})
"""The lines that form the conversation's tree. All others are bookkeeping."""
UUID_LENGTH = 36


class Line(msgspec.Struct, rename="camel", gc=False):
    """The fields of a transcript's line that are used."""

    type: Any = ""
    subtype: Any = None
    uuid: Any = ""
    parent_uuid: Any = ""
    """None at a root, and empty where the file does not link its records."""
    session_id: Any = ""
    request_session_id: Any = None
    forked_from: Any = None
    agent_id: Any = None
    timestamp: Any = None
    cwd: Any = None
    git_branch: Any = None
    version: Any = None
    message: Any = None
    content: Any = None
    attachment: Any = None
    error: Any = None
    request_id: Any = None
    advisor_model: Any = None
    prompt_source: Any = None
    is_sidechain: Any = False
    is_meta: Any = False
    is_compact_summary: Any = False
    is_api_error_message: Any = False
    compact_metadata: Any = None
    tool_denial_kind: Any = None
    tool_use_result: Any = None
    data: Any = None
    parent_tool_use_id: Any = msgspec.field(default=None, name="parentToolUseID")
    custom_title: Any = None
    ai_title: Any = None
    agent_name: Any = None
    summary: Any = None
    leaf_uuid: Any = None
    blocks: list[Fields] = msgspec.field(default_factory=list, name="")
    """The message's content in one shape. It is derived, not read."""

    def __post_init__(self) -> None:
        self.type = as_text(self.type)
        self.uuid = as_text(self.uuid)
        self.session_id = as_text(self.session_id)
        if self.parent_uuid is not None:
            self.parent_uuid = as_text(self.parent_uuid)
        if not isinstance(self.message, dict):
            self.message = {"content": self.message or self.content}
        self.blocks = as_blocks(self.message.get("content"))

    @property
    def text(self) -> str:
        return block_text(self.blocks)

    @property
    def result_details(self) -> Fields:
        """The program's own, structured copy of a tool's result."""
        return as_fields(self.tool_use_result)

    @property
    def is_boundary(self) -> bool:
        return bool(self.subtype == "compact_boundary")

    @property
    def is_synthetic(self) -> bool:
        """Whether the program wrote this reply in the model's place."""
        return bool(self.is_api_error_message or self.message.get("model") == "<synthetic>")

    @property
    def identity(self) -> str:
        """The same for a record and its copy in a fork, and for nothing else."""
        name = self.uuid or self.session_id
        return digest(name, self.timestamp, self.cwd, self.message.get("content"), self.attachment)

    def key(self, number: int) -> str:
        """Names the record that is `number`th in its file. Only a real uuid is trusted alone."""
        if len(self.uuid) >= UUID_LENGTH:
            return as_text(self.uuid)
        return digest(self.type, self.identity, None if self.timestamp and self.uuid else number)


def records(path: Path) -> Iterator[Line]:
    """A file's conversation records, to look something up. Its own reading reports its faults."""
    for line in readable_lines(path):
        if line.type in RECORD_TYPES:
            yield line


def readable_lines(path: Path) -> Iterator[Line]:
    try:
        if path.is_file():
            with JsonLines(path, Line) as lines:
                yield from (line for line in lines if isinstance(line, Line))
    except (OSError, zstandard.ZstdError):
        return
