"""Validate the arguments of `build_report`, and unwrap a pipeline."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from saddlecut.description.dataset import Dataset
from saddlecut.description.fitted_model import build_model_dataset
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.preprocessing.distance_validation import expand_condensed
from saddlecut.preprocessing.frames import check_row_count, is_table, take_series
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.formatting import format_cell

_MAX_ROW_NAME_LENGTH = 60


class ReportInputs(NamedTuple):
    """A fitted clusterer, its input, and the data by which to describe its clusters. See `build_report`."""

    model: Any
    X: Any
    values: Any
    columns: Sequence[Any] | None
    table: Any
    row_numbers: Any

    @property
    def n_rows(self) -> int:
        return len(self.model.labels_)

    @property
    def metric(self) -> str | None:
        """The metric of a SaddleCut. Other libraries differ: scikit-learn's "haversine" takes radians."""
        return self.model.metric if isinstance(self.model, SaddleCut) else None

    def resolve(self) -> "ReportInputs":
        """Return validated inputs whose model is no pipeline, and whose `values` default to the user's X."""
        if hasattr(self.model, "named_steps"):  # a Pipeline; importing that class takes longer than a small report
            return self._unwrap_pipeline().resolve()
        message = "The report needs a fitted clusterer, and this %(name)s has no labels_."
        check_is_fitted(self.model, "labels_", msg=message)
        inputs = self._replace(X=expand_condensed(self.X, None)) if self.metric == "precomputed" else self
        for name in "X", "values", "row_numbers":
            if getattr(inputs, name) is not None:
                check_row_count(name, getattr(inputs, name), self.n_rows)
        if self.values is None and not get_tags(self.model).input_tags.pairwise:
            return inputs._replace(values=self.X)
        return inputs

    def build_dataset(self) -> Dataset:
        """Return the columns by which the clusters are described."""
        is_geographic = self.metric == "haversine"
        return build_model_dataset(self.model, self.values, self.columns, self.table, is_geographic=is_geographic)

    def format_row_names(self, rows: Ints) -> list[str]:
        """Return the name of each of `rows`: from `row_numbers`, a pandas index, or else its position."""
        indexes = [data.index for data in (self.table, self.values) if hasattr(data, "iloc")]
        source = next((source for source in (self.row_numbers, *indexes) if source is not None), None)
        if source is None:
            names = rows.tolist()
        elif hasattr(source, "isna"):
            names = source.take(rows).tolist()
        else:
            names = take_series(source, rows).to_list()
        return [format_cell(name, _MAX_ROW_NAME_LENGTH) for name in names]

    def _unwrap_pipeline(self) -> "ReportInputs":
        """Replace the pipeline by its last step. The clusters are described by the input of the first step."""
        pipeline = self.model
        transformed = pipeline[:-1].transform(self.X) if len(pipeline) > 1 else self.X
        inputs = self._replace(model=pipeline[-1], X=transformed)
        is_documents = not is_table(self.X) and isinstance(next(iter(self.X)), str)
        if is_documents:
            if self.table is None:
                inputs = inputs._replace(table={"text": self.X})
            return inputs._describe_by_terms(pipeline[0], self.X)
        if self.values is None and not get_tags(pipeline).input_tags.pairwise:
            return inputs._replace(values=self.X)
        return inputs

    def _describe_by_terms(self, vectorizer: Any, documents: Any) -> "ReportInputs":
        if self.values is not None or not hasattr(vectorizer, "vocabulary_"):
            return self
        return self._replace(values=vectorizer.transform(documents), columns=vectorizer.get_feature_names_out())


def check_positions(positions: Any, n_rows: int) -> Floats | None:
    """Return `positions` as a finite float array of shape (n_rows, 2), or None if there are none."""
    if positions is None:
        return None
    positions = np.asarray(positions, np.float64)
    if positions.shape != (n_rows, 2) or not np.isfinite(positions).all():
        raise ValueError(
            f"positions must hold two finite numbers for each of {n_rows:,} rows; its shape is {positions.shape}."
        )
    return np.asarray(positions)
