"""The variables of a table. Each maps its columns to a code from 0 to n_codes - 1, or to n_codes if it is missing."""

from typing import NamedTuple, TypeAlias

import numpy as np

from saddlecut.preprocessing.deduplication import compute_uniform_deviates
from saddlecut.preprocessing.locations import compute_unit_vectors
from saddlecut.preprocessing.mixed.rescaling import (
    compute_atom_fraction,
    count_levels,
    find_core_range,
    find_rounding_step,
    fit_knots,
)
from saddlecut.utils.arrays import Floats, Ints

N_BINS = 24
# With at most this many values, a numeric column may hold the codes of unordered categories.
MAX_DISCRETE_LEVELS = 8
MAX_CATEGORIES = 64
_MIN_CATEGORY_WEIGHT = 3
_N_CELL_ITERATIONS = 8
# In standard deviations. With this width an atom is about as dense as the other values.
_ATOM_WIDTH_PER_FRACTION = 2.0
_ISOLATED_ATOM_WIDTH = 0.4


class NumericVariable(NamedTuple):
    """A number or an ordered category. Its coordinate is a bounded, increasing, piecewise linear function."""

    column: int
    knots: Floats  # (n_knots,), in the column's unit
    knot_coordinates: Floats  # (n_knots,)
    usual_range: Floats  # (2,): the values between the tails, in the column's unit
    bin_edges: Floats  # (n_codes - 1,), in the column's unit
    bin_centers: Floats  # (n_codes, 1), as coordinates
    is_discrete: bool  # each bin is one value, and adjacent bins need not be similar
    is_logarithmic: bool
    rounding_step: float  # see `find_rounding_step`
    atom: float  # see `compute_atom_fraction`; NaN if there is none
    atom_width: float  # its rows are spread this far to either side, so that they blend in with the lowest values

    @property
    def n_codes(self) -> int:
        return len(self.bin_centers)

    def compute_coordinates(self, X: Floats) -> Floats:
        return np.interp(X[:, self.column], self.knots, self.knot_coordinates)[:, None]

    def compute_spread_coordinates(self, X: Floats, keys: Ints) -> Floats:
        """Like `compute_coordinates`, with offsets from the rows' hashes `keys` that leave no value a dense sheet."""
        if not self.rounding_step and not self.atom_width:
            return self.compute_coordinates(X)
        values = X[:, self.column]
        deviates = compute_uniform_deviates(keys, self.column)
        coordinates = np.interp(values + self.rounding_step * (deviates - 0.5), self.knots, self.knot_coordinates)
        is_atom = values == self.atom
        coordinates[is_atom] += self.atom_width * (2 * deviates[is_atom] - 1)
        return coordinates[:, None]

    def compute_excesses(self, X: Floats) -> Floats:
        """Return how far each value lies outside `usual_range`, as a multiple of that range; NaN if it is missing."""
        low, high = self.usual_range / 2  # halved to avoid overflow
        values = X[:, self.column] / 2
        with np.errstate(over="ignore"):
            return np.asarray(np.minimum(np.abs(values - np.clip(values, low, high)) / (high - low), 1e30))

    def compute_codes(self, X: Floats) -> Ints:
        values = X[:, self.column]
        return np.where(np.isnan(values), self.n_codes, np.searchsorted(self.bin_edges, values))


class CategoricalVariable(NamedTuple):
    """An unordered category or a flag. A rare or unseen value counts as missing."""

    column: int
    levels: Floats  # (n_codes,), sorted; ends with NaN if a blank is a level

    @property
    def n_codes(self) -> int:
        return len(self.levels)

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def is_blank_a_level(self) -> bool:
        return bool(np.isnan(self.levels[-1]))

    def compute_codes(self, X: Floats) -> Ints:
        values = X[:, self.column]
        codes = np.minimum(np.searchsorted(self.levels, values), self.n_codes - 1)
        is_level = (self.levels[codes] == values) | (np.isnan(values) & self.is_blank_a_level)
        return np.where(is_level, codes, self.n_codes)


class LocationVariable(NamedTuple):
    """A latitude in `column` and a longitude in the next one. Its coordinates are a scaled unit vector."""

    column: int
    center: Floats  # (3,)
    scale: float
    bin_centers: Floats  # (n_codes, 3): a location's code is that of the nearest center

    @property
    def n_codes(self) -> int:
        return len(self.bin_centers)

    @property
    def is_discrete(self) -> bool:
        return False

    def compute_coordinates(self, X: Floats) -> Floats:
        vectors = compute_unit_vectors(X[:, self.column], X[:, self.column + 1])
        vectors[np.isnan(vectors[:, 0])] = np.nan
        return (vectors - self.center) / self.scale

    def compute_codes(self, X: Floats) -> Ints:
        coordinates = self.compute_coordinates(X)
        return np.where(np.isnan(coordinates[:, 0]), self.n_codes, _find_nearest(coordinates, self.bin_centers))


Variable: TypeAlias = NumericVariable | CategoricalVariable | LocationVariable


def fit_numeric_variable(column: int, values: Floats, weights: Floats) -> Variable | None:
    """Fit a numeric column. Return a categorical variable for two values, and None for a constant."""
    levels, level_weights = count_levels(values, weights)
    if len(levels) < 3:
        return fit_categorical_variable(column, values, weights)
    is_discrete = len(levels) <= MAX_DISCRETE_LEVELS
    knots, knot_coordinates, is_logarithmic = fit_knots(levels, level_weights, is_discrete)
    coordinates = np.interp(levels, knots, knot_coordinates)
    if is_discrete:
        bin_of_level = np.arange(len(levels))
    else:
        edges = np.linspace(coordinates[0], coordinates[-1], N_BINS + 1)[1:-1]
        _, bin_of_level = np.unique(np.searchsorted(edges, coordinates), return_inverse=True)
    last_levels = np.flatnonzero(np.diff(bin_of_level))
    bin_edges = levels[last_levels] / 2 + levels[last_levels + 1] / 2
    bin_centers = np.bincount(bin_of_level, level_weights * coordinates) / np.bincount(bin_of_level, level_weights)
    atom_fraction = 0.0 if is_discrete else compute_atom_fraction(level_weights)
    is_atom_adjacent = coordinates[1] - coordinates[0] < _ISOLATED_ATOM_WIDTH
    return NumericVariable(
        column=column,
        knots=knots,
        knot_coordinates=knot_coordinates,
        usual_range=levels[list(find_core_range(level_weights, is_discrete))],
        bin_edges=bin_edges,
        bin_centers=bin_centers[:, None],
        is_discrete=is_discrete,
        is_logarithmic=is_logarithmic,
        rounding_step=0.0 if is_discrete else find_rounding_step(levels, level_weights),
        atom=float(levels[0]) if atom_fraction else np.nan,
        atom_width=atom_fraction * (_ATOM_WIDTH_PER_FRACTION if is_atom_adjacent else _ISOLATED_ATOM_WIDTH),
    )


def fit_categorical_variable(column: int, values: Floats, weights: Floats) -> CategoricalVariable | None:
    """Fit a categorical column. Return None if it has fewer than two levels, or if most rows have a rare one."""
    levels, level_weights = count_levels(values, weights)
    if len(levels) == 1 and np.isnan(values).any():  # a check mark or a blank
        return CategoricalVariable(column, np.append(levels, np.nan))
    frequent_levels = np.argsort(-level_weights, kind="stable")[:MAX_CATEGORIES]
    if len(levels) > MAX_DISCRETE_LEVELS:
        frequent_levels = frequent_levels[level_weights[frequent_levels] >= _MIN_CATEGORY_WEIGHT]
    if len(frequent_levels) < 2 or 2 * level_weights[frequent_levels].sum() < level_weights.sum():
        return None
    return CategoricalVariable(column, np.sort(levels[frequent_levels]))


def fit_location_variable(column: int, X: Floats, weights: Floats) -> LocationVariable | None:
    """Fit the latitudes in `column` and the longitudes in the next one. Return None for a single location."""
    vectors = compute_unit_vectors(X[:, column], X[:, column + 1])
    is_observed = ~np.isnan(vectors[:, 0])
    vectors = vectors[is_observed]
    weights = weights[is_observed]
    if not len(vectors) or not np.ptp(vectors, axis=0).any():
        return None
    # Distances are capped, so that a few rows at (0, 0) cannot shrink a city to a point.
    center = np.median(vectors, axis=0)
    distances = np.linalg.norm(vectors - center, axis=1)
    distances = np.minimum(distances, np.quantile(distances[distances > 0], 0.98))
    scale = float(np.sqrt(np.average(distances**2, weights=weights) / 2))
    coordinates = (vectors - center) / scale

    _, first_rows = np.unique(coordinates, axis=0, return_index=True)
    bin_centers = coordinates[np.sort(first_rows)[:N_BINS]]
    for _ in range(_N_CELL_ITERATIONS):
        _, cells = np.unique(_find_nearest(coordinates, bin_centers), return_inverse=True)
        sums = np.column_stack([np.bincount(cells, weights * axis) for axis in coordinates.T])
        bin_centers = sums / np.bincount(cells, weights)[:, None]
    return LocationVariable(column, center, scale, bin_centers)


def _find_nearest(coordinates: Floats, centers: Floats) -> Ints:
    return np.asarray(np.square(coordinates[:, None] - centers).sum(axis=2).argmin(axis=1))
