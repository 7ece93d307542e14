"""The array types that the stages exchange."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

# The element type is documentation only: NumPy's stubs lose it in most operations.
Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
SparseMatrix: TypeAlias = sp.csr_array
Matrix: TypeAlias = NDArray[Any] | SparseMatrix
# An array of shape (n_points, n_neighbors): in this process, or in shards on Dask's workers.
EdgeArray: TypeAlias = Any
