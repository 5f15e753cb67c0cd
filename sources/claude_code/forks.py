"""Finding the history that a fork, or a resume in an old version, copied from another file."""

from pathlib import Path
from typing import NamedTuple

from aggregator.adapter.values import as_fields, as_text

from .layout import find_session, stem
from .lines import RECORD_TYPES, Line, readable_lines, records
from .siblings import seconds, siblings_in


class Inheritance(NamedTuple):
    session_id: str = ""
    forked_from: str | None = None
    copies: frozenset[str] = frozenset()
    """The identities of the records that an earlier file, still on disk, holds too."""


class _Outline:
    """A file's records, reduced to what tells an origin from its fork."""

    def __init__(self, path: Path) -> None:
        self.name = self.session_id = stem(path)
        self.records: list[tuple[float, str]] = []
        self.created = 0.0
        named: list[str] = []
        for line in readable_lines(path):
            if not self.records:
                self.created = max(self.created, seconds(line))
            if line.type in RECORD_TYPES and line.timestamp:
                self.records.append((seconds(line), line.identity))
            if line.type in RECORD_TYPES:
                self.session_id = line.session_id or self.session_id
                named += sessions_named(line, self.name)
        self.named = list(dict.fromkeys(reversed(named)))
        """The latest first."""
        self.ancestors = [name for name in self.named if name != self.session_id]
        self.identities = {identity for _, identity in self.records}

    @property
    def age(self) -> tuple[int, float, list[tuple[float, str]], str]:
        """Orders the files that begin alike, the same way from each, so one keeps every record.

        Where nothing else tells, the origin is the one that stopped, or went on, first.
        """
        return len(self.ancestors), self.created, self.records, self.name


def sessions_named(line: Line, own_name: str) -> list[str]:
    """The other sessions that a record says it comes from."""
    names = (line.session_id, line.request_session_id, as_fields(line.forked_from).get("sessionId"))
    return [name for name in map(as_text, names) if name and name != own_name]


def find_inheritance(path: Path) -> Inheritance:
    first, marked = _opening(path)
    if first is None:
        return Inheritance()
    siblings = siblings_in(path.parent)
    alike = siblings.starting_with(first, path) if first.timestamp else set()
    compacted = siblings.compacted_at(first, path) if first.is_boundary and not marked else None
    if not (marked or alike or compacted):
        return Inheritance()

    own = _Outline(path)
    known = {compacted, *(find_session(path, name) for name in own.named)}
    origins = []
    copies: set[str] = set()
    for other in filter(None, (known | alike) - {path}):
        outline = _Outline(other)
        if own.name not in outline.named and (other in known or outline.age < own.age):
            shared = own.identities & outline.identities
            copies |= shared
            if shared and outline.session_id != own.session_id:
                origins.append((-len(shared), other not in known, outline.age, outline.session_id))
    nearest = min(origins)[-1] if origins else None
    return Inheritance(own.session_id, next(iter(own.ancestors), nearest), frozenset(copies))


def _opening(path: Path) -> tuple[Line | None, bool]:
    """A file's first record, and whether any up to the first reply names another session."""
    first = None
    name = stem(path)
    for line in records(path):
        first = first or line
        if sessions_named(line, name):
            return first, True
        if line.type == "assistant" and not line.is_synthetic:
            break
    return first, False
