"""The models of a team's server, which has no vectors: at most a reranker."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from aggregator.embeddings.model_store import Model, fetch
from aggregator.embeddings.throttle import CORES

if TYPE_CHECKING:
    from aggregator.embeddings.encoders import Reranker


class RerankerOnly:
    """Until a model has been loaded, results are ranked by their words alone."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(CORES, "reranker")
        self.name: str | None = None
        self._reranker: Reranker | None = None

    def load(self, model: Model) -> None:
        """It is fetched first, unless it is here."""
        from aggregator.embeddings import encoders

        fetch(model)
        self._reranker, self.name = encoders.Reranker(model.folder, model.manifest()), model.name

    def rerank(self, question: str, passages: Iterable[str]) -> list[float]:
        if not (reranker := self._reranker):
            return []
        return list(
            self._threads.map(partial(reranker.score, question), islice(passages, reranker.depth))
        )
