"""SaddleCut as a scanpy tool. It needs only AnnData, not scanpy itself."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from saddlecut.backends.dask import is_dask
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.preprocessing.cell_graph import convert_to_distances, find_graph_key
from saddlecut.utils.arrays import Ints, Matrix
from saddlecut.utils.parameters import POSITIVE_INTEGER

__all__ = ["cluster"]


def cluster(
    adata: Any,
    n_clusters: int | tuple[int, int] | None = None,
    *,
    levels: Sequence[int] | Literal["candidates"] = (),
    key_added: str | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    obsp: str | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    copy: bool = False,
    **parameters: Any,
) -> Any:
    """Cluster cells as `scanpy.tl.leiden` does, with no resolution to choose.

    By default it uses the graph from `scanpy.pp.neighbors`; failing that ``obsm["X_pca"]``, and failing that X.

    Parameters
    ----------
    adata : AnnData
        The cells, of shape (n_obs, n_vars).
    n_clusters : int, (int, int) or None, default=None
        As for `SaddleCut`.
    levels : sequence of int or "candidates", default=()
        Further numbers of clusters to cut from the same fit, each into ``obs[f"{key}_{number}"]``. "candidates" takes
        the other numbers that the fit proposes.
    key_added : str, default=None
        The key of the results: "saddlecut", or "saddlecut_R" with `restrict_to`.
    use_rep : str, default=None
        Cluster this entry of `obsm`, or "X", instead of the graph.
    n_pcs : int, default=None
        Use only the first `n_pcs` columns of `use_rep`, which is then "X_pca" by default.
    neighbors_key : str, default=None
        Use the graph that `scanpy.pp.neighbors` stored under this `key_added`.
    obsp : str, default=None
        Use this entry of `obsp`. It holds edge weights if its name ends in "connectivities", and otherwise distances.
    restrict_to : (str, sequence of str), default=None
        A column of `obs` and some of its values. Only those cells are clustered, into "3,0", "3,1" and so on.
    copy : bool, default=False
        Return a modified copy in memory, and leave `adata` unchanged.
    **parameters
        Other parameters of `SaddleCut`, such as `metric`, `min_cluster_size` or `noise`.

    Returns
    -------
    AnnData or None
        The copy, if `copy` is true. ``obs[key]`` is categorical, from "0" for the largest cluster, and missing
        for noise. ``obs[key + "_probability"]`` and ``obs[key + "_outlier_score"]`` are as in `SaddleCut`.
        ``uns[key]`` holds "params", "candidate_counts", "levels" and "diagnostics".
    """
    key = key_added or ("saddlecut" if restrict_to is None else "saddlecut_R")
    uses_representation = use_rep is not None or n_pcs is not None
    if uses_representation + (neighbors_key is not None) + (obsp is not None) > 1:
        raise ValueError("Pass only one of use_rep (with n_pcs), neighbors_key and obsp.")
    _check_levels(levels)
    cell_indices = None if restrict_to is None else _find_restricted_cells(adata, restrict_to)
    graph_key, metadata = (None, {}) if uses_representation else _select_graph(adata, neighbors_key, obsp)
    source_params: dict[str, Any]
    if graph_key is None:
        use_rep = use_rep or _select_representation(adata, n_pcs)
        X = _load_representation(adata, use_rep, n_pcs, cell_indices)
        source_params = {"use_rep": use_rep, "n_pcs": n_pcs}
    else:
        metric = parameters.setdefault("metric", "precomputed")
        if metric != "precomputed":
            raise ValueError(f"The neighbour graph has its own metric. Pass use_rep too for metric={metric!r}.")
        graph = _load_array(_get_element(adata, "obsp", graph_key))
        if cell_indices is not None:
            graph = graph[cell_indices][:, cell_indices]
        X = convert_to_distances(graph, graph_key, metadata)
        source_params = {"obsp": graph_key}
    model = SaddleCut(n_clusters, **parameters).fit(X)
    if isinstance(levels, str):
        levels = [count for count in model.candidate_counts_ if count != model.n_clusters_]
    labels_of_level = {int(count): model.cut(count) for count in levels}

    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    if cell_indices is None:
        cell_indices = np.arange(adata.n_obs)
    labels_of_key = {key: model.labels_} | {f"{key}_{count}": labels for count, labels in labels_of_level.items()}
    # All columns are built first, because `key` may be the column that `restrict_to` names.
    columns = {
        name: _build_label_column(adata, labels, cell_indices, restrict_to) for name, labels in labels_of_key.items()
    }
    for name, label_column in columns.items():
        adata.obs[name] = label_column
    for suffix, scores in ("probability", model.probabilities_), ("outlier_score", model.outlier_scores_):
        column = np.full(adata.n_obs, np.nan)
        column[cell_indices] = scores
        adata.obs[f"{key}_{suffix}"] = column
    adata.uns[key] = {
        "params": _make_serializable(model.get_params() | source_params),
        "candidate_counts": list(model.candidate_counts_),
        "levels": list(labels_of_level),
        "diagnostics": _make_serializable(model.diagnostics_),
    }
    return adata if copy else None


def _check_levels(levels: Any) -> None:
    if isinstance(levels, str):
        is_valid = levels == "candidates"
    else:
        is_valid = np.iterable(levels) and all(map(POSITIVE_INTEGER.accepts, levels))
    if not is_valid:
        raise ValueError(f"levels must be a list of positive integers or 'candidates', not {levels!r}.")


def _select_graph(adata: Any, neighbors_key: str | None, obsp: str | None) -> tuple[str | None, Any]:
    """Return the key of the graph in `adata.obsp`, or None if there is none, and its metadata from `adata.uns`."""
    if obsp is not None:
        return obsp, {}
    if neighbors_key is None:
        metadata = adata.uns.get("neighbors", {})
        return find_graph_key(adata.obsp, metadata), metadata
    metadata = _get_element(adata, "uns", neighbors_key)
    graph_key = find_graph_key(adata.obsp, metadata)
    if graph_key is None:
        raise ValueError(f"adata.obsp has no graph for neighbors_key={neighbors_key!r}. Run sc.pp.neighbors again.")
    return graph_key, metadata


def _select_representation(adata: Any, n_pcs: int | None) -> str:
    if n_pcs is None:
        return "X_pca" if "X_pca" in adata.obsm else "X"
    return "X_pca" if n_pcs else "X"  # as in scanpy, n_pcs=0 means X


def _load_representation(adata: Any, key: str, n_pcs: int | None, cell_indices: Ints | None) -> Matrix:
    X = adata.X if key == "X" else _get_element(adata, "obsm", key)
    if X is None:
        raise ValueError("adata has no neighbour graph, no X_pca and no X. Pass a key of obsm as use_rep.")
    X = _load_array(X)
    if n_pcs and not 0 < n_pcs <= X.shape[1]:
        raise ValueError(f"n_pcs={n_pcs}, but {key} has {X.shape[1]} columns. Set n_pcs between 1 and {X.shape[1]}.")
    if n_pcs:
        X = X[:, :n_pcs]
    return X if cell_indices is None else X[cell_indices]


def _load_array(array: Any) -> Matrix:
    """Return a dense, sparse, disk-backed or Dask array as a NumPy or CSR array."""
    if hasattr(array, "to_memory"):  # disk-backed and sparse
        array = array.to_memory()
    elif is_dask(array):
        array = array.compute()
    return sp.csr_array(array) if sp.issparse(array) else np.asarray(array)


def _get_element(adata: Any, attribute: str, key: str) -> Any:
    elements = getattr(adata, attribute)
    if key not in elements:
        raise ValueError(f"adata.{attribute} has no {key!r}. It has: {', '.join(map(str, elements)) or 'nothing'}.")
    return elements[key]


def _find_restricted_cells(adata: Any, restrict_to: tuple[str, Sequence[str]]) -> Ints:
    column_name, values = restrict_to
    column = _get_element(adata, "obs", column_name).astype(str)
    if isinstance(values, str) or not len(values) or not set(map(str, values)) <= set(column):
        raise ValueError(f"restrict_to needs a list of values of obs[{column_name!r}], not {values!r}.")
    return np.flatnonzero(column.isin(map(str, values)))


def _build_label_column(
    adata: Any, cluster_labels: Ints, cell_indices: Ints, restrict_to: tuple[str, Sequence[str]] | None
) -> Any:
    import pandas as pd

    categories = [str(label) for label in range(cluster_labels.max() + 1)]
    if restrict_to is None:
        return pd.Categorical.from_codes(cluster_labels, categories)
    from natsort import natsorted

    column_name, values = restrict_to
    parent_labels = adata.obs[column_name]
    labels = np.where(parent_labels.isna(), np.array(None), parent_labels.astype(str))
    prefix = "-".join(map(str, values))
    subcluster_names = [f"{prefix},{category}" for category in categories]
    labels[cell_indices] = np.array([*subcluster_names, None])[cluster_labels]  # the label -1 selects None
    return pd.Categorical(labels, natsorted(set(labels) - {None}))


def _make_serializable(values: dict[str, Any]) -> dict[str, Any]:
    """Drop None and convert tuples to lists, so that every version of the h5ad format can store `values`."""
    return {
        name: list(value) if isinstance(value, tuple) else value for name, value in values.items() if value is not None
    }
