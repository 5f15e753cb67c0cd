"""What `store.tables` asks, done on rows that are at hand: testing, ordering and grouping."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, TypeVar

from aggregator.store.tables import (
    Between,
    Condition,
    Contains,
    Grouping,
    Histogram,
    Matches,
    Overlaps,
    Present,
    Ranges,
    Where,
)

_T = TypeVar("_T")
Getter = Callable[[Any, str], Any]

_DERIVED: dict[str, Callable[[Any], Any]] = {
    "tag": lambda row: row.tags,
    "branch": lambda row: row.branches,
    "host": lambda row: row.hosts,
    "topic": lambda row: row.topics,
    "changed_path": lambda row: [file.path for file in row.files if file.action != "read"],
    "changes_files": lambda row: any(file.action != "read" for file in row.files),
    "context": lambda row: row.input + row.cache_read + row.cache_write,
}


def value_of(row: Any, field: str) -> Any:
    return getattr(row, field) if field in row.__struct_fields__ else _DERIVED[field](row)


def meeting(rows: list[_T], where: Where, value: Getter) -> list[_T]:
    for field, condition in where.items():
        test = _test(condition)
        rows = [row for row in rows if test(value(row, field))]
    return rows


def _test(condition: Condition) -> Callable[[Any], Any]:
    match condition:
        case None | str() | int():
            return lambda value: value == condition
        case Present():
            return lambda value: value is not None
        case Contains(text):
            return lambda value: text in (value or "")
        case Matches(pattern):
            return lambda value: value is not None and re.search(pattern, value, re.IGNORECASE)
        case Overlaps(values):
            return set(values).intersection
        case Between(start, end):
            return lambda value: (
                value is not None
                and (start is None or start <= value)
                and (end is None or value < end)
            )
    return set(condition).__contains__


def ordered(rows: list[_T], order: Sequence[str], value: Getter) -> list[_T]:
    """None comes last in either direction."""
    for key in reversed(order):
        field, is_descending = key.lstrip("-"), key.startswith("-")
        known = [row for row in rows if value(row, field) is not None]
        known.sort(key=lambda row: value(row, field), reverse=is_descending)
        rows = known + [row for row in rows if value(row, field) is None]
    return rows


def each_a_group(
    rows: Iterable[Any], by: Sequence[Grouping], measured: Sequence[str], value: Getter
) -> list[Sequence[Any]]:
    """Each row as a group of one, under each of its keys."""
    return [
        (*keys, 1, *(value(row, field) for field in measured))
        for row in rows
        for keys in product(*(_keys(row, one, value) for one in by))
    ]


def _keys(row: Any, grouping: Grouping, value: Getter) -> Sequence[Any]:
    match grouping:
        case Histogram(field, interval):
            return [value(row, field) // interval * interval]
        case Ranges(field, edges):
            return [edges[max(0, bisect_right(edges, value(row, field)) - 1)]]
    found = value(row, grouping)
    return found if isinstance(found, list | tuple) else [found]


def joined(
    groups: Iterable[Sequence[Any]], keys: int, sums: int, minima: int, maxima: int
) -> list[tuple[Any, ...]]:
    """Groups that have the same keys as one, in the keys' order. Without keys, always one."""
    functions: list[Callable[..., Any]] = [*[sum] * (1 + sums), *[min] * minima, *[max] * maxima]
    parts: dict[tuple[Any, ...], list[Sequence[Any]]] = defaultdict(list)
    if not keys:
        parts[()].append([0] + [None] * len(functions[1:]))
    for group in groups:
        parts[tuple(group[:keys])].append(group[keys:])

    def measure(function: Callable[..., Any], values: Iterable[Any]) -> Any:
        return function(known) if (known := [one for one in values if one is not None]) else None

    in_order = sorted(parts, key=lambda key: [(one is None, one) for one in key])
    return [(*key, *map(measure, functions, zip(*parts[key], strict=True))) for key in in_order]
