"""A session's titles, and those that old versions left in another session's file."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from aggregator.adapter import Session
from aggregator.adapter.values import as_text

from .lines import UUID_LENGTH, Line
from .siblings import Holding, holdings, siblings_in

TITLE_TYPES = frozenset({"custom-title", "ai-title", "agent-name", "summary"})


class LeafTitles:
    """A `summary` line is the title of whichever session holds the record that it names."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def attach(self, line: Line, in_fork: bool) -> Iterator[Session]:
        leaf = as_text(line.leaf_uuid)
        holders = _holders(self._own, leaf)
        if in_fork or not holders:
            others = _holders(self._others, leaf)
            # Unrelated files may share a short uuid, and then nothing says whose title it is.
            if len(leaf) >= UUID_LENGTH or len(others) == 1:
                holders += others[:1]
        if not holders and len(leaf) < UUID_LENGTH:  # it names no record, so it is this file's
            holders = self._own[-1:]
        for holder in holders:
            yield Session(holder.session_id, generated_title=line.summary, cwd=holder.cwd)

    @cached_property
    def _own(self) -> list[Holding]:
        return holdings(self._path)

    @cached_property
    def _others(self) -> list[Holding]:
        return siblings_in(self._path.parent).holdings(self._path)


def _holders(candidates: list[Holding], leaf: str) -> list[Holding]:
    """The one that ends soonest after the leaf comes first: the others are its forks."""
    found = {at: each.distance_from_end(leaf) for at, each in enumerate(candidates)}
    return [candidates[at] for _, at in sorted((far, at) for at, far in found.items() if far)]
