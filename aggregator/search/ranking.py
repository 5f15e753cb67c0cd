"""Ranking: putting the matches in order of relevance.

The index finds candidate rows by their words (`scoring`), and where near rows are wanted so does
vector search (`neighbours`). The leading ones are read and cut into `passages`, whose scores are
fused (`fusion`) and reranked (`reranking`). A result stands where its best passage does.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from operator import attrgetter

from aggregator.query.words import asks_for_now
from aggregator.search import aggregations, fusion, notices
from aggregator.search.compiler import CompiledQuery
from aggregator.search.neighbours import Close, Neighbours
from aggregator.search.passages import Passage, Passages
from aggregator.search.recency import latest_rival
from aggregator.search.reranking import rerank
from aggregator.search.results import Entry, Excerpt
from aggregator.search.scoring import Scorer
from aggregator.store.protocol import Count, Hit, Read, Request, Search, SessionCount
from aggregator.store.query import OBSERVATIONS, Query, all_of, any_term, between, in_sessions
from aggregator.util.clock import to_micros

MAX_NEAR = 20
RANKED_OBSERVATIONS = 1_000
"""Matching observations after this many follow newest first."""
CATCH_UP_SECONDS = 20
_READ_AHEAD = 25

_HITS, _ROUNDS, _ENOUGH_CARDS = 120, 4, 30
_READ_BY_WORDS, _READ_BY_MEANING, _READ_OF_ONE_CARD = 60, 40, 8
_EXCERPTS = 4


class Ranking:
    """The ranking of one query, as cards or as observations."""

    def __init__(self, query: CompiledQuery, waits_for_embedding: bool = False) -> None:
        self._query = query
        self._plan = plan = query.plan
        self._snapshot = query.snapshot
        self._sessions = query.snapshot.catalog.sessions
        waits = waits_for_embedding or plan.mode == "semantic"
        self._neighbours = Neighbours(query, CATCH_UP_SECONDS if waits else 0)
        self.warnings = self._neighbours.warnings
        """Why meaning was of less use than it might have been."""
        self.used_meaning = self._may_rerank = False
        self.later: int | None = None
        """A result that answers about as well as the first, and is of a later time."""
        self._near_cards: set[int] = set()
        self._near_counts: dict[int, int] = {}
        hint = plan.period_hint
        self._period = hint and range(to_micros(hint.start), to_micros(hint.end))

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self._query)

    @cached_property
    def passages(self) -> Passages:
        return Passages(self._query)

    def observations(self) -> tuple[list[Entry], int]:
        """The head of the order, and the number of exact matches."""
        query = self._query
        exact = all_of([query.exact, OBSERVATIONS])
        self._snapshot.expect([Count(exact)])
        near = all_of([query.near, self.scorer.distinctive, OBSERVATIONS], but_not=[exact])
        if self._plan.near == "always":
            self._snapshot.expect(self._requests(Search(near, _ENOUGH_CARDS)))
        hits, close = self.scorer.best(exact, RANKED_OBSERVATIONS), []
        total, matching = self._snapshot.count(exact), {hit.id for hit in hits}
        if self._wants_near(total):
            self._snapshot.expect(self._requests(Search(near, _ENOUGH_CARDS)))
            hits += [*self.scorer.best(near, _ENOUGH_CARDS), *self._in_period(near, _ENOUGH_CARDS)]
            if close := self._close(all_of([query.allowed, OBSERVATIONS]), by_session=False):
                their_rows = any_term("id", [one.hit.id for one in close])
                matching |= self._snapshot.ids(all_of([their_rows, exact]))
        return self._entries(hits, close, attrgetter("id"), matching), total

    def cards(self) -> list[Entry]:
        """The exact cards and records, and any near ones, the best first."""
        query = self._query
        self._snapshot.expect(aggregations.requests_for_cards(query))
        self._snapshot.expect(self._first_requests())
        exact, _ = aggregations.exact_cards(query)
        hits, close = list(self._spread(query.exact, len(exact))) if exact else [], []
        if self._wants_near(len(exact)):
            hits += self._spread(self._near, _ENOUGH_CARDS)
            close = self._close(query.allowed, by_session=True)
        own = query.like and query.cards.get(query.like.session, query.like.session)

        def card_of(hit: Hit) -> int | None:
            return None if (card := self._card_of(hit)) == own else card

        if self._snapshot.is_remote:  # count all that may be shown, along with reading the rows
            found = map(card_of, [*hits, *(one.hit for one in close)])
            self._near_cards = {card for card in found if card in self._sessions} - exact.keys()
            self._snapshot.expect([SessionCount(self._near_rows(self._near_cards))])
        ranked = self._entries(hits, close, card_of, exact)
        for entry in ranked:
            entry.count = 0 if entry.is_near else exact.pop(entry.id).count
        return [*ranked, *exact.values()]

    def near_counts(self, cards: Collection[int]) -> Mapping[int, int]:
        """The observations with some of the words, on each of these near cards."""
        self._near_cards.update(cards)
        if new := self._near_cards - self._near_counts.keys():
            self._near_counts |= dict.fromkeys(new, 0)
            for session, count in self._snapshot.groups(self._near_rows(new)).items():
                self._near_counts[self._query.cards.get(session, session)] += count
        return self._near_counts

    def _near_rows(self, cards: Collection[int]) -> Query:
        members = [member for card in sorted(cards) for member in self._query.members(card)]
        return all_of([in_sessions(members), self._query.near, OBSERVATIONS])

    @cached_property
    def _near(self) -> Query:
        return all_of([self._query.near, self.scorer.distinctive])

    def _first_requests(self) -> Iterator[Request]:
        yield from self._requests(Search(self._query.exact, _HITS, beyond=frozenset()))
        if self._plan.near == "always":
            yield from self._requests(Search(self._near, _HITS, beyond=frozenset()))

    def _requests(self, search: Search) -> Iterator[Request]:
        """What the scorer will ask for a search, and for the same in the period hinted at."""
        yield from self.scorer.requests(search)
        if self._period:
            yield from self.scorer.requests(Search(_then(search.query, self._period), search.limit))

    def _wants_near(self, exact: int) -> bool:
        if like := self._query.like:
            return bool(like.rows)
        if not exact:
            self._snapshot.expect(notices.requests_if_nothing_is_exact(self._query))
        if self._plan.near == "never":
            return bool(self._query.corrections) and self._plan.sort == "relevance"
        return bool(self._plan.words) and (self._plan.near == "always" or not exact)

    def _spread(self, rows: Query, available: int) -> Iterator[Hit]:
        """The best rows, then more of other cards, lest one hide the rest."""
        cards: set[int | None] = set()
        sessions: set[int] = set()
        self._snapshot.expect(self._requests(Search(rows, _HITS, beyond=frozenset())))
        for _ in range(_ROUNDS):
            hits = self.scorer.best(rows, _HITS, frozenset(sessions))
            yield from hits
            cards.update(map(self._card_of, hits))
            if len(hits) < _HITS or len(cards) >= min(_ENOUGH_CARDS, available):
                break
            sessions.update(hit.session for hit in hits if hit.session)
        yield from self._in_period(rows, _HITS)

    def _card_of(self, hit: Hit) -> int | None:
        if not (session := hit.session):
            return hit.id
        return self._query.cards.get(session, session) if session in self._sessions else None

    def _in_period(self, rows: Query, limit: int) -> list[Hit]:
        return self.scorer.best(_then(rows, self._period), limit) if self._period else []

    def _close(self, rows: Query, by_session: bool) -> list[Close]:
        if self._plan.near == "never":
            return []
        self._may_rerank = self._neighbours.may_use_models and not self._query.like
        if (vector := self._neighbours.vector()) is None:
            return []
        self.used_meaning = True
        close = list(self._neighbours.nearest(vector, rows, by_session))
        if self._period:
            close += self._neighbours.nearest(vector, _then(rows, self._period), by_session)
        return close

    def _entries(
        self,
        hits: list[Hit],
        close: list[Close],
        result_of: Callable[[Hit], int | None],
        exact: Collection[int],
    ) -> list[Entry]:
        """The results that these rows belong to: by their best passages, then by their rows."""
        hits = sorted(filter(result_of, hits), key=self._promise, reverse=True)
        close = [one for one in close if result_of(one.hit)]
        ranked = self._ranked_passages(hits, close, result_of)
        entries: dict[int, Entry] = {}
        best: dict[int, Passage] = {}
        for rank, one in enumerate(ranked):
            if (result := result_of(one.hit) or 0) not in entries:
                score = (one.score + one.hit.boosts) / (ranked[0].score + ranked[0].hit.boosts or 1)
                entries[result], best[result] = Entry(result, score=min(score, 1)), one
            excerpts = entries[result].excerpts
            is_telling = not excerpts or one.bm25 or one.cosine is not None
            if is_telling and not one.hit.is_title and len(excerpts) < _EXCERPTS:
                excerpts.append(Excerpt(one.hit.id, *one.span, rank))
        for hit in hits:
            if (result := result_of(hit) or 0) not in entries:
                entries[result] = Entry(result, excerpts=[] if hit.is_title else [Excerpt(hit.id)])
        dropped = set([result for result in entries if result not in exact][MAX_NEAR:])
        kept = [entry for entry in entries.values() if entry.id not in dropped]
        for entry in kept:
            entry.is_near = entry.id not in exact
        return self._minding_time(kept, best)

    def _promise(self, hit: Hit) -> tuple[int, float, int]:
        is_timely = bool(self._period and hit.ts in fusion.with_grace(self._period))
        return hit.boosts, hit.score * (2 if is_timely else 1), hit.ts

    def _ranked_passages(
        self, hits: list[Hit], close: list[Close], result_of: Callable[[Hit], int | None]
    ) -> list[Passage]:
        by_meaning = _leading([one.hit for one in close], result_of, _READ_BY_MEANING)
        by_words = _leading(hits, result_of, _READ_BY_WORDS)
        found = {hit.id: hit for hit in reversed(hits)}
        read = dict.fromkeys([*by_words, *by_meaning])
        self._snapshot.expect(_with_first_of_each(read, hits, result_of))
        rows = {one.hit.id: one for one in close}
        passages = self.passages.of([found.get(one) or rows[one].hit for one in read])
        for one in passages:
            if (near := rows.get(one.hit.id)) and one.span[0] <= near.middle <= one.span[1]:
                one.cosine = near.cosine
        fusion.score_by_words(passages)
        if close:
            cosines = [one.cosine for one in close]
            weight = sum(word.weight for word in self._query.scored_words)
            share = 1 if self._plan.mode == "semantic" else fusion.meaning_share(passages, weight)
            fusion.add_meaning(passages, cosines, share)
        if self._period:
            fusion.favour_period(passages, self._period)
        if self._plan.near == "always":
            fusion.favour_projects(passages, {text.written.lower() for text in self._plan.words})
        passages = [one for one in passages if one.hit.id in found or rows[one.hit.id].is_related]
        passages.sort(key=fusion.BY_RANK, reverse=True)
        if self._may_rerank:
            rerank(passages, self._neighbours.question, self.passages, self._snapshot)
            passages.sort(key=fusion.BY_RANK, reverse=True)
        return passages

    def _minding_time(self, entries: list[Entry], best: dict[int, Passage]) -> list[Entry]:
        plan = self._plan
        if self._query.like and plan.sort != "relevance":
            return sorted(
                (entry for entry in entries if entry.id in best),
                key=lambda entry: self._time_of(entry, best[entry.id]),
                reverse=plan.sort == "newest",
            )
        leaders = [best[entry.id] for entry in entries if entry.id in best]
        is_question = plan.near == "always" and not self._query.like
        if is_question and leaders and (at := latest_rival(leaders)):
            if asks_for_now(plan.literal):
                entries.insert(0, entries.pop(at))
            else:
                self.later = entries[at].id
        return entries

    def _time_of(self, entry: Entry, passage: Passage) -> int:
        session = self._sessions.get(entry.id)
        return (session and session.last_ts) or passage.hit.ts


def _leading(hits: list[Hit], result_of: Callable[[Hit], int | None], limit: int) -> list[int]:
    """The ids of the first rows, with only so many for any one result."""
    taken: Counter[int | None] = Counter()
    leading: dict[int, None] = {}
    for hit in hits:
        if hit.id not in leading and taken[result := result_of(hit)] < _READ_OF_ONE_CARD:
            taken[result] += 1
            leading[hit.id] = None
    return list(leading)[:limit]


def _with_first_of_each(
    read: Collection[int], hits: list[Hit], result_of: Callable[[Hit], int | None]
) -> Iterator[Read]:
    """Those rows, and the best of each result that a first page is likely to show."""
    firsts: dict[int | None, int] = {}
    for hit in hits:
        if not hit.is_title:
            firsts.setdefault(result_of(hit), hit.id)
    yield Read([*read, *list(firsts.values())[:_READ_AHEAD]], with_turns=True)


def _then(rows: Query, period: range) -> Query:
    return all_of([rows, between("ts", period.start, fusion.with_grace(period).stop)])
