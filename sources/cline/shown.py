"""`ui_messages.json`: a task as it was shown, which alone has Cline's times and tokens."""

from collections import defaultdict

from aggregator.adapter import ObservationType, parse_time
from aggregator.adapter.calls import describe_call
from aggregator.adapter.values import Fields, as_count, as_fields, as_text, decode, dig

from .._shared.turns import Turns

_TYPES: dict[str, ObservationType] = {
    "text": "assistant",
    "completion_result": "assistant",
    "reasoning": "thinking",
    "error": "system",
}
_TOOLS = {
    "readFile": "read_file",
    "newFileCreated": "write_to_file",
    "editedExistingFile": "replace_in_file",
    "appliedDiff": "apply_diff",
}


def requests_shown(messages: list[Fields], is_roo: bool) -> list[Fields]:
    """Each request to the model, with its time and tokens. `tokensIn` leaves out the cache's."""
    requests = []
    inclusive: dict[str, list[Fields]] = defaultdict(list)
    for message in messages:
        if (message.get("say") or message.get("ask")) == "api_req_started":
            request = as_fields(decode(message.get("text"))) | {"ts": message.get("ts")}
            requests.append(request)
            protocol = as_text(request.get("apiProtocol"))  # which only Roo logs
            provider = as_text(dig(message, "modelInfo", "providerId"))
            if is_roo or protocol or provider.startswith("openai"):
                inclusive[protocol or provider].append(request)
    for alike in inclusive.values():
        subtract_cached(alike, "tokensIn", "cacheReads", "cacheWrites")
    return requests


def subtract_cached(requests: list[Fields], sent: str, *cached: str) -> None:
    """Take the cached tokens out of each request's input, given the names of these counts.

    One input that is smaller than its cached tokens shows a version that never included them.
    """
    rest = [as_count(one.get(sent)) - sum(as_count(one.get(n)) for n in cached) for one in requests]
    if min(rest, default=0) >= 0:
        for request, uncached in zip(requests, rest, strict=True):
            request[sent] = uncached


def spend(turns: Turns, request: Fields) -> None:
    turns.spend(*map(request.get, ("tokensIn", "tokensOut", "cacheReads", "cacheWrites")))


def read_shown(turns: Turns, messages: list[Fields], is_roo: bool) -> None:
    """For a task that has no other file."""
    requests = iter(requests_shown(messages, is_roo))
    command = None
    for at, message in enumerate(messages):
        turns.ts = parse_time(message.get("ts")) or turns.ts
        kind, text = as_text(message.get("say") or message.get("ask")), as_text(message.get("text"))
        if kind in ("task", "user_feedback") or (kind == "text" and at == 0):
            turns.prompt(text)
        elif kind in _TYPES:
            turns.say(_TYPES[kind], text)
        elif kind in ("followup", "plan_mode_respond"):
            asked = as_fields(decode(text))
            turns.say("assistant", as_text(asked.get("question") or asked.get("response")) or text)
        elif kind == "api_req_started":
            spend(turns, next(requests))
        elif kind == "command" and not message.get("partial"):
            given = {"command": text.removesuffix("REQ_APP")}
            command = turns.call(*describe_call("execute_command", given, None))
        elif kind == "command_output" and text:
            turns.result(command, text, None)
        elif kind == "tool" and not message.get("partial"):
            given = as_fields(decode(text))
            name = as_text(given.pop("tool", None)) or "tool"
            turns.call(*describe_call(_TOOLS.get(name, name), given, turns.session.cwd))
