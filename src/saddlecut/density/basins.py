"""Mode seeking on a neighbor graph: each point links to a denser neighbor, and each resulting tree is a basin."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import take_rows
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks


def assign_basins(indices: Ints, log_density: Floats, n_candidates: int, max_log_density_step: float) -> Ints:
    """Return the basin of each point. Basins are numbered in the order of their modes.

    A point's parent is the nearest of its first `n_candidates` neighbors whose log density is higher by less than
    `max_log_density_step`; a larger step may be a cluster boundary. Of equal densities, the lower index is higher.
    """
    n_points = len(indices)
    parents = np.empty(n_points, np.int32)
    n_candidates = min(n_candidates, indices.shape[1])
    map_blocks(_find_parents, n_points, indices, log_density, n_candidates, max_log_density_step, parents)
    is_root = parents == np.arange(n_points, dtype=np.int32)
    roots = np.empty(n_points, np.int32)
    map_blocks(_find_roots, n_points, parents, roots)
    return take_rows(np.cumsum(is_root, dtype=np.int32) - 1, roots)


def find_modes(points: Ints, indices: Ints, log_density: Floats) -> Ints:
    """Return the local density maximum that each of `points` reaches by steepest ascent over its neighbors."""
    while True:
        candidates = np.c_[points, indices[points]]
        densest_slots = np.where(candidates >= 0, log_density[candidates], -np.inf).argmax(axis=1)
        if not densest_slots.any():
            return points
        points = candidates[np.arange(len(points)), densest_slots]


@kernel
def _find_parents(
    start: int, stop: int, indices: Ints, log_density: Floats, n_candidates: int, max_step: float, parents: Ints
) -> None:
    for i in range(start, stop):
        parent = i
        for slot in range(n_candidates - 1, -1, -1):
            j = indices[i, slot]
            step = log_density[j] - log_density[i]
            is_denser = (step > 0) | ((step == 0) & (j < i))
            parent = j if (j >= 0) & (step < max_step) & is_denser else parent
        parents[i] = parent


@kernel
def _find_roots(start: int, stop: int, parents: Ints, roots: Ints) -> None:
    """Fill `roots`, with path halving in `parents`. Concurrent writes are safe: all lead to the same root."""
    for i in range(start, stop):
        node = np.uint32(parents[np.uint32(parents[i])])
        while parents[node] != node:
            parents[node] = parents[np.uint32(parents[node])]
            node = np.uint32(parents[node])
        roots[i] = node
