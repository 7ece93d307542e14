"""Validate the `n_clusters` parameter."""

from typing import Any, NamedTuple

from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.utils.parameters import POSITIVE_INTEGER, check_n_clusters


class ClusterRange(NamedTuple):
    """The allowed numbers of clusters, both ends included."""

    minimum: int
    maximum: int


def parse_cluster_range(n_clusters: Any, n_points: int, constraints: LabelConstraints | None) -> ClusterRange:
    """Return the range that `n_clusters` allows. Raise a ValueError if `n_points` or `constraints` exclude it."""
    if n_clusters is None:
        return ClusterRange(1, n_points)
    limits = tuple(n_clusters) if isinstance(n_clusters, tuple | list) else (n_clusters, n_clusters)
    if len(limits) != 2 or not all(map(POSITIVE_INTEGER.accepts, limits)) or limits[0] > limits[1]:
        raise ValueError(
            f"n_clusters must be None, an integer of at least 1, or a pair (minimum, maximum), not {n_clusters!r}."
        )
    cluster_range = ClusterRange(int(limits[0]), int(limits[1]))
    check_n_clusters(cluster_range.minimum, n_points)
    if constraints is None:
        return cluster_range
    if cluster_range.maximum < constraints.n_labels:
        raise ValueError(
            f"known_labels has {constraints.n_labels} different labels, but n_clusters={n_clusters!r} allows fewer "
            f"clusters. Set n_clusters to at least {constraints.n_labels}, or to None."
        )
    if cluster_range.minimum > constraints.max_clusters:
        raise ValueError(
            f"n_clusters={n_clusters!r} exceeds the number of different known_labels ({constraints.n_labels}) plus "
            f"that of unique unlabeled rows. Set n_clusters to at most {constraints.max_clusters}, or to None."
        )
    return cluster_range
