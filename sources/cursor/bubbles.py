"""The messages of an editor chat, which Cursor calls bubbles."""

from typing import Any

from aggregator.adapter import FileUse, Tool, parse_time
from aggregator.adapter.calls import PATCH_START, describe_call, is_shell
from aggregator.adapter.values import Fields, as_fields, as_list, as_objects, as_text, decode, dig

from .._shared.editors import uri_path
from .._shared.turns import Turns

_USER = (1, "user")
_FAILED = ("error", "cancelled", "rejected")
_OUTPUTS = ("output", "contents")
_NOT_OUTPUT = frozenset(
    "originalFile fileContents beforeFullFileContent afterFullFileContent signatures screenshot"
    " imageData blobId severity".split()
)
"""Parts of a result that the editor keeps for itself, such as a whole file behind a search hit."""


def read_bubble(turns: Turns, bubble: Fields) -> None:
    sent = bubble.get("createdAt") or dig(bubble, "timingInfo", "clientRpcSendTime")
    turns.ts = parse_time(sent) or turns.ts
    turns.model = model_name(bubble.get("modelInfo")) or turns.model
    text = as_text(bubble.get("text") or bubble.get("rawText"))
    if bubble.get("type") in _USER:
        is_injected = turns.session.parent_id or bubble.get("isSimulatedMsg")
        text = text or "\n".join(_strings(decode(bubble.get("richText")), only="text"))
        turns.prompt(text, "system" if is_injected else "user")
        return
    turns.say("thinking", as_text(dig(bubble, "thinking", "text")))
    turns.say("assistant", text)
    call = as_fields(bubble.get("toolFormerData"))
    if as_text(call.get("name")):
        _call(turns, call)
    else:
        _code_blocks(turns, bubble, text)
    turns.say("system", as_text(dig(bubble, "errorDetails", "message")))
    turns.spend(*map(as_fields(bubble.get("tokenCount")).get, ("inputTokens", "outputTokens")))


def model_name(settings: object) -> str | None:
    name = as_text(dig(settings, "modelName"))
    return None if name in ("", "default") else name


def _code_blocks(turns: Turns, bubble: Fields, text: str) -> None:
    """Early versions proposed a file's code beside the reply. Whether it was taken is unknown."""
    for block in as_objects(bubble.get("codeBlocks")):
        path, code = uri_path(block.get("uri")), as_text(block.get("content"))
        if path and code.strip() not in text:
            turns.call(Tool("edit_file", files=(FileUse(path, "edit"),)), f"{path}\n{code}")


def _call(turns: Turns, call: Fields) -> None:
    name, status = call["name"], call.get("status")
    given = decode(call.get("rawArgs")) or decode(call.get("params"))
    if PATCH_START in as_text(call.get("rawArgs")) or (not given and status != "loading"):
        given = call.get("rawArgs")  # bare text, which while loading would be half an object
    tool, text = describe_call(name, given, turns.session.cwd)
    if (result := decode(call.get("result"))) is None:
        result = call.get("result")
    outcome = as_fields(result)
    code = outcome.get("exitCodeV2", outcome.get("exitCode"))
    is_error = None
    if status in _FAILED or call.get("userDecision") == "rejected" or outcome.get("rejected"):
        is_error = True
    elif is_shell(name) and isinstance(code, int):
        is_error = code != 0
    elif status == "completed" or (status is None and call.get("result")):
        is_error = dig(call, "additionalData", "status") in _FAILED
    key = turns.call(tool, text, is_error)
    output = next((outcome[name] for name in _OUTPUTS if as_text(outcome.get(name))), None)
    error = decode(call.get("error")) or call.get("error")
    if is_error is not None:
        output = output or "\n".join(dict.fromkeys(_strings([result, error])))
        subagent = as_text(dig(call, "additionalData", "subagentComposerId")) or None
        turns.result(key, output, is_error, subagent)
    if name == "ask_question":
        turns.answer(key, "\n".join(_strings(result, only="freeformText")))


def _strings(value: Any, only: str | None = None) -> list[str]:
    """Every text inside a value, in order, or those with one name."""
    found = []
    pending: list[tuple[str, Any]] = [("", value)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            if value and only in (None, name):
                found.append(value)
        elif isinstance(value, dict):
            pending += [item for item in reversed(value.items()) if item[0] not in _NOT_OUTPUT]
        else:
            pending += [(name, item) for item in reversed(as_list(value))]
    return found
