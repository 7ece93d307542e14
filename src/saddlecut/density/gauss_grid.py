"""A linear-time Gauss transform in up to three dimensions.

A Gaussian is the convolution of two narrower ones: exp(-|x - y|²) is proportional to the integral over z of
exp(-2|x - z|²) · exp(-2|z - y|²). The trapezoid rule converges exponentially on that integral, so each source is
scattered to the nearby nodes of a grid, and each target gathers from its own nearby nodes.
"""

import numpy as np
from scipy.spatial.distance import cdist

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, inline_reduction_kernel, kernel
from saddlecut.utils.threads import map_blocks

MAX_GRID_FEATURES = 3
# Bound on the absolute error of one pair's kernel value, which is at most 1.
MAX_PAIR_ERROR = 1e-7
# Lengths are in units of the bandwidth.
_SPACING = 0.36
_N_TAPS = 16
_SUPPORT_RADIUS = _SPACING * _N_TAPS
_MAX_NODES = 1 << 23
_MAX_DIRECT_PAIRS = 1 << 17


def compute_gauss_transform(points: Floats, weights: Floats, bandwidth: float) -> Floats:
    """Return Σⱼ weightⱼ · exp(-(dᵢⱼ / bandwidth)²) for each point i, including j = i.

    A bounding box that needs more than `_MAX_NODES` nodes is bisected, so outliers and heavy tails cost little.
    """
    sums = np.empty(len(points))
    all_indices = np.arange(len(points))
    stack = [(all_indices, all_indices)]
    while stack:
        targets, sources = stack.pop()
        target_columns = np.ascontiguousarray(points.take(targets, axis=0).T)
        origin = target_columns.min(axis=1)
        extents = (target_columns.max(axis=1) - origin) / bandwidth
        target_points = (target_columns.T - origin) / bandwidth
        source_points = (points.take(sources, axis=0) - origin) / bandwidth
        if len(sources) > len(targets):
            in_support = ((source_points > -_SUPPORT_RADIUS) & (source_points < extents + _SUPPORT_RADIUS)).all(axis=1)
            sources = sources[in_support]
            source_points = source_points[in_support]
        n_nodes = np.prod(extents / _SPACING + 3 * _N_TAPS)
        if len(targets) * len(sources) <= _MAX_DIRECT_PAIRS:
            sums[targets] = np.exp(-cdist(target_points, source_points, "sqeuclidean")) @ weights[sources]
        elif n_nodes <= _MAX_NODES:
            sums[targets] = _sum_on_grid(target_points, source_points, weights[sources], extents)
        else:
            in_lower_half = target_points[:, extents.argmax()] < extents.max() / 2
            stack.append((targets[in_lower_half], sources))
            stack.append((targets[~in_lower_half], sources))
    return sums


def _sum_on_grid(targets: Floats, sources: Floats, weights: Floats, extents: Floats) -> Floats:
    """Return the sums for `targets` between 0 and `extents`, from `sources` within `_SUPPORT_RADIUS` of that box."""
    unused_axes = [1] * (MAX_GRID_FEATURES - len(extents))
    grid = np.zeros(unused_axes + [int(extent / _SPACING) + 3 * _N_TAPS + 4 for extent in extents])
    _scatter_sources(np.ascontiguousarray(sources), weights, grid)
    sums = np.empty(len(targets))
    map_blocks(_gather_targets, len(targets), np.ascontiguousarray(targets), grid, sums)
    return sums * (2 * _SPACING / np.sqrt(np.pi)) ** len(extents)


@inline_kernel
def _fill_stencil(points: Floats, i: int, corner: Ints, taps: Floats) -> None:
    """Write the first node of point i to `corner` and its node weights to `taps`; unused axes keep one tap of 1."""
    for column in range(points.shape[1]):
        axis = MAX_GRID_FEATURES - points.shape[1] + column
        position = points[i, column] / _SPACING + (_N_TAPS + 2)
        corner[axis] = int(position)
        offset = (corner[axis] - position - (_N_TAPS // 2 - 1)) * _SPACING
        # The ratios of consecutive taps form a geometric sequence, so two exponentials give all the taps.
        tap = np.exp(-2 * offset**2)
        ratio = np.exp(-4 * offset * _SPACING - 2 * _SPACING**2)
        for tap_index in range(_N_TAPS):
            taps[axis, tap_index] = tap
            tap *= ratio
            ratio *= np.exp(-4 * _SPACING**2)


@kernel
def _scatter_sources(sources: Floats, weights: Floats, grid: Floats) -> None:
    corner = np.zeros(MAX_GRID_FEATURES, np.int64)
    taps = np.ones((MAX_GRID_FEATURES, _N_TAPS))
    for i in range(len(sources)):
        _fill_stencil(sources, i, corner, taps)
        for dx in range(min(grid.shape[0], _N_TAPS)):
            for dy in range(min(grid.shape[1], _N_TAPS)):
                x = np.uint64(corner[0] + dx)
                y = np.uint64(corner[1] + dy)
                z = np.uint64(corner[2])
                factor = weights[i] * taps[0, dx] * taps[1, dy]
                for dz in range(_N_TAPS):
                    grid[x, y, z + np.uint64(dz)] += factor * taps[2, dz]


@inline_reduction_kernel
def _apply_stencil(grid: Floats, corner: Ints, taps: Floats) -> float:
    total = 0.0
    for dx in range(min(grid.shape[0], _N_TAPS)):
        for dy in range(min(grid.shape[1], _N_TAPS)):
            x = np.uint64(corner[0] + dx)
            y = np.uint64(corner[1] + dy)
            z = np.uint64(corner[2])
            line_sum = 0.0
            for dz in range(_N_TAPS):
                line_sum += grid[x, y, z + np.uint64(dz)] * taps[2, dz]
            total += line_sum * taps[0, dx] * taps[1, dy]
    return total


@kernel
def _gather_targets(start: int, stop: int, targets: Floats, grid: Floats, sums: Floats) -> None:
    corner = np.zeros(MAX_GRID_FEATURES, np.int64)
    taps = np.ones((MAX_GRID_FEATURES, _N_TAPS))
    for i in range(start, stop):
        _fill_stencil(targets, i, corner, taps)
        sums[i] = _apply_stencil(grid, corner, taps)
