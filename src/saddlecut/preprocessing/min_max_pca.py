"""Min-max scaling followed by PCA, which some of the published methods require."""

from typing import NamedTuple

import numpy as np

from saddlecut.preprocessing.deduplication import deduplicate_rows, hash_rows
from saddlecut.preprocessing.unprojected import to_dense
from saddlecut.utils.arrays import Floats, Matrix


class MinMaxPCA(NamedTuple):
    """The map `(X / 2 - offset) / scale @ basis`. Halving keeps a column's range from overflowing."""

    offset: Floats  # (n_features,)
    scale: Floats  # (n_features,)
    basis: Floats | None = None  # (n_features, n_components); None skips the projection

    def transform(self, X: Matrix) -> Floats:
        """Return the validated rows of X in the new coordinates."""
        scaled = (to_dense(X) / 2 - self.offset) / self.scale
        if self.basis is None:
            return scaled
        # A matrix product may round identical rows differently.
        unique_rows = deduplicate_rows(hash_rows(scaled), None)
        return (scaled[unique_rows.first_rows] @ self.basis)[unique_rows.group_of_row]


def fit_min_max_pca(X: Matrix, *, min_max: bool, n_components: float | None) -> MinMaxPCA | None:
    """Fit the transform, or return None if neither step is requested.

    `min_max` scales each column to [0, 1]. `n_components` is a count, or below 1 the fraction of variance to keep.
    """
    if not min_max and not n_components:
        return None
    halves = to_dense(X) / 2
    ranges = np.ptp(halves, axis=0)
    scale = np.where(ranges > 0, ranges, 1) if min_max else np.full(len(ranges), 0.5)
    scaler = MinMaxPCA(halves.min(axis=0), scale)
    if not n_components:
        return scaler
    return scaler._replace(basis=_compute_principal_axes(scaler.transform(X), n_components))


def _compute_principal_axes(X: Floats, n_components: float) -> Floats | None:
    from sklearn.decomposition import PCA

    max_value = X.max()
    if max_value == 0:
        return None
    if n_components >= 1:
        n_components = min(int(n_components), min(X.shape))
    return PCA(n_components, random_state=0).fit(X / max_value).components_.T
