"""The number of clusters and the partition of a mixed table: by latent classes, or by the graph."""

from typing import Any

import numpy as np

from saddlecut.pipeline.partitioning import PartitionInputs, build_partition
from saddlecut.pipeline.table_model import TableModel
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.refinement.class_fitting import fit_class_model
from saddlecut.refinement.consensus import PartitionMethod
from saddlecut.refinement.latent_classes import (
    CodedRows,
    RowClassifier,
    compute_variable_gains,
    count_codes,
    estimate_model,
)
from saddlecut.refinement.partition import Partition, finalize_partition
from saddlecut.refinement.propagation import MassConstraint, Memberships, restore_small_clusters
from saddlecut.selection.class_counts import score_class_counts
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.level_selection import LevelSelection, select_level
from saddlecut.utils.arrays import Floats, Ints

_N_ROUNDS = 6
# More clusters than this are cut from the tree.
_MAX_CLASSES = 64
_MAX_CANDIDATE_COUNTS = 5
_MAX_LABELED_ROWS = 4000
# A column decides the clusters if all the others together have less than this multiple of its likelihood gain.
_MAX_OTHER_GAIN_RATIO = 0.1


def rank_constrained_counts(table: TableModel, point_set: PointSet, constraints: LabelConstraints) -> list[int]:
    """Return the numbers of classes that extend the known labels, best first."""
    sample = table.build_class_sample(_get_labeled_rows(table, point_set, constraints))
    counts = [score.n_classes for score in score_class_counts(sample, max(constraints.n_labels, 2))]
    return [1, *counts] if constraints.n_labels == table.class_counts[0] == 1 else counts


def select_partition(
    table: TableModel | None,
    inputs: PartitionInputs,
    cluster_range: ClusterRange,
    constraints: LabelConstraints | None,
    noise: bool,
) -> tuple[LevelSelection, Partition]:
    """Select the number of clusters in `cluster_range`, and partition the points. `table` is None for numbers."""
    if table is not None and table.uses_classes:
        min_count = cluster_range.minimum
        counts = [count for count in table.class_counts if min_count <= count <= cluster_range.maximum]
        for n_clusters in counts or [min_count]:
            if partition := _partition_by_classes(table, inputs, n_clusters, constraints, noise):
                return _build_selection(table, inputs, n_clusters), partition
    selection = select_level(inputs.hierarchy, inputs.scores, cluster_range, constraints)
    partition = build_partition(inputs, selection.n_clusters, constraints, noise)
    if table is None:
        return selection, partition
    if table.uses_classes:
        return _build_selection(table, inputs, selection.n_clusters), partition
    return selection, _relabel_incomplete_points(table, inputs, partition, constraints, noise)


def get_table_diagnostics(table: TableModel, point_set: PointSet, partition: Partition) -> dict[str, Any]:
    """Return the entries of `diagnostics_` that describe the columns."""
    deciding_name = None
    columns = table.column_diagnostics["columns"]
    if table.variables and partition.n_clusters > 1 and len(columns) > 1:
        gains = compute_variable_gains(table.build_class_sample().space, _count_sample(table, point_set, partition))
        name = table.column_diagnostics["names"][table.variables[gains.argmax()].column]
        is_dominant = gains.sum() - gains.max() < _MAX_OTHER_GAIN_RATIO * gains.max()
        if is_dominant and columns[name]["treatment"] != "location":
            deciding_name = name
    return {"columns": columns, "left_out": table.column_diagnostics["left_out"], "deciding_column": deciding_name}


def _build_selection(table: TableModel, inputs: PartitionInputs, n_clusters: int) -> LevelSelection:
    single_cluster = inputs.scores.single_cluster._replace(is_single_cluster=table.class_counts[0] == 1)
    counts = [count for count in table.class_counts if count <= inputs.point_set.n_points] or [n_clusters]
    return LevelSelection(
        inputs.scores._replace(single_cluster=single_cluster), n_clusters, counts[:_MAX_CANDIDATE_COUNTS]
    )


def _partition_by_classes(
    table: TableModel, inputs: PartitionInputs, n_clusters: int, constraints: LabelConstraints | None, noise: bool
) -> Partition | None:
    """Return the partition into `n_clusters` latent classes, or None if one of them would be too small."""
    if n_clusters > min(_MAX_CLASSES, len(table.sample_codes)):
        return None
    labeled_rows = None if constraints is None else _get_labeled_rows(table, inputs.point_set, constraints)
    model, _ = fit_class_model(table.build_class_sample(labeled_rows), n_clusters, _N_ROUNDS)
    classifier = RowClassifier(model, table.graph_weights)
    memberships = classifier.predict_memberships(table.point_codes)
    if constraints is not None:
        memberships.set_rows(constraints.points, Memberships.from_labels(constraints.labels))
    class_weights = np.bincount(memberships.labels, inputs.point_set.weights, n_clusters)
    if not class_weights.all() or class_weights.min() < (inputs.hierarchy.min_cluster_size or 0):
        return None
    return _finalize_partition(inputs, memberships, classifier, constraints, noise, PartitionMethod.LATENT_CLASS, 0)


def _relabel_incomplete_points(
    table: TableModel, inputs: PartitionInputs, partition: Partition, constraints: LabelConstraints | None, noise: bool
) -> Partition:
    """Add a model of the graph's clusters, which labels a row as far as its coordinates were imputed."""
    if not table.variables:
        return partition
    model = estimate_model(table.build_class_sample().space, _count_sample(table, inputs.point_set, partition))
    classifier = RowClassifier(model, table.graph_weights)
    labels = partition.memberships.labels.copy()
    memberships = classifier.predict_memberships(table.point_codes, partition.memberships)
    if constraints is not None:
        memberships.set_rows(constraints.points, Memberships.from_labels(labels[constraints.points]))
    if np.array_equal(memberships.labels, labels):
        return partition._replace(memberships=memberships, classifier=classifier)
    hierarchy = inputs.hierarchy
    mass_constraint = MassConstraint.from_labels(
        labels, partition.n_clusters, hierarchy.point_masses, hierarchy.min_mass
    )
    restore_small_clusters(memberships, labels, mass_constraint)
    relabeled = _finalize_partition(
        inputs, memberships, classifier, constraints, noise, partition.method, partition.n_gaussian_clusters
    )
    return relabeled._replace(label_map=relabeled.label_map[partition.label_map])


def _finalize_partition(
    inputs: PartitionInputs,
    memberships: Memberships,
    classifier: RowClassifier,
    constraints: LabelConstraints | None,
    noise: bool,
    method: PartitionMethod,
    n_gaussian_clusters: int,
) -> Partition:
    partition = finalize_partition(
        memberships,
        inputs.hierarchy.graph,
        inputs.point_set.weights,
        noise=noise,
        fixed_points=np.empty(0, np.int64) if constraints is None else constraints.points,
        method=method,
        n_gaussian_clusters=n_gaussian_clusters,
        is_diffused=False,
    )
    model = classifier.model.select_classes(np.argsort(partition.label_map))
    return partition._replace(classifier=classifier._replace(model=model))


def _count_sample(table: TableModel, point_set: PointSet, partition: Partition) -> Floats:
    """Return the counts of the sample's codes in each cluster of `partition`."""
    sample = table.build_class_sample()
    labels = partition.memberships.labels[point_set.point_of_row[table.sample_rows]]
    return count_codes(sample.space, sample.rows, labels, partition.n_clusters)


def _get_labeled_rows(table: TableModel, point_set: PointSet, constraints: LabelConstraints) -> CodedRows:
    """Return the codes of the labeled points; of evenly spaced ones within each label, if there are many."""
    by_label = np.argsort(constraints.labels, kind="stable")
    ranks = np.arange(len(by_label)) - np.searchsorted(constraints.labels[by_label], constraints.labels[by_label])
    selected: Ints = by_label[ranks % -(-len(by_label) // _MAX_LABELED_ROWS) == 0]
    codes = table.point_codes[constraints.points[selected]]
    return CodedRows(codes, np.ones(len(selected)), constraints.labels[selected].astype(np.int32))
