"""Commands that run in the background, whose outcome comes long after their first result."""

import re
from collections.abc import Iterator

import msgspec

from aggregator.adapter import Observation, parse_time
from aggregator.adapter.values import as_blocks, as_fields, as_text, block_text, dig

from .lines import Line

_STARTED = re.compile(r"Command (?:running in|was manually) background\w* .*?with ID: ([\w-]+)")
_NOTIFICATION = re.compile(r"<(task|bash)-notification>(.*?)</\1-notification>", re.S)
_FIELD = re.compile(r"<([\w-]+)>([^<]*)</\1>")
_EXIT_CODE = re.compile(r"exit code (-?\d+)\)?\.?$")


class BackgroundCommands(msgspec.Struct, omit_defaults=True):
    """The commands that have not been heard to end. It is part of the cursor."""

    calls: dict[str, tuple[str, str]] = {}
    """The session and the key of each one's call, by the id of its task."""

    def note_start(self, line: Line, session_id: str, call_key: str, text: str) -> bool:
        """Whether this result only says that its command has started."""
        task = as_text(line.result_details.get("backgroundTaskId"))
        if not task and (started := _STARTED.match(text)):
            task = started[1]
        if task and call_key:
            self.calls[task] = session_id, call_key
        return bool(task)

    def outcomes(self, line: Line) -> Iterator[Observation]:
        """A last result for each command whose end this line is the first to report."""
        if not self.calls:
            return
        for task, status, code in _reports(line):
            if task in self.calls and status in ("completed", "failed"):
                session_id, call_key = self.calls.pop(task)
                has_failed = status == "failed" or code not in (None, 0)
                text = f"Background command {'failed' if has_failed else 'completed'}"
                yield Observation(
                    session_id,
                    f"{call_key}:{task}:outcome",
                    "tool_result",
                    text if code is None else f"{text} with exit code {code}",
                    parse_time(line.timestamp),
                    call_key=call_key,
                    is_error=has_failed,
                )


def _reports(line: Line) -> Iterator[tuple[str, str, object]]:
    """The id, status and exit code of each task in a poll's result or a notification."""
    polled = as_fields(line.result_details.get("task")) or line.result_details
    if task := as_text(polled.get("task_id") or polled.get("shellId")):
        yield task, as_text(polled.get("status")), polled.get("exitCode")
    if line.type == "assistant":
        return
    text = line.text or block_text(as_blocks(dig(line.attachment, "prompt")))
    for _, body in _NOTIFICATION.findall(text):
        fields = dict(_FIELD.findall(body))
        code = _EXIT_CODE.search(fields.get("summary", ""))
        task = fields.get("task-id") or fields.get("shell-id", "")
        yield task, fields.get("status", ""), int(code[1]) if code else None
