"""The store protocol on a network. Nothing is asked until an answer is needed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from operator import itemgetter, or_
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from aggregator.store import query as tree
from aggregator.store.catalog import Catalog
from aggregator.store.protocol import (
    CALLS,
    LOCAL_IDS,
    REPLIES,
    Count,
    Hit,
    LastReply,
    Messages,
    Moment,
    Read,
    Request,
    Search,
    SessionCount,
    Snapshot,
    TermLookup,
    Unseen,
)
from aggregator.store.query import ASKS, EVERYTHING, Query, Term, all_of, any_of, any_term
from aggregator.store.remote.exchange import Exchange
from aggregator.store.remote.listing import Listing
from aggregator.store.remote.messages import (
    MAX_HITS,
    Answer,
    Ask,
    Columns,
    Facets,
    Find,
    Found,
    Groups,
    Reader,
    Rows,
    Scope,
    Share,
    Times,
)
from aggregator.store.remote.mirror import Mirror
from aggregator.store.remote.narrowing import Narrowing
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, SourceRow

if TYPE_CHECKING:
    from aggregator.embeddings import Embeddings, RerankerOnly

_LISTED_FROM = 1_001  # so many rows in a field's order come faster as columns than as hits
_OTHER_SESSIONS = 60


class RemoteSnapshot(Snapshot):
    """The shared rows that one member may read, without those that come after its first request.

    A row that is changed or erased meanwhile is seen as it then is.
    """

    is_remote = True
    member: str

    def __init__(
        self,
        reader: Reader,
        mirror: Mirror,
        member: str,
        scope: Scope,
        embeddings: "Embeddings | RerankerOnly",
        beside: Catalog | None = None,
        accepts_incomplete: bool = False,
    ) -> None:
        """`beside` has the sessions of this machine, which `catalog` will have too."""
        self.member = member
        self.embeddings = embeddings
        self.aliases = {}
        self.unseen = Unseen()
        self.exchange = Exchange(reader, scope, accepts_incomplete)
        self.steps = self.exchange.steps
        self._mirror, self._beside, self._caller = mirror, beside, (member, scope)
        self._seen = mirror.seen_by(self._caller)
        self.exchange.expect([mirror.request(self._seen)])
        self._left_out: list[Query] = []
        self.twins: dict[int, str] = {}
        """For each record that was found: its owner unless it is a commit, a space, and its id."""
        self._first_twins: dict[str, int] = {}
        self._outlined: dict[int, Ask] = {}
        self._read: dict[int, Ask] = {}
        self._last_calls: dict[int, Ask] = {}

    # What the first round trip brings

    @cached_property
    def shares(self) -> list[Share]:
        answer = self.ask(self._mirror.request(self._seen))
        return self._mirror.note(self._caller, self._seen, answer, self.exchange.time or 0)

    @cached_property
    def listing(self) -> Listing:
        answer = self.ask(self._mirror.request(self._seen))
        return self._mirror.listing(self.shares, answer, self.ask, self._beside, self.member)

    @property
    def catalog(self) -> Catalog:  # type: ignore[override]
        catalog = self.listing.catalog
        return catalog.without(self.unseen.sessions) if self.unseen.sessions else catalog

    @cached_property
    def num_docs(self) -> int:  # type: ignore[override]
        return 1 + sum(row.observations for row in self.listing.sessions.values())

    @property
    def moment(self) -> Moment:  # type: ignore[override]
        return Moment(time=(self.exchange.time or 0) if self.shares else 0)

    @property
    def sources(self) -> Mapping[str, SourceRow]:  # type: ignore[override]
        return {one.name: one for share in self._likely_shares for one in share.sharing.sources}

    @property
    def local(self) -> None:
        return None

    @property
    def _likely_shares(self) -> list[Share]:
        """Before any round trip, those of the last time: a query is read before it is asked."""
        is_early = self.exchange.time is None and self._seen.time is not None
        return self._seen.shares if is_early else self.shares

    def shared_languages(self) -> Collection[str]:
        return {name for share in self._likely_shares for name in share.sharing.languages}

    def owners(self) -> Mapping[int, str]:
        return self._owners

    @cached_property
    def _owners(self) -> dict[int, str]:
        return {share.number: share.owner for share in self.shares}

    @cached_property
    def narrowing(self) -> Narrowing:
        return Narrowing(self.listing, self._owners, self._left_out)

    def without(self, unseen: Unseen) -> "RemoteSnapshot":
        sources = [tree.labelled("source", source) for source in unseen.sources]
        narrowed = self._but(
            tree.in_sessions(unseen.sessions), any_term("id", unseen.records), *sources
        )
        narrowed.unseen = Unseen(*map(or_, self.unseen, unseen))
        return narrowed

    def as_of(self, moment: Moment) -> "RemoteSnapshot":
        return self._but(tree.Range("added", moment.time + 1, None))

    def _but(self, *left_out: Query) -> "RemoteSnapshot":
        listing, narrowed = self.listing, copy(self)
        narrowed._left_out = [*self._left_out, *left_out]
        narrowed.narrowing = Narrowing(listing, self._owners, narrowed._left_out)
        return narrowed

    # Requests

    def ask(self, ask: Ask) -> Answer:
        return self.exchange.answers([ask])[0]

    def expect(self, requests: Iterable[Request]) -> None:
        for request in requests:
            match request:
                case Read(ids, with_turns):
                    self._expect_rows(ids, with_turns)
                case TermLookup(field, value, is_prefix) if field != "facets":
                    self.exchange.expect_word(value, is_prefix, self._among(request))
                case _:
                    self.exchange.expect(self._asks(request))

    def _asks(self, request: Request) -> list[Ask]:
        match request:
            case Search():
                return self._search_asks(request)
            case Count(query):
                return [Groups(None, self.narrowing.of(query))]
            case SessionCount(query):
                return [Groups(None, self.narrowing.of(query), ("session",))]
            case TermLookup(_, start, True, _, _, containing):
                return [Facets(self._among(request), start, containing)]
            case TermLookup(field, value):
                return [Groups(None, all_of([Term(field, value), self._among(request)]))]
        raise TypeError(request)

    def _among(self, lookup: TermLookup) -> Query:
        """Words are looked up before the sessions are known, and so may count a copy's rows."""
        if lookup.among is None and not (lookup.is_prefix and lookup.field == "facets"):
            return EVERYTHING
        return self.narrowing.of(lookup.among or EVERYTHING)

    def _answers(self, requests: Iterable[Request]) -> list[list[Answer]]:
        asks = list(map(self._asks, requests))
        self.exchange.expect(ask for each in asks for ask in each)
        return list(map(self.exchange.answers, asks))

    def search(self, requests: Sequence[Search]) -> list[list[Hit]]:
        answers = self._answers(requests)
        return [self._hits(*each) for each in zip(requests, answers, strict=True)]

    def _search_asks(self, request: Search) -> list[Ask]:
        query, by, limit = self.narrowing.of(request.query), request.by, request.limit or MAX_HITS
        if by and (request.per_session or limit >= _LISTED_FROM):
            return [Columns(None, query, ("id", "session", "ts", by, "twin"))]
        best = Find(query, limit, by, request.descending, None, request.verbatim, request.with_rows)
        if request.beyond is None or request.verbatim:
            return [best]
        return [best, Find(query, _OTHER_SESSIONS, first_of_each="session")]

    def _hits(self, request: Search, answers: list[Answer]) -> list[Hit]:
        found = answers[-1 if request.beyond else 0].hits
        if columns := answers[0].values:
            columns = sorted(columns, key=itemgetter(3, 0), reverse=request.descending)
            found = [_listed(*one) for one in columns]
        hits: dict[int, Hit] = {}
        taken: Counter[int] = Counter()
        sessions, beyond = self.listing.sessions, request.beyond or ()
        for one in found:
            group = one.session if request.per_session else 0
            is_known = one.session in sessions or not one.session  # else it is still arriving
            if is_known and one.session not in beyond and taken[group] != request.limit:
                taken[group] += 1
                row_id = self._standing_for(one) if one.twin else one.id
                hits.setdefault(row_id, Hit(one.score, row_id, one.session, one.ts))
        return list(hits.values())

    def _standing_for(self, record: Found) -> int:
        """Of a record's copies, the one that was found first."""
        self.twins[record.id] = record.twin
        return self._first_twins.setdefault(record.twin, record.id)

    def counts(self, queries: Sequence[Query]) -> list[int]:
        return [_count(answer) for (answer,) in self._answers(map(Count, queries))]

    def session_counts(self, queries: Sequence[Query]) -> list[dict[int, int]]:
        answers = self._answers(map(SessionCount, queries))
        sessions = self.listing.sessions
        return [
            {one: count for one, count in _values(answer) if one in sessions or not one}
            for (answer,) in answers
        ]

    def histogram(self, query: Query, edges: Sequence[int]) -> list[int]:
        counts = _values(self.ask(Times(self.narrowing.of(query), tuple(edges))))
        return counts[0] if counts else [0] * len(edges[1:])

    def term_counts(self, lookups: Sequence[TermLookup]) -> list[dict[str, int]]:
        self.expect(lookups)
        found = (sorted(self._terms(one).items(), key=_commonest)[: one.limit] for one in lookups)
        return list(map(dict, found))

    def _terms(self, lookup: TermLookup) -> dict[str, int]:
        field, value, is_prefix, *_ = lookup
        if field != "facets":
            return self.exchange.terms(field, value, is_prefix, self._among(lookup))
        answer = self.ask(*self._asks(lookup))
        if is_prefix:
            return dict(_values(answer))
        return {value: count} if (count := _count(answer)) else {}

    def sessions(self, queries: Sequence[Query]) -> list[list[SessionRow]]:
        known = self.catalog.sessions
        found = map(self.listing.filter.select, queries)
        return [[known[one] for one in sorted(ids) if one in known] for ids in found]

    # Rows, and their turns

    def rows(self, ids: Sequence[int]) -> dict[int, ObservationRow | RecordRow]:
        self._expect_rows(ids, with_turns=False)
        read = self.exchange.rows
        self.exchange.answers([self._read[i] for i in ids if i in self._read and i not in read])
        rows = self.as_listed(read[one] for one in ids if one in read)
        return {row.id: row for row in rows if not getattr(row, "echo", False)}

    def as_listed(self, rows: Iterable[Any]) -> Iterator[Any]:
        """Those that this snapshot has, each with the id that its session has here."""
        sessions, unseen = self.catalog.sessions, self.unseen
        for row in rows:
            if isinstance(row, RecordRow):
                if row.id not in unseen.records and row.source not in unseen.sources:
                    yield row
            elif session := sessions.get(row.session):
                is_same = row.session_id == session.session_id
                yield row if is_same else replace(row, session_id=session.session_id)

    def _expect_rows(self, ids: Iterable[int], with_turns: bool) -> None:
        wanted = {one for one in ids if one // LOCAL_IDS in self._owners}
        hits = list(filter(None, map(self.exchange.found.get, wanted))) if with_turns else []
        if hits:
            self._expect_outlines({hit.session for hit in hits})
            wanted.update(one for hit in hits for one in (hit.turn, hit.before) if one)
        if turns := {hit.turn for hit in hits if hit.turn} - self._last_calls.keys():
            rows, count = any_term("turn", sorted(turns)), min(len(turns), MAX_HITS)
            last_calls = Find(all_of([rows, CALLS]), count, "id", True, "turn")
            self._last_calls |= dict.fromkeys(turns, last_calls)
            last_replies = replace(last_calls, query=all_of([rows, REPLIES]), with_rows=True)
            self.exchange.expect([last_calls, last_replies])
        if new := wanted.difference(self._read, self.exchange.rows, self.listing.sessions):
            ask = Rows(None, self.narrowing.of(any_term("id", new)))
            self._read |= dict.fromkeys(new, ask)
            self.exchange.expect([ask])

    def _expect_outlines(self, sessions: Collection[int]) -> None:
        if new := (self.listing.sessions.keys() & sessions) - self._outlined.keys():
            messages = all_of([any_term("session", sorted(new)), any_of([ASKS, REPLIES])])
            ask = Columns(None, messages, ("id", "session", "is_ask"))
            self._outlined |= dict.fromkeys(new, ask)
            self.exchange.expect([ask])

    def outlines(self, sessions: Collection[int]) -> dict[int, Messages]:
        self._expect_outlines(sessions)
        asks = {self._outlined[one] for one in sessions if one in self._outlined}
        outlines = {session: Messages([], []) for session in sessions}
        for answer in self.exchange.answers([*asks]):
            for row_id, session, is_ask in sorted(_values(answer)):
                if outline := outlines.get(session):
                    (outline.asks if is_ask else outline.replies).append(row_id)
        return outlines

    def cut_off(self, replies: Sequence[LastReply]) -> set[int]:
        """By the last call of each one's turn, where that was read ahead."""
        found = self.exchange.found
        asks = {one: self._last_calls.get(found[one.id].turn) for one in replies if one.id in found}
        answers = self.exchange.answers([*{ask for ask in asks.values() if ask}])
        followed = {call.before for answer in answers for call in answer.hits}
        unknown = [one for one in replies if not asks.get(one)]
        return followed.intersection(one.id for one in replies) | super().cut_off(unknown)


def _values(answer: Answer) -> list[Any]:
    return answer.values


def _count(answer: Answer) -> int:
    return sum(count for (count,) in _values(answer))


def _listed(*columns: Any) -> Found:
    row_id, session, ts, _, twin = columns
    return Found(0, row_id, session, ts, twin=twin or "")


def _commonest(counted: tuple[str, int]) -> tuple[int, str]:
    return -counted[1], counted[0]
