"""Each ask as requests to the cluster.

A search here is a generator: it yields a request, is sent the response, and returns the answer.
Most need one request. The reader runs a batch of them in step, so that they share round trips.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from itertools import pairwise
from typing import Any

from aggregator.errors import UsageError
from aggregator.store.analysis import holds_all
from aggregator.store.opensearch import dsl
from aggregator.store.opensearch.cluster import Json
from aggregator.store.opensearch.documents import stored
from aggregator.store.opensearch.indices import (
    DETAILS,
    FIELD_MARKS,
    ROWS,
    SESSIONS,
    facet_list,
    word_list,
    word_lists,
)
from aggregator.store.query import Query
from aggregator.store.remote import messages
from aggregator.store.remote.messages import Answer, Ask, Found
from aggregator.store.rows import ObservationRow, RecordRow, SessionRow, UsageRow
from aggregator.store.tables import Grouping, Histogram, Ranges

MAX_LISTED = 500_000
"""Rows or groups in one answer."""
MAX_FORMS = 15_000
"""Words that start with the same two letters, in one lookup."""

Running = Generator[tuple[str, Json], Json, Answer]

_PAGE = 5_000
_MAX_BUCKETS = 60_000
_CHANGED_SESSIONS = 500
_READ_FOR_PUNCTUATION = 200
_HIT_FIELDS = ["id", "session", "ts", "turn", "before", "twin"]
_FIELDS_BY_MARK = {mark: field for field, mark in FIELD_MARKS.items()}
_LISTING = {
    "init_script": "state.rows = new ArrayList()",
    "map_script": """List row = new ArrayList();
        for (field in params.fields) { def v = doc[field]; row.add(v.size() == 0 ? null : v.value) }
        state.rows.add(row)""",
    "combine_script": "return state.rows",
    "reduce_script": "return states",
}
_ROUNDED_DOWN = """long value = doc[params.field].value; long found = params.edges[0];
    for (edge in params.edges) { if (value >= edge) { found = edge } } return found"""


class Searches:
    """Builds every request, and so is where the access filter is applied."""

    def __init__(self, shares: Sequence[int], time: int) -> None:
        self._shares = {"terms": {"share": shares}}
        self._later = {"range": {"added": {"gt": time}}}

    def run(self, ask: Ask) -> Running:
        match ask:
            case messages.Find():
                return self._find(ask)
            case messages.Columns():
                return self._columns(ask)
            case messages.Groups():
                return self._groups(ask)
            case messages.Times():
                return self._times(ask)
            case messages.Words():
                return self._words(ask)
            case messages.Facets():
                return self._facets(ask)
            case messages.Rows():
                return self._rows(ask)
        return self._sessions(ask)

    def _among(self, query: Query, table: str | None = None, *more: Json) -> Json:
        of_table = [{"term": {"table": table}}] if table else []
        return dsl.all_of([self._shares, dsl.condition(query), *of_table, *more], [self._later])

    def _find(self, ask: messages.Find) -> Running:
        size = min(10 * ask.limit, _READ_FOR_PUNCTUATION) if ask.verbatim else ask.limit
        body = _hits(size, ["row", "body"] if ask.with_rows or ask.verbatim else None)
        if ask.by:
            order = "desc" if ask.descending else "asc"
            fields = dict.fromkeys([ask.by, "id"])
            body |= {"query": self._among(ask.query), "sort": [{one: order} for one in fields]}
        else:
            clauses = {
                "must": dsl.scored(ask.query),
                "filter": self._shares,
                "must_not": self._later,
            }
            body |= {"query": {"bool": clauses}, "sort": ["_score", "id"]}
        if ask.first_of_each:
            body["collapse"] = {"field": ask.first_of_each}
        hits = (yield ROWS, body)["hits"]["hits"]
        if ask.verbatim:
            hits = [hit for hit in hits if (row := _row(hit)) and holds_all(row.text, ask.verbatim)]
        answer = Answer()
        _add(answer, hits[: ask.limit], with_rows=ask.with_rows)
        return answer

    def _rows(self, ask: messages.Rows) -> Running:
        is_usage, answer = ask.table == "usage", Answer()
        body = _hits(_PAGE, ["row", "body"] if ask.whole else ["row"])
        body |= {"query": self._among(ask.query, ask.table), "sort": ["id", "session"]}
        for _ in range(MAX_LISTED // _PAGE):
            hits = (yield _index(ask.table), body)["hits"]["hits"]
            if is_usage:
                answer.usage += [stored(hit, UsageRow) for hit in hits]
            else:
                _add(answer, hits, with_rows=True)
            if len(hits) < _PAGE:
                return answer
            body = body | {"search_after": hits[-1]["sort"]}
        raise _too_many()

    def _columns(self, ask: messages.Columns) -> Running:
        listing = {"scripted_metric": _LISTING | {"params": {"fields": ask.fields}}}
        body = _aggregation(self._among(ask.query, ask.table), rows=listing)
        response = yield _index(ask.table), body | {"terminate_after": MAX_LISTED + 1}
        shards = _aggregated(response, "rows").get("value") or ()
        if len(rows := [row for shard in shards for row in shard or ()]) > MAX_LISTED:
            raise _too_many()
        return Answer(values=rows)

    def _groups(self, ask: messages.Groups) -> Running:
        kinds = ("sum", ask.sums), ("min", ask.minima), ("max", ask.maxima)
        measures = [{kind: {"field": field}} for kind, fields in kinds for field in fields]
        named = {f"m{at}": measure for at, measure in enumerate(measures)}
        query = self._among(ask.query, ask.table)
        if ask.by == ("session",) and not measures:  # the commonest, and much faster so
            sessions = {"terms": {"field": "session", "size": _MAX_BUCKETS}}
            response = yield _index(ask.table), _aggregation(query, sessions=sessions)
            if not (found := _aggregated(response, "sessions")).get("sum_other_doc_count"):
                return Answer(values=_counts(found))
        if ask.by:
            return (yield from _composite(_index(ask.table), query, ask.by, named))
        response = yield (
            _index(ask.table),
            _aggregation(query, **named) | {"track_total_hits": True},
        )
        count = response["hits"]["total"]["value"]
        return Answer(values=[[count, *_measured(response, named)]] if count else [])

    def _times(self, ask: messages.Times) -> Running:
        ranges = [{"from": start, "to": end} for start, end in pairwise(ask.edges)]
        times = {"range": {"field": "ts", "ranges": ranges}}
        response = yield ROWS, _aggregation(self._among(ask.query), times=times)
        counts = [one["doc_count"] for one in _aggregated(response, "times").get("buckets", ())]
        return Answer(values=[counts] if counts else [])

    def _words(self, ask: messages.Words) -> Running:
        patterns: dict[str, list[str]] = defaultdict(list)
        for word in filter(None, ask.words):
            patterns[word_list(word[:2])].append(f"{dsl.in_regex(word)} .")
        for start in filter(None, ask.starts):
            for field in word_lists(start):
                patterns[field].append(f"{dsl.in_regex(start)}.*")
        holding: list[Json] = [{"terms": {field: ask.words}} for field in FIELD_MARKS if ask.words]
        holding += [{"prefix": {field: start}} for field in FIELD_MARKS for start in ask.starts]
        lists = {
            f"w{at}": _terms(field, "|".join(each), MAX_FORMS)
            for at, (field, each) in enumerate(patterns.items())
        }
        query = self._among(ask.query, None, dsl.any_of(holding))
        response, answer = (yield ROWS, _aggregation(query, **lists)), Answer()
        for name in lists:
            if (found := _aggregated(response, name)).get("sum_other_doc_count"):
                raise UsageError(
                    f"Over {MAX_FORMS:,} of the team's words start so, which is the limit.",
                    "Give more letters before the *.",
                )
            for bucket in found.get("buckets", ()):
                word, _, mark = bucket["key"].rpartition(" ")
                answer.values.append([_FIELDS_BY_MARK[mark], word, bucket["doc_count"]])
        return answer

    def _facets(self, ask: messages.Facets) -> Running:
        field, pattern = facet_list(ask.start), f"{dsl.in_regex(ask.start)}.*"
        pattern += f"{dsl.in_regex(ask.containing)}.*" if ask.containing else ""
        query = self._among(ask.query, None, {"regexp": {"facets": pattern}})
        response = yield ROWS, _aggregation(query, facets=_terms(field, pattern, _MAX_BUCKETS))
        if (found := _aggregated(response, "facets")).get("sum_other_doc_count"):
            every = yield from _composite(ROWS, query, [field], {})
            return Answer(values=[one for one in every.values if str(one[0]).startswith(ask.start)])
        return Answer(values=_counts(found))

    def _sessions(self, ask: messages.Sessions) -> Running:
        body: Json = {"stored_fields": ["row"], "track_total_hits": False}
        if ask.of_shares:
            query = dsl.all_of([self._shares, {"terms": {"share": ask.of_shares}}])
            body |= {"query": query, "size": _PAGE, "sort": ["id"]}
            rows: list[SessionRow] = []
            while True:
                hits = (yield SESSIONS, body)["hits"]["hits"]
                rows += [stored(hit, SessionRow) for hit in hits]
                if len(hits) < _PAGE:
                    return Answer(sessions=rows)
                body = body | {"search_after": hits[-1]["sort"]}
        versions = {"versions": {"sum": {"field": "version"}}}
        shares = {"terms": {"field": "share", "size": _MAX_BUCKETS}, "aggs": versions}
        body |= _aggregation(self._shares, shares=shares)
        if ask.since:
            body |= {
                "size": _CHANGED_SESSIONS,
                "post_filter": {"range": {"added": {"gte": ask.since}}},
            }
        response = yield SESSIONS, body
        return Answer(
            sessions=[stored(hit, SessionRow) for hit in response["hits"]["hits"]],
            values=[
                [one["key"], one["doc_count"], int(one["versions"]["value"])]
                for one in _aggregated(response, "shares").get("buckets", ())
            ],
        )


def _index(table: str | None) -> str:
    return DETAILS if table == "usage" else ROWS


def _hits(size: int, stored_fields: list[str] | None) -> Json:
    fields = {"docvalue_fields": _HIT_FIELDS, "stored_fields": stored_fields or "_none_"}
    return {"size": size, "track_total_hits": False, **fields}


def _row(hit: Json) -> ObservationRow | RecordRow | None:
    """None for a title."""
    if "row" not in hit["fields"]:
        return None
    return stored(hit, ObservationRow) if hit["fields"]["session"][0] else stored(hit, RecordRow)


def _add(answer: Answer, hits: list[Json], with_rows: bool) -> None:
    for hit in hits:
        values = {name: each[0] for name in _HIT_FIELDS if (each := hit["fields"].get(name))}
        answer.hits.append(Found(hit.get("_score") or 0, **values))
        if with_rows and isinstance(row := _row(hit), ObservationRow):
            answer.observations.append(row)
        elif with_rows and isinstance(row, RecordRow):
            answer.records.append(row)


def _aggregation(query: Json, **aggregations: Json) -> Json:
    return {"size": 0, "track_total_hits": False, "query": query, "aggs": aggregations}


def _aggregated(response: Json, name: str) -> Json:
    return dict(response.get("aggregations", {}).get(name, {}))


def _counts(terms: Json) -> list[list[Any]]:
    return [[one["key"], one["doc_count"]] for one in terms.get("buckets", ())]


def _terms(field: str, pattern: str, size: int) -> Json:
    return {"terms": {"field": field, "include": pattern, "size": size, "shard_size": size}}


def _composite(index: str, query: Json, by: Sequence[Grouping], measures: Json) -> Running:
    sources = [{f"k{at}": _source(one)} for at, one in enumerate(by)]
    composite: Json = {"size": _PAGE, "sources": sources}
    groups: list[list[Any]] = []
    for _ in range(MAX_LISTED // _PAGE):
        response = yield index, _aggregation(query, all={"composite": composite, "aggs": measures})
        found = _aggregated(response, "all")
        for bucket in (buckets := found.get("buckets", ())):
            keys = (bucket["key"][f"k{at}"] for at in range(len(by)))
            counts = [bucket["doc_count"], *_whole(bucket[name]["value"] for name in measures)]
            groups.append([*_whole(keys), *counts])
        if len(buckets) < _PAGE:
            return Answer(values=groups)
        composite = composite | {"after": found["after_key"]}
    raise _too_many()


def _source(grouping: Grouping) -> Json:
    match grouping:
        case Histogram(field, interval):
            return {"histogram": {"field": field, "interval": interval}}
        case Ranges(field, edges):
            script = {"source": _ROUNDED_DOWN, "params": {"field": field, "edges": edges}}
            return {"terms": {"script": script, "value_type": "long"}}
    may_lack = grouping in ("model", "service_tier", "is_error", "call")
    return {"terms": {"field": grouping, "missing_bucket": may_lack}}


def _measured(response: Json, names: Iterable[str]) -> list[Any]:
    return _whole(_aggregated(response, name).get("value") for name in names)


def _whole(values: Iterable[Any]) -> list[Any]:
    """Aggregations give floats, which hold our sums and times exactly."""
    return [int(one) if isinstance(one, float) else one for one in values]


def _too_many() -> UsageError:
    return UsageError(
        f"That needs over {MAX_LISTED:,} of the team's rows at once, which is the limit.",
        "Narrow it by a project, an owner or a period.",
    )
