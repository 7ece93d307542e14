"""Spread the values of discrete columns over their cells, so that a column's step size cannot create clusters.

The gap between adjacent values of an age, a rating or a flag is no evidence of clusters. A gap of many steps is, and
so is dependence between columns; both survive an offset of at most half a step.
"""

from typing import NamedTuple

import numpy as np

from saddlecut.preprocessing.deduplication import compute_uniform_deviates
from saddlecut.utils.arrays import Floats, Ints

# A column is discrete if the sample has at least this many rows per distinct value.
_MIN_ROWS_PER_LEVEL = 3
# Values closer than this fraction of a column's mean absolute deviation are one level.
_LEVEL_TOLERANCE = 1e-5
# Fewer groups of nearly equal rows than this are distant clusters, whose inner structure is not rounding noise.
_MIN_NOISY_CELLS = 8
# A single column has no repeated values among unique rows, so it is discrete if this many levels are evenly spaced.
_MIN_EVENLY_SPACED_LEVELS = 4
# With more cells per row than this, a row's neighbors lie in other cells anyway, and offsets would only add noise.
_MAX_CELLS_PER_ROW = 8


class Dequantizer(NamedTuple):
    """Maps a value x of `columns[i]` to `factors[i] * (x + u * step(x))`, with u uniform in [-0.5, 0.5).

    The levels of `columns[i]` and their steps are `levels[indptr[i] : indptr[i + 1]]` and the same slice of `steps`.
    """

    columns: Ints  # (n_discrete,)
    factors: Floats  # (n_discrete,)
    indptr: Ints  # (n_discrete + 1,)
    levels: Floats
    steps: Floats
    is_lattice: bool  # every varying column is discrete

    def apply(self, points: Floats, keys: Ints) -> None:
        """Offset `points` in place. Each row's offsets depend only on its entry of `keys`."""
        for i, column in enumerate(self.columns):
            entries = slice(self.indptr[i], self.indptr[i + 1])
            steps = np.interp(points[:, column], self.levels[entries], self.steps[entries])
            offsets = steps * (compute_uniform_deviates(keys, column) - 0.5)
            points[:, column] = self.factors[i] * (points[:, column] + offsets)

    def redraw_offsets(self, points: Floats, keys: Ints) -> None:
        """Replace the offsets of dequantized `points` in place by those of other `keys`."""
        for i, column in enumerate(self.columns):
            levels = self.levels[self.indptr[i] : self.indptr[i + 1]]
            midpoints = (levels[:-1] + levels[1:]) / 2
            values = points[:, column] / self.factors[i]
            is_inside = np.abs(values - np.clip(values, levels[0], levels[-1])) <= np.ptp(levels)
            points[:, column] = np.where(is_inside, levels[np.searchsorted(midpoints, values)], values)
        self.apply(points, keys)


class _DiscreteColumn(NamedTuple):
    column: int
    levels: Floats
    steps: Floats
    mean_step: float
    factor: float
    entropy: float


def fit_dequantizer(sample: Floats, max_cells_per_row: float = _MAX_CELLS_PER_ROW) -> Dequantizer | None:
    """Find the discrete columns in a `sample` of unique rows. Return None if no column needs offsets."""
    varying_columns = np.flatnonzero(np.ptp(sample, axis=0) > 0)
    if not len(varying_columns):
        return None
    sorted_columns = np.sort(sample[:, varying_columns].T, axis=1)
    tolerances = _compute_tolerances(sample[:, varying_columns], sorted_columns)
    candidates = [
        _inspect_column(values, int(column), tolerance, len(varying_columns))
        for values, column, tolerance in zip(sorted_columns, varying_columns, tolerances, strict=True)
    ]
    discrete_columns = [candidate for candidate in candidates if candidate is not None]
    max_entropy = np.log(max_cells_per_row * len(sample))
    selected = [
        candidate
        for candidate in discrete_columns
        if sum(other.entropy for other in discrete_columns if 2 * other.mean_step >= candidate.mean_step) < max_entropy
    ]
    if not selected:
        return None
    return Dequantizer(
        columns=np.array([candidate.column for candidate in selected]),
        factors=np.array([candidate.factor for candidate in selected]),
        indptr=np.cumsum([0] + [len(candidate.levels) for candidate in selected]),
        levels=np.concatenate([candidate.levels for candidate in selected]),
        steps=np.concatenate([candidate.steps for candidate in selected]),
        is_lattice=len(selected) == len(varying_columns),
    )


def _compute_tolerances(sample: Floats, sorted_columns: Floats) -> Floats:
    """Return, for each column, the largest difference between adjacent values that is rounding noise."""
    # Trimmed, so that one outlier cannot make all other values a single level.
    n_trimmed = len(sample) // 100
    trimmed = sorted_columns[:, n_trimmed : len(sample) - n_trimmed].astype(np.float64)
    deviations = np.abs(trimmed - trimmed[:, [trimmed.shape[1] // 2]]).mean(axis=1)
    # A difference that is large for a typical column is no noise in a column that separates distant clusters.
    tolerances = _LEVEL_TOLERANCE * np.minimum(deviations, np.quantile(deviations, 0.5, method="lower"))
    is_level_start = np.diff(sorted_columns, axis=1) > tolerances[:, None]
    if is_level_start.sum(axis=1).max() >= _MIN_NOISY_CELLS:
        return tolerances
    cells = [
        np.searchsorted(values[1:][is_start], column, side="right")
        for values, is_start, column in zip(sorted_columns, is_level_start, sample.T, strict=True)
    ]
    n_cells = np.unique(cells, axis=1).shape[1]
    return tolerances if n_cells >= _MIN_NOISY_CELLS else np.zeros_like(tolerances)


def _inspect_column(values: Floats, column: int, tolerance: float, n_varying_columns: int) -> _DiscreteColumn | None:
    """Return the levels of a column from its sorted `values`, or None if it is continuous."""
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > tolerance)
    levels = values[starts]
    gaps = np.diff(levels)
    if not len(gaps):
        return None
    if n_varying_columns > 1:
        is_discrete = len(values) >= _MIN_ROWS_PER_LEVEL * len(levels)
    else:
        is_discrete = len(levels) >= _MIN_EVENLY_SPACED_LEVELS and np.median(gaps) < 1.001 * gaps.min()
    if not is_discrete:
        return None

    # The shortest of four surrounding gaps follows a smooth transform, such as a logarithm, but not an isolated gap.
    padded_gaps = np.pad(gaps, 2, constant_values=np.inf)
    steps = np.lib.stride_tricks.sliding_window_view(padded_gaps, 4).min(axis=1)
    frequencies = np.diff(starts, append=len(values)) / len(values)
    mean_step = float(frequencies @ steps)
    # The step of a rare flag is many standard deviations, and offsets of that size would hide the other columns.
    factor = min(float(values.std()) / mean_step, 1.0)
    return _DiscreteColumn(column, levels, steps, mean_step, factor, float(-frequencies @ np.log(frequencies)))
