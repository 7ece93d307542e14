"""Read a column that holds one vector per row: as lists, or as text in JSON or NumPy notation."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from saddlecut.io.number_parsing import find_missing_cells
from saddlecut.io.table import Table
from saddlecut.utils.arrays import Floats

# The start of [0.1, 0.2], [0.1 0.2], [[0.1 0.2]], array([0.1, 0.2]), tensor([0.1, 0.2]) or [np.float32(0.1), …].
VECTOR_START_PATTERN = r"^\s*(array\(|tensor\()?\[+\s*(np\.float\d+\()?[-+]?\.?\d"
_BRACKETED_PATTERN = r"^\s*(?:array\(|tensor\()?\[+[^\[\]]*\]+(?:[^\[\]]*\))?\s*$"
_TOKEN_SEPARATORS = [", ", ",", ";", "\r", "\n", "\t", "[", "np.float16(", "np.float32(", "np.float64(", ")"]
_TOKEN_REPLACEMENTS = dict.fromkeys(_TOKEN_SEPARATORS, " ") | {"null": "nan"}
_SAMPLE_ROW_COUNT = 100
_BYTES_PER_BATCH = 1 << 24


def find_vector_columns(table: Table) -> dict[str, int]:
    """Return the columns whose first cells are vectors of floats, each with its number of dimensions.

    Lists of integers, such as token identifiers, are not included. A column of truncated vectors is included with a
    large dimension, so that it is selected and reported rather than ignored.
    """
    dimensions = {}
    for name, dtype in table.cells.schema.items():
        if dtype == pl.String:
            dimensions[name] = _estimate_text_dimension(table.cells[name])
        elif isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float():
            lengths = table.cells[name].cast(pl.List(dtype.inner)).list.len()
            dimensions[name] = _get_common_length(lengths.head(_SAMPLE_ROW_COUNT) if dtype == pl.Array else lengths)
    return {name: dimension for name, dimension in dimensions.items() if dimension}


def read_vectors(table: Table, name: str, missing_markers: Sequence[str]) -> Floats:
    """Return the column `name` as an array of shape (n_rows, n_dimensions), with NaN in the rows that are missing."""
    column = table.cells[name]
    if column.dtype == pl.String:
        column = column.set(find_missing_cells(column, missing_markers), None)
        batch_size = max(int(_BYTES_PER_BATCH * len(column) // max(column.estimated_size(), 1)), 1)
        batches = [_parse_vectors(table, column, start, batch_size) for start in range(0, len(column), batch_size)]
        column = pl.concat(batches)
    elif isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric():
        column = column.cast(pl.List(pl.Float32 if column.dtype.inner == pl.Float32 else pl.Float64))
    else:
        raise ValueError(f"Column {name!r} of {table.display_name} has type {column.dtype}, not vectors of numbers.")
    lengths = column.list.len()
    is_present = (lengths > 0).fill_null(False)
    if not is_present.any():
        raise ValueError(f"Column {name!r} of {table.display_name} has no vector. Select another column.")
    dimension = int(lengths.filter(is_present).mode()[0])
    irregular_rows = (is_present & (lengths != dimension)).arg_true()
    if len(irregular_rows):
        raise ValueError(
            f"The vector at {table.format_location(irregular_rows[0], name)} has {lengths[irregular_rows[0]]} values, "
            f"but most have {dimension}. Give every row a vector of the same length."
        )
    vectors = column.filter(is_present).explode().to_numpy().reshape(-1, dimension)
    if is_present.all():
        return vectors
    matrix = np.full((len(column), dimension), np.nan, vectors.dtype)
    matrix[is_present.to_numpy()] = vectors
    return matrix


def _estimate_text_dimension(column: pl.Series) -> int:
    """Return the length of the vectors in a string column, or 0 if it holds something else."""
    cells = (column.drop_nulls() if column.has_nulls() else column).head(_SAMPLE_ROW_COUNT)
    if not any("[" in cell for cell in cells.to_list()):  # much faster than the patterns, on a wide table
        return 0
    cells = cells.filter(~find_missing_cells(cells))
    vectors = cells.filter(cells.str.contains(VECTOR_START_PATTERN) & cells.str.contains(r"\d\.|\.\d|\d[eE]-"))
    # A text can also start like a vector: "[1.5] Introduction".
    bodies = vectors.str.replace_all(r"(?i)array|tensor|np\.|float|dtype|nan|inf|null|\de|device='\w*", "")
    vectors = vectors.filter(~bodies.str.contains(r"\p{L}"))
    if 2 * len(vectors) <= len(cells):
        return 0
    if vectors.str.contains(r"\.\.\.|…").any():
        return np.iinfo(np.int32).max
    return _get_common_length(_split_values(vectors).list.len())


def _get_common_length(lengths: pl.Series) -> int:
    """Return the length that over half of the non-empty lists have, or 0."""
    lengths = lengths.filter(lengths > 0)
    if lengths.is_empty():
        return 0
    most_common = int(lengths.mode()[0])
    return most_common if 2 * (lengths == most_common).sum() > len(lengths) else 0


def _split_values(cells: pl.Series) -> pl.Series:
    """Return the tokens between the brackets of each cell. Literal searches are twice as fast here as patterns."""
    bodies = cells.str.splitn("]", 2).struct[0].str.splitn("[", 2).struct[1]
    tokens = bodies.str.replace_many(_TOKEN_REPLACEMENTS, leftmost=True).str.split(" ")
    return tokens.list.filter(pl.element() != "")


def _parse_vectors(table: Table, column: pl.Series, start: int, n_rows: int) -> pl.Series:
    """Parse `n_rows` cells of `column` from `start` into lists of floats."""
    cells = column.slice(start, n_rows)
    tokens = _split_values(cells)
    vectors = tokens.cast(pl.List(pl.Float64), strict=False)
    has_invalid_token = vectors.list.drop_nulls().list.len() < tokens.list.len()
    invalid_rows = (has_invalid_token | ~cells.str.contains(_BRACKETED_PATTERN)).arg_true()
    if invalid_rows.is_empty():
        return vectors
    cell = cells[invalid_rows[0]]
    location = table.format_location(start + invalid_rows[0], column.name)
    if "..." in cell or "…" in cell or cell.count("[") > cell.count("]"):
        raise ValueError(
            f"The vector at {location} is truncated, so most of its values are lost. Export the vectors again in "
            "full: as Parquet, or with json.dumps(vector.tolist())."
        )
    raise ValueError(f"Found {cell[:40]!r} at {location}, where a vector of numbers is expected. Correct the cell.")
