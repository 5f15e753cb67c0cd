"""Checks on what an adapter's class says of itself."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, get_args

from aggregator.adapter import Adapter, FilterKey
from aggregator.admin.adapters.items import conforms
from aggregator.admin.adapters.report import Fault
from aggregator.model import Role, Shape
from aggregator.query.keys import KeyTable, Vocabulary

_KEY_NAME = re.compile(r"[a-z][a-z0-9_-]*")


def declaration_faults(adapter: Adapter[Any]) -> Iterator[Fault]:
    if getattr(adapter, "shape", None) not in get_args(Shape):
        yield Fault(
            "declarations",
            "It has no valid shape.",
            'Set `shape = "sessions"` or `shape = "records"` on the class.',
        )
    for name, expected, example in (
        ("version", int, "1"),
        ("role", Role | None, '"commits"'),
        ("variables", tuple[str, ...], '("TOOL_HOME",)'),
        ("filter_keys", tuple[FilterKey, ...], '(FilterKey("size", "How big", ("big",)),)'),
    ):
        if not conforms(getattr(adapter, name), expected):
            yield Fault(
                "declarations",
                f"`{name}` has the wrong type.",
                f"Write it as in `{name} = {example}`, with any commas.",
            )
    if bool(adapter.imports) != (type(adapter).recognise is not Adapter.recognise):
        yield Fault(
            "declarations",
            "It has only one of `imports` and `recognise`.",
            "Give it both: `imports` tells a person what `recognise` takes.",
        )


def _may_share_its_name(key: FilterKey) -> bool:
    """An adapter may add values to `is:`, as in `is:draft`, and its records may name an owner."""
    return key.name == "owner" or (key.name == "is" and bool(key.values))


def filter_key_faults(adapter: Adapter[Any]) -> Iterator[Fault]:
    if adapter.filter_keys and adapter.shape == "sessions":
        yield Fault(
            "filter-keys",
            "It declares filter keys, which only records can have.",
            "Remove `filter_keys`.",
        )
    core = KeyTable(Vocabulary(datetime.now(UTC))).by_name
    names = [key.name for key in adapter.filter_keys]
    for key in adapter.filter_keys:
        if not _KEY_NAME.fullmatch(key.name) or names.count(key.name) > 1:
            yield Fault(
                "filter-keys",
                f"{key.name!r} is declared twice, or cannot be written in a query.",
                "Name each key once, in small letters, digits, - and _, with no colon.",
            )
        elif key.name in core and not _may_share_its_name(key):
            yield Fault(
                "filter-keys",
                f"{key.name}: is already a key of the query language.",
                f"Rename {key.name}:, or use Record's tags, state, project or branch for it.",
            )
