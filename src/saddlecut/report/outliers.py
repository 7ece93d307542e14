"""Select the rows with the highest outlier scores, and find the column that explains each."""

from typing import Any

import numpy as np

from saddlecut.description.effect_sizes import Groups, ScoreMatrix
from saddlecut.description.measurement import compute_median
from saddlecut.description.sample import Sample
from saddlecut.report.examples import MAX_LABEL_LENGTH, ExampleRows
from saddlecut.report.graph import ReportGraph
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.formatting import format_cell, format_number_pair, format_percentage

_MAX_OUTLIERS = 12
_CANDIDATE_COUNT = 50 * _MAX_OUTLIERS  # leaves room for duplicates
_MAX_SHOWN_SCORE = 1000
_MIN_Z_SCORE = 2.5
_OVERALL_VARIANCE_WEIGHT = 0.05  # or a column that is nearly constant in a cluster would explain every row
_MAX_RARE_FRACTION = 0.05


def find_top_outliers(graph: ReportGraph) -> Ints:
    """Return the unique rows with the highest outlier scores above 1, highest first."""
    scores = np.nan_to_num(graph.outlier_scores)
    rows = np.argpartition(-scores, min(_CANDIDATE_COUNT, len(scores) - 1))[:_CANDIDATE_COUNT]
    rows = rows[np.lexsort((rows, -scores[rows]))]
    _, first_occurrences = np.unique(graph.point_of_row[rows], return_index=True)
    rows = rows[np.sort(first_occurrences)]
    return rows[scores[rows] > 1][:_MAX_OUTLIERS]


class OutlierTable:
    """Explains the outliers at `indices` of `sample` relative to their clusters at any level."""

    def __init__(self, sample: Sample, indices: Ints, examples: ExampleRows) -> None:
        self._sample = sample
        self._indices = indices
        self._examples = examples
        self._categories = [column for column in sample.clustered_columns if column.kind == "category"]
        numbers = [column.name for column in sample.clustered_columns if column.kind == "number"]
        # A longitude has no median across the date line, and a single gene is mostly sampling noise.
        self._names = [name for name in numbers if name not in sample.coordinate_names]
        blocks = [sample.get_numbers(name)[:, None] for name in self._names]
        if not (sample.has_markers or sample.is_text_encoding or examples.thumbnails):
            self._names += sample.matrix_names
            blocks.append(sample.matrix)
        self._weights = np.full(len(sample.rows), 1 / len(sample.rows))
        if self._names:
            values = np.hstack(blocks)
            self._is_missing = ~np.isfinite(values[indices])
            values = _normalize_columns(values)
            self._outlier_values = values[indices]
            self._values = ScoreMatrix(values, self._weights)
            self._squares = ScoreMatrix(values * values, self._weights)

    def serialize_rows(self, graph: ReportGraph, fitted_labels: Ints) -> dict[str, Any]:
        """Return the outliers' scores and cells, with the columns that explain them in the fitted clusters."""
        columns = [column for column, _ in self._explain_outliers(fitted_labels) if column is not None]
        scores = graph.outlier_scores[self._sample.rows[self._indices]]
        score_texts = [f"{score:.1f}" if score < _MAX_SHOWN_SCORE else f"{_MAX_SHOWN_SCORE}+" for score in scores]
        return self._examples.format_rows(self._indices.tolist(), columns) | {"scores": score_texts}

    def format_reasons(self, labels: Ints) -> list[str]:
        """Return a sentence per outlier for the sample's `labels`, or an empty list if no column explains any."""
        explanations = self._explain_outliers(labels)
        if all(column is None for column, _ in explanations):
            return []
        return [reason for _, reason in explanations]

    def _explain_outliers(self, labels: Ints) -> list[tuple[str | None, str]]:
        if not len(self._indices) or not (self._names or self._categories):
            return []
        # A noise row is compared with all rows.
        peers = [np.flatnonzero((labels == label) | (label < 0)) for label in labels[self._indices]]
        explanations = []
        for index, peer_indices, name in zip(self._indices, peers, self._find_extreme_columns(peers), strict=True):
            if name is None:
                explanations.append(self._explain_by_category(index, peer_indices))
                continue
            values = self._sample.get_numbers(name)
            value, median = format_number_pair(float(values[index]), compute_median(values[peer_indices]))
            explanations.append((name, f"{format_cell(name, MAX_LABEL_LENGTH)} is {value}; the median is {median}"))
        return explanations

    def _find_extreme_columns(self, peers: list[Ints]) -> list[str | None]:
        """Return for each outlier the column with the largest z-score among its `peers`, if chance does not give it."""
        if not self._names:
            return [None] * len(peers)
        groups = Groups.from_members(peers, self._weights, self._weights)
        means, _ = self._values.compute_group_means(groups)
        second_moments, _ = self._squares.compute_group_means(groups)
        overall_variances = np.maximum(self._squares.means - self._values.means**2, 0)
        variances = np.maximum(second_moments - means**2, 0) + _OVERALL_VARIANCE_WEIGHT * overall_variances
        z_scores = np.abs(self._outlier_values - means) / np.sqrt(variances + np.finfo(float).eps)
        z_scores[self._is_missing] = 0
        min_z_score = max(_MIN_Z_SCORE, np.sqrt(2 * np.log(len(self._names))))
        return [self._names[scores.argmax()] if scores.max() >= min_z_score else None for scores in z_scores]

    def _explain_by_category(self, index: int, peer_indices: Ints) -> tuple[str | None, str]:
        fractions = {}
        for column in self._categories:
            value = column.values[int(index)]
            match_count = column.values.gather(peer_indices).eq_missing(value).sum()
            fractions[column.name, value] = float(match_count) / len(peer_indices)
        rarest = min(fractions, key=fractions.__getitem__, default=None)
        if rarest is None or fractions[rarest] > _MAX_RARE_FRACTION:
            return None, "no single column"
        name, value = rarest
        subject = f"{format_cell(name, MAX_LABEL_LENGTH)} is {format_cell(value, MAX_LABEL_LENGTH) or 'missing'}"
        return name, f"{subject}, as in {format_percentage(fractions[rarest])} of the cluster"


def _normalize_columns(values: Floats) -> Floats:
    """Return a copy scaled to [-1, 1], so that no square overflows. A non-finite value becomes the column's mean."""
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values, 0)
    scales = np.abs(values).max(axis=0)
    values /= np.where(scales > 0, scales, 1)
    means = values.sum(axis=0) / np.maximum(is_finite.sum(axis=0), 1)
    return np.where(is_finite, values - means, 0).astype(np.float32) / 2
