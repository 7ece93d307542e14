"""Repeat the stages that depend on the number of clusters."""

from typing import Any

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import merge_groups
from saddlecut.hierarchy.linkage import build_linkage_matrix
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.partitioning import PartitionInputs
from saddlecut.pipeline.table_partitioning import select_partition
from saddlecut.refinement.consensus import PartitionMethod
from saddlecut.refinement.partition import Partition
from saddlecut.selection.cluster_range import parse_cluster_range
from saddlecut.selection.sample import SampleGraph
from saddlecut.selection.tree_levels import get_tree_for_cut
from saddlecut.utils.arrays import Floats


def recut_hierarchy(stages: FittedStages, n_clusters: Any, noise: bool) -> Partition:
    """Return the partition of a fit with this value of the `n_clusters` parameter."""
    scores = stages.selection.scores
    cluster_range = parse_cluster_range(n_clusters, stages.point_set.n_points, stages.constraints)
    sample_graph = None if stages.sample is None else SampleGraph(stages.sample, stages.hierarchy.graph)
    inputs = PartitionInputs(stages.point_set, stages.hierarchy, scores, sample_graph, stages.refinement_params)
    return select_partition(stages.table, inputs, cluster_range, stages.constraints, noise)[1]


def build_partition_linkage(stages: FittedStages, partition: Partition) -> Floats:
    """Return the linkage matrix whose leaves are the clusters of `partition`."""
    if stages.constraints is None and partition.method is PartitionMethod.TREE:
        tree = get_tree_for_cut(stages.hierarchy, stages.selection.scores, partition.n_clusters).tree
        return build_linkage_matrix(tree, partition.label_map)
    # The clusters are not nodes of the tree, so they are merged again.
    tree = merge_groups(stages.hierarchy, np.ascontiguousarray(partition.memberships.labels)).tree
    return build_linkage_matrix(tree, np.argsort(tree.cut_labels(tree.n_leaves)[: tree.n_leaves]))
