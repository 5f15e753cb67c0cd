"""The server's process, with the work that it does unasked."""

import gc
import logging
import socket
import threading
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import uvicorn

from aggregator.config import load_config
from aggregator.embeddings.model_store import Model, reranker_of
from aggregator.errors import AggregatorError, UsageError
from aggregator.search.paging import LIFETIME_SECONDS
from aggregator.server.app import application
from aggregator.server.memory import Backend
from aggregator.server.metrics import Metrics
from aggregator.store.opensearch import indices, pages
from aggregator.store.opensearch.cluster import Cluster, Settings
from aggregator.store.opensearch.erasure import Eraser
from aggregator.util.locations import Locations

_log = logging.getLogger(__name__)

_TEND_SECONDS = 10
_SWEEP_EVERY = 60  # times


class Listening(NamedTuple):
    """Where the server is to be reached."""

    host: str
    port: int
    certificate: str | None = None
    key: str | None = None


def serve(
    settings: Settings,
    listening: Listening,
    rate: float,
    locations: Locations,
    announce: Callable[[str], None],
) -> None:
    """Until it is told to stop. `announce` is given its address once that can be reached."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    metrics, stopping = Metrics(), threading.Event()
    with closing(Cluster(settings, metrics.round_trips.inc)) as cluster:
        indices.prepare(cluster)
        backend = Backend(cluster, load_config(locations.config))
        config = uvicorn.Config(
            application(backend, metrics, rate),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # an address may hold a query
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
            ssl_certfile=listening.certificate,
            ssl_keyfile=listening.key,
        )
        listener = _listen(config, listening)
        if model := reranker_of(locations.models, backend.config.models):
            threading.Thread(target=_load, args=(backend, model), daemon=True).start()
        threading.Thread(target=_tend, args=(cluster, metrics, stopping), daemon=True).start()
        gc.freeze()
        gc.set_threshold(50_000)
        host = f"[{listening.host}]" if ":" in listening.host else listening.host
        announce(f"http{'s' if config.is_ssl else ''}://{host}:{listener.getsockname()[1]}")
        try:
            uvicorn.Server(config).run([listener])
        finally:
            stopping.set()


def _listen(config: uvicorn.Config, listening: Listening) -> socket.socket:
    try:
        config.load()
    except OSError as error:
        raise UsageError(
            f"The server's certificate or key cannot be used: {error.strerror}.",
            "Give PEM files in --tls-certificate and --tls-key.",
        ) from None
    family = socket.AF_INET6 if ":" in listening.host else socket.AF_INET
    try:
        listener = socket.create_server(listening[:2], family=family, backlog=512)
    except OSError as error:
        raise AggregatorError(
            f"The server cannot listen on {listening.host} port {listening.port}:"
            f" {(error.strerror or '').partition(' (')[0]}.",
            "Choose another --port or --host.",
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a response is two writes
    return listener


def _load(backend: Backend, model: Model) -> None:
    try:
        if not model.is_current():
            _log.warning("%s", model.announcement)
        backend.models.load(model)
    except Exception as error:
        _log.warning("Results are ranked by their words alone. %s", error)


def _tend(cluster: Cluster, metrics: Metrics, stopping: threading.Event) -> None:
    """Erase what has been removed, and drop the result sets that have expired."""
    eraser, times = Eraser(cluster), 0
    while not stopping.wait(_TEND_SECONDS):
        try:
            metrics.erasures.set(eraser.step())
            if not (times := times + 1) % _SWEEP_EVERY:
                pages.sweep(cluster, LIFETIME_SECONDS)
        except AggregatorError as error:
            _log.warning("Erasing has to wait. %s", error.reason)
        except Exception:
            _log.exception("Erasing failed")
