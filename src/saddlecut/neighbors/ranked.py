"""Each point's nearest point of lower rank, such as a denser point, a labeled one, or one of another cluster."""

import numpy as np

from saddlecut.neighbors.base import NeighborIndex
from saddlecut.neighbors.distances import GemmDistances, compute_distance, compute_pair_distances
from saddlecut.neighbors.kd_tree import KDTreeIndex
from saddlecut.neighbors.kd_tree_queries import find_nearest_lower_rank
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks


def find_nearest_of_lower_rank(
    points: Floats,
    index: NeighborIndex,
    ranks: Ints,
    max_distance: float = np.inf,
    neighbor_indices: Ints | None = None,
) -> tuple[Ints, Floats]:
    """Return each point's nearest point of strictly lower rank, and its distance. Ties go to the lower rank.

    If there is none below `max_distance`, the result is -1 and infinity. A k-d tree is searched directly. Otherwise a
    point takes the first match in its `neighbor_indices`, and the points without one are compared with all points.
    """
    ranks = ranks.astype(np.int32)
    if isinstance(index, KDTreeIndex):
        return find_nearest_lower_rank(index.tree, ranks, max_distance)
    nearest_points = np.full(len(ranks), -1, np.int32)
    distances = np.full(len(ranks), np.inf)
    if neighbor_indices is not None:
        has_lower_rank = (ranks[neighbor_indices] < ranks[:, None]) & (neighbor_indices >= 0)
        matched = np.flatnonzero(has_lower_rank.any(axis=1))
        nearest_points[matched] = neighbor_indices[matched, has_lower_rank[matched].argmax(axis=1)]
        distances[matched] = compute_pair_distances(points, matched, nearest_points[matched, None])[:, 0]
    order = np.argsort(ranks, kind="stable")
    n_lower = np.searchsorted(ranks[order], ranks[order])
    gemm = GemmDistances(points[order])
    unmatched = np.flatnonzero((nearest_points[order] < 0) & (n_lower > 0))

    def search_block(start: int, stop: int) -> None:
        positions = unmatched[start:stop]
        estimates = gemm.estimate_squared_distances(positions, slice(n_lower[positions[-1]]))
        minima = np.array([row[:count].min() for row, count in zip(estimates, n_lower[positions], strict=True)])
        bounds = minima + 2 * gemm.compute_error_bound(positions, minima)
        _rerank_candidates(points, order, positions, n_lower, estimates, bounds, nearest_points, distances)

    map_blocks(search_block, len(unmatched), size=gemm.get_block_size(len(ranks)))
    is_within = distances < max_distance
    return np.where(is_within, nearest_points, np.int32(-1)), np.where(is_within, distances, np.inf)


@kernel
def _rerank_candidates(
    points: Floats,
    order: Ints,
    positions: Ints,
    n_lower: Ints,
    estimates: Floats,
    bounds: Floats,
    nearest_points: Ints,
    distances: Floats,
) -> None:
    """Compute the exact distance wherever the squared-distance `estimates` are within `bounds`; record the nearest."""
    for i in range(len(positions)):
        point = order[positions[i]]
        for position in range(n_lower[positions[i]]):
            if estimates[i, position] <= bounds[i]:
                distance = compute_distance(points, point, order[position])
                if distance < distances[point]:
                    nearest_points[point] = order[position]
                    distances[point] = distance
