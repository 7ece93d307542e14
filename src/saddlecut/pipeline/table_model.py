"""What a fit under metric="mixed" stores beside the stages of a numeric fit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from saddlecut.graph.queries import QueryEdges
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.mixed.encoder import TableEncoder
from saddlecut.preprocessing.mixed.profile import compute_codes
from saddlecut.preprocessing.mixed.variables import Variable
from saddlecut.preprocessing.row_backend import RowBackend, RowFunction, Rows
from saddlecut.refinement.class_fitting import ClassSample
from saddlecut.refinement.latent_classes import CodedRows, build_code_space
from saddlecut.utils.arrays import Floats, Ints


class TableModel(NamedTuple):
    """The points and the codes of a table's rows, and whether the graph or latent classes determine its clusters."""

    encoder: TableEncoder
    variables: list[Variable]  # those of the latent class model
    graph_weights: Floats | None  # see `RowClassifier`
    class_counts: list[int]  # the numbers of latent classes, best first; empty if the graph determines the clusters
    sample_rows: Ints  # (n_sample_rows,): indices into the input
    sample_codes: Ints  # (n_sample_rows, n_variables)
    sample_weights: Floats  # (n_sample_rows,)
    sample_points: Floats  # (n_sample_rows, n_coordinates) float32
    point_codes: Ints  # (n_points, n_variables); empty until the points are known
    column_diagnostics: dict[str, Any]

    @property
    def uses_classes(self) -> bool:
        return bool(self.class_counts)

    def build_class_sample(self, labeled_rows: CodedRows | None = None) -> ClassSample:
        """Return the sample to which latent classes are fitted."""
        space = build_code_space(self.variables, self.sample_codes, self.sample_weights)
        rows = CodedRows(self.sample_codes, self.sample_weights, np.full(len(self.sample_codes), -1, np.int32))
        return ClassSample(space, rows, self.sample_points, labeled_rows)

    @property
    def compute_codes(self) -> RowFunction:
        """The function from rows of the numeric form to their codes. It is small enough to send to a worker."""
        return partial(compute_codes, self.variables)

    def restrict_to_subsample(self, old_points: PointSet, new_points: PointSet) -> "TableModel":
        """Return the model of a point set that was built from some of the rows of `old_points`."""
        is_kept = new_points.point_of_row[self.sample_rows] >= 0
        return self._replace(
            sample_rows=self.sample_rows[is_kept],
            sample_codes=self.sample_codes[is_kept],
            sample_weights=self.sample_weights[is_kept],
            sample_points=self.sample_points[is_kept],
            point_codes=self.point_codes[old_points.point_of_row[new_points.row_of_point]],
        )

    def annotate_edges(self, X: Rows, edges: QueryEdges, backend: RowBackend) -> QueryEdges:
        """Add the codes and the outlier factors of X to its `edges`, and remove the edges of its empty rows."""
        outlier_factors = backend.collect_rows(X, self.encoder.compute_outlier_factors)
        return add_table_fields(edges, outlier_factors, lambda rows: backend.collect_rows(X[rows], self.compute_codes))


def add_table_fields(edges: QueryEdges, outlier_factors: Floats, get_codes: Callable[[Ints], Ints]) -> QueryEdges:
    """Implement `TableModel.annotate_edges`. `get_codes(rows)` is called only for unmatched rows."""
    unmatched_rows = np.flatnonzero(edges.point_of_row < 0)
    is_empty = np.isinf(outlier_factors[unmatched_rows])
    edges.indices[is_empty] = -1
    edges.weights[is_empty] = 0
    codes = get_codes(unmatched_rows) if len(unmatched_rows) else None
    return edges._replace(codes=codes, outlier_factors=outlier_factors)
