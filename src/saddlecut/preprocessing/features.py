"""The point set of a feature matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlecut.neighbors import Neighbors
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.deduplication import ZERO_ROW_HASH, UniqueRows, deduplicate_rows, match_keys
from saddlecut.preprocessing.near_duplicates import label_near_duplicates
from saddlecut.preprocessing.point_set import PointSet
from saddlecut.preprocessing.row_backend import LOCAL_ROWS, RowBackend, Rows
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import invert_permutation
from saddlecut.utils.memory import require_memory

_RANK_SAMPLE_SIZE = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class FeaturePointSet(PointSet):
    """Dense or sparse rows under the Euclidean, cosine or Manhattan distance.

    Under cosine a row of zeros has no direction: it is excluded from the fit and has no neighbors.
    """

    feature_transform: FeatureTransform
    keys: Ints  # (n_keys,): the sorted hashes of the unique rows
    point_of_key: Ints  # (n_keys,); near-duplicate rows share a point

    def get_shuffled_points(self) -> Ints:
        """Return the indices of all points, in a pseudo-random order that depends only on their values."""
        if len(self.keys) == self.n_points:
            return self.point_of_key
        _, first_positions = np.unique(self.point_of_key, return_index=True)
        return self.point_of_key[np.sort(first_positions)]

    def match_or_query(self, X: Rows, k: int, backend: RowBackend = LOCAL_ROWS) -> tuple[Ints, Neighbors]:
        keys = backend.hash_rows(X, self.metric)
        point_of_row = match_keys(keys, self.keys, self.point_of_key)
        unmatched = np.flatnonzero(point_of_row < 0)
        neighbors = backend.query_rows(X, unmatched, self.feature_transform, self.index, k)
        if self.metric is Metric.COSINE:
            is_zero = keys[unmatched] == ZERO_ROW_HASH
            neighbors.indices[is_zero] = -1
            neighbors.distances[is_zero] = np.inf
        return point_of_row, neighbors

    def was_built_from(self, X: Rows, backend: RowBackend = LOCAL_ROWS) -> bool:
        if not super().was_built_from(X, backend):
            return False
        shuffled_points = self.get_shuffled_points()
        keys = backend.hash_rows(X, self.metric)[self.row_of_point[shuffled_points]]
        return np.array_equal(match_keys(keys, self.keys, self.point_of_key), shuffled_points)

    def get_diagnostics(self) -> dict[str, Any]:
        components = self.feature_transform.components
        return super().get_diagnostics() | {"components": None if components is None else components.shape[1]}


def build_feature_point_set(
    X: Rows, weights: Floats | None, metric: Metric, backend: RowBackend = LOCAL_ROWS
) -> FeaturePointSet:
    """Deduplicate, transform and index the validated rows of X."""
    keys = backend.hash_rows(X, metric)
    if metric is Metric.COSINE:
        weights = _exclude_zero_rows(keys, weights)
    unique_rows = deduplicate_rows(keys, weights)

    n_points = len(unique_rows.keys)
    bytes_per_point = backend.estimate_point_bytes(X, metric)
    require_memory(n_points * bytes_per_point, f"A fit of {n_points:,} unique rows")

    point_set = _index_unique_rows(X, unique_rows, metric, backend)
    group_of_point = label_near_duplicates(point_set.index, point_set.point_of_key)
    if group_of_point is None:
        return point_set

    # Each group is represented by its row with the lowest hash.
    _, first_keys, group_of_key = np.unique(
        group_of_point[point_set.point_of_key], return_index=True, return_inverse=True
    )
    group_of_key = invert_permutation(np.argsort(first_keys))[group_of_key].astype(np.int32)
    first_keys.sort()
    merged_rows = UniqueRows(
        keys=unique_rows.keys[first_keys],
        first_rows=unique_rows.first_rows[first_keys],
        weights=np.bincount(group_of_key, unique_rows.weights),
        group_of_row=np.append(group_of_key, np.int32(-1))[unique_rows.group_of_row],
    )
    point_set = _index_unique_rows(X, merged_rows, metric, backend)
    return replace(point_set, keys=unique_rows.keys, point_of_key=point_set.point_of_key[group_of_key])


def _index_unique_rows(X: Rows, unique_rows: UniqueRows, metric: Metric, backend: RowBackend) -> FeaturePointSet:
    transform = backend.fit_feature_transform(X, unique_rows.first_rows, metric)
    index = backend.index_rows(X, unique_rows.first_rows, transform)
    point_of_key = invert_permutation(index.order)
    rank = np.inf if index.points is None else _compute_rank(index.points[point_of_key[:_RANK_SAMPLE_SIZE]])
    return FeaturePointSet(
        metric=metric,
        index=index,
        point_of_row=np.append(point_of_key, np.int32(-1))[unique_rows.group_of_row],
        row_of_point=unique_rows.first_rows[index.order],
        weights=unique_rows.weights[index.order],
        unit=transform.scale,
        max_dimension=min(rank, 2) if metric is Metric.HAVERSINE else rank,
        feature_transform=transform,
        keys=unique_rows.keys,
        point_of_key=point_of_key,
    )


def _exclude_zero_rows(keys: Ints, weights: Floats | None) -> Floats | None:
    """Return `weights` with 0 for each row of zeros, unless no row would be left."""
    nonzero_weights = (keys != ZERO_ROW_HASH) * (1.0 if weights is None else weights)
    return nonzero_weights if nonzero_weights.any() else weights


def _compute_rank(points: Floats) -> int:
    """Return the number of directions in which `points` vary. Constant and collinear columns add none."""
    if len(points) == 1:
        return 1
    # Differences of unit length, so that one outlier cannot dominate the singular values.
    differences = np.diff(points.astype(np.float64), axis=0)
    differences /= np.maximum(np.linalg.norm(differences, axis=1, keepdims=True), np.finfo(float).tiny)
    return max(int(np.linalg.matrix_rank(differences, rtol=1e-4)), 1)
