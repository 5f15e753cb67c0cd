"""Running the query tree on the tantivy index."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from operator import itemgetter

import tantivy
from tantivy import DocAddress, FieldType, Occur, Order

from aggregator.store import query as tree
from aggregator.store.analysis import holds_all, idf
from aggregator.store.labels import LONG_COMMAND
from aggregator.store.local.documents import SCHEMA, stored_row
from aggregator.store.protocol import Hit, Search, TermLookup
from aggregator.store.query import Query, Term, all_of, between
from aggregator.store.rows import ObservationRow, RecordRow
from aggregator.text.commands import ends, whole_command
from aggregator.text.folding import fold_label

_MAX_BUCKETS = 60_000  # tantivy refuses over 65,000
_FEW_TERMS = 48  # a set of terms is an automaton, which takes as long to build as this many to find
_READ_FOR_PUNCTUATION = 1_000
_BUCKET = itemgetter("key", "doc_count")


class IndexSearch:
    """One searcher of the index. Its queries may name only the index's own fields."""

    def __init__(self, searcher: tantivy.Searcher) -> None:
        self._searcher = searcher
        self._addresses: dict[int, DocAddress] = {}
        self._translated: dict[int, tuple[Query, tantivy.Query]] = {}

    def search(self, request: Search) -> list[Hit]:
        query, limit, by, descending, per_session, *_ = request
        if request.verbatim:
            return self._holding(request)
        if per_session:
            each = [all_of([Term("session", one), query]) for one in self.session_counts(query)]
            return [hit for one in each for hit in self.search(Search(one, limit, by, descending))]
        order = Order.Desc if descending else Order.Asc
        size = limit or self.count(query) or 1
        found = self._searcher.search(self._translate(query), size, False, by, order=order).hits
        addresses = [address for _, address in found]
        scores = [0.0 if by else score for score, _ in found]
        ids, sessions, times = (self._values(field, addresses) for field in ("id", "session", "ts"))
        self._addresses.update(zip(ids, addresses, strict=True))
        return list(map(Hit, scores, ids, sessions, times))

    def _holding(self, request: Search) -> list[Hit]:
        """The index has only words, so `foo()` is told from `foo` by reading the best rows."""
        hits = self.search(Search(request.query, _READ_FOR_PUNCTUATION))
        found: list[Hit] = []
        start = 0
        size = wanted = request.limit or _READ_FOR_PUNCTUATION
        while (batch := hits[start : start + size]) and len(found) < wanted:
            rows = self.rows([hit.id for hit in batch]).values()
            holding = {row.id for row in rows if holds_all(row.text, request.verbatim)}
            found += [hit for hit in batch if hit.id in holding]
            start, size = start + size, 2 * size
        return found[:wanted]

    def count(self, query: Query) -> int:
        count: int = self._searcher.search(self._translate(query), 1, order_by_field="id").count  # type: ignore[attr-defined]
        return count

    def session_counts(self, query: Query) -> dict[int, int]:
        size = _MAX_BUCKETS
        terms = {"field": "session", "size": size, "segment_size": size, "order": {"_key": "asc"}}
        found = self._searcher.aggregate(self._translate(query), {"sessions": {"terms": terms}})
        counts = dict(map(_BUCKET, found["sessions"]["buckets"]))
        if len(counts) == size:
            counts |= self.session_counts(all_of([query, between("session", max(counts), None)]))
        return counts

    def histogram(self, query: Query, edges: Sequence[int]) -> list[int]:
        ranges = [{"from": start, "to": end, "key": str(start)} for start, end in pairwise(edges)]
        request = {"times": {"range": {"field": "ts", "ranges": ranges}}}
        found = self._searcher.aggregate(self._translate(query), request)
        counts = dict(map(_BUCKET, found["times"]["buckets"]))
        return [counts.get(str(start), 0) for start in edges[:-1]]

    def term_counts(self, lookup: TermLookup) -> dict[str, int]:
        field, value, is_prefix, among, limit, _ = lookup
        if is_prefix:
            rows = None if among is None else self._translate(among)
            found = self._searcher.terms_with_prefix(field, value, rows, limit)
        elif (count := self._searcher.doc_freq(field, value)) and among is not None:
            found = [(value, self.count(all_of([Term(field, value), among])))]
        else:
            found = [(value, count)]
        return {term: count for term, count in found if count}

    def rows(self, ids: Sequence[int]) -> dict[int, ObservationRow | RecordRow]:
        if unmet := [one for one in ids if one not in self._addresses]:
            self.search(Search(tree.any_term("id", unmet), len(unmet), "id"))
        documents = [self._searcher.doc(self._addresses[i]) for i in ids if i in self._addresses]
        return {row.id: row for row in map(stored_row, documents) if row}

    @cached_property
    def long_commands(self) -> dict[int, str]:
        """The whole command, folded, of each call whose `command` is shortened."""
        facets = self.term_counts(TermLookup("facets", f"{LONG_COMMAND}=", is_prefix=True))
        calls = self.rows([int(facet.partition("=")[2]) for facet in facets])
        return {
            call.id: fold_label(
                whole_command(call.command, call.text)
                or "\0".join([call.text, *ends(call.command)])
            )
            for call in calls.values()
            if isinstance(call, ObservationRow) and call.command
        }

    def _values(self, field: str, addresses: list[DocAddress]) -> list[int]:
        return self._searcher.fast_field_values(field, addresses)  # type: ignore[return-value]

    def _translate(self, query: Query) -> tantivy.Query:
        """One search asks many questions about the same few subtrees, so each is built once."""
        if id(query) not in self._translated:
            self._translated[id(query)] = query, self._build(query)
        return self._translated[id(query)][1]

    def _build(self, query: Query) -> tantivy.Query:
        build = tantivy.Query
        match query:
            case Term(field, value, scored=True):
                own_idf = idf(self._searcher.doc_freq(field, value), self._searcher.num_docs)
                return build.boost_query(
                    build.term_query(SCHEMA, field, value, "freq"), 1 / own_idf
                )
            case Term(field, value):
                return build.term_query(SCHEMA, field, value, "basic")
            case tree.Terms(field, values) if len(values) > _FEW_TERMS:
                return build.term_set_query(SCHEMA, field, list(values))
            case tree.Terms(field, values):
                return self._build(tree.any_of([Term(field, value) for value in values]))
            case tree.Range(field, start, end):
                kind = FieldType.Integer
                return build.range_query(SCHEMA, field, kind, start, end, True, end is None)
            case tree.Phrase(words):
                return build.phrase_query(
                    SCHEMA, "text", [(i, w) for i, w in enumerate(words) if w]
                )
            case tree.Bool((), (), _):
                return build.empty_query()
            case tree.Bool(must, should, must_not):
                kinds = (Occur.Must, must), (Occur.Should, should), (Occur.MustNot, must_not)
                return build.boolean_query([(o, self._translate(q)) for o, qs in kinds for q in qs])
            case tree.AtLeast(count, queries):
                return build.boolean_query(
                    [(Occur.Should, self._translate(q)) for q in queries], count
                )
            case tree.Filter(inner):
                return self._translate(inner)
            case tree.Constant(inner, score):
                return build.const_score_query(self._translate(inner), score)
            case tree.Boost(inner, factor):
                return build.boost_query(self._translate(inner), factor)
            case tree.DisMax(queries):
                return build.disjunction_max_query(list(map(self._translate, queries)))
            case tree.MatchAll():
                return build.all_query()
        raise TypeError(f"The index cannot run {query}")
