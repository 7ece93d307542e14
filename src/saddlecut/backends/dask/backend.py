"""The back end for Dask collections."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlecut.backends.dask import contraction, propagation  # noqa: F401  (they register the passes over a graph)
from saddlecut.backends.dask.chunks import Chunks, read_chunks
from saddlecut.backends.dask.index import ShardedIndex, ShardedIVFIndex, ShardedKDTreeIndex
from saddlecut.backends.dask.neighbor_lists import ShardedNeighborLists
from saddlecut.backends.dask.predict import chunk_like, predict_lazily
from saddlecut.backends.dask.tasks import broadcast_value
from saddlecut.backends.local import LocalBackend
from saddlecut.graph.neighbor_graph import NeighborLists
from saddlecut.neighbors import MAX_EXACT_POINTS, MAX_TREE_FEATURES, NeighborIndex, Neighbors, build_index
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.backend import PredictFunction
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.preprocessing.row_backend import RowFunction
from saddlecut.preprocessing.transform import MAX_UNPROJECTED_FEATURES, FeatureTransform, get_sample_size
from saddlecut.utils.arrays import Floats, Ints

# The values per point and the tree, which a fitted model keeps on the client.
_CLIENT_BYTES_PER_POINT = 180


class DaskBackend:
    """A `Backend` whose passes run on Dask workers. An index of up to MAX_EXACT_POINTS points is local."""

    def read_input(self, estimator: Any, X: Any, metric: Metric, *, reset: bool) -> Chunks:
        if metric is Metric.PRECOMPUTED:
            raise ValueError("Precomputed distances cannot be a Dask array. Pass the rows, or a sparse neighbor graph.")
        return read_chunks(estimator, X, metric, reset=reset)

    def hash_rows(self, X: Chunks, metric: Metric) -> Ints:
        return X.fetch_keys()

    def map_rows(self, X: Chunks, function: RowFunction) -> Chunks:
        return X.map_rows(function)

    def collect_rows(self, X: Chunks, function: RowFunction) -> np.ndarray:
        return X.collect_rows(function)

    def estimate_point_bytes(self, X: Chunks, metric: Metric) -> int:
        return _CLIENT_BYTES_PER_POINT

    def fit_feature_transform(self, X: Chunks, rows: Ints, metric: Metric) -> FeatureTransform:
        if X.is_sparse and X.shape[1] > MAX_UNPROJECTED_FEATURES and metric is Metric.MANHATTAN:
            raise ValueError(
                "Wide sparse rows under metric='manhattan' need all pairwise distances, which is not supported on "
                "Dask. Choose another metric, or pass X.compute()."
            )
        sample = X[rows[: get_sample_size(X.shape[1], X.is_sparse)]].fetch_rows()
        return LocalBackend().fit_feature_transform(sample, np.arange(sample.shape[0]), metric)

    def index_rows(self, X: Chunks, rows: Ints, transform: FeatureTransform) -> NeighborIndex:
        points = X[rows].transform_rows(transform)
        if len(points) <= MAX_EXACT_POINTS:  # no more than the samples that a larger fit fetches
            return build_index(points.fetch_all(), transform.metric)
        if points.n_columns <= MAX_TREE_FEATURES:
            return ShardedKDTreeIndex(points, transform.metric)
        return ShardedIVFIndex(points, transform.metric)

    def query_rows(self, X: Chunks, rows: Ints, transform: FeatureTransform, index: NeighborIndex, k: int) -> Neighbors:
        if not len(rows):
            return Neighbors(np.empty((0, k), np.int32), np.empty((0, k), np.float32))
        queries = X[rows].transform_rows(transform)
        if isinstance(index, ShardedIndex):
            return index.query(queries, k)
        packed = queries.fetch_all(_query_and_pack, broadcast_value(index), k=k)
        return Neighbors(packed[:, 0].copy(), packed[:, 1].view(np.float32).copy())

    def find_neighbors(self, index: NeighborIndex, k: int) -> NeighborLists:
        if isinstance(index, ShardedIndex):
            return ShardedNeighborLists.from_index(index, k)
        return LocalBackend().find_neighbors(index, k)

    def predict_rows(self, estimator: Any, X: Any, stages: FittedStages, predict: PredictFunction) -> Sequence[Any]:
        if not isinstance(stages.point_set.index, ShardedIndex):
            return predict_lazily(estimator, X, stages, predict)
        # A sharded search exchanges queries between workers, so it cannot run inside a task per chunk.
        rows = self.read_input(estimator, X, stages.point_set.metric, reset=False)
        edges = stages.connect_rows(rows, self)
        return [chunk_like(values, X) for values in predict(stages.partition, edges)]


def _query_and_pack(queries: Floats, index: NeighborIndex, k: int) -> Ints:
    """Return the neighbor indices and the bits of their distances as one array of shape (n_queries, 2, k)."""
    indices, distances = index.query(queries, k)
    return np.stack([indices, distances.view(np.int32)], axis=1)
