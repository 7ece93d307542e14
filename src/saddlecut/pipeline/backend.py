"""The protocol of a back end. `backends.select_backend` selects an implementation once per call."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from saddlecut.graph.neighbor_graph import NeighborLists
from saddlecut.graph.queries import QueryEdges
from saddlecut.neighbors import NeighborIndex
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.preprocessing.row_backend import RowBackend, Rows
from saddlecut.refinement.partition import Partition

# Returns arrays with one entry per row of the edges.
PredictFunction: TypeAlias = Callable[[Partition, QueryEdges], Sequence[np.ndarray]]


class Backend(RowBackend, Protocol):
    """The passes over all rows or all edges. Every back end gives the same results."""

    def read_input(self, estimator: Any, X: Any, metric: Metric, *, reset: bool) -> Rows:
        """Validate the caller's X as `model_input.read_input` does, and return it in this back end's container."""

    def find_neighbors(self, index: NeighborIndex, k: int) -> NeighborLists:
        """Find the `k` nearest other points of each point of an `index` that this back end built."""

    def predict_rows(self, estimator: Any, X: Any, stages: FittedStages, predict: PredictFunction) -> Sequence[Any]:
        """Apply `predict` to the rows of the caller's X. The results are Dask arrays if X is a Dask collection."""
