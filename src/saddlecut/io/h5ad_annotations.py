"""The parts of an AnnData file that describe its clusters: the genes and the stored map."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.description.lazy_matrix import LazyMatrix
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix

# The columns of `var` in which 10x Genomics and CELLxGENE keep the symbols, if the index holds Ensembl ids.
_SYMBOL_COLUMNS = ("gene_symbols", "gene_symbol", "gene_name", "feature_name", "symbol")
_MAP_NAMES = {"X_umap": "UMAP", "X_tsne": "t-SNE"}
_DENSE_VALUES_PER_BLOCK = 1 << 22


class Genes(NamedTuple):
    """The expression matrix of a file."""

    matrix: LazyMatrix
    names: list[str]


class StoredMap(NamedTuple):
    """Two coordinates per cell."""

    positions: Floats  # (n_cells, 2)
    name: str


def open_genes(path: Path) -> Genes | None:
    """Return `raw.X` if the file has it, as scanpy does, and otherwise X. Return None if no matrix has gene names."""
    import h5py
    from anndata.io import read_elem

    with h5py.File(path, "r") as file:
        prefix = "raw/" if "raw/X" in file else ""
        if f"{prefix}X" not in file:
            return None
        names = _get_gene_names(read_elem(file[f"{prefix}var"]))
        if all(name.isdigit() for name in names):
            return None
        element = file[f"{prefix}X"]
        is_dense = isinstance(element, h5py.Dataset)
        n_cells, n_genes = map(int, element.shape if is_dense else element.attrs["shape"])
        values_per_row = n_genes if is_dense else len(element["data"]) / max(n_cells, 1)
    return Genes(LazyMatrix((n_cells, n_genes), values_per_row, partial(_read_rows, path, f"{prefix}X")), names)


def read_stored_map(path: Path) -> StoredMap | None:
    """Return the file's UMAP or else its t-SNE, if that has two finite columns."""
    import h5py
    from anndata.io import read_elem

    with h5py.File(path, "r") as file:
        for key, name in _MAP_NAMES.items():
            if f"obsm/{key}" in file:
                positions = np.asarray(read_elem(file[f"obsm/{key}"]), np.float64)
                if positions.shape[1:] == (2,) and np.isfinite(positions).all():
                    return StoredMap(positions, name)
    return None


def _get_gene_names(var: Any) -> list[str]:
    index = var.index.astype(str)
    symbol_columns = [name for name in _SYMBOL_COLUMNS if name in var]
    if not symbol_columns or not index.str.fullmatch(r"ENS[A-Z]*\d.*|\d+").any():
        return list(index)
    symbols = var[symbol_columns[0]].astype(object)
    return list(map(str, symbols.where(symbols.notna(), index)))


def _read_rows(path: Path, key: str, rows: Ints) -> SparseMatrix:
    import h5py
    from anndata.io import sparse_dataset

    with h5py.File(path, "r") as file:
        element = file[key]
        if not isinstance(element, h5py.Dataset):
            return sp.csr_array(sparse_dataset(element)[rows])
        blocks = np.array_split(rows, len(rows) * element.shape[1] // _DENSE_VALUES_PER_BLOCK + 1)
        # SciPy's sparse arrays do not support float16.
        dtype = np.promote_types(element.dtype, np.float32)
        return sp.vstack([sp.csr_array(element[block].astype(dtype)) for block in blocks], format="csr")
