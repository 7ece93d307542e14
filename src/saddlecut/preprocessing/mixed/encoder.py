"""The coordinates of a table's rows, between which the Euclidean distance applies."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from saddlecut.preprocessing.deduplication import compute_uniform_deviates, hash_rows
from saddlecut.preprocessing.mixed.imputation import impute_coordinates
from saddlecut.preprocessing.mixed.profile import TableProfile
from saddlecut.preprocessing.mixed.sample import TableSample
from saddlecut.preprocessing.mixed.variables import CategoricalVariable, LocationVariable, NumericVariable
from saddlecut.utils.arrays import Bools, Floats, Ints

# A variable with a lower weight gets no coordinate.
_MIN_WEIGHT = 0.1
# Where the graph finds the clusters, any variable with this relative weight counts fully, as if it were standardized.
_FULL_GRAPH_WEIGHT = 0.6
# The tests of relevance miss much in a small table, so with this many rows the weights are halfway to 1.
_HALF_TRUST_OBSERVATIONS = 80
# All categories share this many principal axes, which keeps the neighbor search fast.
_MAX_CATEGORY_AXES = 12
_MAX_INDICATORS = 1024
# The width of a uniform offset on those axes, so that distinct rows never coincide.
_CATEGORY_JITTER = 0.2
_ROW_JITTER = 0.05
_OUTLIER_GAIN = 2.0


class TableEncoder(NamedTuple):
    """Maps the numeric form of a table to points: unscaled columns, then variables, then the categories' axes."""

    unscaled_columns: Ints  # (n_unscaled,): the columns that share a unit
    variables: list[NumericVariable | LocationVariable]
    weights: Floats  # (n_variables,); a variable of weight 0 affects only the outlier factors
    categories: list[CategoricalVariable]
    level_vectors: list[Floats]  # per category (n_codes + 1, n_axes); the last row, for a missing value, is 0
    empty_row_has_value: bool  # every column is a check mark or a blank, so a row of blanks is a valid row
    donors: Floats  # (n_donors, n_coordinates): points with NaN for missing values; see `impute_coordinates`
    means: Floats  # (n_coordinates,)
    stds: Floats  # (n_coordinates,)
    separates_rows: bool = False  # append a small pseudo-random coordinate, so that different rows never coincide

    @property
    def n_coordinates(self) -> int:
        return len(self.means)

    def get_column_weights(self) -> dict[int, float]:
        """Return the weight of each number's or location's coordinates, by its column."""
        weights = {variable.column: weight for variable, weight in zip(self.variables, self.weights, strict=True)}
        return weights | dict.fromkeys(self.unscaled_columns.tolist(), 1.0)

    def encode(self, X: Floats) -> Floats:
        """Return the points of X, one per row. A row's point depends on no other row."""
        keys = hash_rows(X)
        points = self._compute_incomplete_points(X, keys)
        incomplete_rows = np.flatnonzero(np.isnan(points).any(axis=1))
        if len(incomplete_rows):
            deviations = points[incomplete_rows] - self.means
            impute_coordinates(deviations, keys[incomplete_rows], self.donors, self.stds)
            points[incomplete_rows] = deviations + self.means
        if self.separates_rows:
            deviates = compute_uniform_deviates(keys, X.shape[1] + _MAX_CATEGORY_AXES)
            points = np.column_stack([points, _ROW_JITTER * self.stds.max() * deviates])
        return points

    def compute_outlier_factors(self, X: Floats) -> Floats:
        """Return the factor by which each row's outlier score understates its most extreme number; inf if it is empty.

        A coordinate is bounded, so the distances between points do not show how far a value lies outside the others.
        """
        excesses = np.zeros(len(X))
        for variable in self.variables:
            if isinstance(variable, NumericVariable):
                np.fmax(excesses, variable.compute_excesses(X), out=excesses)
        factors = (1 + _OUTLIER_GAIN * np.log1p(excesses)).astype(np.float32)
        if not self.empty_row_has_value:
            factors[find_empty_rows(X)] = np.inf
        return factors

    def _compute_incomplete_points(self, X: Floats, keys: Ints) -> Floats:
        parts = [X[:, self.unscaled_columns]]
        for variable, weight in zip(self.variables, self.weights, strict=True):
            if weight and isinstance(variable, NumericVariable):
                parts.append(weight * variable.compute_spread_coordinates(X, keys))
            elif weight:
                parts.append(weight * variable.compute_coordinates(X))
        if self.categories:
            n_axes = self.level_vectors[0].shape[1]
            deviates = np.column_stack([compute_uniform_deviates(keys, X.shape[1] + axis) for axis in range(n_axes)])
            vectors = _CATEGORY_JITTER * (deviates - 0.5)
            for category, level_vectors in zip(self.categories, self.level_vectors, strict=True):
                vectors += level_vectors[category.compute_codes(X)]
            parts.append(vectors)
        return np.ascontiguousarray(np.hstack(parts), np.float64)


def find_empty_rows(X: Floats) -> Bools:
    """Return whether each row of a table's numeric form has only missing values."""
    return np.asarray(np.isnan(X).all(axis=1))


def fit_encoder(profile: TableProfile, sample: TableSample, *, use_categories: bool) -> TableEncoder:
    """Return the encoder of the weighted numbers and locations and, if `use_categories`, the relevant categories."""
    variables = [variable for variable in profile.variables if not isinstance(variable, CategoricalVariable)]
    weights = _compute_coordinate_weights(variables, profile.weights[~profile.is_categorical], sample, use_categories)

    categories = []
    category_weights = []
    n_indicators = 0
    for index in np.argsort(-profile.weights, kind="stable") if use_categories else ():
        variable = profile.variables[index]
        if isinstance(variable, CategoricalVariable) and profile.weights[index] > 0 and n_indicators < _MAX_INDICATORS:
            categories.append(variable)
            category_weights.append(profile.weights[index])
            n_indicators += variable.n_codes
    level_vectors = _fit_level_vectors(categories, category_weights, sample) if categories else []
    return _build_encoder(profile, sample, np.empty(0, np.int64), variables, weights, categories, level_vectors)


def fit_unscaled_encoder(profile: TableProfile, sample: TableSample, columns: Ints) -> TableEncoder:
    """Return the encoder that keeps these numeric `columns` as they are, and fills in their missing values."""
    return _build_encoder(profile, sample, columns, [], np.empty(0), [], [])


def _compute_coordinate_weights(
    variables: list[NumericVariable | LocationVariable], weights: Floats, sample: TableSample, use_categories: bool
) -> Floats:
    """Return the factor of each variable's coordinates, from the `weights` of its relevance."""
    if not variables:
        return weights
    if not use_categories and not weights.any():
        weights = np.array([not variable.is_discrete for variable in variables], np.float64)
    # A coordinate that is mostly imputed repeats a few donors' values, which would look like clusters.
    n_observed = np.array([np.count_nonzero(~np.isnan(sample.X[:, variable.column])) for variable in variables])
    coverages = np.sqrt(np.maximum(2 * n_observed / n_observed.max() - 1, 0))
    if not use_categories:
        weights = weights / weights[coverages > 0].max() if weights[coverages > 0].any() else np.ones_like(weights)
        weights = np.minimum(weights / _FULL_GRAPH_WEIGHT, 1)
    trust = 1 - 1 / (1 + (sample.weights.sum() / _HALF_TRUST_OBSERVATIONS) ** 2)
    weights = (trust * weights + (1 - trust)) * coverages
    return np.where(weights >= _MIN_WEIGHT, weights, 0)


def _build_encoder(
    profile: TableProfile,
    sample: TableSample,
    unscaled_columns: Ints,
    variables: list[NumericVariable | LocationVariable],
    weights: Floats,
    categories: list[CategoricalVariable],
    level_vectors: list[Floats],
) -> TableEncoder:
    unfitted = np.empty(0)
    encoder = TableEncoder(
        unscaled_columns=unscaled_columns,
        variables=variables,
        weights=weights,
        categories=categories,
        level_vectors=level_vectors,
        empty_row_has_value=all(isinstance(v, CategoricalVariable) and v.is_blank_a_level for v in profile.variables),
        donors=unfitted,
        means=unfitted,
        stds=unfitted,
    )
    points = np.ma.masked_invalid(encoder._compute_incomplete_points(sample.X, hash_rows(sample.X)))
    means = points.mean(axis=0).filled(0)
    return encoder._replace(donors=(points - means).filled(np.nan), means=means, stds=points.std(axis=0).filled(0))


def _fit_level_vectors(
    categories: list[CategoricalVariable], weights: list[float], sample: TableSample
) -> list[Floats]:
    """Return each level's projection onto the principal axes of the centered, weighted indicator columns."""
    indicator_tables = []
    indicators = []
    for category, weight in zip(categories, weights, strict=True):
        codes = category.compute_codes(sample.X)
        counts = np.bincount(codes, sample.weights, category.n_codes + 1)[:-1]
        # A balanced flag then has the variance of a number with the same weight.
        table = weight * np.sqrt(2) * (np.eye(category.n_codes) - counts / counts.sum())
        indicator_tables.append(np.vstack([table, np.zeros(category.n_codes)]))
        indicators.append(indicator_tables[-1][codes])
    scaled_indicators = np.hstack(indicators) * np.sqrt(sample.weights)[:, None]
    n_indicators = scaled_indicators.shape[1]
    n_axes = min(_MAX_CATEGORY_AXES, n_indicators - len(categories))
    _, axes = eigh(scaled_indicators.T @ scaled_indicators, subset_by_index=(n_indicators - n_axes, n_indicators - 1))
    bounds = np.cumsum([category.n_codes for category in categories])[:-1]
    return [table @ block for table, block in zip(indicator_tables, np.split(axes, bounds), strict=True)]
