"""The plan: what a query asks for, as plain data that names no engine."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from aggregator.model import Shape
from aggregator.query.periods import Period

Sort = Literal["relevance", "newest", "oldest"]
Scope = Literal["observation", "session"]
SearchMode = Literal["exact", "keyword", "semantic", "both"]
Near = Literal["never", "if nothing is exact", "always"]


class _Condition(Struct, frozen=True, tag=str.lower, tag_field="op", omit_defaults=True):
    pass


class Text(_Condition, frozen=True):
    """Words that stand in this order in a row's text."""

    words: tuple[str, ...]
    written: str
    match: Literal["forms", "exact", "prefix"]
    """`forms` allows other forms of a lone word, and parts of identifiers."""


class Has(_Condition, frozen=True):
    """The row has this value for a filter key."""

    key: str
    value: str
    shapes: tuple[Shape, ...]
    """The rows that can have it. It is false for all others."""
    fields: tuple[str, ...] = ()
    """The store's fields that may hold the value. None, where it has first to be looked up."""
    is_fragment: bool = False


class During(_Condition, frozen=True):
    """The row's time (`at`), part of its session's span, or that span's start, lies in a window."""

    what: Literal["at", "active", "started"]
    start: datetime | None = None
    end: datetime | None = None


class Not(_Condition, frozen=True):
    operand: "Condition"


class AnyOf(_Condition, frozen=True):
    operands: tuple["Condition", ...]


class AllOf(_Condition, frozen=True):
    operands: tuple["Condition", ...]


Leaf = Text | Has | During
Condition = Leaf | Not | AnyOf | AllOf


class Plan(Struct, frozen=True):
    """A query once it has been read: its conditions, its order and its settings."""

    paths: tuple[Shape, ...]
    """Where rows could match: `sessions` (with their observations), `records`, both or neither."""
    words: tuple[Text, ...]
    """The plain words. An exact match holds them all, and a near one some."""
    strict: AllOf
    """What every row must satisfy, near or exact: filters, quotes, prefixes and groups."""
    sort: Sort
    scope: Scope
    mode: SearchMode
    near: Near
    like: str | None
    """The id of the row whose likes are wanted. They are all near, and `words` is empty."""
    literal: str
    """The plain words as written, stop words included. Rows that hold just this rank first."""
    period_hint: Period | None
    asks_only_when: bool
    """The text names that period and no subject, so whatever was said in it is near."""
    filters: tuple[str, ...]
    """The filters as written, for naming them when nothing matches."""
    notices: tuple[str, ...]

    @property
    def exact(self) -> AllOf:
        return AllOf(self.words + self.strict.operands)

    @property
    def wanted_text(self) -> list[Text]:
        """The text that a row is ranked by and that its snippet marks."""
        return list(dict.fromkeys(leaf for leaf in wanted(self.exact) if isinstance(leaf, Text)))


def wanted(condition: Condition, negated: bool = False) -> Iterator[Leaf]:
    """The leaves that a row gains by satisfying: all but the negated ones."""
    if isinstance(condition, Not):
        yield from wanted(condition.operand, not negated)
    elif isinstance(condition, AnyOf | AllOf):
        for operand in condition.operands:
            yield from wanted(operand, negated)
    elif not negated:
        yield condition


def leaves(condition: Condition) -> list[Leaf]:
    return [*wanted(condition), *wanted(condition, negated=True)]


def could_be(outcome: bool, condition: Condition, shape: Shape) -> bool:
    """Whether a condition could come out true, or false, for some row of a shape."""
    match condition:
        case Not(operand):
            return could_be(not outcome, operand, shape)
        case AnyOf(operands) | AllOf(operands):
            one_is_enough = isinstance(condition, AnyOf) == outcome
            return (any if one_is_enough else all)(could_be(outcome, c, shape) for c in operands)
        case Has("source", group) if group in ("sessions", "records"):
            return outcome == (group == shape)
        case Has(shapes=shapes):
            return not outcome or shape in shapes
        case During("active" | "started"):
            return not outcome or shape == "sessions"
    return True
