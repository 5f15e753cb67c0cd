"""Which tools will work with a sessions adapter, judged by the items that it gave."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from aggregator.adapter import Adapter, Item, Observation, Session, Unit, Usage
from aggregator.adapter.edits import read_edits, with_edits_as_text
from aggregator.admin.adapters.report import Gap
from aggregator.config import is_full_path
from aggregator.export.resume import is_plain_id

_RECALL = ("get_briefing", "find_command", "find_instructions")
_FILES = ("why", "explain_change", "file_history")
_COMMANDS = ("find_command", "find_fix", "links to commits")

# A need is met if any item meets it. Within a chain, only the first that is unmet is told.
_OF_CHATS = [
    {
        "prompt": Gap(
            ("why", "get_briefing", "find_instructions", "type:user"),
            "No observation is a prompt.",
            'Record what the person typed with the type "user".',
        )
    },
    {
        "reply": Gap(
            ("outcomes in get_briefing and summarise_period",),
            "No observation is a reply.",
            'Record what the model answered with the type "assistant".',
        )
    },
    {
        "time": Gap(
            ("why", "summarise_period", "from: and to:"),
            "No observation has a time, so all take that of their file's last change.",
            "Set `ts`.",
        )
    },
]
_OF_AGENTS = [
    {
        "folder": Gap(
            (*_RECALL, "why", "project:", "exclude and private"),
            "No session has the full path of its folder.",
            "Give `Session.cwd`.",
        )
    },
    {
        "change": Gap(
            _FILES, "No call changes a file.", "Record each edit with `Recorder.edit` or `call`."
        ),
        "full path": Gap(
            _FILES,
            "Changed files have relative paths.",
            "Give the `Recorder` the session's folder.",
        ),
        "successful change": Gap(
            _FILES,
            "No call that changes a file is known to have succeeded.",
            "Give its result `is_error=False`.",
        ),
        "diff": Gap(
            ("why for a line", "the diffs lens", "file --at"),
            "No change has a diff or content.",
            "Make each `Edit` with `replacement`, or give it `diff` or `content`.",
        ),
    },
    {
        "command": Gap(
            _COMMANDS, "No call runs a command.", "Record shell calls with `Recorder.command`."
        ),
        "command's outcome": Gap(
            _COMMANDS, "No command has an outcome.", "Give its result `is_error`, True or False."
        ),
    },
    {
        "tokens": Gap(("get_usage",), "No tokens are counted.", "Yield `Recorder.usage`."),
        "model": Gap(("costs",), "No count of tokens names its model.", "Set `Recorder.model`."),
    },
    {
        "resume command": Gap(
            ("resume",),
            "It has no resume command that takes {id} or {file}, and nothing else.",
            'Set `resume_command = "PROGRAM {id}"`.',
        ),
        "file": Gap(
            ("resume",),
            "No unit is a file, by which it is known that the session is still there.",
            "Make units with `file_unit`, or name them PATH::PART.",
        ),
        "plain id": Gap(
            ("resume",),
            "No session's id is safe in a command.",
            "Use the program's own id: letters, digits, _, . and -.",
        ),
    },
    {
        "start command": Gap(
            ("handoff --to",),
            "It has no start command.",
            'Set `start_command = "PROGRAM {prompt}"`.',
        )
    },
]


class Support:
    """The needs that one source's items have met."""

    def __init__(self) -> None:
        self._met: set[str] = set()

    def add(self, unit: Unit, items: Iterable[Item]) -> None:
        calls: dict[tuple[str, str | None], Observation] = {}
        for item in items:
            if isinstance(item, Session):
                self._note("session", True)
                self._note("folder", item.cwd and is_full_path(item.cwd))
                self._note("plain id", is_plain_id(item.id))
                self._note("file", os.path.isfile(unit.path))
            elif isinstance(item, Usage):
                self._note("tokens", True)
                self._note("model", item.model)
            elif isinstance(item, Observation):
                item = with_edits_as_text(item)
                self._note("time", item.ts)
                self._note("prompt", item.type == "user")
                self._note("reply", item.type == "assistant")
                if item.type == "tool_use":
                    calls[item.session_id, item.key] = item
                    self._add_call(item, item)
                elif call := calls.get((item.session_id, item.call_key)):
                    self._add_call(call, item)

    def _add_call(self, call: Observation, outcome: Observation) -> None:
        if not (tool := call.tool):
            return
        self._note("command", tool.command)
        self._note("command's outcome", tool.command and outcome.is_error is not None)
        for edit in read_edits(tool.files, call.text, "" if outcome is call else outcome.text):
            self._note("change", True)
            self._note("full path", is_full_path(edit.path))
            self._note("successful change", outcome.is_error is False)
            self._note("diff", edit.diff or edit.content)

    def _note(self, need: str, is_met: object) -> None:
        if is_met:
            self._met.add(need)

    def gaps(self, adapter: Adapter[Any]) -> Iterator[Gap]:
        if "session" not in self._met:
            return
        resuming = set(re.findall("{.*?}", adapter.resume_command))
        self._note("resume command", resuming and resuming <= {"{id}", "{file}"})
        self._note("start command", "{prompt}" in adapter.start_command)
        for chain in _OF_CHATS if adapter.is_chat else [*_OF_CHATS, *_OF_AGENTS]:
            yield from [gap for need, gap in chain.items() if need not in self._met][:1]
