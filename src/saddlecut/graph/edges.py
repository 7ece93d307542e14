"""Assemble CSR graphs from the edges that each point selects."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.neighbors.batched import NeighborBatch
from saddlecut.utils.arrays import Bools, Floats, Ints, SparseMatrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks


class EdgeBatch(NamedTuple):
    """The outgoing edges of some points, concatenated in the order of `rows`."""

    rows: Ints  # (n_rows,)
    counts: Ints  # (n_rows,)
    indices: Ints  # (n_edges,)
    values: Floats  # (n_edges,)

    @classmethod
    def from_mask(cls, batch: NeighborBatch, mask: Bools, values: Floats) -> "EdgeBatch":
        """Select the entries of `batch` where `mask` is true. `mask` and `values` have the shape of its indices."""
        return cls(batch.rows, mask.sum(axis=1), batch.indices[mask], values[mask])


def build_directed_graph(batches: list[EdgeBatch], n_points: int) -> SparseMatrix:
    """Return a CSR array with each point's edges in its row. Empties `batches`, so that no edge is held twice."""
    indptr = np.zeros(n_points + 1, np.int64)
    for batch in batches:
        indptr[batch.rows + 1] = batch.counts
    n_edges = indptr.sum()
    indptr = np.cumsum(indptr).astype(np.int32 if n_edges < 2**31 else np.int64)
    indices = np.empty(n_edges, indptr.dtype)
    values = np.empty(n_edges)
    while batches:
        batch = batches.pop()
        row_offsets = indptr[batch.rows + 1] - np.cumsum(batch.counts)
        slots = np.repeat(row_offsets, batch.counts) + np.arange(len(batch.indices))
        indices[slots] = batch.indices
        values[slots] = batch.values
    graph = sp.csr_array((values, indices, indptr), shape=(n_points, n_points))
    graph.sort_indices()
    return graph


def keep_mutual_edges(graph: SparseMatrix) -> SparseMatrix:
    """Remove, in place, the edges of a CSR graph with sorted indices that have no reverse edge, and return it."""
    map_blocks(_zero_non_mutual_edges, graph.shape[0], graph.indptr, graph.indices, graph.data)
    graph.eliminate_zeros()
    return graph


@kernel
def _zero_non_mutual_edges(start: int, stop: int, indptr: Ints, indices: Ints, values: Floats) -> None:
    for source in range(start, stop):
        for edge in range(indptr[source], indptr[source + 1]):
            # Binary search for `source` in the row of the edge's target.
            low = indptr[indices[edge]]
            high = indptr[indices[edge] + 1]
            while high - low > 1:
                middle = (low + high) >> 1
                if indices[middle] <= source:
                    low = middle
                else:
                    high = middle
            if low == high or indices[low] != source:
                values[edge] = 0
