"""The residual of a row: its distance from the subspace onto which wide rows are projected, in the units of points."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.deduplication import get_float_dtype, get_rows_per_block
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.preprocessing.point_set import PointSet
from saddlecut.preprocessing.row_backend import RowBackend
from saddlecut.preprocessing.scaling import MAX_MAGNITUDE
from saddlecut.preprocessing.stored_rows import StoredRows
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Floats, Matrix
from saddlecut.utils.jit import inline_reduction_kernel, kernel
from saddlecut.utils.threads import map_blocks

# The components are orthonormal to float32 precision, so this fraction of a point's squared norm is rounding error.
_ROUNDING_TOLERANCE = 1e-5


def compute_residuals(X: Any, point_set: PointSet, backend: RowBackend) -> Floats | None:
    """Return the float32 residual of each validated row of X, or None if `point_set` does not project dense rows."""
    transform = _get_dense_projection(point_set)
    if transform is None:
        return None
    if isinstance(X, StoredRows):
        return None if X.residuals is None else X.residuals[X.point_of_row]
    if sp.issparse(X):
        blocks = map_blocks(
            lambda start, stop: _compute_block_residuals(transform, X[start:stop].toarray()),
            X.shape[0],
            size=get_rows_per_block(np.broadcast_to(0, X.shape)),
        )
        return np.concatenate(blocks)
    if getattr(X, "is_sparse", False):  # `collect_rows` takes only dense chunks
        return None
    return backend.collect_rows(X, partial(_compute_block_residuals, transform))


def compute_point_residuals(X: Any, point_set: PointSet, backend: RowBackend) -> Floats | None:
    """Like `compute_residuals`, for the points of the `point_set` that was built from X."""
    transform = _get_dense_projection(point_set)
    points = point_set.index.points
    if transform is not None and isinstance(X, np.ndarray) and isinstance(points, np.ndarray):  # no second projection
        squared_norms = backend.collect_rows(X, partial(_compute_squared_norms, transform))
        return _subtract_projection(squared_norms[point_set.row_of_point], points)
    residuals = compute_residuals(X, point_set, backend)
    return None if residuals is None else residuals[point_set.row_of_point]


def _get_dense_projection(point_set: PointSet) -> FeatureTransform | None:
    if not isinstance(point_set, FeaturePointSet):
        return None
    transform = point_set.feature_transform
    return None if transform.components is None or transform.is_sparse else transform


def _compute_block_residuals(transform: FeatureTransform, block: Matrix) -> Floats:
    points = transform.transform(block, np.arange(len(block)))
    return _subtract_projection(_compute_squared_norms(transform, block), points)


def _subtract_projection(squared_norms: Floats, points: Floats) -> Floats:
    projected = np.einsum("ij,ij->i", points, points, dtype=np.float64)
    return np.asarray(np.sqrt(np.maximum(squared_norms - (1 + _ROUNDING_TOLERANCE) * projected, 0)), np.float32)


def _compute_squared_norms(transform: FeatureTransform, block: Floats) -> Floats:
    """Return the squared norm of each row after centering and scaling, before the projection."""
    assert transform.center is not None
    squared_norms = np.empty(len(block))
    block = np.require(block, get_float_dtype(block), ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
    _fill_squared_norms(block, transform.center, transform.scale, transform.metric is Metric.COSINE, squared_norms)
    return squared_norms


@kernel
def _fill_squared_norms(block: Floats, center: Floats, scale: float, normalize: bool, squared_norms: Floats) -> None:
    origin = np.zeros(len(center))
    for i in range(len(block)):
        divisor = 1.0
        if normalize:
            divisor = np.sqrt(_sum_squares(block[i], 1.0, origin, 1.0))
            if not 1e-100 < divisor < MAX_MAGNITUDE:  # the squares underflowed or were clipped
                magnitude = max(np.float64(np.abs(block[i]).max()), 5e-324)
                divisor = magnitude * max(np.sqrt(_sum_squares(block[i], magnitude, origin, 1.0)), 1.0)
        squared_norms[i] = _sum_squares(block[i], divisor, center, scale)


@inline_reduction_kernel
def _sum_squares(row: Floats, divisor: float, center: Floats, scale: float) -> float:
    total = 0.0
    for j in range(len(row)):
        value = min(abs((row[j] / divisor - center[j]) / scale), MAX_MAGNITUDE)
        total += value * value
    return total
