"""Search by meaning: local models, and the vectors that they derive from the archive.

Nothing heavy is imported until a data folder has a model.
"""

import os

from aggregator.embeddings.manager import Embeddings
from aggregator.embeddings.neighbours import Neighbour, Vector
from aggregator.embeddings.reranker_only import RerankerOnly

__all__ = ["Embeddings", "Neighbour", "RerankerOnly", "Vector"]

# Unless this is set before it is imported, onnxruntime stores a device id and reports to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
