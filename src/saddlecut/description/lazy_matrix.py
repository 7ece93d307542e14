"""A sparse matrix on disk, of which only the sampled rows are read."""

from collections.abc import Callable
from dataclasses import dataclass

from saddlecut.utils.arrays import Ints, SparseMatrix


@dataclass(frozen=True)
class LazyMatrix:
    """Markers, such as the genes of cells. It can replace a sparse X in a `Dataset`."""

    shape: tuple[int, int]
    values_per_row: float  # the mean number of stored values
    read_rows: Callable[[Ints], SparseMatrix]  # takes increasing indices
