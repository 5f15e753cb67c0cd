"""The event log that both the Copilot CLI and VS Code's Copilot extension write."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from aggregator.adapter import Item, ObservationType, Recorder, Session, parse_time
from aggregator.adapter.calls import describe_call
from aggregator.adapter.values import Fields, as_blocks, as_fields, as_text, dig, digest

from .copilot_tokens import TokenCounter
from .typed_text import refusal_feedback

_EXIT_NOTE = re.compile(r"\n?<(?:shellId: \S+ completed|exited) with exit code (-?\d+)>\s*\Z")
_ANSWER = re.compile(r"User (?:responded|selected): ?(.*)", re.S)
_FAMILIES = ("session.", "user.", "assistant.", "tool.")


class EventReader:
    """Turns events into items. The log's own id and folder win over those of `session`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.is_recognised = False
        self._main = Recorder(session.id, session.cwd)
        self._subagents: dict[str, Recorder] = {}
        self._tokens = TokenCounter()
        self._questions: set[str] = set()
        """The calls that ask the person something."""
        self._unnamed: dict[str, bool] = {}
        """Unanswered calls that came with no id, and whether each has started."""

    def read(self, line: Fields) -> Iterator[Item]:
        kind, data = as_text(line.get("type")), as_fields(line.get("data"))
        if kind in ("session.start", "session.resume", "session.context_changed"):
            yield self._describe(data)
        elif not self.is_recognised and kind.startswith(_FAMILIES):
            yield self._describe({})
        if not self.is_recognised:
            return
        agent = as_text(line.get("agentId"))
        if kind == "subagent.started":
            yield from self._start_subagent(as_text(data.get("toolCallId")), agent, data)
            return
        if agent := as_text(data.get("parentToolCallId")) or agent:
            yield from self._start_subagent(agent, agent, {})
        recorder = self._subagents.get(agent, self._main)
        recorder.ts = parse_time(line.get("timestamp"))
        model = data.get("model") or data.get("newModel") or data.get("selectedModel")
        recorder.model = as_text(model) or recorder.model
        key = as_text(line.get("id")) or digest(line)
        yield from self._conversation(recorder, kind, key, data)
        yield from self._tokens.count(recorder, kind, key, data)

    def _describe(self, data: Fields) -> Session:
        context = as_fields(data.get("context")) or data
        self._main.cwd = as_text(context.get("cwd")) or self._main.cwd
        if not self.is_recognised:
            self._main.session_id = as_text(data.get("sessionId")) or self.session.id
        self.is_recognised = True
        self.session = replace(
            self.session,
            id=self._main.session_id,
            cwd=self._main.cwd,
            branch=as_text(context.get("branch")) or self.session.branch,
        )
        return self.session

    def _start_subagent(self, call: str, agent: str, data: Fields) -> Iterator[Session]:
        """Its events are in the parent's log, marked with its own id or that of its call."""
        if not call or call in self._subagents:
            return
        recorder = Recorder(f"{call}-{self.session.id[:8]}", self._main.cwd)
        self._subagents[call] = self._subagents[agent or call] = recorder
        yield Session(
            recorder.session_id,
            cwd=recorder.cwd,
            branch=self.session.branch,
            parent_id=self.session.id,
            agent_type=as_text(data.get("agentName")) or None,
        )

    def _conversation(
        self, recorder: Recorder, kind: str, key: str, data: Fields
    ) -> Iterator[Item]:
        call = as_text(data.get("toolCallId")) or self._unnamed_call(kind, key)
        match kind:
            case "user.message":
                is_typed = recorder is self._main and not _is_injected(data)
                speaker: ObservationType = "user" if is_typed else "system"
                yield from recorder.say(key, speaker, data.get("content"))
            case "assistant.message":
                yield from recorder.say(f"{key}:thinking", "thinking", data.get("reasoningText"))
                yield from recorder.say(key, "assistant", data.get("content"))
                for index, request in enumerate(as_blocks(data.get("toolRequests"))):
                    if not (call := as_text(request.get("toolCallId"))):
                        self._unnamed[call := f"{key}:{index}"] = False
                    yield from self._call(recorder, call, request)
            case "assistant.reasoning":
                yield from recorder.say(key, "thinking", data.get("content"))
            case "tool.user_requested":
                _, text = describe_call(_tool_name(data), data.get("arguments"), recorder.cwd)
                yield from recorder.say(call, "system", text)
            case "tool.execution_start":
                yield from self._call(recorder, call, data)
            case "tool.execution_complete" if data.get("isUserRequested"):
                yield from recorder.say(key, "system", _outcome(data)[0])
            case "tool.execution_complete":
                yield from self._result(recorder, call, *_outcome(data))
            case "session.compaction_complete" if data.get("success") is not False:
                before = data.get("preCompactionTokens")
                yield from recorder.summary(key, data.get("summaryContent"), before)
            case "session.error" | "system.notification":
                yield from recorder.say(key, "system", data.get("message") or data.get("content"))

    def _call(self, recorder: Recorder, call: str, data: Fields) -> Iterator[Item]:
        if (name := _tool_name(data)) == "ask_user":
            self._questions.add(call)
        return recorder.call(call, name, data.get("arguments"))

    def _result(
        self, recorder: Recorder, call: str, text: str, failed: bool | None
    ) -> Iterator[Item]:
        subagent = self._subagents.get(call)
        yield from recorder.result(call, text, failed, subagent.session_id if subagent else None)
        if failed:
            yield from recorder.answer(call, refusal_feedback(text))
        elif call in self._questions and (answer := _ANSWER.fullmatch(text)):
            yield from recorder.answer(call, answer[1])

    def _unnamed_call(self, kind: str, key: str) -> str:
        """Without ids, calls start and end in the order in which they were asked for."""
        if kind == "tool.execution_start":
            key = next(
                (call for call, has_started in self._unnamed.items() if not has_started), key
            )
            self._unnamed[key] = True
        elif kind == "tool.execution_complete":
            key = next(iter(self._unnamed), key)
            self._unnamed.pop(key, None)
        elif kind in ("user.message", "assistant.message"):
            self._unnamed.clear()
        return key


def _is_injected(message: Fields) -> bool:
    """Some versions name no source for a skill's text."""
    text = as_text(message.get("content")).strip()
    is_skill = text.startswith("<skill-context") and text.endswith("</skill-context>")
    has_source = message.get("source") not in (None, "", "user")
    return is_skill or has_source or bool(message.get("isAutopilotContinuation"))


def _tool_name(call: Fields) -> str:
    """An MCP tool is called SERVER-TOOL. None of Copilot's own has a hyphen."""
    name = as_text(call.get("toolName") or call.get("name"))
    server = as_text(call.get("mcpServerName")) or name.rpartition("-")[0]
    if not server or name.startswith("mcp_"):
        return name
    return f"mcp__{server}__{as_text(call.get('mcpToolName')) or name.removeprefix(f'{server}-')}"


def _outcome(data: Fields) -> tuple[str, bool | None]:
    """A call's output and whether it failed. A command that ran at all is logged as a success."""
    result, error = data.get("result"), data.get("error")
    text = as_text(as_fields(result).get("content") or result)
    code = dig(data, "shellExecution", "exitCode")
    if note := _EXIT_NOTE.search(text, max(0, len(text) - 100)):
        text, code = text[: note.start()], int(note[1])
    text = "\n".join(filter(None, [text, as_text(as_fields(error).get("message") or error)]))
    if code or error:
        return text, True
    return text, not success if isinstance(success := data.get("success"), bool) else None
