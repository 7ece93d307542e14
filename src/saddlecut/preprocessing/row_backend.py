"""The operations on input rows that a back end provides, and their implementation for rows in memory."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp

from saddlecut.neighbors import NeighborIndex, Neighbors, build_index
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.pairwise import SparseManhattanIndex
from saddlecut.preprocessing.deduplication import get_rows_per_block, hash_rows
from saddlecut.preprocessing.transform import MAX_UNPROJECTED_FEATURES, N_COMPONENTS, FeatureTransform
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.threads import map_blocks

# The peak memory of a point's edges and tree nodes during a fit.
_GRAPH_BYTES_PER_POINT = 400
# The copies of a point that building and searching an index make.
_BYTES_PER_COORDINATE = 16
# Maps a block of rows to one result per row, which depends on no other row.
RowFunction: TypeAlias = Callable[[Floats], np.ndarray]


class Rows(Protocol):
    """Validated rows in the container of a back end: a `Matrix`, or chunks on Dask workers."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_rows, n_features)."""

    def __getitem__(self, rows: Ints | slice, /) -> Any:
        """Select `rows`, in the same kind of container."""


class RowBackend(Protocol):
    """The part of `pipeline.backend.Backend` that preprocessing uses. X is in that back end's `Rows` container."""

    def hash_rows(self, X: Any, metric: Metric) -> Ints:
        """Return the deduplication key of each row."""

    def map_rows(self, X: Any, function: RowFunction) -> Rows:
        """Return the dense float64 rows that `function` computes from those of X, in the same kind of container."""

    def collect_rows(self, X: Any, function: RowFunction) -> np.ndarray:
        """Return the results of `function` for the dense rows of X as one array in this process."""

    def estimate_point_bytes(self, X: Any, metric: Metric) -> int:
        """Return a low estimate of the memory that a fit needs in this process, per point."""

    def fit_feature_transform(self, X: Any, rows: Ints, metric: Metric) -> FeatureTransform:
        """Fit the transform to the first of `X[rows]`."""

    def index_rows(self, X: Any, rows: Ints, transform: FeatureTransform) -> NeighborIndex:
        """Transform `X[rows]` and build the index of the resulting points."""

    def query_rows(self, X: Any, rows: Ints, transform: FeatureTransform, index: NeighborIndex, k: int) -> Neighbors:
        """Transform `X[rows]` and find the `k` nearest points of each in `index`."""


class LocalRowBackend:
    """A `RowBackend` for a `Matrix`, on the CPU."""

    def hash_rows(self, X: Matrix, metric: Metric) -> Ints:
        return hash_rows(X, metric)

    def map_rows(self, X: Floats, function: RowFunction) -> Floats:
        return self.collect_rows(X, function)

    def collect_rows(self, X: Floats, function: RowFunction) -> np.ndarray:
        first_result = function(X[:1])
        results = np.empty((len(X), *first_result.shape[1:]), first_result.dtype)

        def fill_block(start: int, stop: int) -> None:
            results[start:stop] = function(X[start:stop])

        map_blocks(fill_block, len(X), size=get_rows_per_block(X))
        return results

    def estimate_point_bytes(self, X: Matrix, metric: Metric) -> int:
        n_features = X.shape[1]
        n_coordinates = n_features if n_features <= MAX_UNPROJECTED_FEATURES else N_COMPONENTS
        n_bytes = _BYTES_PER_COORDINATE * n_coordinates
        if metric is Metric.MANHATTAN and not sp.issparse(X):  # not projected: at least two float32 copies
            n_bytes = max(n_bytes, 8 * n_features)
        return _GRAPH_BYTES_PER_POINT + n_bytes

    def fit_feature_transform(self, X: Matrix, rows: Ints, metric: Metric) -> FeatureTransform:
        return FeatureTransform.fit(X, rows, metric, project=metric is not Metric.MANHATTAN, dequantize=True)

    def index_rows(self, X: Matrix, rows: Ints, transform: FeatureTransform) -> NeighborIndex:
        points = transform.transform(X, rows)
        return SparseManhattanIndex(points) if sp.issparse(points) else build_index(points, transform.metric)

    def query_rows(self, X: Matrix, rows: Ints, transform: FeatureTransform, index: NeighborIndex, k: int) -> Neighbors:
        return index.query(transform.transform(X, rows), k)


LOCAL_ROWS = LocalRowBackend()
