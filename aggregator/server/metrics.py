"""One server's Prometheus metrics. Anyone may read them, so they tell of no member or row."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "aggregator_requests", "HTTP requests.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "aggregator_request_seconds", "The time to answer.", ["route"], registry=registry
        )
        self.round_trips = Counter(
            "aggregator_cluster_requests", "Requests to OpenSearch.", registry=registry
        )
        self.erasures = Gauge(
            "aggregator_erasures_pending",
            "Removals whose text may still be in the cluster's files.",
            registry=registry,
        )
