"""The coordinates in which rows are compared: centered, scaled to about unit spread, and projected if wide."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.deduplication import get_float_dtype, get_rows_per_block, hash_rows
from saddlecut.preprocessing.dequantization import Dequantizer, fit_dequantizer
from saddlecut.preprocessing.scaling import MAX_MAGNITUDE, compute_scale, normalize_rows
from saddlecut.preprocessing.svd import compute_randomized_svd
from saddlecut.utils.arrays import Floats, Ints, Matrix, SparseMatrix
from saddlecut.utils.threads import map_blocks

MAX_UNPROJECTED_FEATURES = 64
N_COMPONENTS = 50
_CENTER_SAMPLE_SIZE = 512
_DENSE_SAMPLE_SIZE = 8192
_SPARSE_SAMPLE_SIZE = 100_000  # larger, since most columns of a sparse matrix are rarely nonzero
# Loadings are equalized fully if the components capture at most the first fraction, and not at all from the second.
_CAPTURED_FRACTIONS = (0.5, 0.8)
# The loadings of a column with about this few entries are mostly noise, so they stay shorter.
_PRIOR_ENTRY_COUNT = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureTransform:
    """Maps a row x to the point ((x - center) / scale)[used_columns] @ components.

    Under cosine, x is first normalized to unit length, so that the Euclidean distance applies.
    """

    metric: Metric
    dtype: type[np.float32] | type[np.float64]  # of the points
    center: Floats | None  # (n_features,); None for wide sparse rows, which stay sparse until they are projected
    scale: float
    used_columns: Ints | None = None  # None for all
    components: Floats | None = None  # (n_used_columns, n_components); None for no projection
    dequantizer: Dequantizer | None = None  # for the discrete columns of narrow rows
    normalizes_projection: bool = False  # scale each projected point to the length 1 / scale

    @classmethod
    def fit(cls, X: Matrix, rows: Ints, metric: Metric, *, project: bool = True, dequantize: bool = False) -> Self:
        """Fit the transform to the first of `X[rows]`, so `rows` should be in a pseudo-random order.

        If `project`, rows of over MAX_UNPROJECTED_FEATURES columns are projected onto N_COMPONENTS principal axes.
        If `dequantize`, the discrete columns of other rows get a `Dequantizer`.
        """
        is_wide = X.shape[1] > MAX_UNPROJECTED_FEATURES
        is_sparse = is_wide and sp.issparse(X)
        sample = _convert_block(X[rows[:_CENTER_SAMPLE_SIZE]], is_sparse, metric)
        # A median that is one of the values keeps integers integral.
        center = None if is_sparse else np.sort(sample, axis=0)[sample.shape[0] // 2].copy()
        scale = compute_scale(_compute_max_magnitudes(sample if center is None else sample - center))
        transform = cls(metric=metric, dtype=get_float_dtype(X), center=center, scale=scale)
        if dequantize and not is_wide and metric is not Metric.COSINE:
            sample = transform._standardize_block(X[rows[:_DENSE_SAMPLE_SIZE]])
            return replace(transform, dequantizer=fit_dequantizer(sample))
        if not (project and is_wide):
            return transform

        sample = X[rows[: get_sample_size(X.shape[1], is_sparse)]]
        sample = transform.transform(sample, np.arange(sample.shape[0]))
        if not is_sparse:
            return replace(transform, components=_fit_pca(sample))
        used_columns = _find_used_columns(sample)
        sample = sample[:, used_columns]
        # Between rows of one length, such as TF-IDF vectors, the Euclidean distance is also an angle.
        is_angular = metric is Metric.COSINE or _have_equal_lengths(sample)
        components = _fit_pca(sample)
        if is_angular:
            components = _equalize_loadings(components, sample)
        return replace(transform, used_columns=used_columns, components=components, normalizes_projection=is_angular)

    @property
    def is_sparse(self) -> bool:
        """Whether rows are processed as sparse."""
        return self.center is None

    def transform(self, X: Matrix, rows: Ints) -> Matrix:
        """Return the points of `X[rows]`. They are sparse only if wide sparse rows are not projected.

        Sums are computed in float64, so that a float32 point is the same in any block and on any device.
        """
        if self.is_sparse and self.components is None:

            def standardize_rows(start: int, stop: int) -> SparseMatrix:
                return self._standardize_block(X[rows[start:stop]]).astype(self.dtype)

            return sp.vstack(map_blocks(standardize_rows, len(rows) or 1), format="csr")
        return self.transform_blocks(X, rows, self._transform_block, get_rows_per_block(X))

    def transform_blocks(
        self, X: Matrix, rows: Ints, transform_block: Callable[[Matrix], Floats], block_size: int
    ) -> Floats:
        """Return the dense points that `transform_block` computes from `X[rows]`. X is read sequentially."""
        n_coordinates = X.shape[1] if self.components is None else self.components.shape[1]
        points = np.empty((len(rows), n_coordinates), self.dtype)
        read_order = _argsort_approximately(rows)

        def fill_block(start: int, stop: int) -> None:
            positions = read_order[start:stop]
            points[positions] = transform_block(X[rows[positions]])

        map_blocks(fill_block, len(rows), size=block_size)
        return points

    def _transform_block(self, block: Matrix) -> Floats:
        if self.dequantizer is not None:
            keys = hash_rows(block)
            points = self._standardize_block(block)
            self.dequantizer.apply(points, keys)
            return points
        block = self._standardize_block(block)
        if self.used_columns is not None:
            block = block[:, self.used_columns]
        if self.components is None:
            return block
        points = block @ self.components
        return normalize_rows(points) / self.scale if self.normalizes_projection else points

    def _standardize_block(self, block: Matrix) -> Matrix:
        """Center and scale `block`, which may be overwritten."""
        block = _convert_block(block, self.is_sparse, self.metric)
        values = block if isinstance(block, np.ndarray) else block.data
        with np.errstate(over="ignore"):
            if self.center is not None:
                values -= self.center
            values /= self.scale
        np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=values)
        return block


def get_sample_size(n_features: int, is_sparse: bool) -> int:
    """Return the number of rows that `FeatureTransform.fit` reads."""
    return _SPARSE_SAMPLE_SIZE if is_sparse and n_features > MAX_UNPROJECTED_FEATURES else _DENSE_SAMPLE_SIZE


def _convert_block(block: Matrix, to_sparse: bool, metric: Metric) -> Matrix:
    """Return `block` as sparse or dense float64, with rows of unit length under cosine. It may be overwritten."""
    block = block.astype(np.float64, copy=False)
    if isinstance(block, np.ndarray):
        block = sp.csr_array(block) if to_sparse else block
    elif not to_sparse:
        block = block.toarray()
    if metric is Metric.COSINE:
        _divide_rows(block, _compute_max_magnitudes(block))  # first, so that squares neither overflow nor underflow
        _divide_rows(block, row_norms(block))
    return block


def _argsort_approximately(rows: Ints) -> Ints:
    """Argsort `rows` by their leading 16 bits, which is enough for caches and disks."""
    shift = max(int(rows.max(initial=0)).bit_length() - 16, 0)
    return np.argsort((rows >> shift).astype(np.uint16), kind="stable")


def _find_used_columns(block: SparseMatrix) -> Ints:
    is_used = np.zeros(block.shape[1], bool)
    is_used[block.indices] = True
    is_used[0] = True  # the result is never empty
    return np.flatnonzero(is_used)


def _compute_max_magnitudes(block: Matrix) -> Floats:
    magnitudes = abs(block).max(axis=1)
    return np.ravel(magnitudes.toarray() if sp.issparse(magnitudes) else magnitudes)


def _divide_rows(block: Matrix, divisors: Floats) -> None:
    divisors = np.where(divisors > 0, divisors, 1)
    if isinstance(block, np.ndarray):
        block /= divisors[:, None]
    else:
        block.data /= np.repeat(divisors, np.diff(block.indptr))


def _fit_pca(sample: Matrix) -> Floats:
    """Return the leading principal axes as columns. Overwrites `sample`."""
    # Row norms are clipped: a row with a far larger norm would reduce the others to rounding error.
    norms = row_norms(sample)
    _divide_rows(sample, np.maximum(norms / (10 * compute_scale(norms)), 1))
    if not sp.issparse(sample):  # sparse rows are not centered, so about one axis represents their mean
        sample -= sample.mean(axis=0)
    return compute_randomized_svd(sample, min(N_COMPONENTS, *sample.shape)).astype(np.float64)


def _have_equal_lengths(sample: SparseMatrix) -> bool:
    """Return whether the rows that are not all zeros have the same Euclidean length."""
    lengths = row_norms(sample)
    return bool(np.allclose(lengths[lengths > 0], lengths.max(), rtol=1e-4, atol=0))


def _equalize_loadings(components: Floats, sample: SparseMatrix) -> Floats:
    """Rescale each column's row of `components` toward unit length, if they capture little of `sample`.

    The components of word counts lie mostly along a few frequent words, which alone would then decide the neighbors.
    """
    captured_fraction = np.square(sample @ components).sum() / max(row_norms(sample, squared=True).sum(), 1e-30)
    exponent = np.interp(captured_fraction, _CAPTURED_FRACTIONS, (1, 0))
    entry_counts = np.bincount(sample.indices[sample.data != 0], minlength=len(components))
    target_lengths = np.sqrt(entry_counts / (entry_counts + _PRIOR_ENTRY_COUNT))
    return components * (target_lengths / np.maximum(row_norms(components), 1e-30))[:, None] ** exponent
