"""What the exports of chat websites share: finding them, reading them, and their trees."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from aggregator.adapter import (
    Abandoned,
    Adapter,
    AggregatorError,
    Cursor,
    Item,
    Member,
    Observation,
    Problem,
    Session,
    Unit,
    bundle_units,
    open_member,
)
from aggregator.adapter.values import Fields

from .json_stream import array_items, is_cut_short, opening

_PAGE = "chat.html"
_ENTRIES_SAMPLED = 200
_ENTRIES_BETWEEN_CURSORS = 50


@dataclass
class Turn:
    """One message's observations, and whether it is on the branch that the person last saw."""

    observations: list[Observation]
    is_live: bool = True
    copied_from: tuple[str, ...] = ()
    """The chats that had it before this one was branched from them, the nearest first."""


@dataclass
class Chat:
    id: str
    title: str
    url: str | None
    updated: datetime | None
    turns: list[Turn]


class ChatExport(Adapter):
    """An adapter for an export whose files are JSON arrays with an entry for each chat."""

    shape = "sessions"
    is_chat = True
    mark: ClassVar[re.Pattern[str]]
    """Found near the start of each of its files, and of few others."""

    @abstractmethod
    def owns(self, entry: Fields) -> bool:
        """Whether an entry has this export's shape."""

    @abstractmethod
    def chat(self, entry: Fields) -> Chat:
        """What an entry holds. Raises `ValueError` for one that cannot be used."""

    def chat_ids(self, unit: Unit) -> Container[str]:
        """The chats in the export that a unit is part of. Asked for only if one has copies."""
        return ()

    def recognise(self, path: Path) -> list[Unit]:
        units = bundle_units(path, lambda member: self._is_wanted(member, path))
        # The page repeats the JSON files, if they are there.
        return [unit for unit in units if not unit.id.endswith(_PAGE)] or units

    def _is_wanted(self, member: Member, given: Path) -> bool:
        is_likely = member.name.suffix.lower() == ".json" or member.name.name == _PAGE
        if not is_likely and member.unit.id != str(given):
            return False
        with member.open() as stream:
            if not self.mark.search(opening(stream)):
                return False
            is_foreign = False
            for entry in islice(array_items(stream), _ENTRIES_SAMPLED):
                if isinstance(entry, dict) and self.owns(entry):
                    is_foreign = False
                    break
                is_foreign = is_foreign or not isinstance(entry, Problem)
            if not is_foreign and is_cut_short(stream):
                raise AggregatorError(
                    f"{member.unit.id} is cut short.", "Download or copy the export again."
                )
        return not is_foreign

    def read(self, unit: Unit, cursor: Any) -> Iterator[Item]:
        is_same_file = cursor and cursor["fingerprint"] == unit.fingerprint
        done = number = cursor["entries"] if is_same_file else 0
        if not done:
            yield Cursor(None)
        with open_member(unit) as stream:
            entries = islice(array_items(stream), done, None)
            for number, entry in enumerate(entries, done + 1):
                yield from self._entry_items(unit, entry, number)
                if number % _ENTRIES_BETWEEN_CURSORS == 0:
                    yield Cursor({"fingerprint": unit.fingerprint, "entries": number})
        yield Cursor({"fingerprint": unit.fingerprint, "entries": number})

    def _entry_items(self, unit: Unit, entry: Any, number: int) -> Iterable[Item]:
        if isinstance(entry, Problem):
            return [entry]
        try:
            if not isinstance(entry, dict):
                raise ValueError("is not a conversation")
            chat = self.chat(entry)
        except ValueError as error:
            return [Problem(f"Entry {number} {error}, and was skipped.")]
        origin = next((turn.copied_from[0] for turn in chat.turns if turn.copied_from), None)
        if origin:  # a copy stays if its original is gone
            present = self.chat_ids(unit)
            chat.turns = [t for t in chat.turns if not any(id in present for id in t.copied_from)]
        if not any(turn.observations for turn in chat.turns):
            return []
        return _chat_items(chat, origin)


def _chat_items(chat: Chat, origin: str | None) -> Iterator[Item]:
    yield Session(
        chat.id, chat.title.strip() or None, forked_from=origin, edition=chat.updated, url=chat.url
    )
    for turn in chat.turns:
        yield from turn.observations
        # One range a message: across several exports, a branch's messages need not be adjacent.
        if turn.observations and not turn.is_live:
            yield Abandoned(
                chat.id, turn.observations[0].key, turn.observations[-1].key, chat.updated
            )


def walk_tree(
    parents: Mapping[str, str], times: Mapping[str, datetime | None], current: str
) -> Iterator[tuple[str, bool]]:
    """Every node after its parent, with whether it leads to `current`, or else the newest leaf.

    Dead branches come before their live sibling, so a chat ends with what was last seen.
    """
    age = {node: time.timestamp() if (time := times[node]) else 0 for node in parents}
    children = defaultdict(list)
    for node in sorted(parents, key=age.__getitem__):
        children[parents[node]].append(node)
    if current not in parents:
        leaves = [node for node in reversed(list(parents)) if node not in children]
        current = max(leaves or parents, key=age.__getitem__, default="")
    live = set()
    while current in parents and current not in live:
        live.add(current)
        current = parents[current]

    roots = [node for node in parents if parents[node] not in parents]
    # Nodes in a loop of parents have no root, so every node is also tried as a start.
    pending = [*sorted(roots, key=live.__contains__), *parents][::-1]
    seen = set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node, node in live
            pending += sorted(children.get(node, ()), key=live.__contains__)[::-1]


def text_at(value: Fields, *names: str) -> str:
    """The first of these fields that holds text."""
    return next((text for name in names if isinstance(text := value.get(name), str) and text), "")


def texts_at(value: Fields, *names: str) -> str:
    """All of these fields that hold text, one to a line."""
    return "\n".join(text for name in names if (text := text_at(value, name)))


def id_at(value: Fields, *names: str) -> str:
    """Like `text_at`, but safe to store: only an item's text is repaired later."""
    return storable(text_at(value, *names))


def storable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
