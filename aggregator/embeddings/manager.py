"""The entry point to embeddings: it loads the models, runs the job, and answers vector queries."""

import logging
import os
import shutil
import threading
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from aggregator.config import Models, load_config
from aggregator.embeddings.model_store import (
    MANIFEST,
    Model,
    ModelManifest,
    Role,
    chosen_models,
    fetch,
    stand_in,
)
from aggregator.embeddings.neighbours import Neighbour, Vector
from aggregator.embeddings.progress import Progress, cause
from aggregator.embeddings.throttle import CORES, Throttle
from aggregator.errors import AggregatorError
from aggregator.store.local.archive import Archive
from aggregator.util.locations import Locations, write_private

if TYPE_CHECKING:
    from aggregator.embeddings.encoders import Reranker
    from aggregator.embeddings.job import Job

_log = logging.getLogger(__name__)

_TURNED_OFF = "Search by meaning is turned off. Name an embedding model under [models] to use it."
_NO_SETTINGS = "It is not known which models to use. Fix config.toml."


class Embeddings:
    """The models, vectors and embedding job of one data folder, which may have no models.

    Models load in the background as soon as they are found, and a query waits for them.
    """

    def __init__(self, locations: Locations, archive: Archive) -> None:
        self.throttle = Throttle()
        self.models: dict[Role, Model] = {}
        self.problems: dict[Role, str] = {}
        """Why a model that is chosen cannot be used, with the remedy."""
        self._locations = locations
        self._archive = archive
        self._rebuilding = locations.vectors / "rebuilding"
        self._changing = threading.RLock()
        self._loader = ThreadPoolExecutor(1, "loader")
        self._rerankers = ThreadPoolExecutor(CORES, "reranker")
        self._job: Future[Job | None] | None = None
        self._reranker: Future[Reranker | None] | None = None
        self._fetcher: threading.Thread | None = None
        self._settings = Models()
        self._config_seen: int | None = -1
        self._seen: dict[Role, object] = {}
        self._is_closed = False
        self.refresh()

    def close(self) -> None:
        with self._changing:
            self._is_closed = True
            self._stop_job()
        self._loader.shutdown()
        self._rerankers.shutdown()

    def unavailable(self) -> str | None:
        """Why search by meaning cannot be used now, with the remedy."""
        if not self.models:
            return _NO_SETTINGS if self._settings.embedding else _TURNED_OFF
        if "embedding" in self.problems and self.is_fetching:
            return "The models are being fetched. Try again in a minute."
        return self.problems.get("embedding")

    def coverage(self) -> tuple[int, int]:
        """The rows embedded, and the rows to embed in all."""
        progress = self.progress
        return progress.embedded, progress.total

    def query_vector(self, text: str) -> Vector:
        if not (job := self._loaded_job()):
            raise AggregatorError("Search by meaning cannot be used.", self.unavailable() or "")
        self.throttle.note_request()
        return job.embedder.query(text)

    def vector_of(self, row_ids: Collection[int]) -> Vector | None:
        """The mean of these rows' passages; None if none is embedded."""
        job = self._loaded_job()
        return job.vectors.mean(row_ids) if job else None

    def nearest(
        self, vector: Vector, limit: int, among: Collection[int] | None = None
    ) -> list[Neighbour]:
        """The best passage of each of the nearest rows, best first."""
        job = self._loaded_job()
        if not job or len(vector) != job.embedder.manifest.dimensions:  # the model has just changed
            return []
        return job.vectors.nearest(vector, limit, among)

    def rerank(self, question: str, passages: Iterable[str]) -> list[float]:
        """The cross-encoder's logits for as many of the passages as it reads quickly, if any."""
        loading = self._reranker
        if not (reranker := loading and loading.result()):
            return []
        self.throttle.note_request()
        first = islice(passages, reranker.depth)
        return list(self._rerankers.map(partial(reranker.score, question), first))

    def catch_up(self, seconds: float) -> None:
        """Wait for the job, if it can finish in that time."""
        if job := self._loaded_job():
            job.wait(seconds, only_if_enough=True)

    def wait_for_counts(self) -> None:
        """Wait until the counts include all that is in the archive, but not for embedding."""
        if job := self._loaded_job():
            job.wait_for_counts()

    def hurry(self, seconds: float) -> None:
        """Wait for the job until it has finished, or for that long."""
        if job := self._loaded_job():
            job.wait(seconds, only_if_enough=False)

    @property
    def progress(self) -> Progress:
        """All zero until the model has loaded."""
        loading = self._job
        job = loading.result() if loading and loading.done() else None
        return job.progress if job else Progress()

    @property
    def is_loading(self) -> bool:
        loading = self._job
        return loading is not None and not loading.done()

    @property
    def is_fetching(self) -> bool:
        return self._fetcher is not None

    @property
    def is_working(self) -> bool:
        if self.is_fetching or self.is_loading:
            return True
        progress = self.progress
        return bool(progress.waiting and not progress.problem)

    @property
    def is_rebuilding(self) -> bool:
        """From `rebuild` until all is embedded again, across restarts."""
        return self.is_working and self._rebuilding.exists()

    def refresh(self) -> None:
        """Notice changed settings, new models and new history. It costs three `stat` calls."""
        if self._is_closed or not self._changing.acquire(blocking=False):
            return
        try:
            self._read_settings()
            self._notice_models()
            if not self.is_loading and (job := self._loaded_job()):
                if not self.is_working:
                    with suppress(OSError):
                        self._rebuilding.unlink()
                job.wake()
        finally:
            self._changing.release()

    def fetch(self) -> None:
        """Get the chosen models that are missing or damaged."""
        self.refresh()
        for role, model in self.models.items():
            try:
                fetch(model)
            except AggregatorError as failure:
                if role in self.problems:
                    self.problems[role] = str(failure)
                raise
            self.retry()

    def retry(self) -> None:
        """Give whatever has failed another try."""
        with self._changing:
            for role in list(self.problems):
                self._seen.pop(role, None)
            if self.progress.failed or self.progress.problem:
                self._seen.pop("embedding", None)
            self.refresh()

    def reset(self) -> None:
        """Erase every vector. Those that the archive still calls for are made again."""
        with self._changing:
            self._stop_job()
            shutil.rmtree(self._locations.vectors, ignore_errors=True)
            self._seen.pop("embedding", None)
            self.refresh()

    def erase_stale_vectors(self) -> None:
        """Return once removed text has no vector. With no model to tell which, all of them go."""
        with self._changing:
            if any(self._locations.vectors.glob("*.int8")):
                self._seen.pop("embedding", None)
                self.refresh()  # a job starts by erasing them
                if not self._loaded_job():
                    self.reset()

    def rebuild(self) -> None:
        """Reset, and fetch in the background whatever model is missing."""
        with self._changing:
            self.reset()
            if not self.models:
                return
            self._rebuilding.parent.mkdir(mode=0o700, exist_ok=True)
            write_private(self._rebuilding, b"")
            if self.problems and not self._fetcher:
                self._fetcher = threading.Thread(target=self._fetch_unattended, daemon=True)
                self._fetcher.start()

    def _fetch_unattended(self) -> None:
        try:
            with suppress(AggregatorError):  # it is kept among the problems
                self.fetch()
        finally:
            self._fetcher = None

    def _read_settings(self) -> None:
        if (seen := _modified(self._locations.config)) != self._config_seen:
            self._config_seen = seen
            with suppress(AggregatorError):  # ingest reports it, and the last good one holds
                self._settings = load_config(self._locations.config).models
                self.models = chosen_models(self._locations.models, self._settings)

    def _notice_models(self) -> None:
        if self._is_changed("embedding", self._settings.prefixes):
            self._stop_job()
            if usable := self._usable("embedding"):
                self._job = self._loader.submit(self._start_job, *usable)
        if self._is_changed("reranker"):
            self._reranker = None
            if usable := self._usable("reranker"):
                self._reranker = self._loader.submit(self._load_reranker, *usable)

    def _is_changed(self, role: Role, settings: object = None) -> bool:
        model = self.models.get(role)
        now = (model, model and _modified(model.folder / MANIFEST), settings)
        before, self._seen[role] = self._seen.get(role), now
        return now != before

    def _usable(self, role: Role) -> tuple[Model, ModelManifest] | None:
        model = stand_in(self.models[role]) if role in self.models else None
        try:
            usable = (model, model.manifest()) if model else None
        except AggregatorError as problem:
            self.problems[role] = str(problem)
            return None
        self.problems.pop(role, None)
        return usable

    def _start_job(self, model: Model, manifest: ModelManifest) -> "Job | None":
        try:
            from aggregator.embeddings.encoders import Embedder
            from aggregator.embeddings.job import Job

            for name, prefix in self._settings.prefixes.items():
                setattr(manifest, name, prefix)
            embedder = Embedder(model.folder, manifest)
            return Job(self._archive, self._locations.vectors, embedder, self.throttle)
        except Exception as error:
            self._give_up(model, error)
            return None

    def _load_reranker(self, model: Model, manifest: ModelManifest) -> "Reranker | None":
        try:
            from aggregator.embeddings.encoders import Reranker

            return Reranker(model.folder, manifest)
        except Exception as error:
            self._give_up(model, error)
            return None

    def _give_up(self, model: Model, error: Exception) -> None:
        _log.error("Loading %s failed", model.name, exc_info=error)
        self.problems[model.role] = (
            f"The {model.role} model {model.name} could not be started: {cause(error)}."
            f" Run `aggregator embed` to try again; the details are in {self._locations.log}."
        )

    def _loaded_job(self) -> "Job | None":
        loading = self._job
        if not loading:
            with self._changing:  # it may be between two jobs
                loading = self._job
        return loading.result() if loading else None

    def _stop_job(self) -> None:
        loading, self._job = self._job, None
        if job := loading and loading.result():
            job.close()


def _modified(path: os.PathLike[str]) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
