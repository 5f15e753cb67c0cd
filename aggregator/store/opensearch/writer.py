"""Taking in pushes: none is applied twice, out of turn, or over a later one.

A push first claims the share's next version, which only one request can. Its documents are stored
under that version, so the cluster itself refuses a late copy of an earlier one. For that to hold
of what was erased, a document is never deleted, but replaced by an empty one.
"""

from collections.abc import Iterable, Iterator

import msgspec
from opensearchpy import ConflictError

from aggregator.store.opensearch import dsl
from aggregator.store.opensearch.cluster import Cluster, Json
from aggregator.store.opensearch.documents import Document, Documents, stored
from aggregator.store.opensearch.erasure import bury, plan_erasure
from aggregator.store.opensearch.indices import DETAILS, DIRECTORY, ROWS, SESSIONS, WITH_TEXT
from aggregator.store.protocol import LOCAL_IDS
from aggregator.store.remote.messages import Share
from aggregator.store.remote.pushing import Holdings, Outdated, Part, Progress, Push
from aggregator.util import clock

_OUTDATED = "This push does not follow the last one.", "Ask what the server has, and push again."
_GROUPS = 10_000


class Writer:
    """The writes to one share, whose owner the caller has checked."""

    def __init__(self, cluster: Cluster, share: Share) -> None:
        self._cluster = cluster
        self._share = share
        self._own = {"term": {"share": share.number}}
        self._document = {"index": cluster.alias(DIRECTORY), "id": f"progress {share.number}"}

    def holdings(self) -> Holdings:
        progress, _ = self._progress()
        self._cluster.refresh(*WITH_TEXT)
        ids = [*self._distinct(SESSIONS, "id"), *self._distinct(ROWS, "session")]
        ids += self._distinct(DETAILS, "session")
        ids += self._distinct(ROWS, "id", {"term": {"table": "records"}})
        held = dict.fromkeys(filter(None, ids), "")
        marks: Json = {"query": dsl.all_of([self._own, {"exists": {"field": "mark"}}])}
        marks |= {"docvalue_fields": ["mark"], "stored_fields": "_none_"}
        for hit in self._cluster.each_hit(DETAILS, marks, "session"):
            held[hit["sort"][0]] = hit["fields"]["mark"][0]
        return Holdings(progress, {one % LOCAL_IDS: mark for one, mark in held.items()})

    def push(self, push: Push) -> Progress:
        progress, unchanged = self._progress()
        if push.version != progress.version + 1 or push.after > progress.cursor:
            raise Outdated(*_OUTDATED)
        progress.version, progress.cursor, progress.policy = push.version, push.after, push.policy
        unchanged = self._save(progress, unchanged)

        self._store(Documents(self._share, push, progress.highest, clock.now()), push.version)
        self._erase(push)
        if _removes_text(push, progress):
            self._cluster.refresh(*WITH_TEXT)
            plan_erasure(self._cluster)

        progress.cursor, progress.highest = push.until, max(progress.highest, push.until)
        progress.removals = push.removals
        self._save(progress, unchanged)
        return progress

    def _erase(self, push: Push) -> None:
        base = self._share.number * LOCAL_IDS
        if ids := [base + one for one in push.erase if one]:
            named = dsl.any_of([{"terms": {"session": ids}}, {"terms": {"id": ids}}])
            bury(self._cluster, WITH_TEXT, dsl.all_of([self._own, named]), push.version)
        if (part := push.part) and part.number + 1 == part.count:
            its: list[Json] = [
                {"term": {"table": "parts"}},
                {"term": {"session": base + part.session}},
            ]
            rest = {"range": {"id": {"gte": part.count}}}
            bury(self._cluster, [DETAILS], dsl.all_of([self._own, *its, rest]), push.version)

    def _store(self, documents: Iterable[Document], version: int) -> None:
        def lines() -> Iterator[Json]:
            for index, id, fields in documents:
                place = {"_index": self._cluster.alias(index), "_id": id}
                yield {"index": place | {"version": version, "version_type": "external"}}
                yield fields

        self._cluster.bulk(lines())

    def _progress(self) -> tuple[Progress, Json]:
        """With the conditions under which a write follows from it."""
        with self._cluster.asking() as client:
            found = client.get(**self._document, preference="_primary", ignore=404)
        if not found.get("found"):
            return Progress(), {"op_type": "create"}
        return msgspec.convert(found["_source"], Progress), _following(found)

    def _save(self, progress: Progress, unchanged: Json) -> Json:
        try:
            with self._cluster.asking() as client:
                body = msgspec.to_builtins(progress)
                return _following(client.index(**self._document, body=body, **unchanged))
        except ConflictError:
            raise Outdated(*_OUTDATED) from None

    def _distinct(self, index: str, field: str, *conditions: Json) -> Iterator[int]:
        composite: Json = {"size": _GROUPS, "sources": [{"id": {"terms": {"field": field}}}]}
        body = {"size": 0, "query": dsl.all_of([self._own, *conditions])}
        while True:
            response = self._cluster.search(
                index, body | {"aggs": {"ids": {"composite": composite}}}
            )
            found = response["aggregations"]["ids"]
            yield from (bucket["key"]["id"] for bucket in found["buckets"])
            if len(found["buckets"]) < _GROUPS:
                return
            composite["after"] = found["after_key"]


def _removes_text(push: Push, before: Progress) -> bool:
    """The former text of an edited note, or of a session's originals, goes too."""
    replaces = push.part or any(row.id <= before.highest for row in push.records)
    return bool(push.erase or replaces) or before.removals not in ("", push.removals)


def _following(document: Json) -> Json:
    return {"if_seq_no": document["_seq_no"], "if_primary_term": document["_primary_term"]}


def original_part(cluster: Cluster, shares: list[Share], session: int, number: int) -> Part | None:
    """One part of a session's originals, if it is in one of these shares."""
    wanted = {"table": "parts", "session": session, "id": number}
    conditions: list[Json] = [{"term": {field: value}} for field, value in wanted.items()]
    query = dsl.all_of([{"terms": {"share": [share.number for share in shares]}}, *conditions])
    hits = cluster.search(DETAILS, {"query": query, "stored_fields": ["row"]})["hits"]["hits"]
    return stored(hits[0], Part) if hits else None
