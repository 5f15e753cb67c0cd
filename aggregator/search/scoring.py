"""Scoring rows by their words: BM25 (see `terms`), after exact-match boosts.

A boost is for holding the text just as it is written. More boosts beat any score.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, compress
from operator import attrgetter

from msgspec.structs import replace

from aggregator.query.plan import Text
from aggregator.query.words import is_identifier, is_prose, is_question, tells_of_failure
from aggregator.search.compiler import CompiledQuery
from aggregator.search.terms import phrase
from aggregator.store.protocol import Count, Hit, Request, Search
from aggregator.store.query import (
    EVERYTHING,
    RECORDS,
    SPOKEN,
    TITLES,
    AtLeast,
    Constant,
    Query,
    Term,
    all_of,
    any_of,
    any_term,
    labelled,
    scored_by,
)
from aggregator.text.english import STOP_WORDS, stems
from aggregator.text.folding import MAX_WORD_BYTES, fold, words
from aggregator.text.identifiers import is_symbol_name

_ADJACENT_SHARE = 0.3
_LONGEST_LITERAL = 64
_RUN = 4
_RAREST_RUNS = 24
_TOLD_BY_ORDER = 8  # so many words in a row need no punctuation to be told from other text
_ENOUGH_WITH_PUNCTUATION = 30
_SCORED_ROWS, _RARE_WORDS = 20_000, 2
_RANK = attrgetter("boosts", "score")
_WRITTEN = any_of([SPOKEN, RECORDS, TITLES])
_DECIDING = any_term("prose", stems("decide decision choose chose agree settle".split()))


class Scorer:
    """Finds the best of any rows for one query's words."""

    def __init__(self, query: CompiledQuery) -> None:
        self._query = query
        self._snapshot = query.snapshot
        self._terms = query.terms
        self._literal = query.plan.literal
        self._is_question = is_question(self._literal)
        self._sequence = tuple(w for w in words(self._literal) if len(w) < MAX_WORD_BYTES // 4)
        self._snapshot.expect(self._probes())
        self.words = query.scored_words
        self._boosts = self._name_boosts()
        self._scorers = [scorer for word in self.words for scorer in self._terms.scorers(word)]
        self._scorers += self._joined_word_scorers()
        self._reward_sequence()
        self._reward_runs()
        self._possible_tiers: list[Query] = [
            AtLeast(n, tuple(self._boosts)) for n in range(1, len(self._boosts) + 1)
        ]
        self._punctuated = [text for text in query.texts if self._needs_punctuation(text)]

    @cached_property
    def distinctive(self) -> Query:
        """The rows with one of the rarest words. Those with only common ones cannot lead."""
        rarest_first = sorted((word for word in self.words if word.rows), key=attrgetter("rows"))
        totals = accumulate(word.rows for word in rarest_first)
        rare = [
            word for word, rows in zip(rarest_first, totals, strict=True) if rows < _SCORED_ROWS
        ]
        if (
            len(rare) == len(rarest_first)
            or len(rare) < _RARE_WORDS
            or self._query.plan.asks_only_when
        ):
            return EVERYTHING
        return any_of([word.match for word in rare])

    def best(self, rows: Query, limit: int, beyond: frozenset[int] | None = None) -> list[Hit]:
        return self.best_of_each([Search(rows, limit, beyond=beyond)])[0]

    def best_of_each(self, searches: Sequence[Search]) -> list[list[Hit]]:
        """Each is made among the rows with most boosts, then with fewer until it has enough."""
        self._snapshot.expect(request for one in searches for request in self.requests(one))
        found: list[tuple[Search, dict[int, Hit]]] = [(one, {}) for one in searches]
        for boosts in reversed(range(len(self._tiers) + 1)):
            lacking = [(one, hits) for one, hits in found if len(hits) < (one.limit or 0)]
            answers = self._snapshot.search([self._scored(one, boosts) for one, _ in lacking])
            for (_, hits), more in zip(lacking, answers, strict=True):
                hits |= {hit.id: replace(hit, boosts=boosts) for hit in more if hit.id not in hits}
        for one, hits in found:
            if self._punctuated and hits:
                most = max(hit.boosts for hit in hits.values())
                for hit in self._snapshot.search([self._with_punctuation(one, most)])[0]:
                    hits[hit.id] = replace(hit, boosts=most + 1)
        return [sorted(hits.values(), key=_RANK, reverse=True)[: one.limit] for one, hits in found]

    def requests(self, search: Search) -> Iterator[Request]:
        """All that `best_of_each` may ask for one search."""
        yield from map(Count, self._possible_tiers)
        for boosts in range(len(self._possible_tiers) + 1):
            yield self._scored(search, boosts)
            if self._punctuated:
                yield self._with_punctuation(search, boosts)

    @cached_property
    def _tiers(self) -> list[Query]:
        """The rows with at least one boost, with at least two, and so on while there are any."""
        return list(compress(self._possible_tiers, self._snapshot.counts(self._possible_tiers)))

    def _scored(self, search: Search, boosts: int, *more: Query) -> Search:
        rows = all_of([search.query, *self._possible_tiers[:boosts][-1:], *more])
        return search._replace(query=scored_by(rows, self._scorers))

    def _needs_punctuation(self, text: Text) -> bool:
        if fold(text.written).replace(" ", "").isalnum() or is_symbol_name(text.written):
            return False
        is_paste = len(self._sequence) >= _TOLD_BY_ORDER
        return text.match != "forms" or not (self._is_question or is_paste)

    def _with_punctuation(self, search: Search, boosts: int) -> Search:
        """For the best rows that have `foo()` itself, and not only `foo`."""
        return self._scored(search, boosts, *map(self._terms.match, self._punctuated))._replace(
            limit=min(search.limit or 0, _ENOUGH_WITH_PUNCTUATION),
            verbatim=tuple(fold(text.written).lower() for text in self._punctuated),
        )

    def _name_boosts(self) -> list[Query]:
        """A name from code means one thing, so a row that has it beats any that is only similar."""
        texts = self._query.texts
        names: list[Query] = [
            Term("subwords", t.written.lower()) for t in texts if is_symbol_name(t.written)
        ]
        identifiers = [text for text in self._query.words if is_identifier(text.written)]
        as_written = self._as_written(identifiers)
        if self._query.plan.near == "never" or not identifiers:
            return names + as_written
        for text, rows, occurs in zip(
            identifiers, as_written, self._occur(as_written), strict=True
        ):
            # Its plural, or a longer name that holds it, is the next best.
            names.append(rows if occurs else self._terms.match(text))
        return names

    def _joined_word_scorers(self) -> list[Query]:
        scorers: list[Query] = []
        for text in self._query.words:
            if len(text.words) > 1 and self._query.plan.near != "never":
                parts = self._terms.partial_matches(text)
                weight = sum(word.weight for word in self._terms.words(text)) / len(parts)
                scorers += [Constant(part, weight) for part in parts]
        return scorers

    def _reward_sequence(self) -> None:
        """Credit for words in the order written: a little for two, a boost for more."""
        if not self._has_sequence:
            return
        verbatim = phrase(self._sequence)
        said = all_of([word.in_prose for word in self.words])
        if self._is_question:
            self._boosts.append(all_of([verbatim, _WRITTEN]))
        elif not is_prose(self._literal):
            self._boosts.append(verbatim)
        elif self._is_sentence:
            self._boosts.append(any_of([verbatim, *self._outranking_logs(verbatim, said)]))
        else:
            adjacent = _ADJACENT_SHARE * sum(word.weight for word in self.words)
            self._scorers.append(Constant(all_of([said, verbatim]), adjacent))

    def _reward_runs(self) -> None:
        """An error comes back with other paths and numbers, but runs of its words stay the same."""
        if self._query.plan.near == "never" or is_prose(self._literal):
            return
        weight_of = {word.written: word.weight for word in self.words}
        weights = {
            run: sum(weight_of.get(word, 0) for word in run) / _RUN
            for at in range(len(self._sequence) - _RUN + 1)
            if len(set(run := self._sequence[at : at + _RUN]) - STOP_WORDS) > 1
            and (not self._is_question or tells_of_failure(" ".join(run)))
        }
        telling = {word for run in weights for word in run} - STOP_WORDS
        absent = telling - self._snapshot.doc_freqs("text", sorted(telling)).keys()
        possible = filter(absent.isdisjoint, weights)
        runs = sorted(possible, key=weights.__getitem__, reverse=True)[:_RAREST_RUNS]
        printed = [labelled("is", "error")] if self._is_question else []
        self._scorers += [Constant(phrase(run), weights[run]) for run in runs]
        if runs:
            self._boosts.append(all_of([any_of([phrase(run) for run in runs]), *printed]))

    def _outranking_logs(self, verbatim: Query, said: Query) -> list[Query]:
        """Where only logs have a sentence, conversation with its words shares their boost.

        If a failed call printed it, it is an error's text, and gives way only to a decision.
        """
        occurs, is_written, is_error = self._occur(_by_kind(verbatim))
        if is_written or not occurs:
            return []
        return [all_of([said, _DECIDING]) if is_error else said]

    def _occur(self, queries: list[Query]) -> list[int]:
        return self._snapshot.counts([all_of([one, self._query.allowed]) for one in queries])

    def _probes(self) -> Iterator[Count]:
        """What `_occur` may be asked, so that it goes along with the check of spelling."""
        plan, queries = self._query.plan, []
        if plan.near != "never":
            queries += self._as_written([t for t in plan.words if is_identifier(t.written)])
        if self._has_sequence and not self._is_question and self._is_sentence:
            queries += _by_kind(phrase(self._sequence))
        yield from (Count(all_of([one, self._query.allowed])) for one in queries)

    def _as_written(self, texts: list[Text]) -> list[Query]:
        exact = [replace(text, match="exact") for text in texts]
        self._terms.expand(exact)
        return list(map(self._terms.match, exact))

    @property
    def _has_sequence(self) -> bool:
        return len(self._literal.split()) > 1 and 1 < len(self._sequence) <= _LONGEST_LITERAL

    @property
    def _is_sentence(self) -> bool:
        is_long = len(self._query.plan.words) > 2 or len(self._sequence) > 3
        return is_long and is_prose(self._literal)


def _by_kind(rows: Query) -> list[Query]:
    """Those rows; then those of them that someone wrote; then those that a failed call printed."""
    return [rows, *(all_of([rows, kind]) for kind in (_WRITTEN, labelled("is", "error")))]
