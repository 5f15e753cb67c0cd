"""Aggregations: matches counted by session, for each card's count."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from aggregator.search.compiler import CompiledQuery
from aggregator.search.results import Entry
from aggregator.store.protocol import Request, Search, SessionCount
from aggregator.store.query import RECORDS, TITLES, Query, all_of


def exact_cards(query: CompiledQuery) -> tuple[dict[int, Entry], dict[int, int]]:
    """An entry for each matching card and record, the most matches first, and records' times."""
    snapshot, cards = query.snapshot, query.cards
    snapshot.expect(requests_for_cards(query))
    by_session, *titled = snapshot.session_counts(_counted(query))
    counts: Counter[int] = Counter()
    for session in {*by_session, *chain(*titled)}:
        if session in snapshot.catalog.sessions:
            counts[cards.get(session, session)] += by_session.get(session, 0)
    records = snapshot.search([_records(query)])[0] if by_session.get(0) else []
    most_first = sorted(counts, key=lambda card: (-counts[card], card))
    entries = {card: Entry(card, counts[card]) for card in most_first}
    entries.update((hit.id, Entry(hit.id)) for hit in records)
    return entries, {hit.id: hit.ts for hit in records}


def requests_for_cards(query: CompiledQuery) -> Iterator[Request]:
    """What `exact_cards` will ask."""
    yield from map(SessionCount, _counted(query))
    yield _records(query)


def _counted(query: CompiledQuery) -> list[Query]:
    titles = [all_of([query.exact, TITLES])] if query.plan.wanted_text else []
    return [all_of([query.exact], but_not=[TITLES]), *titles]


def _records(query: CompiledQuery) -> Search:
    return Search(all_of([query.exact, RECORDS]), None, "ts", True)
