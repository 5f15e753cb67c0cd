"""Erasing: from text that no search finds to text that is in none of the cluster's files.

A replaced document stays in its segment until a merge, and even a merge keeps it for as long as a
replica might need it to recover. So an erasure notes how far each shard has come, waits until every
copy says that it keeps nothing older, and only then merges. Any server may do any step, again.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress

from opensearchpy import NotFoundError

from aggregator.store.opensearch import dsl
from aggregator.store.opensearch.cluster import Cluster, Json, failure
from aggregator.store.opensearch.indices import DIRECTORY, WITH_TEXT

_BURIED_AT_ONCE = 10_000
_LAST_VERSION = 2**62
_MERGE_SECONDS = 3600
_INDICES = (*WITH_TEXT, DIRECTORY)


def bury(cluster: Cluster, indices: Sequence[str], query: Json, version: int) -> None:
    """Replace the documents that match, and are of this version or an earlier, by tombstones."""
    older = dsl.all_of([query, {"range": {"version": {"lte": version}}}])
    body = {"query": older, "size": _BURIED_AT_ONCE, "stored_fields": [], "sort": ["_doc"]}
    cluster.refresh(*indices)
    for index in indices:
        action = {
            "_index": cluster.alias(index),
            "version": version,
            "version_type": "external_gte",
        }
        while hits := cluster.search(index, body)["hits"]["hits"]:
            actions = ({"index": action | {"_id": hit["_id"]}} for hit in hits)
            cluster.bulk((line for one in actions for line in (one, {})), refresh=True)


def plan_erasure(cluster: Cluster, share: int | None = None) -> None:
    """Of all that has been replaced by now, and of a share that is about to be withdrawn."""
    _save(cluster, {"kind": "erasure", "name": secrets.token_hex(8), "share": share})


class Eraser:
    """Takes the planned erasures a step further each time it is asked."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._aliases = [cluster.alias(name) for name in _INDICES]

    def step(self) -> int:
        """Returns how many are not finished."""
        query = {"query": {"term": {"kind": "erasure"}}}
        erasures = [hit["_source"] for hit in self._cluster.each_hit(DIRECTORY, query, "name")]
        new = [one for one in erasures if "waiting" not in one and self._buried(one["share"])]
        if not erasures:
            return 0
        copies = list(self._copies())
        for erasure in new:
            erasure["waiting"] = {
                shard: copy["seq_no"]["max_seq_no"]
                for shard, copy in copies
                if copy["routing"]["primary"]
            }
            _save(self._cluster, erasure)
        ready = [one for one in erasures if "waiting" in one and self._is_ready(one, copies)]
        if ready:
            self._merge()
        for erasure in ready:
            with suppress(NotFoundError), self._cluster.asking() as client:
                client.delete(index=self._cluster.alias(DIRECTORY), id=_id(erasure), refresh="true")
        return len(erasures) - len(ready)

    def _buried(self, share: int | None) -> bool:
        """False while the share has yet to be withdrawn, as when a server died in between."""
        if share is None:
            return True
        with self._cluster.asking() as client:
            found = client.get(
                index=self._cluster.alias(DIRECTORY), id=f"share {share}", ignore=404
            )
        if found.get("_source", {}).get("kind") == "share":
            return False
        bury(self._cluster, WITH_TEXT, {"term": {"share": share}}, _LAST_VERSION)
        return True

    def _is_ready(self, erasure: Json, copies: list[tuple[str, Json]]) -> bool:
        """A merge that is running may have begun while the old documents still had to be kept."""
        waiting = erasure["waiting"]
        behind = {
            shard
            for shard, copy in copies
            if shard in waiting
            if copy["merges"]["current"] or _oldest_kept(copy) <= waiting[shard]
        }
        behind |= waiting.keys() - {shard for shard, _ in copies}
        if behind and behind != waiting.keys():
            _save(self._cluster, erasure | {"waiting": {one: waiting[one] for one in behind}})
        return not behind

    def _copies(self) -> Iterator[tuple[str, Json]]:
        """Each copy of each shard, by that shard's name, as it is after a commit."""
        self._flush()
        with self._cluster.asking() as client:
            stats = client.indices.stats(index=self._aliases, metric="merge", level="shards")
        for index, about in stats["indices"].items():
            for number, copies in about["shards"].items():
                yield from ((f"{index} {number}", copy) for copy in copies)

    def _merge(self) -> None:
        with self._cluster.asking() as client:
            merged = client.indices.forcemerge(
                index=self._aliases, only_expunge_deletes="true", request_timeout=_MERGE_SECONDS
            )
        if merged["_shards"]["failed"]:
            raise failure("a failed merge")
        self._cluster.refresh(*_INDICES)  # which lets go of the old segments' files
        self._flush()

    def _flush(self) -> None:
        with self._cluster.asking() as client:
            client.indices.flush(index=self._aliases, force="true")


def _oldest_kept(copy: Json) -> int:
    return int(copy["commit"]["user_data"]["min_retained_seq_no"])


def _id(erasure: Json) -> str:
    return f"erasure {erasure['name']}"


def _save(cluster: Cluster, erasure: Json) -> None:
    with cluster.asking() as client:
        client.index(index=cluster.alias(DIRECTORY), id=_id(erasure), body=erasure, refresh="true")
