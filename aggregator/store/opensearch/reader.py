"""Answering one member's batches, each in one round trip that also checks the member's grant."""

from aggregator.errors import AggregatorError, UsageError
from aggregator.store.opensearch.cluster import Cluster, Json, error_in, is_complete
from aggregator.store.opensearch.directory import Admission
from aggregator.store.opensearch.searches import Running, Searches
from aggregator.store.remote.messages import Answer, Batch, Reply, Sessions
from aggregator.util import clock


class ClusterReader:
    """No caller can leave the access filter out, since none can send a request of its own."""

    def __init__(self, cluster: Cluster, admission: Admission) -> None:
        self._cluster = cluster
        self._admission = admission

    def read(self, batch: Batch) -> Reply:
        while not (reply := self._read(batch)):
            self._admission.renew()
        return reply

    def _read(self, batch: Batch) -> Reply | None:
        """None if the grant that it went by is out of date."""
        grant = self._admission.grant
        shares = list(filter(batch.scope.has, grant.shares))
        reply = Reply(batch.time or clock.now(), [Answer()] * len(batch.asks))
        searches = Searches([share.number for share in shares], reply.time)
        running = {at: searches.run(ask) for at, ask in enumerate(batch.asks) if shares}
        requests = {at: next(search) for at, search in running.items()}
        while requests or not self._admission.is_checked:
            check = [] if self._admission.is_checked else [self._admission.check()]
            responses = self._cluster.search_all([*requests.values(), *check])
            if check and not self._admission.holds(responses.pop()):
                return None
            requests = _advanced(running, dict(zip(requests, responses, strict=True)), reply)
        for at, ask in enumerate(batch.asks):
            if isinstance(ask, Sessions):
                answer = reply.answers[at] = reply.answers[at] if shares else Answer()
                answer.stamp = grant.stamp
                answer.shares = None if ask.known_shares == grant.stamp else shares
        return reply


def _advanced(
    running: dict[int, Running], responses: dict[int, Json], reply: Reply
) -> dict[int, tuple[str, Json]]:
    """The next requests. The answers of the searches that have ended go into the reply."""
    requests = {}
    for at, response in responses.items():
        if "error" in response:
            raise _refusal(response)
        reply.is_incomplete |= not is_complete(response)
        try:
            requests[at] = running[at].send(response)
        except StopIteration as ended:
            reply.answers[at] = ended.value
    return requests


def _refusal(response: Json) -> AggregatorError:
    about = str(response["error"])
    if "maxClauseCount" in about or "too_complex_to_determinize" in about:
        return UsageError(
            "The query has more terms than the team's cluster takes.",
            "Shorten it, or raise the cluster's indices.query.bool.max_clause_count.",
        )
    return error_in(response)
