"""Read and write .npy and .npz files, including SciPy's sparse matrices."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.io.table import ParseOptions, Table
from saddlecut.utils.arrays import Matrix

_NO_CLUSTER = -1


def read_npy(path: Path) -> Table:
    """Memory-map an array. The fields of a structured array become table columns."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"{path.name} is not a readable .npy file ({error}). Save a numeric array.") from None
    if array.dtype.names:
        cells = _build_cells({name: array[name] for name in array.dtype.names}, array.size)
        return Table(path, cells, cells.columns)
    return Table(path, pl.DataFrame(), [], matrix=convert_to_matrix(array, path.name))


def read_npz(path: Path, options: ParseOptions) -> Table:
    """Read a SciPy sparse matrix, or one array of an archive. Other arrays with one value per row become columns."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if {"format", "shape", "data"} <= set(archive):
                return _read_sparse_matrix(path)
            arrays = _load_arrays(archive)
    except (ValueError, KeyError, EOFError, BadZipFile, zlib.error) as error:
        raise ValueError(f"{path.name} is not a readable .npz file ({error}). Save it again.") from None
    if not arrays:
        raise ValueError(f"{path.name} has no numeric array. Save one with a row per item.")
    name = options.array_name or _select_default_array(arrays)
    if name not in arrays:
        raise ValueError(f"{path.name} has no numeric array {name!r}. Pass --array with one of {', '.join(arrays)}.")
    matrix = convert_to_matrix(arrays.pop(name), f"{name!r} in {path.name}")
    cells = _build_cells(arrays, matrix.shape[0])
    notes = (f"Read the array {name!r}; --array selects another.",) if arrays else ()
    return Table(path, cells, cells.columns, notes, matrix=matrix)


def convert_to_matrix(array: Any, display_name: str) -> Matrix:
    """Return a numeric `array` as a two-dimensional dense or CSR array."""
    if array.ndim not in (1, 2) or 0 in array.shape:
        raise ValueError(f"{display_name} has shape {array.shape}. Save an array with one row per item.")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{display_name} has dtype {array.dtype}. Save a numeric array.")
    if array.ndim == 1:
        array = array.reshape(-1, 1)
    return sp.csr_array(array) if sp.issparse(array) else array


def write_npy(file: IO[bytes], results: pl.DataFrame) -> None:
    """Write the first column of `results`."""
    np.save(file, _fill_nulls(results.to_series()))


def write_npz(file: IO[bytes], results: pl.DataFrame) -> None:
    """Write one array per column of `results`."""
    arrays: dict[str, Any] = {column.name: _fill_nulls(column) for column in results}
    np.savez(file, **arrays)


def _read_sparse_matrix(path: Path) -> Table:
    matrix = sp.load_npz(path)
    if hasattr(matrix, "check_format"):  # no later step checks the index bounds
        matrix.check_format()
    return Table(path, pl.DataFrame(), [], matrix=convert_to_matrix(matrix, path.name))


def _load_arrays(archive: Mapping[str, Any]) -> dict[str, np.ndarray]:
    arrays = {}
    for name in archive:
        with suppress(ValueError):  # an object array, which would need pickle
            arrays[name] = np.asarray(archive[name])
    return arrays


def _select_default_array(arrays: dict[str, np.ndarray]) -> str:
    candidates = [name for name, array in arrays.items() if array.ndim == 2] or list(arrays)
    return candidates[0] if len(candidates) == 1 and "X" not in arrays else "X"


def _build_cells(arrays: dict[str, np.ndarray], n_rows: int) -> pl.DataFrame:
    """Return a frame of the arrays of shape (n_rows,). Non-numeric values become strings."""
    columns = {}
    for name, array in arrays.items():
        if array.shape == (n_rows,) and array.dtype.kind != "V":
            columns[name] = array.astype(array.dtype.newbyteorder("=") if array.dtype.kind in "biuf" else str)
    return pl.DataFrame(columns)


def _fill_nulls(column: pl.Series) -> np.ndarray:
    """Return `column` as an array, with "", -1 or NaN for null."""
    if column.dtype == pl.String:
        return np.array(column.fill_null("").to_list())
    return column.fill_null(_NO_CLUSTER if column.dtype.is_integer() else np.nan).to_numpy()
