"""What a call gave back, without Codex's envelopes."""

import re
from typing import Any

from msgspec import Struct

from aggregator.adapter import Edit
from aggregator.adapter.calls import describe_input
from aggregator.adapter.values import as_fields, as_text

from .lines import Payload, joined, number, parsed, sequence, texts

_HEADER = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID|Wall time))?"
    r"((?:(?:Chunk ID|Wall time|Exit code|Process|Original token count|Total output lines|Script)"
    r"\b.*\n)+)Output:\n?"
)
_EXIT_CODE = re.compile(r"(?:Exit code:|exited with code) (-?\d+)")
_HANDLE = re.compile(r"running with (?:session|cell) ID (\S+)")
_REFUSAL = re.compile(
    r"apply_patch verification failed|(?:exec command |patch )?rejected|aborted\b|execution error"
    r"|failed (?:to parse function arguments|in sandbox)|unsupported (?:custom tool )?call"
    r"|(?:exec_command|write_stdin) failed|command timed out|tool call error"
)


class Output(Struct):
    text: str
    failed: bool | None = None
    handle: str | None = None
    """The id of the process or script, when it is still running."""
    edits: tuple[Edit, ...] = ()
    """What a patch removed without spelling it out."""


def call_output(output: Any) -> Output:
    """The output of a call, as the model was given it."""
    text = joined(texts(output)) or joined(texts(as_fields(output).get("content")))
    envelope = as_fields(parsed(text))
    if isinstance(envelope.get("output"), str) and "metadata" in envelope:
        return Output(envelope["output"], _failed(as_fields(envelope["metadata"]).get("exit_code")))
    found = Output(text)
    while header := _HEADER.match(found.text):
        found.text = found.text[header.end() :]
        if running := _HANDLE.search(header[1]):
            found.handle = running[1]
        elif code := _EXIT_CODE.search(header[1]):
            found.failed = code[1] != "0"
        elif header[1].startswith("Script"):
            found.failed = not header[1].startswith("Script completed")
        if found.handle or found.failed is not None:
            return found
    if _REFUSAL.match(found.text) or as_fields(output).get("success") is False:
        found.failed = True
    return found


def command_outputs(printed: str) -> list[Output]:
    """The results of commands that a script printed whole, as JSON."""
    found = []
    pending = [parsed(printed)]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif "wall_time_seconds" in as_fields(value):
            process = number(value.get("session_id"))
            text, failed = as_text(value.get("output")), _failed(value.get("exit_code"))
            found.append(Output(text, failed, str(process) if process else None))
        else:
            pending += reversed(as_fields(value).values())
    return found


def item_output(item: Payload) -> Output:
    """The outcome of a command or a patch, as the person was shown it."""
    text = as_text(item.aggregated_output) or joined([as_text(item.stdout), as_text(item.stderr)])
    refused = item.status in ("failed", "declined") or item.success is False
    return Output(text, refused or bool(_failed(item.exit_code)))


def mcp_output(item: Payload) -> Output:
    result = as_fields(item.result)
    error = as_text(result.get("Err") or as_fields(item.error).get("message") or item.error)
    result = as_fields(result.get("Ok", result))
    text = joined(texts(result.get("content")))
    text = text or describe_input(as_fields(result.get("structuredContent"))) or error
    return Output(text, bool(error or result.get("isError")) or item.status == "failed")


def search_results(item: Payload) -> str:
    fields = ("title", "url", "snippet")
    pages = map(as_fields, sequence(item.results))
    return joined([as_text(page.get(field)) for page in pages for field in fields])


def _failed(exit_code: Any) -> bool | None:
    return exit_code != 0 if isinstance(exit_code, int) else None
