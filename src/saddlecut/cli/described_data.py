"""The columns of a file by which the summary and the report describe its clusters."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from saddlecut.cli.feature_table import FeatureTable
from saddlecut.io.formats import get_file_format
from saddlecut.io.h5ad_annotations import StoredMap, open_genes, read_stored_map


class DescribedData(NamedTuple):
    """The arguments of the same names of `build_report`, for the clustered rows."""

    values: Any
    columns: list[str] | None
    table: pl.DataFrame | None


def select_described_data(features: FeatureTable, metric: str) -> DescribedData:
    """Return the clustered columns in the file's units, or the genes of cells, and the file's other columns."""
    table = features.table
    hidden_names = {name for name, reason in features.left_out.items() if reason in ("constant", "empty")}
    if metric == "precomputed":
        hidden_names.update(features.names or ())
    cells = table.cells[
        :, [name not in hidden_names and not dtype.is_nested() for name, dtype in table.cells.schema.items()]
    ]
    other_columns = cells.filter(features.is_complete) if cells.width else None

    if _is_cell_matrix(features) and (genes := open_genes(table.path)):
        file_rows = np.flatnonzero(features.is_complete)
        matrix = replace(
            genes.matrix,
            shape=(len(file_rows), len(genes.names)),
            read_rows=lambda rows: genes.matrix.read_rows(file_rows[rows]),
        )
        return DescribedData(matrix, genes.names, other_columns)
    if metric == "precomputed":
        return DescribedData(None, None, other_columns)
    return DescribedData(features.X, features.names, other_columns)


def find_stored_map(features: FeatureTable) -> StoredMap | None:
    """Return the UMAP or t-SNE of the clustered rows, if the file is an .h5ad file that has one."""
    stored_map = read_stored_map(features.table.path) if _is_cell_matrix(features) else None
    return None if stored_map is None else stored_map._replace(positions=stored_map.positions[features.is_complete])


def _is_cell_matrix(features: FeatureTable) -> bool:
    """Return whether the features are a matrix or the graph of an .h5ad file, rather than columns of its `obs`."""
    table = features.table
    is_from_obs = features.parsed_columns.width or features.source_column
    return table.matrix is not None and not is_from_obs and get_file_format(table.path) == ".h5ad"
