"""The records about tools, whichever way a version of Codex logs them."""

from collections.abc import Iterator

from msgspec import Struct, field

from aggregator.adapter import Observation
from aggregator.adapter.values import as_fields, as_text

from .calls import Call, Calls, ended_call
from .code_mode import Run, start_run
from .inputs import call_arguments, call_input, call_name
from .lines import Payload
from .outputs import Output, call_output, search_results
from .recorder import Recorder, digest_of


class Tools(Struct):
    """Reads the records of tool calls and their results. It is part of the cursor."""

    calls: Calls = field(default_factory=Calls)
    runs: dict[str, Run] = {}
    """Running scripts, by the id of the call that will bring their next output."""

    def read(self, recorder: Recorder, record: Payload, is_event: bool) -> Iterator[Observation]:
        key = as_text(record.call_id or record.id)
        match record.type:
            case "function_call" | "custom_tool_call" | "local_shell_call" | "tool_search_call":
                yield from self._call(recorder, key or _unnamed(recorder, record), record)
            case "function_call_output" | "custom_tool_call_output" | "local_shell_call_output":
                yield from self._output(recorder, key or _unnamed(recorder, record), record)
            case "tool_search_output":  # a listing of tools, which is not worth keeping
                yield from self.calls.answer(recorder, key, Output("", failed=False))
            case (
                "CommandExecution"
                | "FileChange"
                | "McpToolCall"
                | "exec_command_end"
                | "patch_apply_end"
                | "mcp_tool_call_end"
            ):
                yield from self._item(recorder, key or _unnamed(recorder, record), record)
            case "SubAgentActivity" if key in self.calls.open:
                self.calls.open[key].subagent_id = as_text(record.agent_thread_id) or None
            case "web_search_call" | "web_search_end" | "WebSearch" | "Extension":
                yield from self._hosted(recorder, key, record, is_event)
            case "image_generation_call" | "image_generation_end" | "ImageGeneration":
                yield from self._hosted(recorder, key, record, is_event)

    def _call(self, recorder: Recorder, key: str, call: Payload) -> Iterator[Observation]:
        name, arguments = call_name(call), call_arguments(call)
        if name == "exec" and isinstance(call.input, str):
            run = self.runs[key] = Run(key, turn=recorder.turn)
            yield from start_run(recorder, self.calls, run, call.input)
        elif name == "wait" and (earlier := self._in_cell(str(arguments.get("cell_id")))):
            self.runs[key] = self.runs.pop(earlier)
            self.runs[key].turn = recorder.turn
        elif name == "write_stdin":
            yield from self.calls.poll(recorder, key, arguments)
        else:
            yield from self.calls.start(recorder, key, call_input(name, arguments, recorder.cwd))

    def _active_runs(self, recorder: Recorder) -> list[Run]:
        """The scripts of this turn. An interrupted one never ends, and must not collect forever."""
        return [run for run in self.runs.values() if run.turn == recorder.turn]

    def _in_cell(self, cell: str) -> str | None:
        return next((key for key, run in reversed(self.runs.items()) if run.cell == cell), None)

    def _output(self, recorder: Recorder, key: str, record: Payload) -> Iterator[Observation]:
        if run := self.runs.get(key):
            yield from run.finish(recorder, self.calls, record.output)
            if not run.cell:
                del self.runs[key]
        else:
            yield from self.calls.answer(recorder, key, call_output(record.output))

    def _item(self, recorder: Recorder, key: str, item: Payload) -> Iterator[Observation]:
        # A person's `!` command also comes as a message, and a poll as its call's output.
        if item.source in ("user_shell", "unified_exec_interaction"):
            return
        given, output = ended_call(item, recorder.cwd)
        for run in self._active_runs(recorder):
            run.note_item(given[0], output)
        yield from self.calls.end(recorder, key, item, given, output)

    def _hosted(
        self, recorder: Recorder, key: str, record: Payload, is_event: bool
    ) -> Iterator[Observation]:
        """A web search or a picture. Its event and its response item need not share an id."""
        if record.revised_prompt:
            tool, text = call_input("image_generation", {"prompt": record.revised_prompt}, None)
        else:
            action = as_fields(record.action) or {"query": record.query}
            tool, text = call_input("web_search", action, None)
        if text and key not in self.calls.open:
            key, is_new = recorder.pair(digest_of(tool.name, text), is_event)
            if is_new:
                yield recorder.use(key, tool, text)
            if found := search_results(record):
                output = Output(found, failed=False)
                for run in self._active_runs(recorder):
                    run.note_item(tool, output)
                yield from self.calls.report(recorder, Call(key), output)


def _unnamed(recorder: Recorder, record: Payload) -> str:
    return recorder.new_key(digest_of(record.type, as_text(record.name)))
