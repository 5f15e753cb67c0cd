"""Result sets in the cluster, so that a page token works on every server, for one member alone."""

from base64 import b64decode, b64encode
from contextlib import suppress

from aggregator.errors import AggregatorError
from aggregator.store.opensearch.cluster import Cluster
from aggregator.store.opensearch.indices import PAGES
from aggregator.util import clock


class ClusterResults:
    """One member's."""

    def __init__(self, cluster: Cluster, member: str) -> None:
        self._cluster = cluster
        self._member = member

    def put(self, name: str, data: bytes) -> None:
        """A page that is ready is worth more than the next, whose token would have expired."""
        place = {"_index": self._cluster.alias(PAGES), "_id": f"{self._member} {name}"}
        fields = {"saved": clock.now(), "data": b64encode(data).decode()}
        with suppress(AggregatorError):
            self._cluster.bulk([{"index": place}, fields], seconds=2)

    def get(self, name: str) -> bytes | None:
        with self._cluster.asking() as client:
            found = client.get(
                index=self._cluster.alias(PAGES), id=f"{self._member} {name}", ignore=404
            )
        return b64decode(found["_source"]["data"]) if found.get("found") else None


def sweep(cluster: Cluster, lifetime_seconds: int) -> None:
    old = {"range": {"saved": {"lt": clock.now() - lifetime_seconds * clock.SECOND}}}
    with cluster.asking() as client:
        client.delete_by_query(index=cluster.alias(PAGES), body={"query": old}, conflicts="proceed")
