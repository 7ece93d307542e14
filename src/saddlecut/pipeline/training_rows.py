"""The input of a fit: the rows that are compared, and what belongs to them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from saddlecut.graph.queries import QueryEdges
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.table_fitting import complete_table_model, fit_table_model
from saddlecut.pipeline.table_model import TableModel
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.mixed.schema import TableSchema
from saddlecut.preprocessing.row_backend import Rows
from saddlecut.utils.arrays import Floats, Ints


class TableSource(Protocol):
    """Supplies the codes of the rows of a mixed table."""

    def build_model(self, point_set: PointSet, constraints: LabelConstraints | None) -> TableModel:
        """Return the table model of the points of all rows."""

    def annotate_edges(self, edges: QueryEdges) -> QueryEdges:
        """Apply `TableModel.annotate_edges` to the edges of all rows."""


class TrainingRows(NamedTuple):
    """Validated rows, in the container of `backend`."""

    X: Rows  # encoded, under metric="mixed"
    metric: Metric
    backend: Backend
    weights: Floats | None
    known_labels: Ints | None
    table_source: TableSource | None = None


@dataclass(frozen=True, eq=False)
class _InputTable:
    """A `TableSource` that computes the codes from the numeric form X."""

    X: Rows
    model: TableModel
    backend: Backend

    def build_model(self, point_set: PointSet, constraints: LabelConstraints | None) -> TableModel:
        return complete_table_model(self.model, self.X, point_set, constraints, self.backend)

    def annotate_edges(self, edges: QueryEdges) -> QueryEdges:
        return self.model.annotate_edges(self.X, edges, self.backend)


def encode_table_rows(rows: TrainingRows, schema: TableSchema, local_backend: Backend) -> TrainingRows:
    """Fit an encoder to `rows` that hold the numeric form of a mixed table, and return the encoded rows."""
    model, weights = fit_table_model(rows.X, rows.weights, schema, rows.backend, local_backend)
    if rows.known_labels is not None:  # different rows may have different labels
        model = model._replace(encoder=model.encoder._replace(separates_rows=True))
    encoded_rows = rows.backend.map_rows(rows.X, model.encoder.encode)
    return rows._replace(X=encoded_rows, weights=weights, table_source=_InputTable(rows.X, model, rows.backend))
