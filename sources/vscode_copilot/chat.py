"""The session object: a list of requests, each a prompt and the parts of its reply."""

import re
from collections import defaultdict
from collections.abc import Iterator

from aggregator.adapter import FileUse, Session, Tool, parse_time
from aggregator.adapter.calls import file_action
from aggregator.adapter.values import Fields, as_fields, as_list, as_objects, as_text, dig

from .._shared.editors import uri_path
from .._shared.turns import Turns
from .._shared.typed_text import answer_text
from .calls import Call, pair_calls

_INVOCATION = "toolInvocationSerialized"
_RUNNING = (0, 4)
"""The states of a request that is pending, or waiting for the person."""
_BARE_COMMAND = re.compile(r"\s*(?:@\S+\s+)?/[\w-]+\s*")
_FENCE = re.compile(r"\s*`{3,}\w*\s*")
_EDIT_MARKS = ("codeblockUri", "textEditGroup", "notebookEditGroup")


def read_chat(chat: Fields, session_id: str, cwd: str | None) -> list[Turns]:
    """The chat, then its subagents."""
    requests = as_objects(chat.get("requests"))
    session = Session(
        session_id,
        title=as_text(chat.get("customTitle")) or None,
        generated_title=as_text(chat.get("computedTitle")) or None,
        cwd=cwd or next(filter(None, map(_base_folder, requests)), None),
    )
    turns = Turns(session, parse_time(chat.get("creationDate")))
    return [turns, *(agent for request in requests for agent in _request(turns, request))]


def _base_folder(request: Fields) -> str | None:
    bases = (uri_path(part.get("baseUri")) for part in as_objects(request.get("response")))
    return next((base.rstrip("/\\") for base in bases if base), None)


def _request(turns: Turns, request: Fields) -> Iterator[Turns]:
    turns.ts = parse_time(request.get("timestamp")) or turns.ts
    turns.model = as_text(request.get("modelId")).removeprefix("copilot/") or None
    prompt = as_text(request.get("message")) or as_text(dig(request, "message", "text"))
    is_injected = request.get("confirmation") or request.get("isSystemInitiated")
    turns.prompt(prompt, "system" if is_injected or _BARE_COMMAND.fullmatch(prompt) else "user")

    by_agent: dict[str, list[Fields]] = defaultdict(list)
    response = request.get("response")
    for item in as_list(response) or [response]:
        part = {"value": item} if isinstance(item, str) else as_fields(item)
        if part.get("toolId") != "vscode_editFile_internal":  # the second half of an edit
            by_agent[as_text(part.get("subAgentInvocationId"))].append(part)
    result = as_fields(request.get("result"))
    metadata = as_fields(result.get("metadata"))
    is_running = not result and dig(request, "modelState", "value") in (None, *_RUNNING)
    parts = by_agent.pop("", [])
    _Reply(turns, parts, metadata, is_running).read()

    rounds = as_objects(metadata.get("toolCallRounds"))
    summaries = [*as_objects(metadata.get("summaries")), as_fields(metadata.get("summary"))]
    texts = [one.get("summary") for one in rounds] + [one.get("text") for one in summaries]
    for summary in dict.fromkeys(map(as_text, texts)):
        turns.say("summary", summary)
    if dig(result, "errorDetails", "code") != "canceled":
        turns.say("system", as_text(dig(result, "errorDetails", "message")))
    usage = request | metadata | as_fields(result.get("usage"))
    turns.spend(usage.get("promptTokens"), usage.get("completionTokens", usage.get("outputTokens")))

    tasks = {_subagent_id(part): as_fields(part.get("toolSpecificData")) for part in parts}
    for id in filter(None, tasks | by_agent):
        task = tasks.get(id, {})
        session = Session(
            id,
            generated_title=as_text(task.get("description")) or None,
            cwd=turns.session.cwd,
            parent_id=turns.session.id,
            agent_type=as_text(task.get("agentName")) or None,
        )
        agent = Turns(session, turns.ts)
        agent.prompt(as_text(task.get("prompt")), "system")
        _Reply(agent, by_agent[id], {}, is_running=False).read()
        yield agent


def _subagent_id(part: Fields) -> str | None:
    is_subagent = dig(part, "toolSpecificData", "kind") == "subagent"
    return (as_text(part.get("toolCallId")) or None) if is_subagent else None


def _answer(given: object) -> object:
    """The answer to one question: a text, or the choices made and what was typed beside them."""
    if not isinstance(given, dict):
        return given
    chosen = [given.get("selectedValue"), *as_list(given.get("selectedValues"))]
    return list(filter(as_text, [*chosen, given.get("freeformValue")]))


class _Reply:
    """Reads the parts of one response into `Turns`."""

    def __init__(
        self, turns: Turns, parts: list[Fields], metadata: Fields, is_running: bool
    ) -> None:
        self._turns = turns
        self._parts = parts
        self._is_running = is_running
        self._rounds = as_objects(metadata.get("toolCallRounds"))
        self._results = as_fields(metadata.get("toolCallResults"))
        self._edits = [part for part in parts if part.get("kind") == "textEditGroup"]
        self._edited = {uri_path(part.get("uri")) for part in self._edits}
        self._named: set[str] = set()
        self._words: list[str] = []
        self._has_spoken = False

    def read(self) -> None:
        shown = [part for part in self._parts if part.get("kind") == _INVOCATION]
        made = [call for one in self._rounds for call in as_objects(one.get("toolCalls"))]
        calls = pair_calls(shown, made)
        pending = iter(calls)
        for at, part in enumerate(self._parts):
            if part.get("kind") == _INVOCATION:
                self._speak()
                self._call(next(pending))
            elif part.get("kind") == "questionCarousel":
                answers = as_fields(part.get("data")).values()
                self._turns.say("user", answer_text([_answer(one) for one in answers]))
            elif part.get("kind") == "thinking":
                value = part.get("value")
                if thought := as_text(value) or "".join(map(as_text, as_list(value))):
                    self._speak()
                    self._turns.say("thinking", thought)
            else:
                self._words.append(self._markdown(at))
        self._speak()
        for call in pending:
            self._call(call)
        if not self._has_spoken:
            for one in self._rounds:
                self._turns.say("assistant", as_text(one.get("response")))
        # Which call made an edit is known only once the request has ended.
        if not (self._is_running and calls):
            for edit in self._edits:
                self._edit(edit)

    def _markdown(self, at: int) -> str:
        part = self._parts[at]
        match part.get("kind"):
            case None:
                text = as_text(part.get("value"))
                if _FENCE.fullmatch(text):
                    nearby = self._parts[max(at - 2, 0) : at + 3]
                    if any(other.get("kind") in _EDIT_MARKS for other in nearby):
                        return "\n"
                return text
            case "markdownContent" | "markdownVuln":
                return as_text(dig(part, "content", "value"))
            case "inlineReference":
                target = as_fields(part.get("inlineReference"))
                path = uri_path(target.get("uri") or part.get("inlineReference")).rstrip("/\\")
                return (
                    as_text(part.get("name") or target.get("name")) or re.split(r"[\\/]", path)[-1]
                )
        return ""

    def _speak(self) -> None:
        text = "".join(self._words).strip()
        self._words.clear()
        self._has_spoken |= bool(text)
        self._turns.say("assistant", text)

    def _call(self, call: Call) -> None:
        tool, text = call.describe(self._turns.session.cwd, self._is_running)
        output = call.output(self._results)
        is_error = call.is_error(tool, output, self._edited)
        key = self._turns.call(tool, text, is_error)
        if call.made and file_action(tool.name) != "read":
            self._named.update(use.path for use in tool.files)
        if output is not None and not self._is_running:  # its final text comes with the end
            self._turns.result(key, output, is_error, _subagent_id(call.shown))

    def _edit(self, group: Fields) -> None:
        """An edit that no call accounts for, as in edit mode."""
        path = uri_path(group.get("uri"))
        if path and path not in self._named:
            edits = [edit for batch in as_list(group.get("edits")) for edit in as_objects(batch)]
            lines = [as_text(edit.get("text")).removeprefix("\n") for edit in edits]
            is_error = None if group.get("done") is False else False
            tool = Tool("edit", files=(FileUse(path, "edit"),))
            self._turns.call(tool, "\n".join([path, *lines]), is_error)
