"""Code mode, in which the model calls its tools from JavaScript.

The calls inside a script are the events. Its own text and output are kept for what they add.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from aggregator.adapter import Observation, Tool
from aggregator.adapter.values import as_fields

from .calls import Call, Calls, mark_of
from .inputs import call_input
from .javascript import read_script
from .lines import checksum, joined, parsed, texts
from .outputs import Output, call_output, command_outputs
from .recorder import Recorder

_ERROR = "Script error:"
_REFUSED_PATCH = "apply_patch verification failed"


class Run(Struct, omit_defaults=True):
    """A script that has not ended."""

    key: str
    turn: int = 0
    """The turn in which it was started or last waited for."""
    inner: dict[str, bool] = {}
    """The key of each call that it spells out, and whether that call is certain to run."""
    polls: list[str] = []
    uses_mcp: bool = False
    is_shown: bool = False
    cell: str | None = None
    has_command_items: bool = False
    echoes: set[int] = set()
    """Checksums of its items' output, to recognise that when the script prints it."""

    def note_item(self, tool: Tool, output: Output) -> None:
        self.has_command_items = self.has_command_items or tool.command is not None
        self.uses_mcp = self.uses_mcp or tool.name.startswith("mcp__")
        lines = output.text.split("\n")
        self.echoes.update(checksum(text.strip()) for text in [output.text, *lines])

    def finish(self, recorder: Recorder, calls: Calls, printed: Any) -> Iterator[Observation]:
        """Share out what the script printed among its calls. `cell` is set if it runs on."""
        first, *parts = texts(printed) or [""]
        status = call_output(first)
        self.cell = status.handle
        news, error = [], ""
        for part in [status.text, *parts]:
            if part.startswith(_ERROR):
                error = part.removeprefix(_ERROR).strip()
            elif outputs := command_outputs(part):
                for output in outputs:
                    if call := self._command_of(calls, output):
                        yield from calls.report(recorder, call, output)
                    else:
                        news.append(self._without_echoes(output.text))
            elif not self._is_mcp_reply(part):
                news.append(self._without_echoes(part))
        news = [text for text in news if text.strip() not in ("", "{}")]
        if not self.cell:
            for call, output in self._leftovers(calls, news, error, bool(status.failed)):
                yield from calls.report(recorder, call, output)
                error = "" if output.text == error else error
            for key in self.inner:
                if key in calls.open and calls.open[key].ended:
                    del calls.open[key]
        text = joined([*news, error])
        if text and not self.is_shown:
            self.is_shown = True
            yield from calls.start(recorder, self.key, (Tool("exec"), ""))
        if self.is_shown:
            yield from calls.answer(recorder, self.key, Output(text, status.failed, self.cell))

    def _unanswered(self, calls: Calls) -> list[Call]:
        return [call for key in self.inner if (call := calls.open.get(key)) and not call.results]

    def _command_of(self, calls: Calls, output: Output) -> Call | None:
        if not output.handle and self.has_command_items:
            return None
        if known := calls.running(output.handle):
            return known
        commands = [call for call in self._unanswered(calls) if not call.is_patch]
        polled = [call for process in self.polls if (call := calls.running(process))]
        return next((call for call in commands + polled if not call.ended), None)

    def _is_mcp_reply(self, part: str) -> bool:
        if not self.uses_mcp:
            return False
        return not (self.inner or self.is_shown) or "content" in as_fields(parsed(part))

    def _without_echoes(self, text: str) -> str:
        if not self.echoes:
            return text
        if checksum(text.strip()) in self.echoes:
            return ""
        return joined([row for row in text.split("\n") if checksum(row.strip()) not in self.echoes])

    def _leftovers(
        self, calls: Calls, news: list[str], error: str, failed: bool
    ) -> Iterator[tuple[Call, Output]]:
        """An outcome for each call that no item has spoken for. What is used leaves `news`."""
        waiting = self._unanswered(calls)
        commands = [call for call in waiting if not call.is_patch]
        if not failed and len(commands) == len(news):
            yield from ((call, Output(news.pop(0))) for call in commands)
        stopped = False
        for call in waiting:
            refusal = next((text for text in news if _REFUSED_PATCH in text), None)
            if stopped:
                yield call, Output("", failed=True)
            elif call.is_patch and refusal:
                news.remove(refusal)
                yield call, Output(refusal, failed=True)
            elif failed and (call.is_patch or _REFUSED_PATCH not in error):
                stopped = True
                yield call, Output(error, failed=True)
            elif call.is_patch:
                yield call, Output("", failed=not self.inner[call.key])


def start_run(recorder: Recorder, calls: Calls, run: Run, source: str) -> Iterator[Observation]:
    script = read_script(source)
    run.polls, run.uses_mcp = script.polls, script.uses_mcp
    if script.remainder:
        run.is_shown = True
        yield from calls.start(recorder, run.key, (Tool("exec"), script.remainder))
    for index, inner in enumerate(script.calls):
        key = f"{run.key}:{index}"
        tool, text = call_input(inner.name, inner.arguments, recorder.cwd)
        run.inner[key] = inner.certain
        calls.remember(Call(key, mark_of(tool), is_patch=tool.name == "apply_patch"))
        yield recorder.use(key, tool, text)
