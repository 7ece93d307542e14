"""From the input rows to a searchable set of unique, weighted points."""

from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.deduplication import ZERO_ROW_HASH
from saddlecut.preprocessing.distances import build_precomputed_point_set
from saddlecut.preprocessing.features import build_feature_point_set
from saddlecut.preprocessing.memory_estimate import check_unique_row_count
from saddlecut.preprocessing.point_set import PointSet
from saddlecut.preprocessing.row_backend import LOCAL_ROWS, RowBackend, Rows
from saddlecut.utils.arrays import Floats

__all__ = ["PointSet", "build_point_set"]


def build_point_set(X: Rows, weights: Floats | None, metric: Metric, backend: RowBackend = LOCAL_ROWS) -> PointSet:
    """Deduplicate and index the validated rows of X. Rows of weight 0 are excluded."""
    if metric is Metric.PRECOMPUTED:
        return build_precomputed_point_set(X, weights)
    bytes_per_point = backend.estimate_point_bytes(X, metric)
    check_unique_row_count(X, lambda rows: backend.hash_rows(rows, metric), weights, bytes_per_point)
    point_set = build_feature_point_set(X, weights, metric, backend)
    if metric is Metric.COSINE and point_set.keys[-1] == ZERO_ROW_HASH:
        raise ValueError(
            "Every row of X with a positive weight is all zeros, so metric='cosine' is undefined. "
            "Check X, or choose another metric."
        )
    return point_set
