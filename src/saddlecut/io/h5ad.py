"""Read one matrix of an AnnData file, and write a copy of the file with result columns in `obs`."""

import io
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.io.numpy_files import convert_to_matrix
from saddlecut.io.table import ParseOptions, Table
from saddlecut.preprocessing.cell_graph import convert_to_distances, find_graph_key
from saddlecut.utils.extras import require_extra

_RESERVED_METADATA_BYTES = 1 << 16


def read_h5ad(path: Path, options: ParseOptions) -> Table:
    """Read `obs` and the matrix `options.array_name`.

    The default is that of `saddlecut.scanpy.cluster`: the neighbor graph (if `options.prefers_graph`), then
    obsm["X_pca"], then X.
    """
    require_extra("anndata", f"Reading {path.name}")
    import h5py
    from anndata.io import read_elem

    with path.open("rb") as raw_file:
        try:
            with h5py.File(raw_file, "r") as file:
                if isinstance(file.get("obs"), h5py.Dataset):
                    raise ValueError(
                        f"{path.name} has the layout of AnnData before 0.7. Open it with anndata.read_h5ad, and save "
                        "it again with write_h5ad."
                    )
                metadata = read_elem(file["uns/neighbors"]) if "uns/neighbors" in file else {}
                graph_key = None if options.array_name else find_graph_key(file.get("obsp", ()), metadata)
                if graph_key is None:
                    return _read_matrix(path, file, options.array_name)
                if options.prefers_graph:
                    return _read_graph(path, file, graph_key, metadata)
                table = _read_matrix(path, file, None)
                note = f"Did not use the neighbour graph obsp[{graph_key!r}], because these options need coordinates."
                return replace(table, notes=(*table.notes, note))
        except (OSError, KeyError) as error:
            raise ValueError(f"{path.name} is not a readable .h5ad file ({error}). Save it again.") from None


def write_h5ad(path: Path, input_path: Path, results: pl.DataFrame) -> None:
    """Copy `input_path` to `path`, with `results` added to `obs`. Labels are categorical, as in scanpy."""
    import h5py
    import pandas as pd
    from anndata.io import read_elem, write_elem

    with h5py.File(input_path, "r") as file:
        obs = read_elem(file["obs"])
    for column in results:
        if column.dtype.is_float():
            obs[column.name] = column.to_numpy()
        else:
            categories = column.drop_nulls().unique().sort().cast(pl.String).to_list()
            obs[column.name] = pd.Categorical(column.cast(pl.String).to_list(), pd.Index(categories, object))
    # HDF5 does not recover from a full disk, so `obs` is serialized in memory and its disk space is allocated first.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as buffer_file:
        write_elem(buffer_file, "obs", obs)
    with input_path.open("rb") as input_file, path.open("wb") as output_file:
        shutil.copyfileobj(input_file, output_file)
        output_file.write(buffer.getbuffer())
        output_file.write(bytes(_RESERVED_METADATA_BYTES))
    with h5py.File(path, "r+") as file, h5py.File(buffer, "r") as buffer_file:
        del file["obs"]
        buffer_file.copy("obs", file)
        for name in results.columns:  # scanpy's colors for the categories that were just replaced
            file.pop(f"uns/{name}_colors", None)


def _read_graph(path: Path, file: Any, key: str, metadata: dict[str, Any]) -> Table:
    from anndata.io import read_elem

    distances = convert_to_distances(read_elem(file["obsp"][key]), key, metadata)
    cells = _convert_obs(read_elem(file["obs"]))
    notes = (f"Read the neighbour graph obsp[{key!r}]; --array selects a matrix instead.",)
    return Table(path, cells, cells.columns, notes, matrix=distances, is_precomputed=True)


def _read_matrix(path: Path, file: Any, array_name: str | None) -> Table:
    from anndata.io import read_elem

    hdf5_paths = {"X": "X"} if "X" in file else {}
    for group in "layers", "obsm":
        hdf5_paths |= {key: f"{group}/{key}" for key in file.get(group, ())}
    name = array_name or ("X_pca" if "X_pca" in hdf5_paths else "X")
    if name not in hdf5_paths:
        raise ValueError(f"{path.name} has no matrix {name!r}. Pass --array with one of {', '.join(hdf5_paths)}.")
    matrix = read_elem(file[hdf5_paths[name]])
    matrix = convert_to_matrix(matrix if sp.issparse(matrix) else np.asarray(matrix), f"{name!r} in {path.name}")
    notes = [f"Read the matrix {name!r}; --array selects another."]
    gene_names = None
    if not hdf5_paths[name].startswith("obsm"):
        genes = read_elem(file["var"]).index
        gene_names = list(map(str, genes)) if genes.is_unique else None
        if _has_raw_counts(matrix[:100]):
            notes.append("It holds raw counts; clusters may follow their totals unless you normalise them first.")
    cells = _convert_obs(read_elem(file["obs"]))
    return Table(path, cells, cells.columns, tuple(notes), matrix=matrix, matrix_columns=gene_names)


def _convert_obs(obs: Any) -> pl.DataFrame:
    """Convert a pandas frame, with its index as the first column."""
    index_name = "obs_names" if obs.index.name in (None, *obs.columns) else obs.index.name
    columns = [_convert_column(str(name), obs[name]) for name in obs.columns]
    return pl.DataFrame([_convert_column(index_name, obs.index), *columns])


def _convert_column(name: str, values: Any) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return pl.Series(name, values.to_numpy())
    strings = [None if is_missing else str(value) for value, is_missing in zip(values, values.isna(), strict=True)]
    return pl.Series(name, strings, pl.String)


def _has_raw_counts(matrix: Any) -> bool:
    values = matrix.data if sp.issparse(matrix) else matrix
    return bool(values.size and values.min() >= 0 and values.max() > 1 and (values == np.round(values)).all())
