"""Read and write Parquet. The input's Arrow table is written back as it was read, with its types and metadata."""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saddlecut.io.header import make_names_unique
from saddlecut.io.table import Table, has_text_form

_PANDAS_KEY = b"pandas"


def read_parquet(path: Path) -> Table:
    """Read a Parquet file. A column whose type Polars lacks is converted in `cells`, but not in `arrow_table`."""
    with path.open("rb") as file:
        try:
            arrow_table = pq.ParquetFile(file).read()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path.name} is not a readable .parquet file ({error}). Save it again.") from None
    header_names = arrow_table.column_names
    names = make_names_unique(header_names)
    cells = pl.DataFrame([_convert_column(arrow_table.select([index]), name) for index, name in enumerate(names)])
    metadata = arrow_table.schema.pandas_metadata or {}
    reasons = _find_pandas_labels(metadata)
    categorical_names = _find_pandas_categoricals(metadata)
    excluded_columns = {}
    category_columns = []
    for name, header_name in zip(names, header_names, strict=True):
        if header_name in reasons:
            excluded_columns[name] = reasons[header_name]
        elif header_name in categorical_names and has_text_form(cells[name].dtype):
            category_columns.append(name)
    return Table(
        path,
        cells,
        header_names,
        arrow_table=arrow_table,
        excluded_columns=excluded_columns,
        category_columns=tuple(category_columns),
    )


def write_parquet(file: IO[bytes], table: Table, cells: pl.DataFrame, results: pl.DataFrame) -> None:
    """Write the columns of `table` and `results`. `cells` stands in for a table that was not read from Parquet."""
    if table.arrow_table is None:
        arrow_table = (cells.with_columns(results) if cells.width else results).to_arrow()
    else:
        arrow_table = _add_result_columns(table.arrow_table, table.cells.columns, results)
    pq.write_table(arrow_table, file, compression="zstd")


def _convert_column(column_table: Any, name: str) -> pl.Series:
    """Convert an Arrow table of one column to a series that can be parsed, and written as text if possible."""
    field = column_table.field(0)
    column = column_table.column(0)
    if _get_extension_name(field).startswith("pandas.") and find_spec("pandas"):  # periods and intervals
        return pl.Series(name, _format_pandas_extension(column_table), pl.String)
    if isinstance(field.type, pa.BaseExtensionType):
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], field.type.storage_type)
    if pa.types.is_dictionary(column.type) and column.type.ordered and len(column):
        levels = pl.Series(column.combine_chunks().dictionary).cast(pl.String)
        return pl.Series(name, column).cast(pl.String).cast(pl.Enum(levels))
    if _is_supported_by_polars(column.type):
        return pl.Series(name, column)
    if pa.types.is_nested(column.type):
        return pl.Series(name, [[]] * len(column), pl.List(pl.Null))  # a placeholder, which no text format accepts
    return pl.Series(name, column.cast(pa.string()))


def _get_extension_name(field: Any) -> str:
    """Return the name of a field's extension type, whether or not that type is registered with PyArrow."""
    if isinstance(field.type, pa.BaseExtensionType):
        return str(field.type.extension_name)
    return str((field.metadata or {}).get(b"ARROW:extension:name", b"").decode())


def _format_pandas_extension(column_table: Any) -> list[str | None]:
    import pandas as pd

    # pandas registers its extension types only when it reads a file itself.
    buffer = pa.BufferOutputStream()
    pq.write_table(column_table.replace_schema_metadata(), buffer)
    values = pd.read_parquet(pa.BufferReader(buffer.getvalue())).iloc[:, 0]
    return [None if pd.isna(value) else str(value) for value in values]


def _is_supported_by_polars(arrow_type: Any) -> bool:
    """Return False if `arrow_type` contains a decimal of over 38 digits, or a time zone like +05:30."""
    if pa.types.is_timestamp(arrow_type):
        return not re.match("[+-]", arrow_type.tz or "")
    child_types = (arrow_type.field(index).type for index in range(arrow_type.num_fields))
    return not pa.types.is_decimal256(arrow_type) and all(map(_is_supported_by_polars, child_types))


def _find_pandas_labels(metadata: dict[str, Any]) -> dict[str, str]:
    """Return the index and period columns, which only the pandas `metadata` tells from features."""
    columns = metadata.get("columns", ())
    reasons = {
        entry.get("field_name"): "dates" for entry in columns if str(entry.get("numpy_type")).startswith("period")
    }
    index_names = [name for name in metadata.get("index_columns", ()) if isinstance(name, str)]  # not a RangeIndex
    return reasons | dict.fromkeys(index_names, "identifier")


def _find_pandas_categoricals(metadata: dict[str, Any]) -> set[str]:
    """Return the categorical columns. Parquet stores those with numeric categories as plain numbers."""
    return {
        column.get("field_name") for column in metadata.get("columns", ()) if column["pandas_type"] == "categorical"
    }


def _add_result_columns(arrow_table: Any, column_names: list[str], results: pl.DataFrame) -> Any:
    """Append each result column, or replace the input column of its name, and update the pandas metadata to match."""
    metadata = arrow_table.schema.pandas_metadata or {}
    column_levels = metadata.get("column_indexes", [])
    replaced_names = []
    for column in results:
        if column.name in column_names:
            index = column_names.index(column.name)
            replaced_names.append(arrow_table.field(index).name)
            arrow_table = arrow_table.set_column(index, column.name, column.to_arrow())
        else:
            # pandas stores each name of a MultiIndex as the text of a tuple.
            padding = ("",) * (len(column_levels) - 1)
            arrow_table = arrow_table.append_column(
                str((column.name, *padding)) if padding else column.name, column.to_arrow()
            )
    if not metadata:
        return arrow_table
    metadata["columns"] = [column for column in metadata["columns"] if column.get("field_name") not in replaced_names]
    metadata["index_columns"] = [name for name in metadata["index_columns"] if name not in replaced_names]
    for level in column_levels:
        if level["pandas_type"] != "unicode":  # pandas would try to convert "cluster" to the other names' type
            level.update(pandas_type="unicode", numpy_type="object", metadata={"encoding": "UTF-8"})
    return arrow_table.replace_schema_metadata(arrow_table.schema.metadata | {_PANDAS_KEY: json.dumps(metadata)})
