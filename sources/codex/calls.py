"""Matching each call with its outcome.

A call can be logged as what the model asked for, as an item once it has ended, and as the output
that the model got. Versions differ in which they write, so the first to say a thing is used.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from aggregator.adapter import Edit, Observation, Tool
from aggregator.adapter.calls import shell_tool
from aggregator.adapter.values import as_fields, as_text

from .inputs import Input, applied_edits, call_input, changes_input, shell_command
from .lines import Payload, checksum, parsed
from .outputs import Output, item_output, mcp_output
from .recorder import Recorder


class Call(Struct, omit_defaults=True):
    """A call that more may be logged about."""

    key: str
    mark: int | None = None
    """In a script, stands for the command or the patched files: its item has another id."""
    is_patch: bool = False
    process: str | None = None
    polls: str | None = None
    """The key of the command whose later output this call fetches."""
    subagent_id: str | None = None
    results: int = 0
    given: tuple[int, int] = (0, 0)
    """The length and checksum of the start of its output, when that has been yielded."""
    ended: bool = False
    has_item: bool = False
    alias: str | None = None
    """The key of its observation, if another call had its id first."""


class Calls(Struct):
    """The calls of a session that still wait for their outcome."""

    open: dict[str, Call] = {}
    taken: dict[str, int] = {}
    """Every key so far, each with the checksum of what it first named."""

    def start(self, recorder: Recorder, key: str, given: Input) -> Iterator[Observation]:
        if key not in self.open:
            call = self.remember(Call(key, is_patch=given[0].name == "apply_patch"))
            yield self._use(recorder, call, given)

    def _use(self, recorder: Recorder, call: Call, given: Input) -> Observation:
        key = self._free_key(call.key, given[0].name + given[1])
        call.alias = None if key == call.key else key
        return recorder.use(key, *given)

    def _free_key(self, key: str, text: str) -> str:
        """Some providers give many calls one id. Only a line that is repeated keeps its key."""
        mark = checksum(text)
        first = self.taken.setdefault(key, mark)
        return key if first == mark else f"{key}:{mark}"

    def remember(self, call: Call) -> Call:
        self.open[call.key] = call
        return call

    def running(self, process: Any) -> Call | None:
        calls = reversed(self.open.values())
        return next((call for call in calls if process and call.process == str(process)), None)

    def poll(
        self, recorder: Recorder, key: str, arguments: dict[str, Any]
    ) -> Iterator[Observation]:
        """`write_stdin`, whose output belongs to the command. Mere waiting is not an event."""
        command = self.running(arguments.get("session_id"))
        if arguments.get("chars") or not command:
            yield recorder.use(key, *call_input("write_stdin", arguments, None))
        self.remember(Call(key, polls=command.key if command else None))

    def answer(self, recorder: Recorder, key: str, output: Output) -> Iterator[Observation]:
        """The output that the model got."""
        call = self.open.get(key) or self.remember(Call(key))
        if call.polls in self.open:
            del self.open[key]
            call = self.open[call.polls]
        yield from self.report(recorder, call, output)
        if not output.handle:
            del self.open[call.key]

    def report(self, recorder: Recorder, call: Call, output: Output) -> Iterator[Observation]:
        """A result for the call. One that runs for long has several, the last with its outcome."""
        call.process = output.handle or call.process
        if call.ended or (call.results and not output.text and output.failed is None):
            return
        call.results += 1
        call.ended = output.failed is not None
        if not call.ended:
            length, so_far = call.given
            call.given = (length + len(output.text), checksum(output.text, so_far))
        spawned = as_fields(parsed(output.text)) if output.text.startswith('{"agent_id"') else {}
        call_key = call.alias or call.key
        yield recorder.observe(
            self._free_key(f"{call_key}:result:{call.results}", f"{output.failed}{output.text}"),
            "tool_result",
            output.text,
            call_key=call_key,
            is_error=output.failed,
            subagent_id=call.subagent_id or as_text(spawned.get("agent_id")) or None,
            edits=output.edits,
        )

    def end(
        self, recorder: Recorder, key: str, item: Payload, given: Input, output: Output
    ) -> Iterator[Observation]:
        """The item of a call that has ended. A script's call may not have been seen before."""
        if key in self.open and self.open[key].has_item:  # another call under an id used before
            key = f"{key}:{checksum(given[1] + output.text)}"
        call = self.open.get(key) or self._in_script(item, given[0])
        deletions: tuple[Edit, ...] = ()
        if call:  # the patch that was asked for only names the files that it deletes
            edits = applied_edits(item.changes, recorder.cwd)
            deletions = tuple(edit for edit in edits if edit.action == "delete")
        else:
            call = Call(key) if key.startswith("exec-") else self.remember(Call(key))
            yield self._use(recorder, call, given)
        call.has_item = output.failed is not None
        length, so_far = call.given
        text = output.text[length:] if checksum(output.text[:length]) == so_far else output.text
        yield from self.report(recorder, call, Output(text, output.failed, edits=deletions))
        if call.mark is not None:
            del self.open[call.key]

    def _in_script(self, item: Payload, tool: Tool) -> Call | None:
        mark = mark_of(tool)
        if (call := self.running(item.process_id)) and (call.mark == mark or not call.ended):
            return call
        waiting = [call for call in self.open.values() if call.mark == mark and not call.process]
        return min(waiting, key=lambda call: call.results, default=None)


def mark_of(tool: Tool) -> int:
    return checksum(tool.command or "\n".join(sorted({use.path for use in tool.files})))


def ended_call(item: Payload, cwd: str | None) -> tuple[Input, Output]:
    """The input and outcome in the item of a command, a patch or an MCP call."""
    if item.type in ("CommandExecution", "exec_command_end"):
        command = shell_command(item.command)
        folder = as_text(item.cwd).removeprefix("file://") or cwd
        tool = shell_tool("exec_command", command, folder) if command else Tool("exec_command")
        return (tool, command), item_output(item)
    if item.type in ("FileChange", "patch_apply_end"):
        return changes_input(item.changes, cwd), item_output(item)
    call = {"server": item.server, "tool": item.tool, "arguments": item.arguments}
    call |= as_fields(item.invocation)
    name = f"mcp__{as_text(call['server'])}__{as_text(call['tool'])}"
    return call_input(name, as_fields(call["arguments"]), cwd), mcp_output(item)
