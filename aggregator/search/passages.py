"""Scoring the leading rows' passages by BM25: of the passage, of its turn and of its session."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf
from operator import attrgetter

from aggregator.search.compiler import CompiledQuery
from aggregator.search.outline import Outline
from aggregator.search.snippets import Highlighter
from aggregator.store.prose import is_prose
from aggregator.store.protocol import Hit, Read, Search
from aggregator.store.query import all_of, in_sessions
from aggregator.store.rows import CONVERSATION, ObservationRow, RecordRow
from aggregator.text.passages import SHORT_CHARACTERS, Span, spans

_K1, _B = 2, 0.75
_USUAL_CHARACTERS = 500
_USUAL_TURN = 10  # messages
_ASIDE_SHARE = 0.5
"""Of narration, thinking, plans and other prose that is neither asked nor answered."""
_WORDS = 12
_ROWS_OF_A_WORD = 5_000


@dataclass(slots=True)
class Passage:
    """A part of a row's text that is being ranked, with all that is known of it."""

    hit: Hit
    span: Span
    bm25: float
    project: str | None = None
    turn: float | None = None
    """With `session`, the BM25 of what it is part of. A record is part of nothing."""
    session: float | None = None
    cosine: float | None = None
    score: float = 0


class Passages:
    """Cuts rows into passages and scores those, for one query. Each row is read once."""

    def __init__(self, query: CompiledQuery) -> None:
        self._query = query
        self._snapshot = query.snapshot
        self.outline = Outline(query.snapshot)
        self.highlighter = Highlighter(query.texts, query.terms)
        self._rows: dict[int, ObservationRow | RecordRow | None] = {0: None}

    def read(self, ids: Sequence[int]) -> list[ObservationRow | RecordRow]:
        """The rows that exist."""
        if new := list(set(ids).difference(self._rows)):
            self._rows |= dict.fromkeys(new) | self._snapshot.rows(new)
        return [row for one in ids if (row := self._rows[one])]

    def row(self, row_id: int) -> ObservationRow | RecordRow | None:
        if row_id not in self._rows:
            self.read([row_id])
        return self._rows[row_id]

    def text(self, row_id: int) -> str:
        """A session's is its title."""
        if session := self._snapshot.catalog.sessions.get(row_id):
            return session.name or ""
        return row.text if (row := self.row(row_id)) else ""

    def lead(self, hit: Hit) -> str:
        """What a row is read after: a record's subject, or the message before if both are short."""
        row = self.row(hit.id)
        if isinstance(row, RecordRow):
            return " ".join([row.subject, *row.tags])
        before = self.text(self._message_before(hit))
        return before if len(before) < SHORT_CHARACTERS else ""

    def of(self, hits: list[Hit]) -> list[Passage]:
        searches = self._searches_for_wholes({hit.session for hit in hits} - {0})
        self._snapshot.expect([Read([hit.id for hit in hits], with_turns=True), *searches])
        self.outline.load(hit.session for hit in hits)
        self.read([hit.id for hit in hits if not hit.is_title])
        self.read([self._message_before(hit) for hit in hits])
        passages = [passage for hit in hits for passage in self._cut(hit)]
        self._score_wholes([one for one in passages if one.hit.session], searches)
        return passages

    def best_span(self, text: str) -> Span:
        """The first, if none has a word of the query."""
        return max(self._scored_spans(text), key=lambda scored: scored[1])[0]

    def _message_before(self, hit: Hit) -> int:
        row = self._rows.get(hit.id)
        if isinstance(row, ObservationRow) and row.type in CONVERSATION:
            is_short = row.length < SHORT_CHARACTERS
            return self.outline.message_before(row.session, row.id) if is_short else 0
        return 0

    def _cut(self, hit: Hit) -> Iterator[Passage]:
        row, text = self._rows.get(hit.id), self.text(hit.id)
        if isinstance(row, ObservationRow) and not is_prose(row):
            yield Passage(hit, (0, len(text)), hit.score)  # the index's own score, as it is uncut
            return
        share = 1 if not isinstance(row, ObservationRow) or self._is_said(row) else _ASIDE_SHARE
        for span, bm25 in self._scored_spans(text, self.lead(hit) if row else ""):
            yield Passage(hit, span, share * bm25)

    def _is_said(self, row: ObservationRow) -> bool:
        """Whether it is a prompt or an answer. A long message is one, whatever came after it."""
        if row.type != "assistant":
            return row.type == "user"
        is_last = self.outline.turn(row.session, row.id).last_reply == row.id
        return is_last or row.length >= SHORT_CHARACTERS

    def _scored_spans(self, text: str, lead: str = "") -> Iterator[tuple[Span, float]]:
        cuts = spans(text)
        terms = self.highlighter.terms_in(text, cuts)
        if lead:
            terms[0] += self.highlighter.terms_in(lead, [(0, len(lead))])[0]
        for (start, end), found in zip(cuts, terms, strict=True):
            length = (end - start + (0 if start else len(lead))) / _USUAL_CHARACTERS
            bm25 = 0.0
            for term in dict.fromkeys(found):
                bm25 += term.weight * _saturated(found.count(term), length)
            yield (start, end), bm25

    def _searches_for_wholes(self, sessions: set[int]) -> list[Search]:
        """For each word, the rows of prose that have it."""
        among, words = in_sessions(sessions), self._query.scored_words[:_WORDS]
        return [Search(all_of([among, w.in_prose]), _ROWS_OF_A_WORD, "id", True) for w in words]

    def _score_wholes(self, passages: list[Passage], searches: list[Search]) -> None:
        """BM25 with a turn or a session for the document, and rows of prose for its words."""
        words, catalog = self._query.scored_words[:_WORDS], self._snapshot.catalog
        holding = [
            _by_session(hits) for hits in self._snapshot.search(searches if passages else [])
        ]

        def bm25(session: int, start: int, end: float, length: float) -> float:
            found = (rows.get(session, ()) for rows in holding)
            counts = (bisect_left(ids, end) - bisect_left(ids, start) for ids in found)
            pairs = zip(words, counts, strict=True)
            return sum(word.weight * _saturated(count, length) for word, count in pairs if count)

        for hit, its_passages in groupby(passages, attrgetter("hit")):
            turn, session = self.outline.turn(hit.session, hit.id), catalog.sessions[hit.session]
            of_turn = bm25(hit.session, turn.start, turn.end or inf, turn.messages / _USUAL_TURN)
            of_session = bm25(hit.session, 0, inf, session.messages / catalog.usual_length)
            for one in its_passages:
                one.turn = None if hit.is_title else of_turn
                one.session, one.project = of_session, session.project


def _by_session(newest_first: list[Hit]) -> dict[int, list[int]]:
    """The rows' ids, rising."""
    ids = defaultdict(list)
    for hit in reversed(newest_first):
        ids[hit.session].append(hit.id)
    return ids


def _saturated(count: int, length: float) -> float:
    """BM25's weight for a term's count, in a document of this many times the usual length."""
    return count * (_K1 + 1) / (count + _K1 * (1 - _B + _B * length))
