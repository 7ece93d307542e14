"""Validate precomputed distances, and complete the forms that store only half of the matrix."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlecut.preprocessing.deduplication import get_rows_per_block
from saddlecut.preprocessing.validation import find_first_cell, format_location
from saddlecut.utils.arrays import Bools, Floats, Matrix, SparseMatrix
from saddlecut.utils.memory import require_memory
from saddlecut.utils.threads import map_blocks

# The error of a zero distance that was computed in float32, relative to the largest finite distance.
_ZERO_TOLERANCE = 1e-3
# X[i, j] and X[j, i] may differ by this fraction of the larger one plus this fraction of the median distance.
_SYMMETRY_TOLERANCE = 1e-2
_TILE_SIZE = 512
_MEDIAN_SAMPLE_ROWS = 64
_SPARSE_HINT = "Pass a sparse graph of the distances to each row's neighbors."


def expand_condensed(X: Any, n_fitted_rows: int | None) -> Any:
    """Return the square matrix of X if it is in the condensed form of `pdist`, and otherwise X itself.

    `n_fitted_rows` is None in a fit. Afterwards a vector is condensed only if it has the length of the fitted input.
    """
    if sp.issparse(X) or not _is_vector(X):
        return X
    from scipy.spatial.distance import squareform

    length = len(X)
    n_rows = (1 + math.isqrt(1 + 8 * length)) // 2
    is_condensed = n_rows * (n_rows - 1) // 2 == length
    if n_fitted_rows is None and not is_condensed:
        raise ValueError(
            f"X is a vector of {length:,} values, but the condensed distances of n rows have n(n - 1)/2. "
            "Pass the result of scipy.spatial.distance.pdist, or a square matrix."
        )
    # The three condensed distances of three rows cannot be told from one query row.
    if n_fitted_rows is not None and (not is_condensed or n_rows != n_fitted_rows or length == n_fitted_rows):
        return X
    values = np.ma.filled(X.astype(np.float64), np.nan) if np.ma.is_masked(X) else np.asarray(X)
    require_memory(values.itemsize * (length + n_rows**2), f"The square matrix of {n_rows:,} rows", _SPARSE_HINT)
    return squareform(values, checks=False)


def check_distances(distances: Matrix, *, is_training: bool, first_row: int = 0) -> Matrix:
    """Return valid `distances`, with a triangular matrix mirrored and without stored infinities if it is sparse.

    The caller's matrix is never modified. Error messages count rows from `first_row`.
    """
    n_rows, n_columns = distances.shape
    if is_training and n_rows != n_columns:
        raise ValueError(
            f"A precomputed distance matrix must be square, but X has shape {distances.shape}. "
            "Pass the distances between all rows, or choose another metric if X holds features."
        )
    if not isinstance(distances, np.ndarray):
        distances = _drop_infinite_entries(distances)
    if n_rows == n_columns:
        distances = _mirror_dense(distances) if isinstance(distances, np.ndarray) else _mirror_sparse(distances)

    lowest_entry, max_distance = _find_value_range(distances)
    min_distance = -(_ZERO_TOLERANCE**2) * max_distance
    if lowest_entry != 0 and (cell := find_first_cell(distances, lambda values: ~(values >= min_distance))):
        location = format_location(first_row + cell[0], cell[1])
        if np.isnan(distances[cell]):
            raise ValueError(f"X has NaN (a missing value) at {location}. Use infinity for an unknown distance.")
        raise ValueError(
            f"Negative values in data: the precomputed distance at {location} is {distances[cell]:g}. "
            "If X holds similarities or correlations, convert them to distances, for example by 1 - X."
        )
    if is_training:
        _check_diagonal(distances.diagonal(), _ZERO_TOLERANCE * max_distance)
        if isinstance(distances, np.ndarray):
            _check_symmetry(distances)
    return distances


def _is_vector(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.ndim(X[0]) == 0
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return len(shape) == 1 and shape[0] > 0


def _drop_infinite_entries(graph: SparseMatrix) -> SparseMatrix:
    is_kept = graph.data != np.inf
    if is_kept.all():
        return graph
    edges = graph.tocoo()
    return sp.csr_array((edges.data[is_kept], (edges.row[is_kept], edges.col[is_kept])), shape=graph.shape)


def _mirror_sparse(graph: SparseMatrix) -> SparseMatrix:
    """Add the transposed entries if `graph` stores only one triangle. Stored zeros are preserved."""
    edges = graph.tocoo()
    if (edges.row < edges.col).any() and (edges.row > edges.col).any():
        return graph
    is_off_diagonal = edges.row != edges.col
    rows = np.r_[edges.row, edges.col[is_off_diagonal]]
    columns = np.r_[edges.col, edges.row[is_off_diagonal]]
    return sp.csr_array((np.r_[edges.data, edges.data[is_off_diagonal]], (rows, columns)), shape=graph.shape)


def _mirror_dense(distances: Floats) -> Floats:
    """Return a symmetric copy if exactly one triangle of `distances` is blank, and otherwise `distances` itself."""
    is_lower_blank = _is_lower_triangle_blank(distances)
    if is_lower_blank == _is_lower_triangle_blank(distances.T):
        return distances
    require_memory(2 * distances.nbytes, f"Mirroring a triangular matrix of {len(distances):,} rows", _SPARSE_HINT)
    upper = distances if is_lower_blank else distances.T
    mirrored = np.empty(distances.shape, distances.dtype)
    indices = np.arange(len(distances))

    def mirror_rows(start: int, stop: int) -> None:
        is_upper = indices[start:stop, None] <= indices
        mirrored[start:stop] = np.where(is_upper, upper[start:stop], upper.T[start:stop])

    map_blocks(mirror_rows, len(distances), size=get_rows_per_block(distances))
    np.fill_diagonal(mirrored, np.where(_is_blank(upper.diagonal()), 0, upper.diagonal()))
    return mirrored


def _is_blank(values: Floats) -> Bools:
    return (values == 0) | np.isnan(values)


def _is_lower_triangle_blank(distances: Floats) -> bool:
    return all(_is_blank(distances[row, :row]).all() for row in range(len(distances)))


def _find_value_range(distances: Matrix) -> tuple[float, float]:
    """Return the minimum, which is NaN if any entry is, and the largest finite entry. The range includes 0."""

    def find_range(values: Floats) -> tuple[float, float]:
        maximum = values.max(initial=0)
        if not np.isfinite(maximum):
            maximum = values.max(initial=0, where=np.isfinite(values))
        return float(values.min(initial=0)), float(maximum)

    if not isinstance(distances, np.ndarray):
        return find_range(distances.data)
    block_size = get_rows_per_block(distances)
    ranges = np.array(
        map_blocks(lambda start, stop: find_range(distances[start:stop]), len(distances), size=block_size)
    )
    return ranges[:, 0].min(), ranges[:, 1].max()


def _check_diagonal(diagonal: Floats, tolerance: float) -> None:
    if diagonal.max() > tolerance:
        raise ValueError(
            f"The precomputed distance from row {diagonal.argmax()} to itself is {diagonal.max():g}, not 0. "
            "If X holds similarities, convert them to distances, for example by 1 - X."
        )


def _check_symmetry(distances: Floats) -> None:
    """Raise a ValueError if two transposed entries are finite and differ by more than rounding."""
    n_rows = len(distances)
    sample = distances[:: max(n_rows // _MEDIAN_SAMPLE_ROWS, 1)].astype(np.float64)
    sample = sample[(sample > 0) & np.isfinite(sample)]
    min_tolerance = _SYMMETRY_TOLERANCE * np.quantile(sample, 0.5, method="lower") if len(sample) else 0.0

    def check_rows(start: int, stop: int) -> None:
        for first_column in range(start, n_rows, _TILE_SIZE):
            columns = slice(first_column, first_column + _TILE_SIZE)
            tile = distances[start:stop, columns]
            transposed_tile = distances[columns, start:stop].T
            if np.array_equal(tile, transposed_tile):
                continue
            larger = np.maximum(tile, transposed_tile, dtype=np.float64)
            smaller = np.minimum(tile, transposed_tile, dtype=np.float64)
            is_asymmetric = np.isfinite(larger) & ((1 - _SYMMETRY_TOLERANCE) * larger - min_tolerance > smaller)
            if is_asymmetric.any():
                row, column = np.argwhere(is_asymmetric)[0] + (start, first_column)
                raise ValueError(
                    f"The precomputed distances are not symmetric: X[{row}, {column}] is {distances[row, column]:g}, "
                    f"but X[{column}, {row}] is {distances[column, row]:g}. Pass (X + X.T) / 2, or if 0 stands for an "
                    "unknown distance, pass scipy.sparse.csr_array(X)."
                )

    map_blocks(check_rows, n_rows, size=_TILE_SIZE)
