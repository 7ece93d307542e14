"""Select and read the neighbor graph of an AnnData object. The command and `saddlecut.scanpy` share these rules."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Floats, Matrix, SparseMatrix
from saddlecut.utils.threads import map_blocks

# A distance of 0 would mark two cells as duplicates.
_MIN_SQUARED_DISTANCE = 1e-9


def find_graph_key(obsp_keys: Container[str], metadata: Mapping[str, Any]) -> str | None:
    """Return the key in `obsp` of the distances or, failing that, of the connectivities; None if neither exists.

    `metadata` is the entry that `scanpy.pp.neighbors` writes to `uns`, or empty.
    """
    keys = metadata.get("distances_key", "distances"), metadata.get("connectivities_key", "connectivities")
    return next((key for key in keys if key in obsp_keys), None)


def convert_to_distances(graph: Any, key: str, metadata: Mapping[str, Any]) -> Matrix:
    """Return `graph`, the entry `key` of `obsp`, as precomputed distances of shape (n_cells, n_cells).

    Raise a ValueError if subsetting the cells removed most of its edges, which would fragment the clusters.
    """
    if key.endswith("connectivities") or key == metadata.get("connectivities_key"):
        graph = _compute_hellinger_distances(sp.csr_array(graph, dtype=np.float64), key)
    if not sp.issparse(graph):
        return np.asarray(graph)
    graph = sp.csr_array(graph)
    n_neighbors = int(np.ravel(metadata.get("params", {}).get("n_neighbors", 0))[0])  # an array in old files
    median_degree = np.median(np.diff(graph.indptr))
    if median_degree < (min(n_neighbors, graph.shape[0]) - 1) / 2:
        raise ValueError(
            f"These cells keep only {median_degree:g} of their {n_neighbors - 1} neighbours in obsp[{key!r}]. Run "
            "sc.pp.neighbors on them again, or cluster the components: use_rep='X_pca', or --array X_pca."
        )
    return graph


def _compute_hellinger_distances(connectivities: SparseMatrix, key: str) -> Matrix:
    """Return, for each edge, the Hellinger distance between the one-step random walks from its two ends.

    Unlike a function of the edge's own weight, this is also informative for an unweighted graph.
    """
    if not np.isfinite(connectivities.data).all() or (connectivities.data < 0).any():
        raise ValueError(f"obsp[{key!r}] has a negative or non-finite weight. Run sc.pp.neighbors again.")
    weights = connectivities.maximum(connectivities.T)
    weights = sp.csr_array(weights - sp.diags_array(weights.diagonal()))
    weights.eliminate_zeros()
    if not weights.nnz:
        raise ValueError(f"obsp[{key!r}] has no edges between these cells. Run sc.pp.neighbors again.")
    walk_weights = weights + sp.eye_array(weights.shape[0]) * weights.max()  # with a self-loop at each cell
    root_probabilities = sp.csr_array(sp.diags_array(1 / walk_weights.sum(axis=1)) @ walk_weights).sqrt()
    edges = weights.tocoo()
    overlaps: Floats = np.empty(edges.nnz)

    def compute_overlaps(start: int, stop: int) -> None:
        products = root_probabilities[edges.row[start:stop]] * root_probabilities[edges.col[start:stop]]
        overlaps[start:stop] = products.sum(axis=1)

    # Each block copies one row per edge, so the blocks shrink as the graph gets denser.
    map_blocks(compute_overlaps, edges.nnz, size=max(2**20 * weights.shape[0] // max(edges.nnz, 1), 1))
    distances = np.sqrt(np.maximum(1 - overlaps, _MIN_SQUARED_DISTANCE))
    return sp.csr_array((distances, weights.indices, weights.indptr), shape=weights.shape)
