"""One snapshot's round trips: what waits for the next one, and all that they have brought."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from aggregator.store.protocol import Step
from aggregator.store.query import EVERYTHING, NOTHING, Query
from aggregator.store.remote.messages import (
    MAX_ASKS,
    Answer,
    Ask,
    Batch,
    Found,
    Incomplete,
    Reader,
    Scope,
    Words,
)
from aggregator.store.rows import ObservationRow, RecordRow

INCOMPLETE = Incomplete(
    "A shard of the team's cluster failed, so some shared history may be missing.",
    "Try again later.",
)
_STARTS_IN_AN_ASK = 100


class Exchange:
    """An ask goes out once, with all others that are waiting when an answer is first needed."""

    def __init__(self, reader: Reader, scope: Scope, accepts_incomplete: bool) -> None:
        self._reader = reader
        self._scope = scope
        self._accepts_incomplete = accepts_incomplete
        self._waiting: dict[Ask, None] = {}
        self._answers: dict[Ask, Answer] = {}
        self._vocabularies: dict[Query, _Vocabulary] = defaultdict(_Vocabulary)
        self.time: int | None = None
        self.steps: list[Step] = []
        self.found: dict[int, Found] = {}
        self.rows: dict[int, ObservationRow | RecordRow] = {}
        """Those that came with their whole text."""

    def expect(self, asks: Iterable[Ask]) -> None:
        for ask in asks:
            if ask not in self._answers and getattr(ask, "query", None) != NOTHING:
                self._waiting[ask] = None

    def answers(self, asks: Sequence[Ask]) -> list[Answer]:
        self.expect(asks)
        if any(ask in self._waiting for ask in asks):
            self._send()
        return [self._answers.get(ask) or Answer() for ask in asks]

    def expect_word(self, word: str, is_start: bool, among: Query = EVERYTHING) -> bool:
        """Whether it has yet to be looked up."""
        return among != NOTHING and self._vocabularies[among].want(word, is_start)

    def terms(self, field: str, word: str, is_start: bool, among: Query) -> dict[str, int]:
        if self.expect_word(word, is_start, among):
            self._send()
        known = self._vocabularies[among].terms[field]
        if is_start:
            return {term: rows for term, rows in known.items() if term.startswith(word)}
        return {word: known[word]} if word in known else {}

    def _send(self) -> None:
        for among, vocabulary in self._vocabularies.items():
            self.expect(vocabulary.asks(among))
        waiting, self._waiting = iter(self._waiting), {}
        while asks := list(islice(waiting, MAX_ASKS)):
            start = time.perf_counter()
            reply = self._reader.read(Batch(self._scope, self.time, asks))
            if reply.is_incomplete and not self._accepts_incomplete:
                raise INCOMPLETE
            self.time = reply.time
            for ask, answer in zip(asks, reply.answers, strict=True):
                self._keep(ask, answer)
            action = ", ".join(dict.fromkeys(type(ask).__name__.lower() for ask in asks))
            ms = round(1000 * (time.perf_counter() - start), 2)
            self.steps.append(Step(on="team", action=action, sql=None, rows=len(asks), ms=ms))

    def _keep(self, ask: Ask, answer: Answer) -> None:
        self._answers[ask] = answer
        self.found |= {hit.id: hit for hit in answer.hits}
        rows: list[ObservationRow | RecordRow] = [*answer.observations, *answer.records]
        self.rows |= {row.id: row for row in rows if row.text or not row.length}
        if isinstance(ask, Words):
            terms = self._vocabularies[ask.query].terms
            for field, term, count in answer.values:
                terms[str(field)][str(term)] = int(count or 0)


class _Vocabulary:
    """What is known of the terms of some rows. A lookup finds a word in every field at once."""

    def __init__(self) -> None:
        self.terms: dict[str, dict[str, int]] = defaultdict(dict)
        self._asked: set[tuple[str, bool]] = set()
        self._wanted: set[tuple[str, bool]] = set()

    def want(self, word: str, is_start: bool) -> bool:
        if (word, is_start) in self._asked or _has_start(self._asked, word):
            return False
        self._wanted.add((word, is_start))
        return True

    def asks(self, among: Query) -> Iterator[Words]:
        """One for each first letter, so that a common word does not slow the others' lookups."""
        wanted, self._wanted = self._wanted, set()
        self._asked |= wanted
        by_letter: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        for word, is_start in sorted(wanted):
            if not _has_start(wanted, word[:-1] if is_start else word):
                by_letter[word[:1]].append((word, is_start))
        for each in by_letter.values():
            words = tuple(word for word, is_start in each if not is_start)
            starts = tuple(word for word, is_start in each if is_start)
            yield Words(among, words, starts[:_STARTS_IN_AN_ASK])
            for at in range(_STARTS_IN_AN_ASK, len(starts), _STARTS_IN_AN_ASK):
                yield Words(among, starts=starts[at : at + _STARTS_IN_AN_ASK])


def _has_start(lookups: set[tuple[str, bool]], word: str) -> bool:
    return any((word[:end], True) in lookups for end in range(1, len(word) + 1))
