"""The final clusters of the points: numbered by weight, with their density statistics."""

from typing import NamedTuple

import numpy as np

from saddlecut.density.outliers import ClusterDensityStats, compute_density_stats, compute_typical_isolation
from saddlecut.graph.isolation import Isolation
from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.refinement.consensus import PartitionMethod
from saddlecut.refinement.latent_classes import RowClassifier
from saddlecut.refinement.propagation import Memberships
from saddlecut.utils.arrays import Bools, Floats, Ints
from saddlecut.utils.indexing import take_rows


class RefinementParams(NamedTuple):
    """The hyperparameters of the refinement."""

    balance_exponent: float  # see `rebalance_labels`
    uses_consensus: bool  # whether other partitions compete with the tree's


class Partition(NamedTuple):
    """The memberships of the points. Cluster 0 has the largest weight."""

    memberships: Memberships
    log_density: Floats  # (n_points,)
    is_noise: Bools | None  # (n_points,); None if no row is ever labeled as noise
    density_stats: ClusterDensityStats
    label_map: Ints  # (n_clusters,): the final label of each cluster of the cut
    confidence: Floats  # (n_clusters,): a row's probabilities are this fraction its memberships, and the rest uniform
    method: PartitionMethod
    n_gaussian_clusters: int  # the clusters whose boundaries a mixture refined
    classifier: RowClassifier | None = None  # under metric="mixed"
    # A row's outlier score is exp(its log isolation - the typical one of its cluster). None in a model of format 1.
    log_isolation: Floats | None = None  # (n_points,)
    typical_log_isolation: Floats | None = None  # (n_clusters,)

    @property
    def n_clusters(self) -> int:
        return len(self.label_map)

    def get_diagnostics(self) -> dict[str, int | str]:
        """Return the entries of `diagnostics_` that describe the partition."""
        return {
            "n_clusters": self.n_clusters,
            "partition": self.method.value,
            "gaussian_clusters": self.n_gaussian_clusters,
        }


def finalize_partition(
    memberships: Memberships,
    graph: NeighborGraph,
    point_weights: Floats,
    *,
    noise: bool,
    fixed_points: Ints,
    method: PartitionMethod,
    n_gaussian_clusters: int,
    is_diffused: bool = True,
) -> Partition:
    """Number the clusters of `memberships` by decreasing weight. If `noise`, mark noise, except at `fixed_points`."""
    labels = np.ascontiguousarray(memberships.labels)
    if is_diffused:  # diffusion spreads probability further from a boundary than refits move it
        boundary_points = np.flatnonzero(memberships.probabilities[:, 1])
        squares = memberships.probabilities[boundary_points] ** 2
        memberships.probabilities[boundary_points] = squares / squares.sum(axis=1, keepdims=True)
    log_density = graph.statistics.log_density
    density_stats = compute_density_stats(labels, log_density, graph.params.dimension)
    n_clusters = len(density_stats.mode_index)
    partition = Partition(
        memberships=memberships,
        log_density=log_density,
        is_noise=None,
        density_stats=density_stats,
        label_map=np.arange(n_clusters, dtype=np.int32),
        confidence=np.ones(n_clusters),
        method=method,
        n_gaussian_clusters=n_gaussian_clusters,
    )
    return _sort_clusters(_mark_noise(partition, fixed_points) if noise else partition, point_weights)


def add_isolation(
    partition: Partition,
    isolation: Isolation,
    dimension: float,
    point_weights: Floats,
    fixed_points: Ints,
    background_log_density: float | None,
) -> Partition:
    """Add the terms of the outlier scores, and mark noise again if there are residuals or there was a background."""
    if isolation.residuals is not None:
        density_stats = compute_density_stats(partition.memberships.labels, isolation.log_density, dimension)
        density_stats = density_stats._replace(mode_index=partition.density_stats.mode_index)
        partition = partition._replace(log_density=isolation.log_density, density_stats=density_stats)
    if background_log_density is not None:
        density_stats = partition.density_stats
        # Half of each cluster remains in any case.
        levels = np.minimum(density_stats.median_log_density, background_log_density, dtype=np.float64)
        density_stats = density_stats._replace(noise_threshold=np.maximum(density_stats.noise_threshold, levels))
        partition = partition._replace(density_stats=density_stats)
    if partition.is_noise is not None:
        partition = _sort_clusters(_mark_noise(partition, fixed_points), point_weights)
    typical_log_isolation = compute_typical_isolation(
        partition.memberships.labels, isolation.log_isolation, partition.density_stats.median_log_density
    )
    return partition._replace(log_isolation=isolation.log_isolation, typical_log_isolation=typical_log_isolation)


def _mark_noise(partition: Partition, fixed_points: Ints) -> Partition:
    is_noise = partition.log_density < partition.density_stats.noise_threshold[partition.memberships.labels]
    is_noise[fixed_points] = False
    return partition._replace(is_noise=is_noise)


def _sort_clusters(partition: Partition, point_weights: Floats) -> Partition:
    """Number the clusters by their decreasing weight without noise."""
    if partition.is_noise is not None:
        point_weights = point_weights * ~partition.is_noise
    memberships = partition.memberships
    cluster_weights = np.bincount(memberships.labels, point_weights, partition.n_clusters)
    order = np.lexsort((partition.density_stats.mode_index, -cluster_weights))
    new_labels = np.argsort(order).astype(np.int32)
    clusters = take_rows(np.append(new_labels, np.int32(-1)), memberships.clusters)
    classifier = partition.classifier
    return partition._replace(
        memberships=Memberships(clusters, memberships.probabilities),
        density_stats=partition.density_stats.select_clusters(order),
        label_map=new_labels[partition.label_map],
        confidence=partition.confidence[order],
        classifier=None if classifier is None else classifier._replace(model=classifier.model.select_classes(order)),
    )
