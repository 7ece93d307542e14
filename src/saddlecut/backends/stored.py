"""The back end for rows that a fitted model has already transformed."""

from typing import Any

import numpy as np

from saddlecut.backends.local import LocalBackend
from saddlecut.neighbors import NeighborIndex, Neighbors
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.backend import Backend
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Ints


class StoredRowBackend(LocalBackend):
    """A `Backend` for `StoredRows`, which keeps their keys and their transform. `search_backend` takes arrays."""

    def __init__(self, search_backend: Backend) -> None:
        self._search_backend = search_backend

    def hash_rows(self, X: Any, metric: Metric) -> Ints:
        return np.asarray(X.keys)

    def estimate_point_bytes(self, X: Any, metric: Metric) -> int:
        return super().estimate_point_bytes(X.points[:1], metric)

    def fit_feature_transform(self, X: Any, rows: Ints, metric: Metric) -> FeatureTransform:
        transform: FeatureTransform = X.transform
        return transform

    def index_rows(self, X: Any, rows: Ints, transform: FeatureTransform) -> NeighborIndex:
        points = X.take_points(rows)
        identity = FeatureTransform(
            metric=Metric.EUCLIDEAN if transform.metric is Metric.COSINE else transform.metric,
            dtype=transform.dtype,
            center=np.zeros(points.shape[1]) if isinstance(points, np.ndarray) else None,
            scale=1.0,
        )
        return self._search_backend.index_rows(points, np.arange(len(rows)), identity)

    def query_rows(self, X: Any, rows: Ints, transform: FeatureTransform, index: NeighborIndex, k: int) -> Neighbors:
        return index.query(X.take_points(rows), k)

    def find_neighbors(self, index: NeighborIndex, k: int) -> Any:
        return self._search_backend.find_neighbors(index, k)
