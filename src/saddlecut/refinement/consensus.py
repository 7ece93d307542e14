"""Compare the tree's partition with centroid and Gaussian partitions of a sample, and keep the consensus.

Each method errs in its own way, so the partition that agrees most with the others is rarely the worst. A partition
counts less if it cuts more of the graph, which leaves curved clusters to the tree, or if it has tiny clusters.
"""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.preprocessing.scaling import normalize_rows
from saddlecut.preprocessing.svd import fit_principal_axes
from saddlecut.refinement.boundaries import build_cluster_graph
from saddlecut.refinement.centroids import assign_to_centroids, compute_centroids, fit_centroids
from saddlecut.refinement.gaussians import MAX_CANDIDATE_CLUSTERS, MAX_FEATURES, compute_responsibilities, fit_gaussians
from saddlecut.selection.sample import SampleGraph
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.threads import map_blocks

MAX_CONSENSUS_CLUSTERS = 100
_MAX_GAUSSIAN_CLUSTERS = 32
_N_EM_ITERATIONS = 10
_CUT_EXPONENT = 5
# The tree's cut is optimized, so on few points it is light by chance: this many points' edges are added to each cut.
_CUT_OFFSET_POINTS = 30
_CUT_OFFSET = 0.003
_MAX_FULL_CUT_RATIO = 2
# Above this intrinsic dimension neighbors are unreliable, and the partition of directions counts more.
_MAX_RELIABLE_DIMENSION = 8


class PartitionMethod(StrEnum):
    """The origin of a partition."""

    TREE = "tree"
    CENTROID = "centroid"
    GAUSSIAN = "gaussian"
    LATENT_CLASS = "latent_class"


class Candidate(NamedTuple):
    """A partition of the sample."""

    method: PartitionMethod
    labels: Ints  # (n_draws,)
    classify: Callable[[Floats], Ints] | None  # labels any points; None for the tree's partition
    prior_weight: float = 1.0


def build_candidates(sample_graph: SampleGraph, tree_labels: Ints, groups: Ints) -> list[Candidate]:
    """Return the tree's partition of the sample, then others with as many clusters.

    `groups` are small clusters of the draws, numbered without gaps, from which k-means starts.
    """
    n_clusters = int(tree_labels.max()) + 1
    coordinates = sample_graph.sample.coordinates
    center = coordinates.mean(axis=0)
    directions = sample_graph.smoothed_directions
    dimension = sample_graph.full_graph.params.dimension
    tree_candidate = Candidate(PartitionMethod.TREE, tree_labels, None)

    def fit_k_means(points: Floats, normalize: bool) -> Candidate:
        centroids = fit_centroids(points, groups, n_clusters)

        def classify(new_points: Floats) -> Ints:
            new_points = new_points - center
            return assign_to_centroids(normalize_rows(new_points) if normalize else new_points, centroids)

        prior_weight = max(dimension / _MAX_RELIABLE_DIMENSION, 1) ** 2 if normalize else 1
        return Candidate(PartitionMethod.CENTROID, assign_to_centroids(points, centroids), classify, prior_weight)

    def build_branch(branch: int, _: int) -> list[Candidate]:
        points = (sample_graph.smoothed_coordinates, directions)[branch]
        k_means = fit_k_means(points, normalize=points is directions)
        start = (tree_candidate, k_means)[branch]
        if n_clusters > _MAX_GAUSSIAN_CLUSTERS or not _uses_all_labels(start.labels, n_clusters):
            return [k_means]
        return [k_means, _fit_mixture(coordinates, start.labels)]

    others = [candidate for branch in map_blocks(build_branch, 2, size=1) for candidate in branch]
    return [tree_candidate, *(other for other in others if _uses_all_labels(other.labels, n_clusters))]


def select_consensus(candidates: list[Candidate], affinities: SparseMatrix) -> Candidate:
    """Return the candidate with the highest weighted mean adjusted Rand index with all `candidates`."""
    n_draws = affinities.shape[0]
    weights = np.empty(len(candidates))
    for i, candidate in enumerate(candidates):
        cut = _compute_cut_ratio(affinities, candidate.labels) + _CUT_OFFSET + _CUT_OFFSET_POINTS / n_draws
        weights[i] = candidate.prior_weight * np.exp(np.log(np.bincount(candidate.labels)).mean()) / cut**_CUT_EXPONENT
    agreements = [[compute_ari(first.labels, second.labels) for second in candidates] for first in candidates]
    return candidates[int(np.argmax(np.array(agreements) @ weights))]


def has_far_heavier_cut(graph: NeighborGraph, labels: Ints, tree_labels: Ints) -> bool:
    """Return whether `labels` cut far more of the full `graph` than `tree_labels` do.

    The graph of a sample is too sparse to show the thin gaps between curved clusters.
    """

    def compute_cut(point_labels: Ints) -> float:
        cluster_graph = build_cluster_graph(graph, point_labels.copy())
        return _compute_cut_ratio(cluster_graph, np.arange(cluster_graph.shape[0])) + _CUT_OFFSET

    return compute_cut(labels) > _MAX_FULL_CUT_RATIO * compute_cut(tree_labels)


def _compute_cut_ratio(affinities: SparseMatrix, labels: Ints) -> float:
    """Return the weight between clusters, relative to that between random clusters of the same volumes."""
    source_labels = np.repeat(labels, np.diff(affinities.indptr))
    volumes = np.bincount(source_labels, affinities.data)
    cut = affinities.data[source_labels != labels[affinities.indices]].sum(dtype=np.float64)
    return float(cut / max(volumes.sum() - volumes @ volumes / volumes.sum(), 1e-300))


def compute_ari(first: Ints, second: Ints) -> float:
    """Return the adjusted Rand index. scikit-learn's validation and sparse table take 20 times as long."""

    def count_pairs(labels: Ints) -> float:
        counts = np.bincount(labels)
        return float(counts @ (counts - 1))

    first_pairs = count_pairs(first)
    second_pairs = count_pairs(second)
    common_pairs = count_pairs(first.astype(np.int64) * (int(second.max()) + 1) + second)
    expected_pairs = first_pairs * second_pairs / (len(first) * (len(first) - 1))
    max_excess = (first_pairs + second_pairs) / 2 - expected_pairs
    return (common_pairs - expected_pairs) / max_excess if max_excess else 1.0


def _fit_mixture(coordinates: Floats, initial_labels: Ints) -> Candidate:
    """Fit Gaussians to the leading principal components. A point chooses among the clusters near its centroid."""
    center = coordinates.mean(axis=0, dtype=np.float64)
    axes = fit_principal_axes(coordinates, MAX_FEATURES)
    components = (coordinates - center) @ axes
    centroids = compute_centroids(components, initial_labels)
    squared_distances = np.sum((centroids[:, None] - centroids) ** 2, axis=2) - np.eye(len(centroids))
    near_clusters = np.argsort(squared_distances, axis=1)[:, :MAX_CANDIDATE_CLUSTERS].astype(np.int32)
    weights = np.ones(len(components))
    gaussians, _ = fit_gaussians(components, weights, near_clusters[initial_labels], len(centroids), _N_EM_ITERATIONS)

    def classify(points: Floats) -> Ints:
        components = (points - center) @ axes
        options = near_clusters[assign_to_centroids(components, gaussians.means)]
        responsibilities, _ = compute_responsibilities(components, options, gaussians)
        return options[np.arange(len(points)), responsibilities.argmax(axis=1)]

    return Candidate(PartitionMethod.GAUSSIAN, classify(coordinates), classify)


def _uses_all_labels(labels: Ints, n_clusters: int) -> bool:
    return bool(np.bincount(labels, minlength=n_clusters).all())
