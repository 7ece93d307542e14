"""Fit the increasing function that maps a numeric column to a coordinate of mean 0 and standard deviation 1."""

import numpy as np

from saddlecut.utils.arrays import Floats

# This fraction of the weight, at each end, lies outside a column's *core range*.
_TAIL_FRACTION = 0.01
_MIN_TAIL_WEIGHT = 2
_MAX_TAIL_FRACTION = 0.1
# However far a value lies outside the core range, its coordinate lies within this fraction of that range.
_TAIL_WIDTH = 0.25
# The distances of the tail's knots from the core range, as multiples of its length.
_TAIL_OFFSETS = 2.0 ** np.arange(-4, 21)
_N_CORE_KNOTS = 129
# A column with a higher skewness is compressed until it has the target skewness.
_MAX_SKEWNESS = 1.0
_TARGET_SKEWNESS = 0.5
# Skewness that a compression hardly reduces comes from a small, distant group, which it would only flatten.
_MAX_REMAINING_SKEWNESS_FRACTION = 0.75
# The compression is linear below this quantile of the values above the origin, and over this many steps of a count.
_MIN_LINEAR_QUANTILE = 0.05
_MIN_LINEAR_STEPS = 4
# An interval between adjacent knots is shortened to this multiple of all other intervals together.
_MAX_GAP_RATIO = 2.0
# An *atom* is a lowest value, such as an amount of 0, with this fraction of the weight and this multiple of the next's.
_MIN_ATOM_FRACTION = 0.05
_MIN_ATOM_RATIO = 4
# The gap above an atom is closed, unless it is this fraction of the core range.
_MIN_KEPT_ATOM_GAP = 0.4
# A column is mostly rounded if this many values, each with this fraction of the weight, make up half of it.
_MIN_ROUNDED_LEVELS = 4
_MIN_ROUNDED_LEVEL_FRACTION = 0.02


def count_levels(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the sorted distinct `values` other than NaN, and the total weight of each."""
    is_observed = ~np.isnan(values)
    levels, level_of_value = np.unique(values[is_observed], return_inverse=True)
    return levels, np.bincount(level_of_value, weights[is_observed])


def fit_knots(levels: Floats, weights: Floats, is_discrete: bool) -> tuple[Floats, Floats, bool]:
    """Return the knots of a piecewise linear function, its values there, and whether it is nearly a logarithm.

    `levels` are at least three sorted distinct values, with these `weights`. If `is_discrete`, equal steps stay equal.
    """
    first, last = find_core_range(weights, is_discrete)
    core = slice(first, last + 1)
    knots = np.unique(_compute_quantiles(levels[core], weights[core], np.linspace(0, 1, _N_CORE_KNOTS)))
    knots = np.union1d(knots, levels[core][np.linspace(0, last - first, _N_CORE_KNOTS).astype(int)])
    # Relative to the core range, which prevents overflow.
    half_range = knots[-1] / 2 - knots[0] / 2
    positions = (knots / 2 - knots[0] / 2) / half_range
    clipped_positions = np.interp(levels, knots, positions)

    coordinates = positions
    is_logarithmic = False
    if not is_discrete and (skewness := _compute_skewness(clipped_positions, weights)) > _MAX_SKEWNESS:
        origin = -max(knots[0], 0) / 2 / half_range
        linear_range = _fit_linear_range(clipped_positions - origin, weights)
        remaining_skewness = _compute_skewness(np.arcsinh((clipped_positions - origin) / linear_range), weights)
        is_logarithmic = remaining_skewness < _MAX_REMAINING_SKEWNESS_FRACTION * skewness
        if is_logarithmic:
            coordinates = np.arcsinh((positions - origin) / linear_range)
    intervals = np.maximum(np.diff(coordinates), 1e-15)  # beside a huge gap, the others may round to 0
    has_atom = not is_discrete and compute_atom_fraction(weights) > 0
    if has_atom and intervals[0] < _MIN_KEPT_ATOM_GAP * intervals.sum():
        intervals[0] = min(intervals[0], np.median(intervals))
    if len(intervals) > 1:
        intervals = np.minimum(intervals, _MAX_GAP_RATIO * (intervals.sum() - intervals))
    coordinates = np.append(0, np.cumsum(intervals)) / intervals.sum()

    tail_coordinates = _TAIL_WIDTH * _TAIL_OFFSETS / (_TAIL_WIDTH + _TAIL_OFFSETS)
    with np.errstate(over="ignore"):
        tail_lengths = 2 * half_range * _TAIL_OFFSETS
        knots = np.concatenate([knots[0] - tail_lengths[::-1], knots, knots[-1] + tail_lengths])
    coordinates = np.concatenate([-tail_coordinates[::-1], coordinates, 1 + tail_coordinates])
    is_kept = np.isfinite(knots) & np.append(True, knots[1:] > knots[:-1])
    knots = knots[is_kept]
    coordinates = coordinates[is_kept]

    level_coordinates = np.interp(levels, knots, coordinates)
    mean = np.average(level_coordinates, weights=weights)
    std = np.sqrt(np.average((level_coordinates - mean) ** 2, weights=weights))
    return knots, (coordinates - mean) / std, bool(is_logarithmic)


def compute_atom_fraction(weights: Floats) -> float:
    """Return the fraction of the weight that the lowest level has if it is an atom, and otherwise 0."""
    fraction = float(weights[0] / weights.sum())
    is_atom = fraction >= _MIN_ATOM_FRACTION and weights[0] >= _MIN_ATOM_RATIO * weights[1] and len(weights) > 2
    return fraction if is_atom else 0.0


def find_rounding_step(levels: Floats, weights: Floats) -> float:
    """Return the step to which most values are rounded if others lie between them, and otherwise 0."""
    frequent = np.flatnonzero(weights >= _MIN_ROUNDED_LEVEL_FRACTION * max(weights.sum(), 500))
    if len(frequent) < _MIN_ROUNDED_LEVELS or 2 * weights[frequent].sum() < weights.sum():
        return 0.0
    gaps = np.diff(levels[frequent] / 2) * 2
    step = float(np.quantile(gaps, 0.5, method="lower"))
    has_finer_levels = (np.diff(frequent) > 1) & (gaps < 1.5 * step)
    return step if has_finer_levels.any() else 0.0


def find_core_range(weights: Floats, is_discrete: bool) -> tuple[int, int]:
    """Return the indices of the first and the last level between the tails. They differ."""
    total_weight = weights.sum()
    tail_weight = min(max(_TAIL_FRACTION * total_weight, _MIN_TAIL_WEIGHT), _MAX_TAIL_FRACTION * total_weight)
    first = int(np.searchsorted(np.cumsum(weights), tail_weight, "right"))
    last = len(weights) - 1 - int(np.searchsorted(np.cumsum(weights[::-1]), tail_weight, "right"))
    return (first, last) if first < last and not is_discrete else (0, len(weights) - 1)


def _compute_quantiles(levels: Floats, weights: Floats, fractions: Floats | float) -> Floats:
    cumulative_weights = np.cumsum(weights)
    return np.asarray(levels[np.searchsorted(cumulative_weights, np.multiply(fractions, cumulative_weights[-1]))])


def _compute_skewness(values: Floats, weights: Floats) -> float:
    deviations = values - np.average(values, weights=weights)
    weighted_squares = weights * deviations**2 / weights.sum()
    return float((weighted_squares * deviations).sum() / weighted_squares.sum() ** 1.5)


def _fit_linear_range(values: Floats, weights: Floats) -> float:
    """Return the largest c of a geometric grid for which asinh(values / c) has the target skewness."""
    is_positive = values > 0
    min_range = float(_compute_quantiles(values[is_positive], weights[is_positive], _MIN_LINEAR_QUANTILE))
    min_range = max(min_range, _MIN_LINEAR_STEPS * float(np.diff(np.unique(values)[:3]).min()))
    linear_range = float(values[-1])
    while (
        linear_range / 2 > min_range
        and _compute_skewness(np.arcsinh(values / linear_range), weights) > _TARGET_SKEWNESS
    ):
        linear_range /= 2
    return linear_range
