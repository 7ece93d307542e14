"""Rows of which a model holds only the points, so that it can cluster them again without the input."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from saddlecut.neighbors.pairwise import SparseManhattanIndex
from saddlecut.preprocessing.deduplication import ZERO_ROW_HASH
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.utils.arrays import Floats, Ints, Matrix


@dataclass(frozen=True, eq=False)
class StoredRows:
    """The `Rows` container of `backends.stored.StoredRowBackend`. Indexing selects rows and copies no point."""

    transform: FeatureTransform  # which produced the points
    points: Any  # (n_points, n_coordinates): an array, a CSR array or the shards of a Dask fit
    residuals: Floats | None  # (n_points,)
    point_of_row: Ints  # (n_rows,); arbitrary for a row whose key is ZERO_ROW_HASH
    keys: Ints  # (n_rows,): the hashes of the original rows

    @classmethod
    def from_point_set(cls, point_set: FeaturePointSet, residuals: Floats | None, point_of_row: Ints) -> "StoredRows":
        """Return rows that equal the points `point_of_row`; -1 gives a row without neighbors."""
        index = point_set.index
        points = index.rows if isinstance(index, SparseManhattanIndex) else index.points
        keys = np.append(get_point_keys(point_set), np.uint64(ZERO_ROW_HASH))[point_of_row]
        return cls(point_set.feature_transform, points, residuals, np.maximum(point_of_row, 0), keys)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.keys), self.points[:1].shape[1]

    def __getitem__(self, rows: Ints | slice) -> "StoredRows":
        return replace(self, point_of_row=self.point_of_row[rows], keys=self.keys[rows])

    def take_points(self, rows: Ints) -> Matrix:
        """Return the coordinates of `rows`."""
        return self.points[self.point_of_row[rows]]


def get_point_keys(point_set: FeaturePointSet) -> Ints:
    """Return the lowest key of each point, which is that of the row whose coordinates it has."""
    keys = np.full(point_set.n_points, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(keys, point_set.point_of_key, point_set.keys)
    return keys
