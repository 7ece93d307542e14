"""The smallest eigenpairs of a graph's normalized Laplacian, I - D^(-1/2) A D^(-1/2)."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from saddlecut.spectral.blocks import BLOCK_ROWS, N_LANES, multiply_dense
from saddlecut.spectral.multigrid import MIN_EIGENVALUE, Multigrid
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.threads import map_blocks

# A vector with residual r has converged when sqrt(rᵀ L⁺ r / λ) is at most this, where multigrid approximates L⁺ and λ
# is the block's largest eigenvalue. That is about the sine of its angle to the block's true eigenvectors.
TOLERANCE = 0.02
MAX_ITERATIONS = 300
_MAX_DENSE_VERTICES = 500


class Eigenpairs(NamedTuple):
    """Eigenvalues in increasing order, their unit eigenvectors, and the solver's statistics."""

    values: Floats  # (n_eigenpairs,)
    vectors: Floats  # (n_vertices, n_eigenpairs)
    n_iterations: int = 0
    residual: float = 0.0  # the largest, on the scale of TOLERANCE

    @property
    def converged(self) -> bool:
        """Whether every vector met the tolerance."""
        return self.residual <= TOLERANCE


class _Block(NamedTuple):
    """Vectors of the search subspace, and the Laplacian's product with them. Both are (n_vertices, block_size)."""

    vectors: Floats
    products: Floats


def compute_eigenpairs(graph: SparseMatrix, components: Ints, n_eigenpairs: int) -> Eigenpairs:
    """Return the first `n_eigenpairs` eigenpairs of a symmetric graph with the component labels `components`.

    Each component, including an isolated vertex, has one zero eigenvalue with a known vector. All of those are
    returned, even if there are more than `n_eigenpairs`.
    """
    n_vertices = len(components)
    n_components = int(components.max()) + 1
    degrees = graph.sum(axis=1)
    sqrt_degrees = np.sqrt(np.where(degrees > 0, degrees, 1))
    null_values = sqrt_degrees / np.sqrt(np.bincount(components, sqrt_degrees**2))[components]
    null_space = sp.csr_array((null_values, components, np.arange(n_vertices + 1, dtype=components.dtype)))
    n_nonzero = min(n_eigenpairs, n_vertices) - n_components
    if n_nonzero <= 0:
        return Eigenpairs(np.zeros(n_components), null_space.toarray())

    normalized_weights = graph.data / np.repeat(sqrt_degrees, np.diff(graph.indptr)) / sqrt_degrees[graph.indices]
    adjacency = sp.csr_array((normalized_weights, graph.indices, graph.indptr), shape=graph.shape)
    laplacian = sp.diags_array((degrees > 0) * 1.0, format="csr") - adjacency
    if n_vertices <= max(_MAX_DENSE_VERTICES, 5 * n_eigenpairs):
        # No eigenvalue exceeds 2, so this shifts the null space to the end of the spectrum.
        deflated = (laplacian + 3 * null_space @ null_space.T).toarray()
        values, vectors = scipy.linalg.eigh(deflated, subset_by_index=(0, n_nonzero))
        nonzero = Eigenpairs(values[:n_nonzero], vectors[:, :n_nonzero], 0, _check_precision(0.0, values))
    else:
        nonzero = _run_lobpcg(laplacian, null_space, Multigrid(laplacian, sqrt_degrees, n_components), n_nonzero)
    return nonzero._replace(
        values=np.r_[np.zeros(n_components), np.maximum(nonzero.values, 0)],
        vectors=np.c_[null_space.toarray(), nonzero.vectors],
    )


def _run_lobpcg(
    laplacian: SparseMatrix, null_space: SparseMatrix, multigrid: Multigrid, n_eigenpairs: int
) -> Eigenpairs:
    """Run Knyazev's LOBPCG in the orthogonal complement of `null_space`."""
    # SciPy's LOBPCG with PyAMG takes 3 to 5 times as long for 10 eigenpairs of a 10-neighbor graph of 20,000 to 200,000
    # points in the plane, and 10 times as long at 50,000 × 16: PyAMG cycles one vector at a time and provides no
    # initial vectors. SciPy's tolerance is also absolute, while these eigenvalues range from 1e-12 to 1.
    n_guard_vectors = max(n_eigenpairs // 4, 3)  # they widen the eigengap that sets the convergence rate
    block_size = math.ceil((n_eigenpairs + n_guard_vectors) / N_LANES) * N_LANES
    null_space_transpose = null_space.T.tocsr()

    def make_block(vectors: Floats) -> _Block:
        vectors -= multiply_dense(null_space, multiply_dense(null_space_transpose, vectors))
        return _Block(vectors, multiply_dense(laplacian, vectors))

    blocks = [make_block(multigrid.get_initial_eigenvectors(block_size))]
    for iteration in range(MAX_ITERATIONS + 1):
        values, coefficients = _solve_rayleigh_ritz(blocks, block_size)
        ritz_block, direction_block, residuals = _combine_blocks(blocks, coefficients, values)
        corrections = multigrid.run_v_cycle(residuals)
        max_energy = np.abs(np.einsum("ij,ij->j", corrections, residuals)[:n_eigenpairs]).max()
        error = float(max_energy / max(values[-1], MIN_EIGENVALUE / TOLERANCE**2)) ** 0.5
        if error <= TOLERANCE:
            break
        blocks = [ritz_block, make_block(corrections)]
        if iteration > 0:  # the first search direction is zero
            blocks.append(direction_block)
    vectors = ritz_block.vectors[:, :n_eigenpairs]
    return Eigenpairs(values[:n_eigenpairs], vectors, iteration, _check_precision(error, values))


def _check_precision(error: float, values: Floats) -> float:
    """Return `error`, or infinity if all `values` are at rounding level, which leaves the eigenvectors undetermined."""
    return error if values[-1] > 10 * MIN_EIGENVALUE else np.inf


def _solve_rayleigh_ritz(blocks: list[_Block], n_values: int) -> tuple[Floats, Floats]:
    """Return the `n_values` smallest Ritz values in the span of `blocks`, and their vectors' coefficients."""

    def project_rows(start: int, stop: int) -> Floats:
        basis, products = _stack_rows(blocks, start, stop)
        return np.array([basis.T @ basis, basis.T @ products])

    gram, projected_laplacian = np.sum(map_blocks(project_rows, len(blocks[0].vectors), size=BLOCK_ROWS), axis=0)
    norms = np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
    gram_values, gram_vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    is_independent = gram_values > min(1e-8, gram_values[-n_values] / 2)
    whitening = gram_vectors[:, is_independent] / np.sqrt(gram_values[is_independent]) / norms[:, None]
    values, vectors = np.linalg.eigh(whitening.T @ projected_laplacian @ whitening)
    return values[:n_values], whitening @ vectors[:, :n_values]


def _combine_blocks(blocks: list[_Block], coefficients: Floats, values: Floats) -> tuple[_Block, _Block, Floats]:
    """Return the Ritz vectors, the search directions (their part from `blocks[1:]`), and the residuals."""
    block_size = len(values)
    template = blocks[0].vectors
    ritz_block = _Block(np.empty_like(template), np.empty_like(template))
    direction_block = _Block(np.empty_like(template), np.empty_like(template))
    residuals = np.empty_like(template)

    def combine_rows(start: int, stop: int) -> None:
        rows = slice(start, stop)
        for stacked, ritz, direction in zip(_stack_rows(blocks, start, stop), ritz_block, direction_block, strict=True):
            np.matmul(stacked[:, block_size:], coefficients[block_size:], out=direction[rows])
            np.add(stacked[:, :block_size] @ coefficients[:block_size], direction[rows], out=ritz[rows])
        np.subtract(ritz_block.products[rows], ritz_block.vectors[rows] * values, out=residuals[rows])

    map_blocks(combine_rows, len(template), size=BLOCK_ROWS)
    return ritz_block, direction_block, residuals


def _stack_rows(blocks: list[_Block], start: int, stop: int) -> _Block:
    """Concatenate rows `start` to `stop` of the blocks horizontally."""
    return _Block(
        np.hstack([block.vectors[start:stop] for block in blocks]),
        np.hstack([block.products[start:stop] for block in blocks]),
    )
