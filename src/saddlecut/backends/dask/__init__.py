"""SaddleCut on Dask: the workers hold the rows, their points and the graph, and the client a few values per point.

Every sample, cell and block is the one that a local fit would use, so the labels are the same.
Dask is imported only by the modules of this package.
"""

from typing import Any


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask array, a Dask data frame or `SelectedChunks`, without importing Dask."""
    return hasattr(type(X), "to_delayed")
