"""Translating the query tree into OpenSearch's query DSL."""

import re
from collections.abc import Iterable

from aggregator.errors import UsageError
from aggregator.store import query as tree
from aggregator.store.opensearch.cluster import Json
from aggregator.store.opensearch.indices import GAP
from aggregator.store.query import OBSERVATIONS, RECORDS, Match, Query

_NONE: Json = {"match_none": {}}
_TRIGRAM_FIELDS = {"observation.cmd": "cmd", "observation.path": "path"}


def condition(query: Query) -> Json:
    """For the rows alone, whatever they score."""
    match query:
        case tree.Term(field, value):
            return {"term": {field: value}}
        case tree.Terms(field, values):
            return {"terms": {field: values}}
        case tree.Range(field, start, end):
            bounds = {"gte": start, "lt": end}
            return {"range": {field: {name: at for name, at in bounds.items() if at is not None}}}
        case tree.Phrase(words):
            return {"match_phrase": {"text": " ".join(word or GAP for word in words)}}
        case Match():
            return _match(query)
        case tree.Bool(must, should, must_not):
            wanted = [*map(condition, must)] or [any_of(map(condition, should))]
            return all_of(wanted, map(condition, must_not))
        case tree.AtLeast(count, queries):
            return {"bool": {"should": [*map(condition, queries)], "minimum_should_match": count}}
        case tree.DisMax(queries):
            return any_of(map(condition, queries))
        case tree.Filter(inner) | tree.Constant(inner) | tree.Boost(inner):
            return condition(inner)
    return {"match_all": {}}


def scored(query: Query, factor: float = 1) -> Json:
    match query:
        case tree.Term(field, value, scored=True):
            return {"term": {field: {"value": value, "boost": factor}}}
        case tree.Boost(inner, more):
            return scored(inner, factor * more)
        case tree.Constant(inner, score):
            return {"constant_score": {"filter": condition(inner), "boost": factor * score}}
        case tree.DisMax(queries):
            return {"dis_max": {"queries": [scored(one, factor) for one in queries]}}
        case tree.Bool(must, should, must_not) if must or should:
            clauses = {
                "must": [scored(one, factor) for one in must],
                "should": [scored(one, factor) for one in should],
                "must_not": [*map(condition, must_not)],
            }
            return {"bool": clauses | {"minimum_should_match": 0 if must else 1}}
    return {"constant_score": {"filter": condition(query), "boost": factor}}


def all_of(conditions: Iterable[Json], but_not: Iterable[Json] = ()) -> Json:
    wanted, unwanted = list(conditions), list(but_not)
    if len(wanted) == 1 and not unwanted:
        return wanted[0]
    return {"bool": {"filter": wanted, "must_not": unwanted}}


def any_of(conditions: Iterable[Json]) -> Json:
    if len(each := list(conditions)) <= 1:
        return each[0] if each else _NONE
    return {"bool": {"should": each, "minimum_should_match": 1}}


def in_regex(text: str) -> str:
    """A text as Lucene's regular expressions have it, in which most punctuation is syntax."""
    return re.sub(r"[\W_]", r"\\\g<0>", text)


def _match(match: Match) -> Json:
    owner, _, key = match.field.partition(".")
    if field := _TRIGRAM_FIELDS.get(match.field):
        return any_of(_containing(field, value) for value in match.values)
    if owner not in ("observation", "record"):
        raise UsageError(f"The cluster has no field {match.field[:60]}.", "Upgrade aggregator.")
    if match.how == "equals":
        facets: Json = {"terms": {"facets": [f"{key}={value}" for value in match.values]}}
    elif match.how == "prefix":
        facets = any_of({"prefix": {"facets": f"{key}={value}"}} for value in match.values)
    else:
        patterns = (f"{in_regex(key)}=.*{in_regex(value)}.*" for value in match.values)
        facets = any_of({"regexp": {"facets": pattern}} for pattern in patterns)
    return all_of([facets, condition(RECORDS if owner == "record" else OBSERVATIONS)])


def _containing(field: str, text: str) -> Json:
    if len(text) >= 3:
        return {"match_phrase": {field: text}}
    if text:
        return {"prefix": {field: text}}
    return {"term": {"has_command": True}} if field == "cmd" else {"prefix": {field: ""}}
