"""Vector search: the rows that are closest in meaning, among those that a query allows."""

from collections.abc import Iterator
from typing import NamedTuple

from aggregator.embeddings import Embeddings, Vector
from aggregator.embeddings.report import shortfall
from aggregator.search.compiler import CompiledQuery
from aggregator.store.protocol import Hit
from aggregator.store.query import RECORDS, SPOKEN, Query, all_of, any_of, any_term, in_sessions
from aggregator.text.folding import is_unspaced

_ROWS = 100
_ENOUGH = 15
_ROUNDS = 3
_QUESTION_CHARACTERS = 1_000
_EMBEDDED = any_of([SPOKEN, RECORDS])


class Close(NamedTuple):
    """A row that is close in meaning."""

    hit: Hit
    middle: int
    """Where in its text the closest passage lies."""
    cosine: float
    is_related: bool
    """Whether it is close enough to be a result with none of the words."""


class Neighbours:
    """The nearest neighbours of one query's text, or of the row that `like:` names."""

    def __init__(self, query: CompiledQuery, timeout: float) -> None:
        """`timeout` is the seconds for which embedding may be waited for, if it can finish."""
        self._query = query
        self._snapshot = query.snapshot
        models = query.snapshot.embeddings
        self._embeddings = models if isinstance(models, Embeddings) else None
        self._timeout = timeout
        self.warnings: list[str] = []

    @property
    def question(self) -> str:
        plan = self._query.plan
        others = [text.written for text in plan.wanted_text if text not in plan.words]
        question = " ".join([plan.literal, *others])[:_QUESTION_CHARACTERS]
        for typed, meant in self._query.corrections.items():
            question = question.replace(typed.written, meant.written)
        return question

    @property
    def may_use_models(self) -> bool:
        plan = self._query.plan
        return plan.mode == "semantic" or (
            plan.mode == "both" and not _is_mostly_unspaced(plan.literal)
        )

    def vector(self) -> Vector | None:
        """What to search near. None if the search is by keyword, for want of a choice or not."""
        like, embeddings = self._query.like, self._embeddings
        if not self.may_use_models:
            return None
        if self._snapshot.is_remote and self._query.plan.mode == "semantic":
            self.warnings.append("A team's history is searched by words, and not by meaning.")
        if not embeddings:
            return None
        embeddings.catch_up(self._timeout)  # only then has the model loaded, or failed to
        reason, (embedded, rows) = embeddings.unavailable(), embeddings.coverage()
        self.warnings += shortfall(reason, embedded, rows)
        if reason or not embedded:
            return None
        if like:
            return embeddings.vector_of([hit.id for hit in like.rows])
        return embeddings.query_vector(self.question)

    def nearest(self, vector: Vector, rows: Query, by_session: bool) -> Iterator[Close]:
        """The closest of `rows`; `by_session`, from enough different sessions.

        Listing the rows that a query allows is slow when they are many, so it is done only if the
        closest of all rows hold too few of them.
        """
        like, embeddings, snapshot = self._query.like, self._embeddings, self._snapshot.local
        if not (embeddings and snapshot):
            return
        own = {hit.id for hit in like.rows} if like else set()
        found: set[int] = set()
        sessions: set[int] = set()
        among = None
        # E5 models put even unrelated texts at 0.7 or more. Most others start from 0.
        least = 0.79 if "e5-" in embeddings.models["embedding"].name else 0.2
        for _ in range(_ROUNDS):
            nearest = embeddings.nearest(vector, _ROWS, among)
            allowed = all_of([any_term("id", [one.id for one in nearest]), rows])
            hits = {hit.id: hit for hit in snapshot.first(allowed, _ROWS, "id")}
            for row, start, end, cosine, before in nearest:
                if (hit := hits.get(row)) and before not in own:
                    found.add((by_session and hit.session) or row)
                    yield Close(hit, (start + end) // 2, cosine, bool(like) or cosine >= least)
            if len(nearest) < _ROWS or len(found) >= _ENOUGH:
                return
            sessions.update(hit.session for hit in hits.values() if by_session and hit.session)
            rest = all_of([rows, _EMBEDDED], but_not=[in_sessions(sessions)])
            if not (among := snapshot.ids(rest)):
                return


def _is_mostly_unspaced(text: str) -> bool:
    """To an English model, all Chinese, Japanese and Korean sentences mean the same."""
    return 2 * sum(map(is_unspaced, text)) > len(text)
