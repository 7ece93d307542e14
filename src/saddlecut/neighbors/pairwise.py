"""Exact search in blocks of a pairwise distance matrix."""

from abc import abstractmethod
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from saddlecut.neighbors.base import (
    Edges,
    NeighborIndex,
    Neighbors,
    get_nearest_edges,
    make_ungrouped,
    search_in_blocks,
)
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.top_k import get_kth_distance, insert_candidate
from saddlecut.utils.arrays import Floats, Ints, Matrix, SparseMatrix
from saddlecut.utils.jit import kernel

_ENTRIES_PER_BLOCK = 1 << 19

# The `indptr`, `indices` and `data` of a compressed sparse matrix.
_SparseEntries: TypeAlias = tuple[Ints, Ints, Floats]


class PairwiseDistanceIndex(NeighborIndex):
    """Base class of the indexes that compute or look up the distances from a block of rows to all points.

    A block of distances has shape (n_rows, n_points). It is dense, or a CSR array without duplicate entries in which
    a missing entry is an unknown distance.
    """

    @abstractmethod
    def compute_point_distances(self, start: int, stop: int) -> Matrix:
        """Return the distances from the points start..stop to all points."""

    @abstractmethod
    def compute_query_distances(self, queries: Matrix) -> Matrix:
        """Return the distances from `queries` to all points."""

    def count_entries_per_row(self, queries: Matrix | None) -> int:
        """Return the mean number of stored distances per row of `queries`, or per point if `queries` is None."""
        return len(self.order)

    def find_neighbors(self, k: int) -> Neighbors:
        return self._search(None, self.order, self.order, k)

    def query(self, queries: Matrix, k: int) -> Neighbors:
        return self._search(queries, make_ungrouped(queries.shape[0]), self.order, k)

    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        return get_nearest_edges(self.order, self._search(None, component_labels, component_labels, 1))

    def get_diagnostics(self) -> dict[str, Any]:
        return {"search": "listed", "recall": 1.0}

    def update_top_k(
        self, queries: Matrix | None, rows: slice, query_groups: Ints, point_groups: Ints, k: int, keys: Ints
    ) -> None:
        """Insert the distances of `queries[rows]`, or of the points `rows` if `queries` is None, into `keys`."""
        if queries is None:
            block = self.compute_point_distances(rows.start, rows.stop)
        else:
            block = self.compute_query_distances(queries[rows])
        if isinstance(block, np.ndarray):
            indptr = np.arange(len(block) + 1) * len(self.order)
            indices = np.tile(self.order, len(block))
            distances = block.astype(np.float32).ravel()
        else:
            indptr = block.indptr.astype(np.int64)
            indices = block.indices.astype(np.int32, copy=False)
            distances = block.data.astype(np.float32)
        _insert_entries(indptr, indices, distances, query_groups, point_groups, k, keys)

    def _search(self, queries: Matrix | None, query_groups: Ints, point_groups: Ints, k: int) -> Neighbors:
        def search_block(start: int, stop: int, keys: Ints) -> None:
            self.update_top_k(queries, slice(start, stop), query_groups[start:stop], point_groups, k, keys)

        block_size = max(_ENTRIES_PER_BLOCK // max(self.count_entries_per_row(queries), 64), 1)
        return search_in_blocks(search_block, len(query_groups), k, block_size=block_size, squared=False)


class SparseManhattanIndex(PairwiseDistanceIndex):
    """Exact search among sparse rows under the Manhattan distance.

    It takes quadratic time, but visits only the features that two rows share.
    """

    __slots__ = ("_postings",)  # a cache; `vars` must hold only what a model file stores
    metric = Metric.MANHATTAN

    def __init__(self, rows: SparseMatrix) -> None:
        self.rows = rows
        self.order = np.arange(rows.shape[0], dtype=np.int32)

    def compute_point_distances(self, start: int, stop: int) -> Floats:
        return self.compute_query_distances(self.rows[start:stop])

    def compute_query_distances(self, queries: SparseMatrix) -> Floats:
        if not hasattr(self, "_postings"):
            self._postings = self._build_postings()
        features, postings, norms = self._postings
        slots = np.minimum(np.searchsorted(features, queries.indices), len(features) - 1)
        slots[features[slots] != queries.indices] = -1
        distances = np.empty((queries.shape[0], len(norms)))
        query_entries = queries.indptr.astype(np.int64), slots, queries.data.astype(np.float64)
        _compute_manhattan_distances(query_entries, postings, norms, distances)
        return distances

    def _build_postings(self) -> tuple[Ints, _SparseEntries, Floats]:
        """Return the features that occur, the entries of each of them by point, and the points' L1 norms."""
        features, slots = np.unique(np.append(self.rows.indices, 0), return_inverse=True)
        shape = (len(self.order), len(features))
        rows = sp.csr_array((self.rows.data.astype(np.float64), slots[:-1], self.rows.indptr), shape)
        columns = rows.tocsc()
        postings = columns.indptr.astype(np.int64), columns.indices.astype(np.uint32), columns.data
        return features, postings, abs(rows).sum(axis=1)


@kernel
def _compute_manhattan_distances(
    queries: _SparseEntries, postings: _SparseEntries, norms: Floats, distances: Floats
) -> None:
    """Fill `distances` with the sums of both rows' norms, less twice the overlap of their shared features."""
    query_indptr, query_slots, query_values = queries
    indptr, points, values = postings
    for query in range(len(distances)):
        row = distances[query]
        row[:] = 0
        query_norm = 0.0
        for query_entry in range(query_indptr[query], query_indptr[query + 1]):
            slot = query_slots[query_entry]
            magnitude = abs(query_values[query_entry])
            sign = np.sign(query_values[query_entry])
            query_norm += magnitude
            if slot >= 0:
                for entry in range(np.uint64(indptr[slot]), np.uint64(indptr[slot + 1])):
                    row[points[entry]] += min(max(sign * values[entry], 0.0), magnitude)
        for point in range(len(row)):
            row[point] = max(query_norm + norms[point] - 2 * row[point], 0.0)


@kernel
def _insert_entries(
    indptr: Ints, indices: Ints, distances: Floats, query_groups: Ints, point_groups: Ints, k: int, keys: Ints
) -> None:
    """Insert each query's CSR entries into its row of `keys`, skipping the points of its own group."""
    for query in range(len(query_groups)):
        for entry in range(indptr[query], indptr[query + 1]):
            point = indices[entry]
            if distances[entry] <= get_kth_distance(keys, query, k) and point_groups[point] != query_groups[query]:
                insert_candidate(keys, query, abs(distances[entry]), point)  # -0.0 would sort before all other keys
