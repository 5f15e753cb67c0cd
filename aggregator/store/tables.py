"""The tabular part of the store protocol: rows by their fields, without text search or ranking.

A table is named by its class in `rows`, and a field is one of that class's, or one of these:

    sessions      `is_top`: no stored session started it
                  `tag`, `branch`, `host`, `topic`: each of its values in turn, for grouping
    observations  `changes_files`: it names a file that it did more than read
                  `changed_path`: each such file in turn, for grouping
    usage         `context`: the tokens that the model was sent, cached or not

    tables.rows(ObservationRow, {"session": 7, "idx": Between(10, None)}, order=["idx"])
    tables.groups(UsageRow, {"purpose": "response"}, by=["model"], sums=["output"])
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypeVar

from msgspec import Struct

from aggregator.store.rows import Row

RowT = TypeVar("RowT", bound=Row)
TextExtent = Literal["none", "start", "whole"]
"""How much of each row's text to read. Its start is at least `TEXT_START` characters."""
TEXT_START = 8_000


class Between(Struct, frozen=True):
    """A number or a time from `start` up to, but without, `end`."""

    start: int | None
    end: int | None


def above(number: int) -> Between:
    return Between(number + 1, None)


class Overlaps(Struct, frozen=True):
    """A list with any of these in it."""

    values: list[str]


class Contains(Struct, frozen=True):
    """A text with this in it."""

    text: str


class Matches(Struct, frozen=True):
    """A text with a match of this regular expression in it, in any case."""

    pattern: str


class Present(Struct, frozen=True):
    """Any value but None."""


class Histogram(Struct, frozen=True, tag=True):
    """A grouping by a number or a time, rounded down to a multiple of `interval`."""

    field: str
    interval: int


class Ranges(Struct, frozen=True, tag=True):
    """A grouping by a number, rounded down to one of these rising edges, or up to the first."""

    field: str
    edges: tuple[int, ...]


_Test = Between | Contains | Matches | Overlaps | Present
Condition = int | str | None | Collection[int] | Collection[str] | _Test
Where = Mapping[str, Condition]
"""Each field must equal its value, be in its collection, or meet its condition."""
Grouping = str | Histogram | Ranges


def of_sessions(ids: Collection[int]) -> Where:
    """Their rows. None is older than its session's own, which spares reading most others."""
    return {"session": ids, "id": Between(min(ids, default=0), None)}


class Tables(ABC):
    """The rows that one caller may see. In an `order`, `-field` is descending."""

    @abstractmethod
    def rows(
        self, table: type[RowT], where: Where, order: Sequence[str] = (), text: TextExtent = "whole"
    ) -> list[RowT]:
        """The rows that match."""

    @abstractmethod
    def values(
        self,
        table: type[Row],
        where: Where,
        fields: Sequence[str],
        order: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[tuple[Any, ...]]:
        """Only these fields of the rows that match."""

    @abstractmethod
    def groups(
        self,
        table: type[Row],
        where: Where,
        by: Sequence[Grouping],
        sums: Sequence[str] = (),
        minima: Sequence[str] = (),
        maxima: Sequence[str] = (),
    ) -> list[tuple[Any, ...]]:
        """Each group's keys, its number of rows, then its sums, minima and maxima, in key order."""

    @abstractmethod
    def fact(self, name: str) -> str | None:
        """A value that the store keeps under a name."""

    def count(self, table: type[Row], where: Where) -> int:
        return sum(count for (count,) in self.groups(table, where, ()))

    def counts(self, table: type[Row], where: Where, by: str) -> dict[Any, int]:
        """The number of rows with each value of a field, but None."""
        return {key: count for key, count in self.groups(table, where, [by]) if key is not None}
