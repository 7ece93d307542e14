"""Merge points that differ by far less than the spacing of the data, such as copies of a row with rounding noise."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlecut.neighbors import NeighborIndex
from saddlecut.utils.arrays import Ints

_N_PROBES = 64
_MAX_COPIES = 128
_MIN_GROUPS = 8
_MIN_PROBE_FRACTION = 0.125
# The ratio of the distance beyond a group to the distance within it. A group of at least _MIN_CLUSTER_POINTS could
# be a compact cluster, so it needs the higher ratio.
_MIN_SMALL_GROUP_RATIO = 50
_MIN_LARGE_GROUP_RATIO = 2000
_MIN_CLUSTER_POINTS = 6
_MAX_LINKS = 16


def label_near_duplicates(index: NeighborIndex, shuffled_points: Ints) -> Ints | None:
    """Return a label per point that near-duplicates share, or None if they are rare.

    `shuffled_points` holds the indices of all points in a pseudo-random order.
    """
    n_points = len(shuffled_points)
    max_copies = min(_MAX_COPIES, n_points // _MIN_GROUPS)
    if index.points is None or max_copies < 2:
        return None
    # Column 0 is the probe itself.
    distances = index.query(index.points[shuffled_points[:_N_PROBES]], max_copies + 1).distances[:, 1:]
    distances = np.maximum(distances, np.finfo(np.float32).tiny, dtype=np.float64)
    group_sizes = np.arange(2, max_copies + 1)
    min_ratios = np.where(group_sizes < _MIN_CLUSTER_POINTS, _MIN_SMALL_GROUP_RATIO, _MIN_LARGE_GROUP_RATIO)
    is_jump = np.isfinite(distances[:, 1:]) & (distances[:, 1:] > min_ratios * distances[:, :-1])
    probes = np.flatnonzero(is_jump.any(axis=1))
    if len(probes) < _MIN_PROBE_FRACTION * len(distances):
        return None

    last_jumps = is_jump.shape[1] - 1 - is_jump[probes, ::-1].argmax(axis=1)
    radius = np.sqrt(np.median(distances[probes, last_jumps]) * np.median(distances[probes, last_jumps + 1]))
    neighbors = index.find_neighbors(min(2 * int(last_jumps.max()) + 2, _MAX_LINKS))
    sources, slots = np.nonzero(neighbors.distances <= radius)
    links = sp.csr_array((np.ones(len(sources)), (sources, neighbors.indices[sources, slots])), (n_points, n_points))
    return connected_components(links, directed=False)[1]
