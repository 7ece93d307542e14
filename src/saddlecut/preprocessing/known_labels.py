"""Validate `known_labels` and map them from rows to points."""

from typing import Any, NamedTuple

import numpy as np

from saddlecut.preprocessing.point_set import PointSet
from saddlecut.utils.arrays import Ints, Matrix
from saddlecut.utils.indexing import build_indicator_matrix

_MIN_POINTS_PER_INFORMATIVE_LABEL = 3


class LabelConstraints(NamedTuple):
    """The labeled points. Points with the same label share a cluster, and points with different labels do not."""

    points: Ints  # (n_labeled,), sorted
    labels: Ints  # (n_labeled,): from 0 to n_labels - 1
    n_labels: int
    max_clusters: int  # one per label and one per unlabeled point

    @property
    def is_sparse(self) -> bool:
        """Whether most labels have too few points to outweigh the graph."""
        return bool(np.median(np.bincount(self.labels)) < _MIN_POINTS_PER_INFORMATIVE_LABEL)

    @classmethod
    def from_point_labels(cls, point_labels: Ints) -> "LabelConstraints":
        """Return the constraints of `point_labels`, which holds 0, 1, … per point, and -1 for unknown."""
        points = np.flatnonzero(point_labels >= 0)
        labels = point_labels[points]
        n_labels = int(labels.max()) + 1
        return cls(points, labels, n_labels, n_labels + len(point_labels) - len(points))

    def restrict_to_subsample(self, sample: Ints, new_points: Ints) -> "LabelConstraints | None":
        """Return the constraints of a subsample in which point `sample[i]` has the index `new_points[i]`."""
        _, in_constraints, in_sample = np.intersect1d(self.points, sample, return_indices=True)
        if not len(in_constraints):
            return None
        _, labels = np.unique(self.labels[in_constraints], return_inverse=True)
        point_labels = np.full(len(new_points), -1, np.int32)
        point_labels[new_points[in_sample]] = labels
        return LabelConstraints.from_point_labels(point_labels)


def check_known_labels(known_labels: Any, n_rows: int) -> Ints | None:
    """Return one integer per row, -1 where the label is unknown; or None if no label is known."""
    if known_labels is None:
        return None
    labels = np.asarray(known_labels)
    if labels.shape != (n_rows,):
        raise ValueError(f"known_labels has shape {labels.shape}, but X has {n_rows} rows. Pass one label per row.")
    hint = "Encode the labels as integers from 0, with -1 for unknown, as pandas.factorize does."
    if labels.dtype.kind not in "iuf":
        raise ValueError(f"known_labels has dtype {labels.dtype}. {hint}")
    invalid_rows = np.flatnonzero(~np.isfinite(labels) | (labels < -1) | (labels != labels.round()))
    if len(invalid_rows):
        raise ValueError(f"known_labels is {labels[invalid_rows[0]]} at row {invalid_rows[0]}. {hint}")
    return labels if (labels >= 0).any() else None


def build_constraints(row_labels: Ints | None, point_set: PointSet) -> LabelConstraints | None:
    """Map validated `row_labels` to points. Labels are renumbered in point order, so their values do not matter."""
    if row_labels is None:
        return None
    rows = np.flatnonzero(row_labels >= 0)
    labels = row_labels[rows]
    points = point_set.point_of_row[rows]
    if (points < 0).any():
        raise ValueError(
            f"Row {rows[points.argmin()]} has a known label, but is excluded from the fit: its sample_weight is 0, "
            "it is all zeros under metric='cosine', or it has no finite distance to another row. Set its label to -1."
        )
    unique_points, first_positions, inverse = np.unique(points, return_index=True, return_inverse=True)
    first_duplicates = first_positions[inverse]
    conflicts = np.flatnonzero(labels != labels[first_duplicates])
    if len(conflicts):
        raise ValueError(
            f"Rows {rows[first_duplicates[conflicts[0]]]} and {rows[conflicts[0]]} are identical, but have different "
            "known_labels. Give them the same label, or set one to -1."
        )
    _, first_occurrences, label_codes = np.unique(labels[first_positions], return_index=True, return_inverse=True)
    point_labels = np.full(point_set.n_points, -1, np.int32)
    point_labels[unique_points] = np.argsort(np.argsort(first_occurrences))[label_codes]
    return LabelConstraints.from_point_labels(point_labels)


def match_labels_to_clusters(labels: Ints, memberships: Matrix) -> Ints:
    """Return a different cluster for each label, so that the rows' summed membership of their label's is highest.

    `memberships` has shape (n_labeled_rows, n_clusters).
    """
    from scipy.optimize import linear_sum_assignment

    overlaps = build_indicator_matrix(labels, int(labels.max()) + 1).T @ memberships
    return linear_sum_assignment(overlaps if isinstance(overlaps, np.ndarray) else overlaps.toarray(), maximize=True)[1]
