"""From a hierarchy and a number of clusters to a partition."""

from typing import NamedTuple

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.transform import MAX_UNPROJECTED_FEATURES
from saddlecut.refinement.boundaries import refine_boundaries
from saddlecut.refinement.consensus import (
    MAX_CONSENSUS_CLUSTERS,
    Candidate,
    PartitionMethod,
    build_candidates,
    compute_ari,
    has_far_heavier_cut,
    select_consensus,
)
from saddlecut.refinement.label_spreading import spread_known_labels
from saddlecut.refinement.partition import Partition, RefinementParams, finalize_partition
from saddlecut.refinement.pinning import has_isolated_conflict, pin_labeled_points
from saddlecut.refinement.propagation import MassConstraint, Memberships, restore_small_clusters
from saddlecut.refinement.rebalancing import rebalance_labels, smooth_labels, soften_labels
from saddlecut.selection.constrained import assign_unlabeled_clusters
from saddlecut.selection.sample import SAMPLE_SIZE, CoordinateSample, SampleGraph
from saddlecut.selection.tree_levels import LevelScores, get_tree_for_cut
from saddlecut.utils.arrays import Ints
from saddlecut.utils.threads import map_blocks

_MIN_K_MEANS_GROUPS = 256
# Clusters that leave less than this fraction of their edge weight are separate already.
_MAX_ISOLATED_CUT = 1e-4
# A pass over all points is not worth a smaller change than this adjusted Rand index allows.
_MAX_REPLACED_AGREEMENT = 0.99


class PartitionInputs(NamedTuple):
    """The results of the stages that do not depend on the number of clusters."""

    point_set: PointSet
    hierarchy: ClusterHierarchy
    scores: LevelScores
    sample_graph: SampleGraph | None  # None keeps the tree's partition
    params: RefinementParams

    @property
    def sample(self) -> CoordinateSample | None:
        return None if self.sample_graph is None else self.sample_graph.sample


class RefinedMemberships(NamedTuple):
    """The result of `compute_memberships`."""

    memberships: Memberships
    method: PartitionMethod
    n_gaussian_clusters: int


def build_partition(
    inputs: PartitionInputs, n_clusters: int, constraints: LabelConstraints | None = None, noise: bool = False
) -> Partition:
    """Partition the points into exactly `n_clusters` clusters."""
    if constraints is None:
        refined = compute_memberships(inputs, n_clusters)
    else:
        refined = _compute_constrained_memberships(inputs, n_clusters, constraints)
    return finalize_partition(
        refined.memberships,
        inputs.hierarchy.graph,
        inputs.point_set.weights,
        noise=noise,
        fixed_points=_get_labeled_points(constraints),
        method=refined.method,
        n_gaussian_clusters=refined.n_gaussian_clusters,
    )


def compute_memberships(inputs: PartitionInputs, n_clusters: int) -> RefinedMemberships:
    """Cut the tree and refine the boundaries, or take another partition if that is the consensus."""
    hierarchy = inputs.hierarchy
    initial_labels = get_tree_for_cut(hierarchy, inputs.scores, n_clusters).label_points(n_clusters)
    mass_constraint = MassConstraint.from_labels(initial_labels, n_clusters, hierarchy.point_masses, hierarchy.min_mass)
    memberships = rebalance_labels(hierarchy.graph, initial_labels, inputs.params.balance_exponent)
    restore_small_clusters(memberships, initial_labels, mass_constraint)

    candidate = _find_consensus(inputs, memberships.labels, n_clusters)
    if candidate is None:
        return _refine_boundaries(inputs, memberships, mass_constraint, None)
    if candidate.method is not PartitionMethod.TREE:
        replacement = _extend_candidate(inputs, candidate)
        is_refuted = hierarchy.n_points > SAMPLE_SIZE and has_far_heavier_cut(
            hierarchy.graph, replacement.labels, memberships.labels
        )
        if not is_refuted and mass_constraint.is_satisfied(replacement.labels).all():
            n_gaussian_clusters = n_clusters if candidate.method is PartitionMethod.GAUSSIAN else 0
            return RefinedMemberships(replacement, candidate.method, n_gaussian_clusters)
    return RefinedMemberships(memberships, PartitionMethod.TREE, 0)


def _find_consensus(inputs: PartitionInputs, labels: Ints, n_clusters: int) -> Candidate | None:
    """Return the consensus partition of the sample, or None where the tree's `labels` have no rival."""
    hierarchy = inputs.hierarchy
    sample_graph = inputs.sample_graph
    if sample_graph is None or not 1 < n_clusters <= min(hierarchy.max_clusters, MAX_CONSENSUS_CLUSTERS):
        return None
    sample = sample_graph.sample
    tree_labels = labels[sample.points]
    can_extend = sample_graph.covers_all_points or not sample.is_embedding
    # On a small lattice the graph has few points, while the sample has many rows.
    is_useful = inputs.params.uses_consensus or len(sample.points) > hierarchy.n_points
    if not is_useful or not can_extend or not np.bincount(tree_labels, minlength=n_clusters).all():
        return None
    tree = hierarchy.tree
    roots = tree.find_roots(n_clusters)
    if np.all(tree.boundary_weight[roots] <= _MAX_ISOLATED_CUT * tree.volume[roots]):
        return Candidate(PartitionMethod.TREE, tree_labels, None)

    group_of_basin = tree.cut_labels(min(_MIN_K_MEANS_GROUPS, tree.n_leaves))
    _, groups = np.unique(group_of_basin[hierarchy.basin_of_point[sample.points]], return_inverse=True)
    candidates = build_candidates(sample_graph, tree_labels, groups.astype(np.int32))
    consensus = select_consensus(candidates, sample_graph.affinities)
    return candidates[0] if compute_ari(consensus.labels, tree_labels) > _MAX_REPLACED_AGREEMENT else consensus


def _extend_candidate(inputs: PartitionInputs, candidate: Candidate) -> Memberships:
    """Return the memberships of all points under a partition of the sample."""
    graph = inputs.hierarchy.graph
    points = inputs.point_set.index.points
    classify = candidate.classify
    assert inputs.sample_graph is not None
    if inputs.sample_graph.covers_all_points:
        labels = np.empty_like(candidate.labels)
        labels[inputs.sample_graph.sample.points] = candidate.labels
        return soften_labels(graph, labels)
    assert points is not None
    assert classify is not None
    labels = np.concatenate(map_blocks(lambda start, stop: classify(points[start:stop]), len(points)))
    # The centroids were fitted to smoothed points.
    if candidate.method is PartitionMethod.CENTROID and len(labels) > len(candidate.labels):
        return smooth_labels(graph, labels)
    return soften_labels(graph, labels)


def _compute_constrained_memberships(
    inputs: PartitionInputs, n_clusters: int, constraints: LabelConstraints
) -> RefinedMemberships:
    hierarchy = inputs.hierarchy
    is_sparse = constraints.is_sparse and not inputs.scores.single_cluster.is_single_cluster
    unconstrained_labels = None
    if (is_sparse or constraints.n_labels < n_clusters) and n_clusters <= hierarchy.tree.n_leaves:
        refined = compute_memberships(inputs, n_clusters)
        unconstrained_labels = refined.memberships.labels.copy()
        if is_sparse and not has_isolated_conflict(hierarchy.graph, unconstrained_labels, constraints):
            pin_labeled_points(refined.memberships, constraints, n_clusters)
            masses = np.bincount(refined.memberships.labels, hierarchy.point_masses, n_clusters)
            if masses.min() >= (hierarchy.min_cluster_size or 1):
                return refined
    unlabeled = assign_unlabeled_clusters(hierarchy, inputs.scores, constraints, n_clusters, unconstrained_labels)
    initial_labels, memberships = spread_known_labels(hierarchy, constraints, unlabeled, n_clusters)
    mass_constraint = MassConstraint.from_labels(initial_labels, n_clusters, hierarchy.point_masses, hierarchy.min_mass)
    restore_small_clusters(memberships, initial_labels, mass_constraint)
    return _refine_boundaries(inputs, memberships, mass_constraint, constraints)


def _refine_boundaries(
    inputs: PartitionInputs,
    memberships: Memberships,
    mass_constraint: MassConstraint,
    constraints: LabelConstraints | None,
) -> RefinedMemberships:
    points = inputs.point_set.index.points
    n_gaussian_clusters = 0
    has_coordinates = points is not None and points.shape[1] <= MAX_UNPROJECTED_FEATURES
    if has_coordinates and len(mass_constraint.min_masses) <= inputs.hierarchy.max_clusters:
        assert points is not None
        fixed_points = _get_labeled_points(constraints)
        n_gaussian_clusters = refine_boundaries(
            memberships, points, inputs.hierarchy.graph, mass_constraint, fixed_points
        )
    return RefinedMemberships(memberships, PartitionMethod.TREE, n_gaussian_clusters)


def _get_labeled_points(constraints: LabelConstraints | None) -> Ints:
    return np.empty(0, np.int64) if constraints is None else constraints.points
