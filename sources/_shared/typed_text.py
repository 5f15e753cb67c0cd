"""What a person typed inside a tool's result: answers to questions, and reasons for a refusal."""

import re

from aggregator.adapter.values import as_list, as_text

_REFUSAL = re.compile(
    r"(?:Error: )?(?:The user rejected (?:this tool call\. User|permission .{0,60} following)"
    r"|Plan rejected\. User) feedback: (.*?)(?:\n\nThe plan is stored at: .*)?",
    re.S,
)


def refusal_feedback(output: str) -> str:
    """What the person typed on refusing a call, given the call's output."""
    refusal = _REFUSAL.fullmatch(output)
    return refusal[1].strip() if refusal else ""


def answer_text(answers: list[object]) -> str:
    """The answers to an agent's questions, one to a line. Each is a text or a list of choices."""
    lines = (as_text(one) or ", ".join(map(as_text, as_list(one))) for one in answers)
    return "\n".join(filter(None, lines))
