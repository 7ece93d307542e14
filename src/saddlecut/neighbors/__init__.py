"""Nearest-neighbor search: one interface (see `base`) with several indexes."""

import math

from saddlecut.neighbors.base import Edges, NeighborIndex, Neighbors
from saddlecut.neighbors.brute_force import BruteForceIndex, SearchFunction, search_on_cpu
from saddlecut.neighbors.ivf import IVFIndex
from saddlecut.neighbors.kd_tree import KDTreeIndex
from saddlecut.neighbors.metric import Metric
from saddlecut.utils.arrays import Floats

__all__ = [
    "BruteForceIndex",
    "Edges",
    "IVFIndex",
    "KDTreeIndex",
    "NeighborIndex",
    "Neighbors",
    "build_high_recall_index",
    "build_index",
]

MAX_TREE_FEATURES = 5
MAX_EXACT_POINTS = 5000
_MAX_EXACT_POINTS_AT_HIGH_RECALL = 15_000


def build_index(
    points: Floats, metric: Metric = Metric.EUCLIDEAN, search: SearchFunction = search_on_cpu
) -> NeighborIndex:
    """Build the index that is fastest for `points`, of shape (n_points, n_features).

    Squared distances must fit in a float32, which `preprocessing.transform.FeatureTransform` ensures.
    `search` runs the searches that building needs; the index does not store it.
    """
    if points.shape[1] <= MAX_TREE_FEATURES:
        return KDTreeIndex(points, metric)
    if len(points) <= MAX_EXACT_POINTS:
        return BruteForceIndex(points, metric)
    return IVFIndex(points, metric, search=search)


def build_high_recall_index(points: Floats) -> NeighborIndex:
    """Build a Euclidean index that is exact up to 15,000 points, and then has no limit on the scanned points."""
    if points.shape[1] <= MAX_TREE_FEATURES:
        return KDTreeIndex(points)
    if len(points) <= _MAX_EXACT_POINTS_AT_HIGH_RECALL:
        return BruteForceIndex(points)
    return IVFIndex(points, max_scanned_points=math.inf)
