"""The connection to a cluster: its settings, and its failures in words that name a remedy."""

import logging
import re
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import msgspec
import opensearchpy
from opensearchpy import OpenSearch

from aggregator.errors import AggregatorError, UsageError
from aggregator.store.remote.messages import Unreachable
from aggregator.store.remote.pushing import Busy

_log = logging.getLogger(__name__)
logging.getLogger("opensearch").setLevel(logging.ERROR)  # it would log every retry's traceback

Json = dict[str, Any]

_SECONDS, _HEALTH_SECONDS = 30, 3
_CONNECTIONS = 64
_PAGE = 5_000
BUSY = "The team's cluster is overloaded.", "Try again in a moment."


@dataclass(frozen=True)
class Settings:
    """Where a cluster is, and how to be let in."""

    urls: tuple[str, ...]
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    certificate: str | None = None
    """A PEM file with the client's certificate and its key."""
    prefix: str = "aggregator"
    """Of the names of our indices."""
    shards: int = 1
    """For indices that have yet to be made."""


class _Serializer(opensearchpy.JSONSerializer):
    def loads(self, s: str) -> Any:
        return msgspec.json.decode(s)

    def dumps(self, data: Any) -> Any:
        return data if isinstance(data, str | bytes) else msgspec.json.encode(data)


class Cluster:
    """A client that any thread may use. It tries the next node when one does not answer."""

    def __init__(self, settings: Settings, on_request: Callable[[], None] = lambda: None) -> None:
        self.settings = settings
        self._on_request = on_request
        for url in settings.urls:
            if not url.startswith(("http://", "https://")):
                raise UsageError("A cluster's address starts with https:// or http://.", "Add it.")
        if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,99}", settings.prefix):
            raise UsageError("That cannot start an index's name.", "Use a-z, 0-9, - and _.")
        credentials: Json = {}
        if settings.user:
            credentials["http_auth"] = settings.user, settings.password or ""
        self._client = OpenSearch(
            list(settings.urls),
            serializer=_Serializer(),
            timeout=_SECONDS,
            pool_maxsize=_CONNECTIONS,
            dead_timeout=5,
            ssl_context=_tls(settings),
            **credentials,
        )

    def close(self) -> None:
        self._client.close()

    def alias(self, name: str) -> str:
        return f"{self.settings.prefix}-{name}"

    @contextmanager
    def asking(self) -> Iterator[OpenSearch]:
        """The client, for one request. A conflict and a missing document are the caller's."""
        self._on_request()
        try:
            yield self._client
        except (opensearchpy.ConflictError, opensearchpy.NotFoundError):
            raise
        except opensearchpy.TransportError as error:
            raise self._explained(error) from None

    def search_all(self, searches: Iterable[tuple[str, Json]]) -> list[Json]:
        """The response to each body on its index, in one round trip. One may hold an `error`."""
        lines = (line for name, body in searches for line in ({"index": self.alias(name)}, body))
        with self.asking() as client:
            return list(client.msearch(body=_lines(lines))["responses"])

    def search(self, name: str, body: Json) -> Json:
        """A response that no shard is missing from."""
        return complete(self.search_all([(name, body)])[0])

    def each_hit(self, name: str, body: Json, sort: str) -> Iterator[Json]:
        """Every hit, in the order of a field that tells them apart."""
        page = body | {"size": _PAGE, "sort": [sort]}
        while hits := self.search(name, page)["hits"]["hits"]:
            yield from hits
            if len(hits) < _PAGE:
                return
            page["search_after"] = hits[-1]["sort"]

    def bulk(self, lines: Iterable[Json], refresh: bool = False, seconds: int = 20) -> None:
        """Write documents. Where a later version is there already, that stays.

        A shard that is not available is waited for that many seconds.
        """
        if not (body := _lines(lines)):
            return
        with self.asking() as client:
            options: Json = {"require_alias": "true", "refresh": str(refresh).lower()}
            # Without the second, the client would take the first for its own.
            options |= {"timeout": f"{seconds}s", "request_timeout": seconds + _SECONDS}
            response = client.bulk(body=body, params=options, filter_path="errors,items.*.error")
        errors = [one["error"] for item in response.get("items", ()) for one in item.values()]
        kinds = {error["type"] for error in errors} - {"version_conflict_engine_exception"}
        if kinds & {"rejected_execution_exception", "circuit_breaking_exception"}:
            raise Busy(*BUSY)
        if kinds:
            raise failure(", ".join(sorted(kinds)))

    def state(self) -> str:
        """`green`, `yellow` or `red`."""
        with self.asking() as client:
            return str(client.cluster.health(request_timeout=_HEALTH_SECONDS)["status"])

    def refresh(self, *names: str) -> None:
        with self.asking() as client:
            client.indices.refresh(index=[self.alias(name) for name in names])

    def _explained(self, error: opensearchpy.TransportError) -> AggregatorError:
        where = ", ".join(urlsplit(url).netloc.rpartition("@")[2] for url in self.settings.urls)
        if isinstance(error, opensearchpy.SSLError):
            return Unreachable(
                f"TLS with the cluster at {where} failed: {error.error}.",
                "Give its authority's certificate with --opensearch-ca.",
            )
        if isinstance(error, opensearchpy.ConnectionError):
            return Unreachable(
                f"The cluster at {where} does not answer.",
                "Check that OpenSearch is running, and the address in --opensearch.",
            )
        if error.status_code in (401, 403):
            return Unreachable(
                f"The cluster at {where} refuses these credentials.",
                "Check --opensearch-user, its password, and its rights to the indices.",
            )
        return Busy(*BUSY) if error.status_code == 429 else failure(str(error.error))


def failure(kind: str) -> Unreachable:
    """Only the kind is logged, since the cluster's own message may quote stored text."""
    _log.warning("The cluster failed with %s", kind)
    return Unreachable(
        f"The team's cluster failed with {kind}.", "See the cluster's health and log."
    )


def is_complete(response: Json) -> bool:
    shards = response["_shards"]
    return shards["successful"] == shards["total"] and not response["timed_out"]


def error_in(response: Json) -> AggregatorError:
    cause, *_ = response["error"].get("root_cause") or [response["error"]]
    return Busy(*BUSY) if response.get("status") == 429 else failure(cause["type"])


def complete(response: Json) -> Json:
    if "error" in response:
        raise error_in(response)
    if not is_complete(response):
        raise failure("a missing shard")
    return response


def _lines(values: Iterable[Json]) -> bytes:
    return msgspec.json.Encoder().encode_lines(values)


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not any(url.startswith("https://") for url in settings.urls):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.certificate:
            context.load_cert_chain(settings.certificate)
    except OSError as error:
        raise UsageError(
            f"A certificate for the cluster cannot be read: {error.strerror}.",
            "Give PEM files in --opensearch-ca and --opensearch-certificate.",
        ) from None
    return context
