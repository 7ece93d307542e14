"""The outputs of all stages of one fit."""

from typing import Any, NamedTuple

import numpy as np

from saddlecut.graph.isolation import Isolation
from saddlecut.graph.queries import QueryEdges, connect_queries
from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.pipeline.background_removal import Background
from saddlecut.pipeline.table_model import TableModel
from saddlecut.pipeline.table_partitioning import get_table_diagnostics
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.row_backend import RowBackend, Rows
from saddlecut.refinement.partition import Partition, RefinementParams, add_isolation
from saddlecut.selection.level_selection import LevelSelection
from saddlecut.selection.sample import CoordinateSample
from saddlecut.utils.arrays import Floats


class FittedStages(NamedTuple):
    """The complete state of a fitted SaddleCut."""

    point_set: PointSet
    constraints: LabelConstraints | None
    hierarchy: ClusterHierarchy  # includes the neighbor graph
    sample: CoordinateSample | None  # None in a model of format 1
    refinement_params: RefinementParams
    selection: LevelSelection
    partition: Partition
    training_edges: QueryEdges
    table: TableModel | None = None  # under metric="mixed", where the points are encoded rows
    isolation: Isolation | None = None  # of the points; None in a model of format 1
    background: Background | None = None  # if noise=True found one; its rows are then excluded from `point_set`

    def get_all_points(self) -> tuple[PointSet, Floats | None]:
        """Return the points, including those of the background, and their residuals."""
        if self.background is not None:
            return self.background.all_points, self.background.all_residuals
        return self.point_set, None if self.isolation is None else self.isolation.residuals

    def apply_isolation(self, partition: Partition) -> Partition:
        """Return a `partition` of the points with its final noise and the terms of its outlier scores."""
        if self.isolation is None:
            return partition
        return add_isolation(
            partition,
            self.isolation,
            self.hierarchy.graph.params.dimension,
            self.point_set.weights,
            np.empty(0, np.int64) if self.constraints is None else self.constraints.points,
            None if self.background is None else self.background.log_density,
        )

    def encode_rows(self, X: Rows, backend: RowBackend) -> Rows:
        """Return the rows that `point_set` compares, for validated rows X."""
        return X if self.table is None else backend.map_rows(X, self.table.encoder.encode)

    def connect_rows(self, X: Rows, backend: RowBackend) -> QueryEdges:
        """Match each validated row of X to a point, or compute its edges."""
        encoded_rows = self.encode_rows(X, backend)
        edges = connect_queries(encoded_rows, self.point_set, self.hierarchy.graph, self.isolation, backend)
        return edges if self.table is None else self.table.annotate_edges(X, edges, backend)

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that the stages determine."""
        return (
            self.point_set.get_diagnostics()
            | self.hierarchy.get_diagnostics()
            | self.selection.get_diagnostics()
            | self.partition.get_diagnostics()
            | ({} if self.background is None else self.background.get_diagnostics(self.point_set))
            | ({} if self.table is None else get_table_diagnostics(self.table, self.point_set, self.partition))
        )
