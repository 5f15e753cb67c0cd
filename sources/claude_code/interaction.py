"""What a person does besides prompting: answering, refusing a tool, running a `!` command."""

import re
from collections.abc import Mapping

from aggregator.adapter.values import Fields, as_fields, as_text

from .lines import Line
from .speech import COLOUR

_ANSWERED = ("User has answered your question", "Your questions have been answered")
_ANSWER = re.compile(r'"="(.*?)"(?=, "|\. You can now| user notes: | selected preview|\.?\Z)', re.S)
_CORRECTION = re.compile(
    r"(?:The user doesn't want to|Permission for this tool use was denied)[^\n]*?"
    r"(?:the user said|following reason for the rejection):\s*(.*?)"
    r"(?:\s*Note: The user's next message may contain.*)?\Z",
    re.S,
)
_NOT_A_CORRECTION = ("The user wants to clarify these", "The user has indicated they have provided")
_FAILURE = re.compile(
    r"(?i)\b(?:error|fatal|failed|traceback|denied|not found|no such|cannot|exit code [1-9])"
)


def typed_reply(block: Fields, line: Line, text: str) -> str:
    """The person's words in a tool's result, which has this text. Mostly there are none."""
    if block.get("is_error") or line.tool_denial_kind:
        found = _CORRECTION.match(text)
        return found[1] if found and not found[1].startswith(_NOT_A_CORRECTION) else ""
    details = line.result_details
    if "questions" in details and (given := as_fields(details.get("answers"))):
        notes = [
            as_fields(one).get("notes") for one in as_fields(details.get("annotations")).values()
        ]
        answers = [*map(_answer_text, given.values()), *map(as_text, notes)]
    else:
        answers = _ANSWER.findall(text) if text.startswith(_ANSWERED) else []
    return "\n".join(dict.fromkeys(filter(None, map(str.strip, answers))))


def _answer_text(answer: object) -> str:
    return ", ".join(map(as_text, answer)) if isinstance(answer, list) else as_text(answer)


def shell_output(parts: Mapping[str, str]) -> tuple[str, bool | None]:
    """The output of a `!` command, and whether it failed. Few versions log its exit code."""
    output, errors = parts.get("bash-stdout", ""), parts.get("bash-stderr", "")
    text = COLOUR.sub("", f"{output}\n{errors}").strip()
    if code := parts.get("bash-exit-code"):
        return text, code != "0"
    if _FAILURE.search(errors):
        return text, True
    return text, None if errors and not output else False
