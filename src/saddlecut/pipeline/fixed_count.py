"""The stages for a number of clusters that is already known."""

from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.partitioning import build_partition
from saddlecut.pipeline.scoring import build_partition_inputs
from saddlecut.pipeline.table_model import TableModel
from saddlecut.pipeline.table_partitioning import select_partition
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.utils.arrays import Ints


def cluster_point_set(
    point_set: PointSet,
    n_clusters: int,
    backend: Backend,
    constraints: LabelConstraints | None = None,
    min_cluster_size: float | None = None,
    table: TableModel | None = None,
) -> tuple[Ints, NeighborGraph]:
    """Return the label of each point in a partition into `n_clusters` clusters, and the neighbor graph."""
    # With the number fixed, only known labels use the one-cluster test.
    inputs = build_partition_inputs(point_set, backend, min_cluster_size, allows_single_cluster=constraints is not None)
    if table is None:
        partition = build_partition(inputs, n_clusters, constraints)
    else:
        _, partition = select_partition(table, inputs, ClusterRange(n_clusters, n_clusters), constraints, noise=False)
    return partition.memberships.labels, inputs.hierarchy.graph
