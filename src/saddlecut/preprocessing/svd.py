"""The leading right singular vectors of a matrix, by the randomized method of Halko, Martinsson and Tropp."""

import numpy as np
import scipy.sparse as sp
from scipy import linalg

from saddlecut.neighbors.simd import ROW_LANES
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

_POWER_ITERATIONS = 4
_OVERSAMPLES = 10
_N_BLOCKS = 8
_MAX_EXACT_FEATURES = 256
_MIN_RELATIVE_VARIANCE = 1e-10


def compute_randomized_svd(matrix: Matrix, n_components: int) -> Floats:
    """Return the leading right singular vectors of `matrix`, with shape (n_columns, n_components)."""
    # With BLAS at one thread, scikit-learn's `randomized_svd` is serial. On two cores it takes 1.9 times as long for
    # 8,192 × 784 dense rows (136 ms against 72), and 1.5 times as long for 20,000 × 30,000 sparse ones.
    transposed = matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()
    is_wide = matrix.shape[0] < matrix.shape[1]
    tall = transposed if is_wide else matrix
    wide = matrix if is_wide else transposed
    basis = np.random.RandomState(0).normal(size=(tall.shape[1], n_components + _OVERSAMPLES)).astype(matrix.dtype)
    for _ in range(_POWER_ITERATIONS):
        basis = _orthonormalize(_multiply(wide, _multiply(tall, basis)))
    basis = _orthonormalize(_multiply(tall, basis))
    left_vectors, _, right_vectors = linalg.svd(_multiply(wide, basis), full_matrices=False)
    return np.ascontiguousarray(basis @ right_vectors[:n_components].T if is_wide else left_vectors[:, :n_components])


def _orthonormalize(vectors: Floats) -> Floats:
    return linalg.qr(vectors, mode="economic", check_finite=False)[0]


def _multiply(left: Matrix, right: Floats) -> Floats:
    n_rows = left.shape[0]
    n_columns = right.shape[1]
    # Rows that are a multiple of the SIMD width make the sparse product twice as fast.
    n_padded_columns = -(-n_columns // ROW_LANES) * ROW_LANES if sp.issparse(left) else n_columns
    padded = np.zeros((len(right), n_padded_columns), right.dtype)
    padded[:, :n_columns] = right
    product = np.zeros((n_rows, n_padded_columns), right.dtype)

    def multiply_block(start: int, stop: int) -> None:
        if isinstance(left, np.ndarray):
            np.matmul(left[start:stop], padded, out=product[start:stop])
        else:
            _add_sparse_product(left.indptr[start : stop + 1], left.indices, left.data, padded, product[start:stop])

    map_blocks(multiply_block, n_rows, size=max(n_rows // _N_BLOCKS, 96))
    return product[:, :n_columns]


@kernel
def _add_sparse_product(indptr: Ints, indices: Ints, values: Floats, right: Floats, product: Floats) -> None:
    """Add the product of CSR rows and `right` to `product`. SciPy's loop does not benefit from the padding."""
    for i in range(len(product)):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            value = values[entry]
            row = np.uint64(indices[entry])
            for column in range(np.uint64(right.shape[1])):
                product[i, column] += value * right[row, column]


def fit_principal_axes(points: Floats, n_components: int) -> Floats:
    """Return up to `n_components` leading principal axes of dense `points` as columns, the first axis first."""
    centered = points - points.mean(axis=0)
    if points.shape[1] > _MAX_EXACT_FEATURES:
        return compute_randomized_svd(centered, min(n_components, *points.shape))
    variances, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64))
    rank = max(int(np.sum(variances > _MIN_RELATIVE_VARIANCE * variances[-1])), 1)
    return np.ascontiguousarray(axes[:, ::-1][:, : min(n_components, rank)])


def compute_principal_components(points: Floats, n_components: int) -> Floats:
    """Return the centered float64 coordinates of `points` along `fit_principal_axes`."""
    centered = points - points.mean(axis=0, dtype=np.float64)
    return centered @ fit_principal_axes(centered, n_components)
