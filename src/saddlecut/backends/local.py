"""The back end for rows in this process, on the CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlecut.graph.neighbor_graph import GraphParams, NeighborGraph, weight_neighbors
from saddlecut.neighbors import NeighborIndex, Neighbors
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.backend import PredictFunction
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.preprocessing.model_input import read_input
from saddlecut.preprocessing.row_backend import LocalRowBackend
from saddlecut.utils.arrays import Floats, Matrix


@dataclass(frozen=True, eq=False)
class LocalNeighborLists:
    """`NeighborLists` in this process."""

    neighbors: Neighbors

    def get_distances(self, rows: slice) -> Floats:
        return self.neighbors.distances[rows]

    def truncate(self, k: int) -> "LocalNeighborLists":
        return LocalNeighborLists(self.neighbors.truncate(k))

    def build_graph(self, log_weights: Floats | None, params: GraphParams) -> NeighborGraph:
        return weight_neighbors(self.neighbors, log_weights, params)


class LocalBackend(LocalRowBackend):
    """A `Backend` that runs the compiled kernels on a thread pool."""

    def read_input(self, estimator: Any, X: Any, metric: Metric, *, reset: bool) -> Matrix:
        return read_input(estimator, X, metric, reset=reset)

    def find_neighbors(self, index: NeighborIndex, k: int) -> LocalNeighborLists:
        return LocalNeighborLists(index.find_neighbors(k))

    def predict_rows(
        self, estimator: Any, X: Any, stages: FittedStages, predict: PredictFunction
    ) -> Sequence[np.ndarray]:
        rows = self.read_input(estimator, X, stages.point_set.metric, reset=False)
        return predict(stages.partition, stages.connect_rows(rows, self))
