"""Gathering a chat from a file that is rewritten whole, or is one of several that hold it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from aggregator.adapter import (
    Abandoned,
    Cursor,
    Item,
    Observation,
    ObservationType,
    Problem,
    Session,
    Tool,
    Usage,
)
from aggregator.adapter.values import as_count, text_digest

_COUNTS = ("input", "output", "cache_read", "cache_write")


class Turns:
    """A session's events, each keyed by its turn's prompt and its index in that turn.

    The stores that hold one chat share no message ids. Keys like these are the same in all of
    them, so it does not matter which is written, or read, first.
    """

    def __init__(self, session: Session, ts: datetime | None = None) -> None:
        self.session = session
        self.ts = ts
        self.model: str | None = None
        self.events: list[Observation | Usage] = []
        self._turn = ""
        self._counts: Counter[str] = Counter()
        self._spans: dict[str, list[str]] = {}

    def prompt(self, text: str, type: ObservationType = "user") -> None:
        """Start a turn."""
        if text := text.strip():
            self._turn = self._numbered(text_digest(text))
            key = self._add(type, text)
            self._spans[self._turn] = [key, key]

    def say(self, type: ObservationType, text: str) -> None:
        if text := text.strip():
            model = self.model if type in ("assistant", "thinking") else None
            self._add(type, text, model=model)

    def answer(self, call: str | None, text: str) -> None:
        """What the person answered to a call's questions. It starts no turn."""
        if text := text.strip():
            self._add("user", text, part_of=call and f"{call}:result")

    def call(self, tool: Tool, text: str, is_error: bool | None = None) -> str:
        """Returns the key to give with its result."""
        return self._add("tool_use", text, model=self.model, tool=tool, is_error=is_error)

    def result(
        self, call: str | None, text: str, is_error: bool | None, subagent_id: str | None = None
    ) -> None:
        key = call and f"{call}:result"
        self._add(
            "tool_result", text, key, call_key=call, is_error=is_error, subagent_id=subagent_id
        )

    def spend(self, *counts: object) -> None:
        """One response's input, output, cache read and cache write tokens, if any were logged."""
        known: dict[str, Any] = dict(zip(_COUNTS, map(as_count, counts), strict=False))
        if any(known.values()):
            key = self._numbered(f"{self._turn}:usage")
            self.events.append(Usage(self.session.id, key, self.ts, self.model, **known))

    def items(self) -> Iterator[Item]:
        """Nothing for a chat in which nothing was said."""
        if self.events:
            yield self.session
            yield from self.events

    def ending(self, cursor: Any, problems: Sequence[Problem] = ()) -> Iterator[Item]:
        """The turns undone since the read that left `cursor`, the problems, and a new cursor."""
        # A damaged or emptied file says nothing about what was undone.
        spans = cursor if problems or not self._spans else self._spans
        for turn, (first, last) in reversed((cursor or {}).items()):
            if turn in spans:
                break
            yield Abandoned(self.session.id, first, last)
        yield Cursor(None)  # problems of the previous read no longer hold
        yield from problems
        yield Cursor(spans)

    def _numbered(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}.{self._counts[name]}"

    def _add(self, type: ObservationType, text: str, key: str | None = None, **fields: Any) -> str:
        key = key or self._numbered(f"{self._turn}:{type}")
        self.events.append(Observation(self.session.id, key, type, text, self.ts, **fields))
        if self._turn in self._spans:
            self._spans[self._turn][1] = key
        return key
