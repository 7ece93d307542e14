"""The input of the clustering stages, whether it was given as features or as distances."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from saddlecut.neighbors import NeighborIndex, Neighbors
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.row_backend import LOCAL_ROWS, RowBackend, Rows
from saddlecut.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class PointSet(ABC):
    """The unique rows of an input, as weighted and searchable points."""

    metric: Metric
    index: NeighborIndex
    point_of_row: Ints  # (n_rows,); -1 for a row that is excluded from the fit
    row_of_point: Ints  # (n_points,): the first row of each point
    weights: Floats  # (n_points,): the summed weight of each point's rows
    unit: float  # a distance of 1 between points, in the units of the input
    max_dimension: float = np.inf  # an upper bound on the intrinsic dimension
    max_neighbors: float = np.inf  # the number of neighbors per point that the input determines

    @property
    def n_points(self) -> int:
        return len(self.weights)

    @abstractmethod
    def match_or_query(self, X: Rows, k: int, backend: RowBackend = LOCAL_ROWS) -> tuple[Ints, Neighbors]:
        """Return the point that each row of X equals, or -1; and the `k` neighbors of each row that equals none."""

    def was_built_from(self, X: Rows, backend: RowBackend = LOCAL_ROWS) -> bool:
        """Return whether X is the input of this point set, as far as the stored data can show."""
        return X.shape[0] == len(self.point_of_row)

    def release_input(self) -> Self:
        """Return a point set that does not reference the caller's array. Its index may support only `query`."""
        return self

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that describe the points and the search."""
        return {"distinct_rows": self.n_points} | self.index.get_diagnostics()
