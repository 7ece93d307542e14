"""The stages from a point set to scored levels, none of which depends on the number of clusters."""

from saddlecut.hierarchy.cluster_hierarchy import build_hierarchy
from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.graph_building import build_graph
from saddlecut.pipeline.hyperparameters import HYPERPARAMETER_TABLE, HyperparameterTable
from saddlecut.pipeline.partitioning import PartitionInputs
from saddlecut.preprocessing import PointSet
from saddlecut.selection.sample import SampleGraph, draw_sample
from saddlecut.selection.tree_levels import score_levels
from saddlecut.utils.progress import start_stage


def build_partition_inputs(
    point_set: PointSet,
    backend: Backend,
    min_cluster_size: float | None = None,
    table: HyperparameterTable = HYPERPARAMETER_TABLE,
    *,
    allows_single_cluster: bool = True,
) -> PartitionInputs:
    """Build the neighbor graph and its hierarchy, and score the levels."""
    graph, hyperparameters = build_graph(point_set, backend, table)

    start_stage("Merging basins")
    hierarchy = build_hierarchy(point_set.index, point_set.weights, graph, hyperparameters.hierarchy, min_cluster_size)

    start_stage("Cutting the tree")
    sample_graph = SampleGraph(draw_sample(point_set, hierarchy), graph)
    scores = score_levels(
        point_set, hierarchy, sample_graph, hyperparameters.selection, allows_single_cluster=allows_single_cluster
    )
    return PartitionInputs(point_set, hierarchy, scores, sample_graph, hyperparameters.refinement)
