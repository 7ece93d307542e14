"""Rows as given, for the published methods: dense float64, neither centered nor projected."""

from typing import Any

import numpy as np

from saddlecut.neighbors import NeighborIndex, build_high_recall_index
from saddlecut.preprocessing.deduplication import deduplicate_rows, hash_rows, match_keys
from saddlecut.preprocessing.memory_estimate import check_unique_row_count
from saddlecut.preprocessing.scaling import MAX_MAGNITUDE, compute_scale
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.indexing import invert_permutation
from saddlecut.utils.memory import require_memory

MAX_DENSIFIED_CELLS = 250_000_000
_SCALE_SAMPLE_SIZE = 512
_BYTES_PER_POINT = 100
_BYTES_PER_COORDINATE = 24


def to_dense(X: Matrix) -> Floats:
    """Return validated rows as a float64 array, which may share the caller's memory."""
    if isinstance(X, np.ndarray):
        return np.asarray(X, np.float64)
    if X.shape[0] * X.shape[1] > MAX_DENSIFIED_CELLS:
        raise ValueError(
            f"This method needs dense rows, and a sparse X of shape {X.shape} has over {MAX_DENSIFIED_CELLS:,} cells. "
            "Reduce it first, for example with TruncatedSVD, or use SaddleCut."
        )
    return X.astype(np.float64).toarray()


def rescale_rows(X: Matrix, scale: float | None = None) -> tuple[Floats, float]:
    """Return a copy of X divided by `scale`, and `scale`.

    The default is a power of two near the spread of X, which is exact and keeps squares from overflowing.
    """
    X = to_dense(X)
    if scale is None:
        sample = X[:: max(len(X) // _SCALE_SAMPLE_SIZE, 1)] / 2
        spreads = np.abs(sample - np.sort(sample, axis=0)[len(sample) // 2]).max(axis=1)
        scale = compute_scale(spreads if spreads.any() else X.max(axis=0) / 2 - X.min(axis=0) / 2)
    with np.errstate(over="ignore"):
        points = np.divide(X, scale, order="C")
    return np.clip(points, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=points), scale


class UnprojectedPointSet:
    """The unique rows of X as points in index order, which does not depend on the order of the rows.

    A distance of 1 between points is `unit` between rows.
    """

    def __init__(self, X: Matrix) -> None:
        bytes_per_point = _BYTES_PER_POINT + _BYTES_PER_COORDINATE * X.shape[1]
        check_unique_row_count(X, hash_rows, None, bytes_per_point)
        unique_rows = deduplicate_rows(hash_rows(X), None)
        n_points = len(unique_rows.keys)
        require_memory(n_points * bytes_per_point, f"A fit of {n_points:,} unique rows")
        points, self.unit = rescale_rows(X[unique_rows.first_rows])
        self.index: NeighborIndex = build_high_recall_index(points)
        order = self.index.order
        self.points = points[order]
        self.weights = unique_rows.weights[order]
        self.row_of_point = unique_rows.first_rows[order]
        self.keys = unique_rows.keys
        self.point_of_key = invert_permutation(order)
        self.point_of_row = self.point_of_key[unique_rows.group_of_row]

    def __len__(self) -> int:
        return len(self.points)

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that describe the points and the search."""
        return {"distinct_rows": len(self)} | self.index.get_diagnostics()

    def find_neighbor_indices(self, k: int) -> Ints:
        """Return the indices of each point's `k` nearest neighbors. `k` is capped at a third of the points."""
        return self.index.find_neighbors(min(k, max(len(self) // 3, 2))).indices

    def find_nearest_row(self, X: Matrix) -> Ints:
        """Return the training row that each row of X equals, or else the nearest one."""
        points = match_keys(hash_rows(X), self.keys, self.point_of_key)
        if len(unmatched := np.flatnonzero(points < 0)):
            queries, _ = rescale_rows(X[unmatched], self.unit)
            points[unmatched] = self.index.query(queries, 1).indices[:, 0]
        return self.row_of_point[points]
