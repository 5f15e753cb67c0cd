"""ChatGPT's data export."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from aggregator.adapter import (
    AggregatorError,
    Member,
    Observation,
    ObservationType,
    Tool,
    Unit,
    bundle_units,
    open_member,
    parse_time,
)
from aggregator.adapter.calls import describe_input
from aggregator.adapter.values import Fields, as_fields, as_list, as_objects, decode, dig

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

_CITATION = re.compile("【[^【】†\n]{0,40}†[^【】\n]{0,300}】|[\ue203\ue204\ue206]")
_WIDGET = re.compile("\ue200([^\ue200\ue201]*)\ue201")
_ENTITY_NAME = re.compile('entity\ue202\\["[^"]*",\\s*"([^"]*)"')
_REPEATED_CONTEXT = ("user_editable_context", "model_editable_context", "reasoning_recap")
_TEXT_FIELDS = ("title", "url", "name", "text", "result", "summary", "content")
_SHARD = re.compile(r"conversations-\d+\.json")
_CHAT_ID = re.compile(rb'"conversation_id"\s*:\s*"([\w-]{1,100})"')
_CHUNK = 1024 * 1024
_FAILED = {"success": False, "failed_with_in_kernel_exception": True, "timeout": True}


class ChatGpt(ChatExport):
    """The source `chatgpt`: each conversation is a tree of messages."""

    label = "ChatGPT"
    version = 2
    imports = "a ChatGPT export"
    mark = re.compile(
        r'"mapping"\s*:\s*\{\s*"[^"]*"\s*:\s*\{\s*"(?:id|message|parent|children)"|"current_node"'
    )

    @cached_property
    def _ids_by_file(self) -> dict[tuple[str, str], set[str]]:
        return {}

    def chat_ids(self, unit: Unit) -> set[str]:
        ids: set[str] = set()
        for shard in _shards(unit):
            if (name := (shard.id, shard.fingerprint)) not in self._ids_by_file:
                self._ids_by_file[name] = set(_scan_ids(shard))
            ids |= self._ids_by_file[name]
        return ids

    def owns(self, entry: Fields) -> bool:
        return "mapping" in entry and not entry.keys().isdisjoint(
            ("current_node", "conversation_id", "create_time", "title", "id")
        )

    def chat(self, entry: Fields) -> Chat:
        if not isinstance(entry.get("mapping") or {}, dict):
            raise ValueError("has its messages in an unknown shape")
        mapping = as_fields(entry.get("mapping"))
        nodes = {key: as_fields(mapping.get(key)) for key in mapping}
        messages = {key: as_fields(node.get("message")) for key, node in nodes.items()}
        parents = {key: text_at(node, "parent") for key, node in nodes.items()}
        times = {key: parse_time(one.get("create_time") or None) for key, one in messages.items()}
        created = parse_time(entry.get("create_time"))
        own_id = id_at(entry, "conversation_id", "id")
        # The earliest exports have no ids but their messages'.
        chat_id = own_id or storable(next((key for key in messages if messages[key]), ""))
        model = id_at(entry, "default_model_slug") or None

        origins = _origins(messages, parents, chat_id)
        turns = []
        calls: dict[str, str | None] = {}
        for key, is_live in walk_tree(parents, times, text_at(entry, "current_node")):
            times[key] = times[key] or times.get(parents[key]) or created
            call = calls.get(parents[key])
            found = list(_observe(messages[key], chat_id, storable(key), times[key], model, call))
            if found and found[0].type != "tool_result":
                call = found[0].key if found[0].tool else None
            calls[key] = call
            found += _research_report(messages[key], chat_id, storable(key), times[key], model)
            turns.append(Turn(found, is_live, origins.get(key, ())))
        url = f"https://chatgpt.com/c/{own_id}" if own_id else None
        updated = parse_time(entry.get("update_time")) or max(
            filter(None, times.values()), default=None
        )
        return Chat(chat_id, text_at(entry, "title"), url, updated, turns)


def _shards(unit: Unit) -> list[Unit]:
    """The files that a large export divides its conversations among, or else just this one."""
    if not _SHARD.fullmatch(re.split(r"[\\/:]", unit.id)[-1]):
        return [unit]

    def is_shard(member: Member) -> bool:
        return bool(_SHARD.fullmatch(member.name.name))

    files = [unit.path] if unit.part else unit.path.parent.glob("conversations-*.json")
    return [shard for file in files for shard in bundle_units(file, is_shard)]


def _scan_ids(unit: Unit) -> Iterator[str]:
    """Searching the bytes is many times faster than parsing them."""
    # A damaged file is reported when it is read.
    with suppress(AggregatorError, OSError), open_member(unit) as stream:
        text = b""
        while chunk := stream.read(_CHUNK):
            text = text[-200:] + chunk
            yield from (id.decode() for id in _CHAT_ID.findall(text))


def _origins(
    messages: dict[str, Fields], parents: dict[str, str], chat_id: str
) -> dict[str, tuple[str, ...]]:
    """For each message that "Branch in new chat" copied, the chats that it came through."""
    origins: dict[str, tuple[str, ...]] = {}
    for marked, message in messages.items():
        origin = id_at(as_fields(message.get("metadata")), "branching_from_conversation_id")
        # A branch is made at a reply, so a marked prompt is already the new chat's own.
        key = parents[marked] if dig(message, "author", "role") == "user" else marked
        while origin not in ("", chat_id, *origins.get(key, ())) and key in parents:
            origins[key] = (origin, *origins.get(key, ()))
            key = parents[key]
    return origins


def _research_report(
    message: Fields, chat: str, key: str, ts: datetime | None, model: str | None
) -> Iterator[Observation]:
    """Deep research shows its report in a widget, whose state is kept as JSON."""
    state = decode(dig(message, "metadata", "chatgpt_sdk", "widget_state"))
    content = as_fields(dig(state, "report_message", "content"))
    if text := _without_citations(_content_text(content)).strip():
        yield Observation(chat, f"{key}/report", "assistant", text, ts, model)


def _observe(
    message: Fields, chat: str, key: str, ts: datetime | None, model: str | None, call: str | None
) -> Iterator[Observation]:
    content, metadata = as_fields(message.get("content")), as_fields(message.get("metadata"))
    role, kind = text_at(as_fields(message.get("author")), "role"), text_at(content, "content_type")
    # What a tool read from a page or an uploaded file is hidden too, yet has content of its own.
    is_hidden = metadata.get("is_visually_hidden_from_conversation") and role != "tool"
    if is_hidden or kind in _REPEATED_CONTEXT:
        return
    text = _content_text(content) or text_at(message, "content")
    recipient = id_at(message, "recipient") or "all"
    model = id_at(metadata, "model_slug") or model

    if role == "assistant" and recipient != "all":
        tool = Tool(recipient)
        yield Observation(chat, key, "tool_use", _call_text(text), ts, model, tool)
    elif role == "tool":
        status = text_at(as_fields(metadata.get("aggregate_result")), "status")
        failed = kind == "system_error" or _FAILED.get(status)
        if text.strip() or failed is not None:
            yield Observation(chat, key, "tool_result", text, ts, call_key=call, is_error=failed)
    elif role == "assistant":
        if text := _without_citations(text).strip():
            is_thought = kind == "thoughts" or message.get("channel") == "analysis"
            yield Observation(chat, key, "thinking" if is_thought else "assistant", text, ts, model)
    elif text.strip():
        speaker: ObservationType = "user" if role == "user" else "system"
        yield Observation(chat, key, speaker, text, ts)
    names = [
        name for one in as_objects(metadata.get("attachments")) if (name := text_at(one, "name"))
    ]
    if names and role == "user":
        yield Observation(chat, f"{key}/files", "system", f"Attached: {', '.join(names)}", ts)


def _content_text(content: Fields) -> str:
    pieces = [texts_at(content, *_TEXT_FIELDS)]
    for part in as_list(content.get("parts")) + as_list(content.get("thoughts")):
        if isinstance(part, dict):
            pieces.append(texts_at(part, *_TEXT_FIELDS))
        elif isinstance(part, str):
            pieces.append(part)
    return "\n".join(filter(None, pieces))


def _call_text(text: str) -> str:
    """Canvas documents, searches and image prompts are sent as JSON."""
    arguments = decode(text)
    return describe_input(arguments) if isinstance(arguments, dict) else text


def _without_citations(text: str) -> str:
    """A span that names a person or a place is part of its sentence, so the name stays."""
    text = _WIDGET.sub(lambda span: name[1] if (name := _ENTITY_NAME.match(span[1])) else "", text)
    return _CITATION.sub("", text)
