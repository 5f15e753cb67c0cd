"""Telling what a person or the model wrote from what Codex wrapped around it."""

import re
from collections.abc import Iterator

from aggregator.adapter import ObservationType
from aggregator.adapter.values import as_fields, as_text

from .lines import Labels, Payload, joined, parsed, sequence, texts

Passage = tuple[ObservationType, str]

_OPENING_TAG = re.compile(r"<([\w-]+)(?: [^>\n]*)?>")
_MEDIA_MARK = re.compile(r"</?(?:image|audio)(?: [^\n]*)?>")
_BOILERPLATE_TAGS = {"environment_context", "turn_aborted", "recommended_plugins"}
_INJECTED_TAG = re.compile(r"skill|\w+[_-][\w-]+")
"""Versions keep adding these: `user_shell_command`, `subagent_notification`, `hook_prompt`."""
_SUMMARY_PREFACE = "Another language model started to solve this problem"
_BOILERPLATE_STARTS = (
    _SUMMARY_PREFACE,
    "You were originally given instructions from a user over one or more turns",
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec processes",
    "Warning: Your account was flagged for potentially high-risk",
)
INSTRUCTIONS_STARTS = ("# AGENTS.md instructions", "<user_instructions>")
_IDE_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_PLAN = re.compile(r"^<proposed_plan>$(.*?)^</proposed_plan>$", re.DOTALL | re.MULTILINE)
_CITATION = re.compile(r"<oai-mem-citation>.*?(?:</oai-mem-citation>|\Z)", re.DOTALL)
_SHELL_RUN = re.compile(
    r"<user_shell_command>\s*<command>(.*?)</command>\s*<result>\s*(?:Exit code: (-?\d+)\n?)?"
    r"(?:Duration: [^\n]*\n)?(?:Output:\n)?(.*)</result>\s*</user_shell_command>",
    re.DOTALL,
)
_AGENT_HEADER = re.compile(r"\AMessage Type: .*\nTask name: .*\nSender: (.*)\nPayload:\n?")


def input_passages(message: Payload, is_event: bool) -> Iterator[Passage]:
    """What is worth keeping of a message to the model. Newer versions label each of its parts."""
    labels = message.labels.content_item_kinds if isinstance(message.labels, Labels) else None
    kinds = dict(enumerate(sequence(labels)))
    typed = []
    for index, text in enumerate(texts(message.content or message.message)):
        kind, text = as_text(kinds.get(index)), text.strip()
        if message.role in ("developer", "system"):
            if kind.startswith("hooks."):
                yield "system", text
        elif _is_boilerplate(text, is_event):
            continue
        elif _is_injected(text, kind, is_event):
            yield "system", text
        else:
            typed.append(text)
    prompt = joined(typed)
    # The IDE extension and the app put open files and selections before the request.
    if prompt.startswith("# ") and (heading := _IDE_REQUEST.search(prompt)):
        yield "system", prompt[: heading.start()]
        prompt = prompt[heading.end() :]
    # A picture alone is a turn too, and a rewind counts it.
    has_image = any(
        as_fields(part).get("type") == "input_image" for part in sequence(message.content)
    )
    yield "user", prompt or ("[image]" if has_image else "")


def _wrapping_tag(text: str) -> str | None:
    opening = _OPENING_TAG.match(text)
    return opening[1] if opening and text.endswith(f"</{opening[1]}>") else None


def _is_boilerplate(text: str, is_event: bool) -> bool:
    return (
        _wrapping_tag(text) in _BOILERPLATE_TAGS
        or (text.startswith(_BOILERPLATE_STARTS) and not is_event)
        or _MEDIA_MARK.fullmatch(text) is not None
    )


def _is_injected(text: str, kind: str, is_event: bool) -> bool:
    if is_event:  # only the earliest versions logged anything but a person's input as an event
        return _wrapping_tag(text) == "user_instructions"
    if kind not in ("", "unknown"):
        return not kind.startswith("user.")
    if text.startswith("# AGENTS.md instructions"):
        return text.endswith("</INSTRUCTIONS>") or text.startswith("# AGENTS.md instructions for ")
    return _INJECTED_TAG.fullmatch(_wrapping_tag(text) or "") is not None


def shell_run(text: str) -> tuple[str, str, bool | None] | None:
    """For the person's own `!` command: the command, its output and whether it failed."""
    if not (run := _SHELL_RUN.fullmatch(text)):
        return None
    return run[1].strip(), run[3].strip(), run[2] != "0" if run[2] else None


def typed_answers(output: str) -> str:
    """What the person chose or wrote, in the output of `request_user_input`."""
    by_question = as_fields(as_fields(parsed(output)).get("answers")).values()
    answers = [one for given in by_question for one in texts(as_fields(given).get("answers"))]
    return joined([answer.removeprefix("user_note: ") for answer in answers])


def answer_passages(message: Payload) -> Iterator[Passage]:
    """An answer as the person saw it: a plan on its own, and no citation markup."""
    text = _CITATION.sub("", joined(texts(message.content or message.message or message.text)))
    yield "assistant", _PLAN.sub("", text)
    for plan in _PLAN.findall(text):
        yield "assistant", plan


def agent_letter(message: Payload) -> str:
    """What another agent sent, after its name. Empty when it is encrypted."""
    text = joined(texts(message.content))
    if header := _AGENT_HEADER.match(text):
        body = text[header.end() :].strip()
        return body and f"{header[1]}: {body}"
    return text


def summary_text(compacted: Payload) -> str:
    text = as_text(compacted.message)
    if text.startswith(_SUMMARY_PREFACE):
        text = text.partition("\n")[2]
    return text.strip() or "The conversation was compacted. Its summary is not readable."
