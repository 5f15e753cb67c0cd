"""The one table of filter keys. It drives the planner, the compiler, the help and the capabilities.

A new filter is one entry in `KEYS`, which names the store's fields that it compares.
"""

import platform
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from importlib.metadata import entry_points
from typing import Literal, get_args

from aggregator.errors import UsageError
from aggregator.model import FilterKey, ObservationType, Shape
from aggregator.query.periods import NAMED_PERIODS, Period, parse_period
from aggregator.query.plan import AnyOf, Condition, During, Has, Scope, SearchMode, Sort
from aggregator.text.folding import fold_label
from aggregator.text.topics import canonical_topic
from aggregator.util.paths import slashed

GROUPS: Mapping[str, Shape] = {
    "sessions": "sessions",
    "subagents": "sessions",
    "records": "records",
}
_SOURCE_FIELDS = {"sessions": "session.source", "records": "record.source"}


@cache
def installed_sources() -> list[str]:
    """The names of the installed adapters. A query may name one that is not set up here."""
    return sorted(entry_points(group="aggregator.sources").names)


@dataclass(frozen=True)
class Vocabulary:
    """What the values of one query are read against."""

    now: datetime
    """In the caller's zone."""
    sources: Mapping[str, Shape] = field(default_factory=dict)
    hosts: Container[str] = ()
    declared_keys: tuple[FilterKey, ...] = ()
    states: Callable[[], Iterable[str]] = tuple
    """The finer states that stored records have."""

    def shape_of(self, source: str) -> Shape | None:
        return GROUPS.get(source) or self.sources.get(source)


class _BadValue(Exception):
    def __init__(self, good: Iterable[str], expected: str | None = None) -> None:
        self.good, self.expected = list(dict.fromkeys(good)), expected


def _label(key: "Key", value: str, vocabulary: Vocabulary) -> Condition:
    value = fold_label(value)
    if key.values and value not in key.values:
        raise _BadValue(key.values)
    return key.has(value)


@dataclass(frozen=True)
class Key:
    """A filter key: how its values are read, and where they are looked for."""

    name: str
    applies_to: Literal["both", "sessions", "records"]
    example: str
    meaning: str
    values: tuple[str, ...] = ()
    field: str = ""
    """The store's field for sessions, if it is compared. Records have one by the key's name."""
    is_fragment: bool = False
    """Whether a value may be any part of the field's. Otherwise it is all of it, or ends in `*`."""
    read: Callable[["Key", str, Vocabulary], Condition] = _label
    aliases: tuple[str, ...] = ()
    is_setting: bool = False
    """A setting says how to search, and takes one value."""

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return ("sessions", "records") if self.applies_to == "both" else (self.applies_to,)

    def has(self, value: str) -> Has:
        fields = [self.field] if self.field else []
        if "records" in self.shapes and not self.is_setting:
            fields.append(f"record.{self.name}")
        return Has(self.name, value, self.shapes, tuple(fields), self.is_fragment)


def _verbatim(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return Has(key.name, value, key.shapes)


def _source(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    name = value.lower()
    if shape := vocabulary.shape_of(name):
        return Has("source", name, (shape,), (_SOURCE_FIELDS[shape],))
    if name in installed_sources():
        return Has("source", name, key.shapes, tuple(_SOURCE_FIELDS.values()))
    here = [*vocabulary.sources, *GROUPS]
    raise _BadValue([*here, *installed_sources()], "one of " + ", ".join(here))


def _agent(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    shape = vocabulary.shape_of(value.lower())
    if shape == "sessions":
        return _source(key, value, vocabulary)
    subagent = _verbatim(key, value, vocabulary)
    if not shape and value.lower() in installed_sources():  # it may or may not be an agent's
        return AnyOf((_source(key, value, vocabulary), subagent))
    return subagent


def _path(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return _label(key, slashed(value.removeprefix("*")), vocabulary)


def _host(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    is_here = value.lower() in (platform.node().lower(), "localhost", ".")
    return _label(
        key, "local" if is_here and value.lower() not in vocabulary.hosts else value, vocabulary
    )


def _owner(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return _verbatim(key, fold_label(value), vocabulary)


def _topic(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return _label(key, canonical_topic(fold_label(value)), vocabulary)


def _type(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return _label(key, "user" if value.lower() == "prompt" else value, vocabulary)


def _state(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    known = [*key.values, *vocabulary.states()]
    if value.lower() not in known:
        raise _BadValue(known)
    return key.has(value.lower())


def _period(value: str, vocabulary: Vocabulary) -> Period:
    if period := parse_period(value, vocabulary.now):
        return period
    raise _BadValue(
        NAMED_PERIODS,
        'a year, month, date or ISO time (2026, 2026-07, 2026-07-31), today, yesterday, "last week"'
        ', "this month", or a time ago (12h, 7d, 2w)',
    )


def _from(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return During("at", start=_period(value, vocabulary).start)


def _to(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return During("at", end=_period(value, vocabulary).end)


def _before(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    return During("at", end=_period(value, vocabulary).start)


def _active(key: Key, value: str, vocabulary: Vocabulary) -> Condition:
    first, dots, last = value.partition("..")
    last = last if dots else first
    return During(
        "active" if key.name == "active" else "started",
        start=_period(first, vocabulary).start if first else None,
        end=_period(last, vocabulary).end if last else None,
    )


_TYPES = get_args(ObservationType)
_STATES = ("open", "closed", "merged", "draft")

# fmt: off
KEYS = (
    Key("source", "both", "source:codex",
        "A source, or the group sessions, subagents or records", read=_source),
    Key("from", "both", "from:7d",
        "From the start of: 2026-07, a date, today, \"last week\", 12h, 7d, 2w",
        read=_from, aliases=("after",)),
    Key("to", "both", "to:2026-07-31", "Through the end of a period", read=_to),
    Key("before", "both", "before:today", "Up to the start of a period", read=_before),
    Key("project", "both", "project:shop",
        "Part of the project's path or name; =PATH is just that one; . is the caller's",
        field="session.folder"),
    Key("branch", "both", "branch:main", "The git branch", field="session.branch"),
    Key("host", "both", "host:laptop", "The machine: its name in [homes] or a team, or local",
        field="session.host", read=_host),
    Key("owner", "both", "owner:me", "On a team: a member's name, or me", read=_owner),
    Key("tag", "both", "tag:bugfix", "A source's, the user's or a derived label",
        field="session.tag"),
    Key("topic", "both", "topic:postgres", "A derived topic", field="session.topic", read=_topic),
    Key("conversation_type", "both", "conversation_type:code",
        "code for a coding session, chat for an imported chat, or a note's own type"),
    Key("id", "both", "id:5b1e7c2a:14", "That one session, observation or record", read=_verbatim),
    Key("session", "sessions", "session:5b1e7c2a",
        "That session with its subagents; . is the caller's", read=_verbatim),
    Key("top", "sessions", "top:5b1e7c2a", "That session without its subagents", read=_verbatim),
    Key("agent", "sessions", "agent:explore",
        "A subagent's id or type, or a source's name", read=_agent),
    Key("type", "sessions", "type:user", "The observation's type; prompt means user",
        values=_TYPES, field="observation.type", read=_type, aliases=("kind",)),
    Key("active", "sessions", "active:2026-07-01..2026-07-31",
        "The session overlaps it; either end is optional", read=_active),
    Key("started", "sessions", "started:7d..", "The session began in the window", read=_active),
    Key("tool", "sessions", "tool:bash", "The tool's name; an MCP prefix is optional",
        field="observation.tool"),
    Key("server", "sessions", "server:github", "The MCP server", field="observation.server"),
    Key("model", "sessions", "model:opus", "A fragment of the model's name",
        field="observation.model", is_fragment=True),
    Key("path", "sessions", "path:auth.py", "Part of a path that was read or changed",
        field="observation.path", is_fragment=True, read=_path),
    Key("cmd", "sessions", 'cmd:"git push"', "A fragment of a shell command",
        field="observation.cmd", is_fragment=True),
    Key("is", "sessions", "is:error", "A tool call's outcome", values=("error", "ok"),
        field="observation.is"),
    Key("state", "records", "state:open", "open, closed (finished in any way), or a finer state",
        values=_STATES, read=_state),
    Key("scope", "sessions", "scope:session",
        "Where all terms must meet: one observation (default) or one session",
        values=get_args(Scope), is_setting=True),
    Key("sort", "both", "sort:newest", "The order; relevance is the default with text",
        values=get_args(Sort), is_setting=True),
    Key("mode", "both", "mode:semantic", "By words, meaning, both (the default), or exact words",
        values=get_args(SearchMode), is_setting=True),
    Key("like", "both", "like:5b1e7c2a", "Like that session, observation or record",
        read=_verbatim, is_setting=True),
)
# fmt: on


class KeyTable:
    """The built-in keys, and those that adapters declare. Two of them may share a name."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.by_name: dict[str, list[Key]] = {}
        fragments = [key.name for key in KEYS if key.is_fragment]
        declared = [
            Key(
                key.name,
                "records",
                "",
                key.description,
                values=tuple(map(fold_label, key.values)),
                is_fragment=key.name in fragments,
            )
            for key in vocabulary.declared_keys
        ]
        for key in (*KEYS, *declared):
            for name in (key.name, *key.aliases):
                self.by_name.setdefault(name, []).append(key)

    def read(self, name: str, value: str) -> Condition:
        """The condition for `name:value`, or the one failure that a query can have."""
        conditions, refusals = [], []
        for key in self.by_name[name]:
            try:
                conditions.append(key.read(key, value, self._vocabulary))
            except _BadValue as refusal:
                refusals.append(refusal)
        if distinct := tuple(dict.fromkeys(conditions)):
            return AnyOf(distinct) if distinct[1:] else distinct[0]

        good = [value for refusal in refusals for value in refusal.good]
        shown = value[:60]
        nearest = [
            f'{name}:"{near}"' if " " in near else f"{name}:{near}"
            for near in get_close_matches(shown.lower(), good, cutoff=0.7)
        ]
        guess = f"Did you mean {' or '.join(nearest)}? " if nearest else ""
        expected = refusals[0].expected or "one of " + ", ".join(good)
        raise UsageError(
            f"'{shown}' is not a value of {name}:.",
            f"{guess}{name}: takes {expected}. "
            f'To search for it as text, quote it: "{name}:{shown}".',
        )

    def near_miss(self, name: str) -> str | None:
        """The key that an unknown one is probably a typo for."""
        return next(iter(get_close_matches(name[:40], self.by_name, n=1, cutoff=0.75)), None)
