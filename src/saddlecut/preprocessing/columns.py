"""Column selection and standardization, saved as `columns_` with a model that the command fitted."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array

from saddlecut.utils.arrays import Floats, Matrix

# The precision of a fitted mean and standard deviation, relative to the standard deviation.
_SCALING_BITS = 20


class Standardizer(NamedTuple):
    """Maps a column x to (x / unit - mean) / std. `unit` is a power of two that keeps squares finite."""

    unit: Floats  # (n_features,)
    mean: Floats  # (n_features,)
    std: Floats  # (n_features,)

    @classmethod
    def from_rows(cls, X: Matrix) -> "Standardizer":
        """Return the scaling of finite X to standard deviation 1 and, unless X is sparse, to mean 0."""
        # Centering would make sparse rows dense, and changes no distance.
        return ColumnMoments.from_rows(X).to_standardizer(with_mean=not sp.issparse(X))

    def apply(self, X: Matrix) -> Matrix:
        """Return a scaled copy of X. The result for a row is bitwise independent of the other rows."""
        with np.errstate(over="ignore"):
            if sp.issparse(X) and not self.mean.any():
                scaled = sp.csr_array(X, dtype=np.float64, copy=True)
                scaled.data = scaled.data / self.unit[scaled.indices] / self.std[scaled.indices]
                values = scaled.data
            else:
                scaled = np.divide(_to_array(X), self.unit, dtype=np.float64, order="C")
                scaled -= self.mean
                scaled /= self.std
                values = scaled
        np.clip(values, np.finfo(float).min, np.finfo(float).max, out=values)
        return scaled


class ColumnMoments(NamedTuple):
    """The statistics of each column. `mean` and `variance` are those of the column divided by its unit."""

    n_rows: int
    low: Floats  # the minimum
    high: Floats  # the maximum
    mean: Floats
    variance: Floats

    @classmethod
    def from_rows(cls, X: Matrix) -> "ColumnMoments":
        """Compute the statistics of X, which has at least one row."""
        X = X.astype(np.float64, copy=False)
        minimum = _to_array(X.min(axis=0)).ravel()
        maximum = _to_array(X.max(axis=0)).ravel()
        scaled = Standardizer(_compute_unit(minimum, maximum), np.zeros_like(minimum), np.ones_like(minimum)).apply(X)
        mean = scaled.mean(axis=0)
        if sp.issparse(scaled):
            variance = np.maximum((scaled * scaled).mean(axis=0) - mean**2, 0)
        else:
            scaled -= mean  # in place, since `var` would make another copy
            variance = np.einsum("ij,ij->j", scaled, scaled) / X.shape[0]
        return cls(X.shape[0], minimum, maximum, mean, variance)

    @classmethod
    def merge(cls, parts: list["ColumnMoments"]) -> "ColumnMoments":
        """Return the statistics of the rows of all `parts` together."""
        counts = np.array([part.n_rows for part in parts])
        minima = np.array([part.low for part in parts])
        maxima = np.array([part.high for part in parts])
        minimum = minima.min(axis=0)
        maximum = maxima.max(axis=0)
        unit = _compute_unit(minimum, maximum)
        ratios = np.minimum(_compute_unit(minima, maxima), unit) / unit  # a part of zeros may have a larger unit
        means = np.array([part.mean for part in parts]) * ratios
        variances = np.array([part.variance for part in parts]) * ratios**2
        mean = np.average(means, axis=0, weights=counts)
        variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
        return cls(int(counts.sum()), minimum, maximum, mean, variance)

    def to_standardizer(self, with_mean: bool = True) -> Standardizer:
        """Return the scaling to standard deviation 1 and, if `with_mean`, to mean 0.

        It is rounded, since the last bits of a sum depend on the order of the rows, and the clusters must not.
        """
        unit = _compute_unit(self.low, self.high)
        is_varying = (self.high > self.low) & (self.variance > 0)
        std = np.where(is_varying, np.sqrt(self.variance), 1.0)
        step = np.ldexp(1.0, np.round(np.log2(std)).astype(int) - _SCALING_BITS)
        mean = np.where(is_varying, np.round(self.mean / step) * step, self.low / unit)
        return Standardizer(unit, mean if with_mean else np.zeros_like(unit), np.round(std / step) * step)


def _compute_unit(minimum: Floats, maximum: Floats) -> Floats:
    """Return the largest power of two that does not exceed each column's largest magnitude."""
    _, exponents = np.frexp(np.maximum(maximum, -minimum))
    return np.ldexp(0.5, exponents)


def _to_array(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


class ColumnPreprocessor(TransformerMixin, BaseEstimator):
    """Select columns by name and standardize them.

    Parameters
    ----------
    names : list of str or None, default=None
        The columns to select from a data frame, in order. None selects all.
    standardize : bool, default=False
        Scale each column to standard deviation 1 and, unless the input is sparse, to mean 0.

    Attributes
    ----------
    scaling_ : Standardizer or None
        The fitted scaling; None if `standardize` is false.
    schema_ : TableSchema
        The type of each column; only in a model with ``metric="mixed"``.
    """

    def __init__(self, names: list[str] | None = None, standardize: bool = False) -> None:
        self.names = names
        self.standardize = standardize

    @classmethod
    def from_scaling(cls, names: list[str] | None, scaling: Standardizer | None) -> Self:
        """Return a fitted preprocessor with a `scaling` that was computed elsewhere."""
        preprocessor = cls(names, scaling is not None)
        preprocessor.scaling_ = scaling
        return preprocessor

    @property
    def scaling(self) -> Standardizer | None:
        """The fitted scaling, or None."""
        return self.scaling_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the scaling from X, of shape (n_samples, n_features)."""
        self.scaling_ = Standardizer.from_rows(self._select_and_validate(X)) if self.standardize else None
        return self

    def transform(self, X: Any) -> Matrix:
        """Return the selected, scaled columns of X, of shape (n_samples, n_features)."""
        return self.scale(self._select_and_validate(X))

    def select(self, X: Any) -> Any:
        """Return the named columns of a data frame, in order."""
        if self.names is None:
            return X
        # The command strips the whitespace around header names.
        name_by_stripped_name = {str(name).strip(): name for name in X.columns}
        if missing_names := [name for name in self.names if name.strip() not in name_by_stripped_name]:
            raise ValueError(f"X has no column {missing_names[0]!r}. The model needs {', '.join(self.names[:30])}.")
        return X[[name if name in X.columns else name_by_stripped_name[name.strip()] for name in self.names]]

    def scale(self, X: Matrix) -> Matrix:
        """Convert validated rows from the input's units to the model's."""
        return X if self.scaling_ is None else self.scaling_.apply(X)

    def _select_and_validate(self, X: Any) -> Matrix:
        selected = self.select(X).to_numpy() if hasattr(X, "columns") else X
        return check_array(selected, accept_sparse="csr")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scaling_")
