"""The messages exchanged with the model, with tool calls as blocks or as XML in the reply."""

import re
from typing import Any

from aggregator.adapter import Tool, parse_time
from aggregator.adapter.calls import describe_call, describe_input, is_shell
from aggregator.adapter.values import (
    Fields,
    as_fields,
    as_list,
    as_objects,
    as_text,
    block_text,
    decode,
    dig,
)

from .._shared.turns import Turns
from .markup import CONTEXT, MENTION, PROMPT, TOOL, outside, parameters, split
from .shown import spend

_SPEECH = {
    "attempt_completion": "result",
    "ask_followup_question": "question",
    "plan_mode_respond": "response",
    "plan_mode_response": "response",
    "act_mode_respond": "response",
}
"""Tools that only talk to the person, and the argument that is said."""
_QUESTIONS = ("ask_question", "ask_followup_question")
_SUMMARIES = ("summarize_task", "condense")
_METRICS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_HEADING = re.compile(r"\[(\w+)(?s:.*?)\] Result:\s*")
_FAILURE = re.compile(
    r"The tool execution failed|The user denied this operation|Skipping tool|Error[: ]"
    r'|Tool \[.*was not executed|\{"status":"(?:error|denied)"|Unable to apply|<error_details>'
)
_EXIT_CODE = re.compile(r"\ACommand .*?[Ee]xit code:? (-?\d+)")
_FEEDBACK = re.compile(
    r"The user (?:denied|approved|has provided|provided)|Command is still running"
)
_REMINDER = re.compile(
    r"\s*(?:\[(?:ERROR|TASK RESUMPTION)\]|# (?:TODO LIST|task_progress|Todo List)"
    r"|<explicit_instructions|This session is being continued)"
)
_FOLDER = re.compile(r"# Current (?:Working|Workspace) Directory \((.+)\) Files")


def stated_folder(messages: list[Fields]) -> str | None:
    """The working folder, as the first message told it to the model."""
    stated = _FOLDER.search(block_text(messages[0].get("content"))) if messages else None
    return stated[1] if stated else None


class Conversation:
    """Reads the messages of one task into `Turns`."""

    def __init__(self, turns: Turns, is_tagged: bool) -> None:
        """With `is_tagged`, only what is inside a prompt's tags is the person's."""
        self._turns = turns
        self._is_tagged = is_tagged
        self._calls: dict[str, tuple[str, Tool]] = {}
        """Each unanswered call's key and tool by its id, or for one in XML by its index."""

    def read(self, messages: list[Fields], requests: list[Fields]) -> None:
        turns = self._turns
        pending = iter(requests)
        request: Fields = {}
        for message in messages:
            content = message.get("content")
            kind = dig(message, "metadata", "kind")
            is_summary = message.get("isSummary") or kind == "compaction_summary"
            if message.get("isTruncationMarker"):
                continue
            if message.get("role") == "user" and not is_summary:
                spend(turns, request)
                request = next(pending, {})
            turns.ts = parse_time(message.get("ts") or request.get("ts")) or turns.ts
            turns.model = as_text(dig(message, "modelInfo", "id")) or (
                as_text(dig(message, "modelInfo", "modelId")) or turns.model
            )
            blocks = as_objects(content) or [{"type": "text", "text": content}]
            if is_summary:
                turns.say("summary", outside(block_text(content), CONTEXT) or "Context condensed.")
            elif message.get("role") == "user":
                self._user(blocks)
            else:
                self._assistant([message] if message.get("type") == "reasoning" else blocks)
                if not requests:
                    turns.spend(*map(as_fields(message.get("metrics")).get, _METRICS))
        spend(turns, request)

    def _assistant(self, blocks: list[Fields]) -> None:
        for at, block in enumerate(blocks):
            text = as_text(block.get("text"))
            match block.get("type"):
                case "thinking" | "reasoning":
                    thought = as_text(block.get("thinking")) or block_text(block.get("summary"))
                    self._turns.say("thinking", text or thought)
                case "tool_use":
                    name = as_text(block.get("name")) or "tool"
                    self._call(as_text(block.get("id")), name, block.get("input"))
                case "text" if self._is_tagged:
                    for index, (name, part) in enumerate(split(text, TOOL)):
                        if name in ("", "thinking"):
                            self._turns.say("thinking" if name else "assistant", part)
                        else:
                            self._call(f"{at}.{index}", name, parameters(part))
                case "text":
                    self._turns.say("assistant", text)

    def _call(self, id: str, name: str, given: Any) -> None:
        if name in _SPEECH:
            self._turns.say("assistant", as_text(dig(given, _SPEECH[name])))
            self._calls[id] = "", Tool(name)
        elif name in _SUMMARIES:
            self._turns.say("summary", as_text(dig(given, "context")) or "Context condensed.")
            self._calls[id] = "", Tool(name)
        else:
            if name == "use_mcp_tool":
                name = f"mcp__{dig(given, 'server_name')}__{dig(given, 'tool_name')}"
                given = dig(given, "arguments")
            tool, text = describe_call(name, given, self._turns.session.cwd)
            self._calls[id] = self._turns.call(tool, text), tool

    def _user(self, blocks: list[Fields]) -> None:
        texts = [outside(as_text(block.get("text")), CONTEXT) for block in blocks]
        for at, block in enumerate(blocks):
            text = texts[at]
            if block.get("type") == "tool_result":
                output = outside(_output(block.get("content")), CONTEXT)
                heading = _HEADING.match(output)
                is_error = block.get("is_error") or any(
                    part.get("success") is False for part in as_objects(block.get("content"))
                )
                call = self._calls.pop(as_text(block.get("tool_use_id")), None)
                self._result(call, output[heading.end() if heading else 0 :], bool(is_error))
            elif self._is_tagged and (heading := _HEADING.match(text)):
                output = text[heading.end() :]
                if not output and at + 1 < len(texts) and not _HEADING.match(texts[at + 1]):
                    output, texts[at + 1] = texts[at + 1], ""
                ids = (id for id, (_, tool) in self._calls.items() if _answers(heading[1], tool))
                self._result(self._calls.pop(next(ids, ""), None), output, False)
            elif text:
                self._words(text)
        if self._is_tagged:  # a call that is not answered at once never is
            self._calls.clear()

    def _words(self, text: str) -> None:
        rest = outside(text, MENTION)
        prompts = [part for name, part in split(rest, PROMPT) if name]
        for prompt in prompts or ([] if self._is_tagged else [rest]):
            is_task = self._turns.session.parent_id and not self._turns.events
            self._turns.prompt(prompt, "system" if is_task else "user")
        for name, part in split(text, MENTION):
            if name:
                self._turns.say("system", part)
        if self._is_tagged and not prompts and not _REMINDER.match(rest):
            self._turns.say("system", rest)

    def _result(self, call: tuple[str, Tool] | None, output: str, is_flagged: bool) -> None:
        key, tool = call or (None, Tool(""))
        # Tags in a file or a command's output are not the person's words.
        has_words = key == "" or (self._is_tagged and _FEEDBACK.match(output))
        if key != "":
            code = _EXIT_CODE.search(output) if is_shell(tool.name) else None
            is_error: bool | None = is_flagged or bool(_FAILURE.match(output))
            if code:
                is_error = code[1] != "0"
            elif is_shell(tool.name) and self._is_tagged and not is_error:
                is_error = None  # older versions say "Command executed" whatever came of it
            self._turns.result(key, outside(output, PROMPT) if has_words else output, is_error)
        if has_words and PROMPT.search(output):
            self._words(output)
        elif output.startswith('{"status":'):
            self._turns.prompt(as_text(dig(decode(output), "feedback")))
        elif tool.name in _QUESTIONS and not (self._is_tagged or is_flagged):
            self._turns.answer(key, output)


def _answers(name: str, tool: Tool) -> bool:
    return tool.name == name or (name == "use_mcp_tool" and tool.name.startswith("mcp__"))


def _output(content: Any) -> str:
    """A result is a text, blocks, or whatever object its tool returned."""
    return "\n".join(
        as_text(part) or as_text(dig(part, "text")) or describe_input(as_fields(part))
        for part in as_list(content) or [content]
        if dig(part, "type") != "image"
    )
