"""Multithreaded sparse products, in cache-sized blocks of rows.

The number of vectors is a multiple of `N_LANES`, so that the kernel keeps its partial sums in registers.
"""

import math

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

N_LANES = 4
BLOCK_ROWS = 4096


def multiply_dense(matrix: SparseMatrix, vectors: Floats) -> Floats:
    """Return `matrix @ vectors` for a CSR `matrix`."""
    product = np.empty((matrix.shape[0], vectors.shape[1]))
    map_blocks(multiply_rows, len(product), matrix, np.ascontiguousarray(vectors), product, size=4 * BLOCK_ROWS)
    return product


def multiply_rows(start: int, stop: int, matrix: SparseMatrix, vectors: Floats, out: Floats) -> Floats:
    """Write those rows of `matrix @ vectors` to `out[start:stop]`, and return that slice."""
    if vectors.shape[1] % N_LANES:
        raise ValueError(f"vectors.shape[1] must be a multiple of {N_LANES}, not {vectors.shape[1]}.")
    _multiply_csr(start, stop, matrix.indptr, matrix.indices, matrix.data, vectors, out)
    return out[start:stop]


def multiply_sparse(left: SparseMatrix, right: SparseMatrix) -> SparseMatrix:
    """Return `left @ right` for CSR arrays."""

    def multiply_block(start: int, stop: int) -> SparseMatrix:
        indptr = left.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        arrays = left.data[entries], left.indices[entries], indptr - indptr[0]
        return sp.csr_array(arrays, shape=(stop - start, left.shape[1])) @ right

    block_size = max(math.ceil(left.shape[0] / 8), 512)
    return sp.vstack(map_blocks(multiply_block, left.shape[0], size=block_size), format="csr")


@kernel
def _multiply_csr(
    start: int, stop: int, indptr: Ints, indices: Ints, values: Floats, vectors: Floats, out: Floats
) -> None:
    # Indices are unsigned, so that numba emits no check for negative ones.
    for row in range(start, stop):
        for first_lane in range(0, vectors.shape[1], N_LANES):
            lane0 = np.uint64(first_lane)
            lane1 = lane0 + np.uint64(1)
            lane2 = lane0 + np.uint64(2)
            lane3 = lane0 + np.uint64(3)
            sum0 = sum1 = sum2 = sum3 = 0.0
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                column = np.uint64(indices[entry])
                value = values[entry]
                sum0 += value * vectors[column, lane0]
                sum1 += value * vectors[column, lane1]
                sum2 += value * vectors[column, lane2]
                sum3 += value * vectors[column, lane3]
            out[row, lane0] = sum0
            out[row, lane1] = sum1
            out[row, lane2] = sum2
            out[row, lane3] = sum3
