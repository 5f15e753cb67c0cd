"""The query tree: which rows a store is asked for, and how they score. It is plain data.

A bare field (`text`, `subwords`, `prose`, `facets`, `id`, `session`, `idx`, `ts`, `created`) is
of every row. One such as `session.branch`, `observation.cmd` or `record.state` is of that kind of
row alone, and a session's field holds for all of its rows.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import Struct

from aggregator.store.rows import CONVERSATION
from aggregator.text.folding import fold_label

Comparison = Literal["equals", "prefix", "contains"]


class _Node(
    Struct,
    frozen=True,
    gc=False,
    cache_hash=True,
    tag=str.lower,
    tag_field="op",
    omit_defaults=True,
):
    pass


class Term(_Node, frozen=True):
    """The rows with this value in a field. A `scored` one scores by BM25, without its IDF."""

    field: str
    value: str | int
    scored: bool = False


class Terms(_Node, frozen=True):
    """The rows with any of these values in a field."""

    field: str
    values: tuple[str | int, ...]


class Match(_Node, frozen=True):
    """The rows in which a field, without case and accents, has one of these folded values."""

    field: str
    how: Comparison
    values: tuple[str, ...]


class Range(_Node, frozen=True):
    """The rows with a number from `start` up to, but without, `end`."""

    field: str
    start: int | None
    end: int | None


class Phrase(_Node, frozen=True):
    """The rows whose text has these words in this order. An empty one stands for any word."""

    words: tuple[str, ...]


class Bool(_Node, frozen=True):
    """The rows that match every `must`, or without any, some `should`. Their scores add up."""

    must: tuple["Query", ...] = ()
    should: tuple["Query", ...] = ()
    must_not: tuple["Query", ...] = ()


class AtLeast(_Node, frozen=True):
    """The rows that match this many of the queries, or more."""

    count: int
    queries: tuple["Query", ...]


class Filter(_Node, frozen=True):
    """The rows that a user's query selects, unscored. A store plans it as a whole."""

    query: "Query"


class Constant(_Node, frozen=True):
    """A query's rows, each with one score."""

    query: "Query"
    score: float


class Boost(_Node, frozen=True):
    """A query's rows, with their scores multiplied."""

    query: "Query"
    factor: float


class DisMax(_Node, frozen=True):
    """The rows that match any of these, each with the best of its scores."""

    queries: tuple["Query", ...]


class MatchAll(_Node, frozen=True):
    """Every row."""


Leaf = Term | Terms | Match | Range | Phrase | MatchAll
Query = Leaf | Bool | AtLeast | Filter | Constant | Boost | DisMax

EVERYTHING: Query = MatchAll()
NOTHING: Query = Bool()


def any_term(field: str, values: Collection[str] | Collection[int]) -> Query:
    return Terms(field, tuple(values))


def labelled(key: str, value: str) -> Query:
    return Term("facets", fold_label(f"{key}={value}"))


def in_sessions(sessions: Collection[int]) -> Query:
    return any_term("session", sessions)


def between(field: str, start: int | None, end: int | None) -> Query:
    if start is None and end is None:
        return EVERYTHING
    if start is not None and end is not None and start >= end:
        return NOTHING
    return Range(field, start, end)


def all_of(queries: Sequence[Query], but_not: Iterable[Query] = ()) -> Query:
    must, must_not = tuple(queries) or (EVERYTHING,), tuple(but_not)
    return Bool(must, must_not=must_not) if must[1:] or must_not else must[0]


def any_of(queries: Sequence[Query]) -> Query:
    return queries[0] if len(queries) == 1 else Bool(should=tuple(queries))


def scored_by(rows: Query, scorers: Iterable[Query]) -> Query:
    """Those rows, each with the sum of the scores that it gets."""
    return Bool((Constant(rows, 0),), tuple(scorers))


OBSERVATIONS = labelled("kind", "observation")
TITLES = labelled("kind", "title")
RECORDS = labelled("kind", "record")
HIDDEN = labelled("kind", "hidden")
SUBAGENTS = Match("session.parent_id", "prefix", ("",))
PROSE_FACET = "prose=yes"
PROSE = Term("facets", PROSE_FACET)
"""Titles, records, and the observations that `store.prose` says are."""
ASKS = labelled("ask", "yes")
SPOKEN = any_of([labelled("type", kind) for kind in CONVERSATION])
