"""The indices and their mappings. Each has its version in its name, behind an alias without it.

| Index       | A document for each                                                     |
|-------------|-------------------------------------------------------------------------|
| `rows`      | Observation, record and session title                                   |
| `sessions`  | Session                                                                 |
| `details`   | Token count, and part of a session's originals                          |
| `directory` | Member, share, share's progress, and erasure that is under way          |
| `pages`     | Result set that a page token points into                                |
"""

import zlib
from functools import lru_cache

from aggregator.errors import AggregatorError
from aggregator.store.opensearch.cluster import Cluster, Json

VERSION = 1
ROWS, SESSIONS, DETAILS, DIRECTORY, PAGES = "rows", "sessions", "details", "directory", "pages"
WITH_TEXT = (SESSIONS, ROWS, DETAILS)

GAP = "_"
"""In `text`, in place of a word that is too long to be indexed."""
FIELD_MARKS = {"text": "t", "subwords": "s", "prose": "p"}
_LETTERS, _SECOND_LETTERS, _FACET_LISTS = 32, 4, 16
# Tokens in the average row of real history. Being fixed, they tell nothing of anyone's rows.
_USUAL_LENGTHS = {"text": 200, "subwords": 20, "prose": 25}

_NUMBER = {"type": "long"}
_VALUE = {"type": "long", "index": False}
_KEYWORD = {"type": "keyword", "ignore_above": 8_191}
_FLAG = {"type": "boolean"}
_STORED = {"type": "text", "index": False, "store": True}
_TRIGRAMS = {"type": "text", "analyzer": "trigrams", "norms": False}


@lru_cache(maxsize=65_536)
def word_list(start: str) -> str:
    """The field that lists a row's words with these first two letters.

    OpenSearch cannot list the terms of a text field. An aggregation on one of many short lists can,
    quickly, and only from rows that the caller may read.
    """
    second = ord(start[1]) % _SECOND_LETTERS if start[1:] else 0
    return f"words.{ord(start[0]) % _LETTERS}_{second}"


def word_lists(start: str) -> list[str]:
    """Those that can have a word that starts so."""
    seconds = start[1:2] or "".join(map(chr, range(_SECOND_LETTERS)))
    return [word_list(start[0] + second) for second in seconds]


def facet_list(facet: str) -> str:
    return f"keys.{zlib.crc32(facet.partition('=')[0].encode()) % _FACET_LISTS}"


def _bm25_without_idf(usual_length: int) -> Json:
    norm = f"1.2 * (0.25 + 0.75 * doc.length / {usual_length}.0)"
    source = f"return query.boost * 2.2 * doc.freq / (doc.freq + {norm});"
    return {"type": "scripted", "script": {"source": source}}


def _rows() -> Json:
    listed = _KEYWORD | {"index": False}
    lists = [f"words.{a}_{b}" for a in range(_LETTERS) for b in range(_SECOND_LETTERS)]
    lists += [f"keys.{number}" for number in range(_FACET_LISTS)]
    counted = {"type": "text", "analyzer": "whitespace", "index_options": "freqs"}
    return {
        **dict.fromkeys(("id", "session", "idx", "ts", "created", "call", "turn"), _NUMBER),
        **dict.fromkeys(("table", "type", "model", "source", "changed_path", "twin"), _KEYWORD),
        **dict.fromkeys(("is_error", "is_ask", "abandoned", "echo"), _FLAG),
        **dict.fromkeys(("changes_files", "has_command"), _FLAG),
        **dict.fromkeys(lists, listed),
        "before": _VALUE,
        "text": {"type": "text", "analyzer": "words", "similarity": "text"},
        "subwords": counted | {"similarity": "subwords"},
        "prose": counted | {"similarity": "prose"},
        "facets": _KEYWORD | {"doc_values": False},
        "cmd": _TRIGRAMS,
        "path": _TRIGRAMS,
        "body": _STORED,
    }


def _details() -> Json:
    counts = "input output cache_read cache_write cache_write_1h reasoning context after_idx"
    return {
        **dict.fromkeys(("id", "session", "ts"), _NUMBER),
        **dict.fromkeys(("table", "model", "purpose", "service_tier", "mark"), _KEYWORD),
        **dict.fromkeys(counts.split(), _VALUE),
    }


def _definition(name: str, shards: int) -> Json:
    settings: Json = {
        "number_of_shards": shards if name in (ROWS, DETAILS) else 1,
        "auto_expand_replicas": "0-1",
        "refresh_interval": "1s",  # set, or an idle index would not be refreshed
        "max_regex_length": 100_000,
        # So that erasing can take out the last deleted document, and soon.
        "merge.policy.expunge_deletes_allowed": 0,
        "soft_deletes.retention_lease.period": "2m",
    }
    if name == PAGES:
        fields: Json = {"saved": _NUMBER, "data": {"type": "binary"}}
        return {"settings": settings, "mappings": {"dynamic": "strict", "properties": fields}}
    if name == DIRECTORY:
        fields = dict.fromkeys(("kind", "name", "token", "owner", "readers"), _KEYWORD)
        fields |= {"stamp": _VALUE, "number": _NUMBER}
        return {"settings": settings, "mappings": {"dynamic": False, "properties": fields}}
    if name == ROWS:
        settings["similarity"] = {f: _bm25_without_idf(n) for f, n in _USUAL_LENGTHS.items()}
        settings["analysis"] = {
            "tokenizer": {"trigrams": {"type": "ngram", "min_gram": 3, "max_gram": 3}},
            "filter": {"gaps": {"type": "stop", "stopwords": [GAP]}},
            "analyzer": {
                "words": {"tokenizer": "whitespace", "filter": ["gaps"]},
                "trigrams": {"tokenizer": "trigrams"},
            },
        }
    own = {ROWS: _rows(), DETAILS: _details(), SESSIONS: {"id": _NUMBER}}[name]
    fields = own | {"share": _NUMBER, "version": _VALUE, "added": _NUMBER, "row": _STORED}
    mappings = {"dynamic": "strict", "_source": {"enabled": False}, "properties": fields}
    return {"settings": settings, "mappings": mappings}


def prepare(cluster: Cluster) -> None:
    """Make the indices that are missing. Those of another version are refused."""
    names = (DIRECTORY, *WITH_TEXT, PAGES)
    with cluster.asking() as client:
        present = client.indices.get_alias(index=f"{cluster.alias('')}*")
    for name in names:
        alias = cluster.alias(name)
        index = f"{alias}-{VERSION}"
        if behind := [one for one, about in present.items() if alias in about["aliases"]]:
            if behind != [index]:
                raise AggregatorError(
                    f"The alias {alias} leads to {', '.join(behind)}, and this needs {index}.",
                    "Run the same version of aggregator as the team's other servers.",
                )
            continue
        body: Json = _definition(name, cluster.settings.shards) | {"aliases": {alias: {}}}
        with cluster.asking() as client:
            made = client.indices.create(index=index, body=body, ignore=400)
        if (error := made.get("error")) and error["type"] != "resource_already_exists_exception":
            raise AggregatorError(
                f"The index {index} cannot be made: {error['reason']}.",
                "Check --index-prefix, and that the cluster is OpenSearch 3.",
            )
