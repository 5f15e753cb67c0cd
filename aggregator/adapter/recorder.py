"""The transcript recorder: it turns an agent's events into items that every tool can use."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from aggregator.adapter.calls import ToolKind, absolute_path, describe_call, edit_text, shell_tool
from aggregator.adapter.values import as_count, as_text
from aggregator.model import Abandoned, Edit, Observation, ObservationType, Purpose, Tool, Usage

_NO_SUMMARY = "Conversation compacted"


def replacement(path: str, old: str, new: str) -> Edit:
    """The edit that replaces one text in a file by another."""
    return Edit(path, "edit", diff=edit_text("", old, new))


class Recorder:
    """The recorder of one session. It leaves out what is empty or was recorded before.

    Set `ts` and `model` as they change. A `key` names an event, and is the same at every read.
    """

    def __init__(self, session_id: str, cwd: str | None = None) -> None:
        self.session_id = session_id
        self.cwd = cwd
        """What relative paths are resolved against."""
        self.ts: datetime | None = None
        self.model: str | None = None
        self.keys: list[str] = []
        """Of the observations so far, in order."""
        self._hashes: dict[str, int] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._hashes

    def say(
        self, key: str, kind: ObservationType, text: object, **details: Any
    ) -> Iterator[Observation]:
        """A prompt, a reply or any other text. `details` are more fields of the `Observation`."""
        text = as_text(text)
        if not text.strip() and kind not in ("tool_use", "tool_result"):
            return
        if key not in self:
            self.keys.append(key)
        if self._hashes.get(key) != hash(text):
            self._hashes[key] = hash(text)
            model = None if kind in ("user", "system") else self.model
            yield Observation(self.session_id, key, kind, text, self.ts, model, **details)

    def answer(self, call_key: str, text: str) -> Iterator[Observation]:
        """What the person said to a call: answers to its questions, or why they refused it."""
        return self.say(f"{call_key}:answer", "user", text, part_of=f"{call_key}:result")

    def call(
        self, key: str, name: object, arguments: object, kind: ToolKind | None = None
    ) -> Iterator[Observation]:
        """A call as the model wrote it. Its command or edits are found by their usual names."""
        if key not in self:
            tool, text = describe_call(as_text(name) or "unknown", arguments, self.cwd, kind)
            yield from self.say(key, "tool_use", text, tool=tool)

    def command(self, key: str, name: str, command: str) -> Iterator[Observation]:
        """A call that runs a shell command."""
        return self.say(key, "tool_use", command, tool=shell_tool(name, command, self.cwd))

    def edit(self, key: str, name: str, edits: Iterable[Edit]) -> Iterator[Observation]:
        """A call that changes files, if its result says that it succeeded."""
        return self.say(key, "tool_use", "", tool=Tool(name), edits=self._resolved(edits))

    def result(
        self,
        call_key: str,
        text: object,
        is_error: bool | None,
        subagent_id: str | None = None,
        edits: Iterable[Edit] = (),
    ) -> Iterator[Observation]:
        """The first result given for a call. Later ones are copies, and often shortened.

        `edits` are the diffs as they turned out, if only the result tells them.
        """
        if (key := f"{call_key}:result") not in self:
            details = {"call_key": call_key, "is_error": is_error, "subagent_id": subagent_id}
            yield from self.say(key, "tool_result", text, edits=self._resolved(edits), **details)

    def summary(self, key: str, text: object, before: object = None) -> Iterator[Observation]:
        """A compaction, of a context of `before` tokens."""
        text = as_text(text).strip() or _NO_SUMMARY
        return self.say(key, "summary", text, tokens_before=as_count(before) or None)

    def usage(self, key: str, is_compaction: bool = False, **counts: object) -> Iterator[Usage]:
        """One response's tokens, by the names of `Usage`. A failed request has none."""
        known: dict[str, Any] = {name: as_count(count) for name, count in counts.items()}
        if any(known.values()):
            purpose: Purpose = "compaction" if is_compaction else "response"
            yield Usage(self.session_id, key, self.ts, self.model, purpose=purpose, **known)

    def inclusive_usage(
        self,
        key: str,
        prompt: object,
        completion: object,
        *,
        cache_read: object = 0,
        cache_write: object = 0,
        reasoning: object = 0,
        is_compaction: bool = False,
    ) -> Iterator[Usage]:
        """The same from counts as OpenAI gives them, whose first two include the others."""
        return self.usage(
            key,
            is_compaction,
            input=as_count(prompt) - as_count(cache_read) - as_count(cache_write),
            output=as_count(completion) - as_count(reasoning),
            cache_read=cache_read,
            cache_write=cache_write,
            reasoning=reasoning,
        )

    def abandon_from(self, index: int) -> Iterator[Abandoned]:
        """Mark everything from this index in `keys` as left behind by a rewind."""
        if index < len(self.keys):
            yield Abandoned(self.session_id, self.keys[index], self.keys[-1])

    def _resolved(self, edits: Iterable[Edit]) -> tuple[Edit, ...]:
        return tuple(
            replace(
                edit,
                path=absolute_path(edit.path, self.cwd),
                old_path=edit.old_path and absolute_path(edit.old_path, self.cwd),
            )
            for edit in edits
        )
