"""The data export of claude.ai. A project's documents, and the memories, are sessions too."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from aggregator.adapter import (
    AggregatorError,
    Member,
    Observation,
    ObservationType,
    Tool,
    Unit,
    bundle_units,
    parse_time,
)
from aggregator.adapter.calls import describe_input
from aggregator.adapter.values import Fields, as_fields, as_objects

from ._shared.chat_exports import (
    Chat,
    ChatExport,
    Turn,
    id_at,
    storable,
    text_at,
    texts_at,
    walk_tree,
)
from ._shared.json_stream import opening

_MEMORY_FIELDS = ("conversations_memory", "project_memories")
_PLACEHOLDER = re.compile(r"(?:```\s*)?This block is not supported on your [^\n`]*(?:\s*```)?")
_LISTED_ZIP = re.compile(r"conversations-\d+\.zip")


class ClaudeWeb(ChatExport):
    """The source `claude-web`: an export's chats, projects and memories."""

    label = "Claude"
    imports = "a claude.ai export"
    mark = re.compile(
        r'"(?:chat_messages|prompt_template|is_starter_project|conversations_memory'
        r'|project_memories)"\s*:|"docs"\s*:\s*\[\s*\{\s*"(?:uuid|filename)"'
    )

    def recognise(self, path: Path) -> list[Unit]:
        units = super().recognise(path)
        if not units and path.is_file() and bundle_units(path, _is_manifest):
            raise AggregatorError(
                f"{path} is the manifest of a claude.ai export, and holds no chats.",
                "Download the zip files that it lists, and import those.",
            )
        return units

    def owns(self, entry: Fields) -> bool:
        is_project = "uuid" in entry and "docs" in entry
        return "chat_messages" in entry or is_project or _is_memory(entry)

    def chat(self, entry: Fields) -> Chat:
        if _is_memory(entry):
            return _memories(entry)
        if not (chat_id := id_at(entry, "uuid", "id")):
            raise ValueError("has no id")
        if not isinstance(entry.get("chat_messages") or [], list):
            raise ValueError("has its messages in an unknown shape")
        page, turns = (
            ("project", [Turn(list(_project(entry, chat_id)))])
            if "docs" in entry
            else ("chat", list(_turns(entry, chat_id)))
        )
        url = f"https://claude.ai/{page}/{chat_id}"
        return Chat(
            chat_id, text_at(entry, "name"), url, parse_time(entry.get("updated_at")), turns
        )


def _is_manifest(member: Member) -> bool:
    if "::" in member.unit.id:
        return False
    with member.open() as stream:
        text = opening(stream)
    return member.unit.size < 100_000 and "http" in text and bool(_LISTED_ZIP.search(text))


def _is_memory(entry: Fields) -> bool:
    return not entry.keys().isdisjoint(_MEMORY_FIELDS)


def _memories(entry: Fields) -> Chat:
    chat_id = f"memories-{id_at(entry, 'account_uuid') or 'claude-web'}"
    texts = {"chats": entry.get("conversations_memory"), **as_fields(entry.get("project_memories"))}
    found = [
        Observation(chat_id, storable(key), "system", text)
        for key in texts
        if (text := text_at(texts, key).strip())
    ]
    return Chat(chat_id, "Claude's memories", None, None, [Turn(found)])


def _project(entry: Fields, project: str) -> Iterator[Observation]:
    if entry.get("is_starter_project"):  # the vendor's own guide
        return
    created = parse_time(entry.get("created_at"))
    if text := texts_at(entry, "description", "prompt_template").strip():
        yield Observation(project, "instructions", "system", text, created)
    for number, document in enumerate(as_objects(entry.get("docs"))):
        if text := texts_at(document, "filename", "content").strip():
            key = id_at(document, "uuid", "filename") or str(number)
            ts = parse_time(document.get("created_at")) or created
            yield Observation(project, key, "system", text, ts)


def _turns(entry: Fields, chat: str) -> Iterator[Turn]:
    messages: dict[str, Fields] = {}
    parents, previous = {}, ""
    for number, message in enumerate(as_objects(entry.get("chat_messages"))):
        key = id_at(message, "uuid")
        key = key if key and key not in messages else f"{key}#{number}"
        # Older exports name no parents, so there each message follows the last.
        messages[key], parents[key] = message, id_at(message, "parent_message_uuid") or previous
        previous = key
    created = parse_time(entry.get("created_at"))
    times = {key: parse_time(one.get("created_at")) or created for key, one in messages.items()}
    for key, is_live in walk_tree(parents, times, id_at(entry, "current_leaf_message_uuid")):
        message, ts = messages[key], times[key]
        found = [*_blocks(message, chat, key, ts), *_attachments(message, chat, key, ts)]
        yield Turn(found, is_live)


def _blocks(message: Fields, chat: str, key: str, ts: datetime | None) -> Iterator[Observation]:
    speaker: ObservationType = "user" if message.get("sender") == "human" else "assistant"
    unanswered: list[tuple[str, str]] = []
    has_spoken = False
    for number, block in enumerate(as_objects(message.get("content"))):
        part, at = f"{key}/{number}", parse_time(block.get("start_timestamp")) or ts
        match block.get("type"):
            case "text" | "voice_note" if text := texts_at(block, "title", "text").strip():
                yield Observation(chat, part, speaker, text, at)
            case "thinking" if text := text_at(block, "thinking").strip():
                yield Observation(chat, part, "thinking", text, at)
            case "tool_use":
                arguments = as_fields(block.get("input"))
                name = text_at(block, "name") or "tool"
                command = text_at(arguments, "command") if name == "bash_tool" else ""
                rest = {k: v for k, v in arguments.items() if not (command and k == "command")}
                text = f"{command}\n{describe_input(rest)}".strip()
                unanswered.append((text_at(block, "id"), part))
                yield Observation(
                    chat, part, "tool_use", text, at, tool=Tool(name, command or None)
                )
            case "tool_result":
                call = _answer(unanswered, text_at(block, "tool_use_id"))
                failed = outcome if isinstance(outcome := block.get("is_error"), bool) else None
                text = _result_text(block)
                yield Observation(
                    chat, part, "tool_result", text, at, call_key=call, is_error=failed
                )
            case _:
                continue
        has_spoken = True
    if not has_spoken and (text := _PLACEHOLDER.sub("", text_at(message, "text")).strip()):
        yield Observation(chat, f"{key}/0", speaker, text, ts)


def _answer(unanswered: list[tuple[str, str]], call_id: str) -> str | None:
    """Take the key of the call with this id. Without ids, calls are answered in order."""
    for index, (known_id, _) in enumerate(unanswered):
        if known_id == call_id or not (known_id and call_id):
            return unanswered.pop(index)[1]
    return None


def _result_text(block: Fields) -> str:
    parts = (texts_at(part, "title", "url", "text") for part in as_objects(block.get("content")))
    return text_at(block, "content") or "\n".join(filter(None, parts))


def _attachments(
    message: Fields, chat: str, key: str, ts: datetime | None
) -> Iterator[Observation]:
    attachments = as_objects(message.get("attachments"))
    for number, attachment in enumerate(attachments):
        if text_at(attachment, "extracted_content").strip():
            text = texts_at(attachment, "file_name", "extracted_content")
            yield Observation(chat, f"{key}/attachment{number}", "system", text, ts)
    shown = {text_at(one, "file_name") for one in attachments} | {""}
    files = (text_at(one, "file_name") for one in as_objects(message.get("files")))
    if names := [name for name in files if name not in shown]:
        yield Observation(chat, f"{key}/files", "system", f"Attached: {', '.join(names)}", ts)
