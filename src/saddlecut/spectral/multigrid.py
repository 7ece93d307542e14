"""Smoothed-aggregation multigrid for a normalized Laplacian, applied to a block of vectors at once."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from saddlecut.spectral.blocks import BLOCK_ROWS, multiply_dense, multiply_rows, multiply_sparse
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

# Smaller eigenvalues are indistinguishable from 0.
MIN_EIGENVALUE = 1e-13
_MAX_COARSE_SIZE = 400
# An edge is strong if its weight exceeds this fraction of the largest at either end.
_STRENGTH_THRESHOLD = 0.1
# A prolongator is smoothed only up to this many entries per row. More would make the coarse levels dense, and such
# graphs converge quickly without smoothing.
_MAX_ENTRIES_PER_ROW = 6
_JACOBI_DAMPING = 1.4
_UNASSIGNED = -1
_ON_PATH = -2


class _Level(NamedTuple):
    matrix: SparseMatrix
    jacobi_weights: Floats  # (n, 1): the damped inverse of a diagonal that dominates `matrix`
    prolongator: SparseMatrix
    restrictor: SparseMatrix

    def compute_residual(self, x: Floats, rhs: Floats) -> Floats:
        """Return `rhs - matrix @ x`."""
        out = np.empty_like(x)
        map_blocks(self._write_residual_rows, len(x), x, rhs, out, size=2 * BLOCK_ROWS)
        return out

    def apply_jacobi_step(self, x: Floats, rhs: Floats) -> Floats:
        """Return `x` after one damped Jacobi iteration on `matrix @ x = rhs`."""
        out = np.empty_like(x)

        def relax_rows(start: int, stop: int) -> None:
            rows = self._write_residual_rows(start, stop, x, rhs, out)
            rows *= self.jacobi_weights[start:stop]
            rows += x[start:stop]

        map_blocks(relax_rows, len(x), size=2 * BLOCK_ROWS)
        return out

    def _write_residual_rows(self, start: int, stop: int, x: Floats, rhs: Floats, out: Floats) -> Floats:
        rows = multiply_rows(start, stop, self.matrix, x, out)
        return np.subtract(rhs[start:stop], rows, out=rows)


class Multigrid:
    """A hierarchy of coarse Laplacians. The null space is `null_vector` restricted to each of `n_components`."""

    def __init__(self, laplacian: SparseMatrix, null_vector: Floats, n_components: int) -> None:
        self._levels: list[_Level] = []
        matrix = laplacian
        mass_matrix = sp.eye_array(len(null_vector))
        while len(null_vector) > _MAX_COARSE_SIZE + n_components:
            n_vertices = len(null_vector)
            aggregates = _aggregate_vertices(matrix.indptr, matrix.indices, matrix.data, null_vector)
            coarse_null_vector = np.sqrt(np.bincount(aggregates, null_vector**2))
            if len(coarse_null_vector) == n_vertices:
                break
            indptr = np.arange(n_vertices + 1, dtype=aggregates.dtype)
            prolongator = sp.csr_array((null_vector / coarse_null_vector[aggregates], aggregates, indptr))
            magnitudes = sp.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
            diagonal_bound = np.maximum(magnitudes @ null_vector / null_vector, MIN_EIGENVALUE)
            jacobi_weights = (_JACOBI_DAMPING / diagonal_bound)[:, None]
            product = multiply_sparse(matrix, prolongator)
            if product.nnz <= _MAX_ENTRIES_PER_ROW * n_vertices:
                product.data *= np.repeat(jacobi_weights, np.diff(product.indptr))
                prolongator = prolongator - product
                product = multiply_sparse(matrix, prolongator)
            restrictor = prolongator.T.tocsr()
            # The finest mass matrix is the identity.
            mass_matrix = multiply_sparse(restrictor, mass_matrix @ prolongator if self._levels else prolongator)
            self._levels.append(_Level(matrix, jacobi_weights, prolongator, restrictor))
            matrix = multiply_sparse(restrictor, product)
            null_vector = coarse_null_vector
        regularized_mass = mass_matrix.toarray() + 1e-10 * np.eye(len(null_vector))
        values, vectors = scipy.linalg.eigh(matrix.toarray(), regularized_mass)
        self._coarse_vectors = vectors[:, n_components:]
        self._inverse_coarse_values = 1 / np.maximum(values[n_components:, None], MIN_EIGENVALUE)

    def get_initial_eigenvectors(self, n_vectors: int) -> Floats:
        """Return approximate eigenvectors of the `n_vectors` smallest non-zero eigenvalues, from the coarsest level."""
        coarse_size, n_available = self._coarse_vectors.shape
        vectors = np.zeros((coarse_size, n_vectors))
        vectors[:, :n_available] = self._coarse_vectors[:, :n_vectors]
        for level in reversed(self._levels):
            vectors = multiply_dense(level.prolongator, vectors)
            vectors = level.apply_jacobi_step(vectors, np.broadcast_to(0.0, vectors.shape))
        missing = vectors[:, n_available:]  # a rapidly mixing graph can coarsen to fewer than `n_vectors` vertices
        missing[:] = np.random.default_rng(0).normal(size=missing.shape)
        return vectors

    def run_v_cycle(self, rhs: Floats, depth: int = 0) -> Floats:
        """Return an approximate solution of `laplacian @ x = rhs`."""
        if depth == len(self._levels):
            return self._coarse_vectors @ (self._inverse_coarse_values * (self._coarse_vectors.T @ rhs))
        level = self._levels[depth]
        x = level.jacobi_weights * rhs
        coarse_rhs = multiply_dense(level.restrictor, level.compute_residual(x, rhs))
        x += multiply_dense(level.prolongator, self.run_v_cycle(coarse_rhs, depth + 1))
        return level.apply_jacobi_step(x, rhs)


@kernel
def _aggregate_vertices(indptr: Ints, indices: Ints, values: Floats, null_vector: Floats) -> Ints:
    """Return each vertex's aggregate.

    A vertex and its strong neighbors form an aggregate if all are unassigned. The others follow their heaviest edges.
    """
    n_vertices = len(null_vector)
    max_weight = np.zeros(n_vertices)
    best_neighbor = np.arange(n_vertices)
    for i in range(n_vertices):
        for entry in range(indptr[i], indptr[i + 1]):
            j = indices[entry]
            weight = -values[entry] * null_vector[i] * null_vector[j]
            if j != i and weight > max_weight[i]:
                max_weight[i] = weight
                best_neighbor[i] = j

    aggregates = np.full(n_vertices, _UNASSIGNED, np.int32)
    n_aggregates = 0
    members = np.empty(n_vertices, np.int32)
    for i in range(n_vertices):
        if aggregates[i] != _UNASSIGNED:
            continue
        n_members = 0
        all_unassigned = True
        for entry in range(indptr[i], indptr[i + 1]):
            j = indices[entry]
            weight = -values[entry] * null_vector[i] * null_vector[j]
            if j != i and weight > _STRENGTH_THRESHOLD * max(max_weight[i], max_weight[j]):
                members[n_members] = j
                n_members += 1
                all_unassigned = all_unassigned and aggregates[j] == _UNASSIGNED
        if all_unassigned and n_members:
            aggregates[i] = n_aggregates
            for j in members[:n_members]:
                aggregates[j] = n_aggregates
            n_aggregates += 1

    for i in range(n_vertices):
        vertex = i
        n_members = 0
        while aggregates[vertex] == _UNASSIGNED:  # the path ends in an aggregate or in a cycle
            aggregates[vertex] = _ON_PATH
            members[n_members] = vertex
            n_members += 1
            vertex = best_neighbor[vertex]
        aggregate = aggregates[vertex]
        if aggregate == _ON_PATH:
            aggregate = n_aggregates
            n_aggregates += 1
        for j in members[:n_members]:
            aggregates[j] = aggregate
    return aggregates
