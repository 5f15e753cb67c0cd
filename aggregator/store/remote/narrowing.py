"""Narrowing a query to what a store on a network need be asked, which may be nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from aggregator.store import query as tree
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.query import EVERYTHING, NOTHING, Bool, Query, Term, all_of, any_of, any_term
from aggregator.store.remote.listing import Listing
from aggregator.store.remote.session_filter import is_about_sessions
from aggregator.util.memoize import memoized

_MAX_TERMS = 60_000  # OpenSearch takes 65,536 in a list
_FEW = 100


class Narrowing:
    """Replaces `session.` fields by ids, and drops the ids that are not in these shares."""

    def __init__(self, listing: Listing, shares: Collection[int], unseen: Iterable[Query]) -> None:
        self._listing = listing
        self._shares = shares
        copies = listing.copies - listing.local_copies
        self._left_out = _possible(map(self._node, unseen))
        self._left_out += [_chunked("session", copies)] if copies else []

    @memoized
    def of(self, query: Query) -> Query:
        narrowed = self._node(query) if self._shares else NOTHING
        return narrowed if narrowed == NOTHING else all_of([narrowed], self._left_out)

    @memoized
    def _node(self, query: Query) -> Query:
        if is_about_sessions(query):
            return self._sessions(self._listing.filter.select(query))
        match query:
            case Bool(must, should, must_not):
                return _bool(*([*map(self._node, each)] for each in (must, should, must_not)))
            case tree.Filter(inner):
                return self._node(inner)
            case tree.Constant(inner) | tree.Boost(inner):
                inner = self._node(inner)
                return inner if inner == NOTHING else replace(query, query=inner)
            case tree.AtLeast(_, queries) | tree.DisMax(queries):
                kept = tuple(_possible(map(self._node, queries)))
                is_enough = len(kept) >= getattr(query, "count", 1)
                return replace(query, queries=kept) if is_enough else NOTHING
            case Term("id" | "session" as field, value):
                return self._node(any_term(field, [int(value)]))
            case tree.Terms("session", ids):
                return self._sessions(self._listing.sessions.keys() & map(int, ids))
            case tree.Terms("id", ids):
                return _chunked("id", [n for n in map(int, ids) if n // LOCAL_IDS in self._shares])
            case tree.Range("id", _, int(end)) if end <= LOCAL_IDS:
                return NOTHING
            case tree.Terms(_, ()) | tree.Match(_, _, ()):
                return NOTHING
        return query

    def _sessions(self, ids: set[int]) -> Query:
        """Most of a share is named by the share, since a project may have thousands."""
        if len(ids) <= _FEW:
            return _chunked("session", ids)
        by_share, whole = defaultdict(set), self._listing.by_share
        for one in ids:
            by_share[one // LOCAL_IDS].add(one)
        most = {number for number, own in by_share.items() if 2 * len(own) > len(whole[number])}
        lacking = [one for number in most for one in whole[number] - by_share[number]]
        rest = [one for number in by_share.keys() - most for one in by_share[number]]
        mostly = _bool([_chunked("share", most)], [], [_chunked("session", [0, *lacking])])
        return _bool([], [mostly, _chunked("session", rest)], [])


def _possible(queries: Iterable[Query]) -> list[Query]:
    return [one for one in queries if one != NOTHING]


def _bool(must: list[Query], should: list[Query], must_not: list[Query]) -> Query:
    should, must_not = _possible(should), _possible(must_not)
    if NOTHING in must or EVERYTHING in must_not or not (must or should):
        return NOTHING
    if len(must) + len(should) == 1 and not must_not:
        return (must or should)[0]
    return Bool(tuple(must), tuple(should), tuple(must_not))


def _chunked(field: str, values: Iterable[int]) -> Query:
    ids = sorted(values)
    parts = [ids[start : start + _MAX_TERMS] for start in range(0, len(ids), _MAX_TERMS)]
    return any_of([any_term(field, part) for part in parts])
