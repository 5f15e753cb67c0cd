"""Continue: its command line and its editor extensions, which share one folder of sessions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from aggregator.adapter import (
    Adapter,
    Item,
    Problem,
    Recorder,
    Session,
    Unit,
    file_units,
    parse_time,
    read_utf8,
    replay_document,
)
from aggregator.adapter.calls import ToolKind
from aggregator.adapter.values import (
    Fields,
    as_fields,
    as_objects,
    as_text,
    block_text,
    decode,
    dig,
    digest,
)

_INDEX = "sessions.json"
_ORIGINS_COMPARED = 30
_UNTITLED = ("Untitled Session", "New Session")
_KINDS: dict[str, ToolKind] = {
    "create_new_file": "write",
    "edit_existing_file": "edit",
    "single_find_and_replace": "edit",
    "multi_edit": "edit",
}


class Continue(Adapter):
    """The source `continue`: each session is one JSON document, which is rewritten whole."""

    shape = "sessions"
    label = "Continue"
    resume_command = "cn --fork {id}"  # its --resume takes no id
    start_command = "cn {prompt}"
    variables = ("CONTINUE_GLOBAL_DIR",)

    def roots(self) -> list[Path]:
        homes = self.machine.folders(".continue", variable="CONTINUE_GLOBAL_DIR")
        return [home / "sessions" for home in homes]

    def units(self) -> Iterator[Unit | Problem]:
        for root in self.roots():
            for found in file_units(root, ".json"):
                if isinstance(found, Problem) or found.path.name != _INDEX:
                    yield found

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        return replay_document(unit.path, _SessionReader(unit))


def _json(path: Path) -> object:
    with suppress(OSError):
        return decode(read_utf8(path))
    return None


def _created(entry: Fields) -> datetime | None:
    return parse_time(decode(entry.get("dateCreated")) or entry.get("dateCreated"))


def _origin(path: Path, earlier: list[Fields], history: list[Fields]) -> tuple[str | None, int]:
    """A fork does not say so. It opens with the same prompt and reply as an earlier session.

    Returns that session, and how many entries they share.
    """
    best: tuple[str | None, int] = None, 0
    for entry in earlier[-_ORIGINS_COMPARED:]:
        id = as_text(entry.get("sessionId"))
        theirs = as_objects(dig(_json(path.parent / f"{Path(id).name}.json"), "history"))
        pairs = zip(history, theirs, strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if shared > max(1, best[1]):
            best = id, shared
    return best


def _folder(given: str) -> str | None:
    """An editor gives a URI."""
    if not (uri := re.fullmatch(r"[\w-]{2,}://[^/]*(.*)", given)):
        return given or None
    path = unquote(uri[1])
    return path[1:].replace("/", "\\") if re.match("/[A-Za-z]:", path) else path


class _SessionReader:
    """Messages have no times or ids. A key is made from the prompts that led up to it."""

    def __init__(self, unit: Unit) -> None:
        self.is_recognised = False
        self._unit = unit
        self._recorder = Recorder(unit.path.stem)

    def read(self, line: Fields) -> Iterator[Item]:
        self.is_recognised = isinstance(line.get("history"), list)
        if not (history := as_objects(line.get("history"))):
            return
        recorder, title = self._recorder, as_text(line.get("title"))
        recorder.cwd = _folder(as_text(line.get("workspaceDirectory")))
        path = self._unit.path
        index = as_objects(_json(path.with_name(_INDEX)))
        own = next((one for one in index if one.get("sessionId") == path.stem), {})
        earlier = [
            one
            for one in index[: index.index(own) if own else None]
            if one.get("workspaceDirectory") == line.get("workspaceDirectory")
        ]
        origin, copied = _origin(path, earlier, history)
        yield Session(
            recorder.session_id,
            generated_title=title if title and title not in _UNTITLED else None,
            cwd=recorder.cwd,
            forked_from=origin,
        )
        recorder.ts = _created(own) or self._unit.modified
        turn, step = "", 0
        for at, entry in enumerate(history):
            message = as_fields(entry.get("message"))
            text, summary = block_text(message.get("content")), entry.get("conversationSummary")
            step += 1
            if message.get("role") == "user" or text == summary:
                turn, step = digest(turn, text), 0
            if at < copied:
                continue
            if text != summary:  # which the command line puts in place of all before it
                yield from self._entry(f"{turn}:{step}", entry, message, text)
            if summary:
                yield from recorder.summary(digest(summary), summary)
            if recorder.keys:
                recorder.ts = self._unit.modified

    def _entry(self, key: str, entry: Fields, message: Fields, text: str) -> Iterator[Item]:
        recorder, tokens = self._recorder, as_fields(message.get("usage"))
        match message.get("role"):
            case "user":
                yield from recorder.say(key, "user", text)
            case "thinking":
                yield from recorder.say(key, "thinking", text)
            case "assistant":
                recorder.model = as_text(tokens.get("model")) or recorder.model
                yield from recorder.say(
                    f"{key}:thinking", "thinking", dig(entry, "reasoning", "text")
                )
                yield from recorder.say(key, "assistant", text)
                calls = entry.get("toolCallStates") or [entry.get("toolCallState")]
                for index, call in enumerate(as_objects(calls)):
                    yield from self._call(f"{key}:{index}", call)
                yield from self._usage(key, tokens)

    def _call(self, key: str, call: Fields) -> Iterator[Item]:
        function, status = as_fields(dig(call, "toolCall", "function")), call.get("status")
        if status == "generating":  # its arguments are still arriving
            return
        name = as_text(function.get("name")).removeprefix("builtin_")
        yield from self._recorder.call(key, name, function.get("arguments"), _KINDS.get(name))
        if status in ("done", "errored", "canceled"):
            output = as_objects(call.get("output"))
            failed = any(as_text(one.get("status")).startswith("Command failed") for one in output)
            text = "\n".join(as_text(one.get("content")) for one in output)
            yield from self._recorder.result(key, text, failed or status != "done")

    def _usage(self, key: str, tokens: Fields) -> Iterator[Item]:
        """The command line keeps the provider's names, and the extensions their own."""
        sent = as_fields(tokens.get("prompt_tokens_details") or tokens.get("promptTokensDetails"))
        return self._recorder.inclusive_usage(
            key,
            tokens.get("prompt_tokens") or tokens.get("promptTokens"),
            tokens.get("completion_tokens") or tokens.get("completionTokens"),
            cache_read=sent.get("cached_tokens") or sent.get("cachedTokens"),
            cache_write=sent.get("cache_write_tokens") or sent.get("cacheWriteTokens"),
            reasoning=dig(tokens, "completion_tokens_details", "reasoning_tokens"),
        )
