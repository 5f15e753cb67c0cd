"""One session's messages and parts as items. Rows change in place, so all are read each time."""

import re
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from aggregator.adapter import Abandoned, Cursor, Item, Recorder, Session, parse_time
from aggregator.adapter.values import Fields, as_fields, as_list, as_text, dig

from .._shared.typed_text import answer_text, refusal_feedback
from .storage import Database, FileTree, created

_UNTITLED = re.compile(r"(New|Child) session - \d{4}-")
_SUBAGENT_TITLE = re.compile(r"\(@(\S+) subagent\)$")
_OWN_COMMAND = "The following tool was executed by the user"
_BOILERPLATE = ("<system-reminder>", "Continue if you have next steps", _OWN_COMMAND)
_ENVELOPE = re.compile(
    r"(?:<path>[^\n]*\n<type>[^\n]*\n|<task [^\n]*\n)?<(content|file|entries|task_result)>\n"
    r"(.*)\n</\1>(?:\n</task>)?\s*",
    re.S,
)
_SUBAGENT_ENVELOPE = re.compile(r"<(subagent) [^\n]*\n(.*)\n</subagent>\s*", re.S)


class _Memory(msgspec.Struct):
    """What a later read could no longer learn, because opencode deletes it."""

    origin: str | None = None
    undone: tuple[str, str, str] | None = None
    """The message that an undo went back to, and the first and last key from there on."""


def read_session(
    storage: Database | FileTree, name: str, cursor: Any, own_tools: Container[str]
) -> Iterator[Item]:
    memory = msgspec.convert(cursor, _Memory | None) or _Memory()
    if cursor is None:
        yield Cursor(None)
    session = storage.session(name)
    if session_id := as_text(session.get("id")):
        messages = storage.messages(session_id)
        folders = (as_text(dig(message, "path", "cwd")) for message in messages)
        session["directory"] = session.get("directory") or next(filter(None, folders), None)
        # A fork holds copies of its origin's messages, under new ids but with their old times.
        copied = [time for time in map(created, messages) if 0 < time < created(session)]
        memory.origin = memory.origin or (storage.author(max(copied)) if copied else None)
        if memory.origin:
            messages = [one for one in messages if not 0 < created(one) < created(session)]
        yield _describe(session, memory.origin)
        yield from _read_messages(storage, session, messages, memory, own_tools)
    yield from storage.problems
    yield Cursor(memory)


def _describe(session: Fields, origin: str | None) -> Session:
    title, parent = as_text(session.get("title")), as_text(session.get("parentID"))
    named = _SUBAGENT_TITLE.search(title)
    agent = as_text(session.get("agent")) or (named[1] if named else None)
    return Session(
        session["id"],
        generated_title=None if _UNTITLED.match(title) else title or None,
        cwd=as_text(session.get("directory")) or None,
        parent_id=parent or None,
        agent_type=agent if parent else None,
        forked_from=origin,
    )


def _read_messages(
    storage: Database | FileTree,
    session: Fields,
    messages: list[Fields],
    memory: _Memory,
    own_tools: Container[str],
) -> Iterator[Item]:
    recorder = Recorder(session["id"], as_text(session.get("directory")) or None)
    starts = {}
    is_own_command = False
    for message in messages:
        starts[message["id"]] = len(recorder.keys)
        recorder.ts = parse_time(created(message) or None)
        parts = [_with_tool_name(part, own_tools) for part in storage.parts(message)]
        if message.get("role") == "user":
            is_own_command = any(part.get("text") == _OWN_COMMAND for part in parts)
            yield from _request(recorder, message["id"], parts, bool(session.get("parentID")))
        elif is_own_command:
            yield from _own_commands(recorder, parts)
        else:
            yield from _response(recorder, message, parts)
    # An undo can be taken back until the next prompt, which deletes what was undone.
    if memory.undone and memory.undone[0] not in starts:
        yield Abandoned(recorder.session_id, *memory.undone[1:])
    target = as_text(dig(session, "revert", "messageID"))
    keys = recorder.keys[starts[target] :] if target in starts else []
    memory.undone = (target, keys[0], keys[-1]) if keys else None


def _request(recorder: Recorder, key: str, parts: list[Fields], is_task: bool) -> Iterator[Item]:
    texts = [part for part in parts if part.get("type") in ("text", "subtask")]
    injected = [p for p in texts if p.get("synthetic") or p.get("ignored") or "prompt" in p]
    typed = "\n".join(as_text(part.get("text")) for part in texts if part not in injected)
    if not texts and any(as_text(part.get("mime")).startswith("image/") for part in parts):
        typed = "[image]"
    yield from recorder.say(key, "system" if is_task else "user", typed)
    for part in injected:
        if not (text := as_text(part.get("text") or part.get("prompt"))).startswith(_BOILERPLATE):
            yield from recorder.say(part["id"], "system", text)


def _own_commands(recorder: Recorder, parts: list[Fields]) -> Iterator[Item]:
    """A command that the person ran with `!` is stored as if the model had called it."""
    for part in parts:
        state = as_fields(part.get("state"))
        if command := as_text(dig(state, "input", "command")):
            yield from recorder.say(
                part["id"], "system", f"!{command}\n{as_text(state.get('output'))}"
            )


def _response(recorder: Recorder, message: Fields, parts: list[Fields]) -> Iterator[Item]:
    key, error = message["id"], as_fields(message.get("error"))
    recorder.model = as_text(message.get("modelID")) or None
    is_compaction = message.get("summary") is True
    if not is_compaction:
        for part in parts:
            yield from _part(recorder, part)
    elif not error and dig(message, "time", "completed"):
        texts = (as_text(part.get("text")) for part in parts if part.get("type") == "text")
        yield from recorder.summary(key, "\n".join(texts))
    if error.get("name") != "MessageAbortedError":
        reason = dig(error, "data", "message") or error.get("name")
        yield from recorder.say(f"{key}:error", "system", reason)
    tokens = as_fields(message.get("tokens"))
    cache = as_fields(tokens.get("cache"))
    counts = {name: tokens.get(name) for name in ("input", "output", "reasoning")}
    yield from recorder.usage(
        key, is_compaction, cache_read=cache.get("read"), cache_write=cache.get("write"), **counts
    )


def _part(recorder: Recorder, part: Fields) -> Iterator[Item]:
    state = as_fields(part.get("state"))
    times = as_fields((state or part).get("time"))
    recorder.ts = parse_time(times.get("start")) or recorder.ts
    match part.get("type"):
        case "text":
            yield from recorder.say(part["id"], "assistant", part.get("text"))
        case "reasoning":
            yield from recorder.say(part["id"], "thinking", part.get("text"))
        case "tool" if state.get("status") != "pending":  # its input is still arriving
            yield from recorder.call(part["id"], part.get("tool"), state.get("input"))
            if state.get("status") in ("completed", "error"):
                recorder.ts = parse_time(times.get("end")) or recorder.ts
                yield from _result(recorder, part["id"], part.get("tool"), state)


def _with_tool_name(part: Fields, own_tools: Container[str]) -> Fields:
    """An MCP tool is called SERVER_TOOL, and few of opencode's own have an underscore."""
    name = as_text(part.get("tool"))
    server, _, tool = name.partition("_")
    is_mcp = tool and server != "mcp" and name not in own_tools
    return part | {"tool": f"mcp__{server}__{tool}"} if is_mcp else part


def _result(recorder: Recorder, key: str, tool: object, state: Fields) -> Iterator[Item]:
    metadata = as_fields(state.get("metadata"))
    text = as_text(state.get("output") or state.get("error"))
    if wrapped := _ENVELOPE.fullmatch(text) or _SUBAGENT_ENVELOPE.fullmatch(text):
        text = wrapped[2]
    # A command that was stopped has an exit code of null. A call with bad arguments "completes"
    # as a call of the tool `invalid`.
    failed = state["status"] == "error" or metadata.get("exit", 0) != 0 or tool == "invalid"
    subagent = as_text(metadata.get("sessionId") or metadata.get("sessionID")) or None
    yield from recorder.result(key, text, failed, subagent)
    if state["status"] == "error":
        yield from recorder.answer(key, refusal_feedback(text))
    elif tool == "question":
        yield from recorder.answer(key, answer_text(as_list(metadata.get("answers"))))
