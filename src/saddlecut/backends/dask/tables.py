"""The schema of a mixed table in chunks. A column's role depends on all its rows, so one worker reads it whole."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from saddlecut.backends.dask.tasks import Task, compute_tasks, make_task
from saddlecut.preprocessing.mixed.cells import infer_string_dtype
from saddlecut.preprocessing.mixed.schema import TableSchema, find_excluded_columns, infer_schema, read_columns

_N_QUANTILES = 2001


@dataclass(frozen=True)
class SelectedChunks:
    """`SelectedColumns` as a Dask collection: tasks for Polars frames of typed columns that are all clustered."""

    chunks: list[Task]
    ndim = 2

    def to_delayed(self) -> list[Task]:
        return self.chunks


class _Header(NamedTuple):
    names: list[str]
    has_names: bool


def infer_chunked_schema(chunks: list[Task], *, selects_columns: bool) -> TableSchema:
    """Return the schema of the table that `chunks` form. Unless `selects_columns`, they are typed and all used."""
    header = next(filter(None, compute_tasks([make_task(_read_header, chunk) for chunk in chunks])), None)
    if header is None:
        raise ValueError("X has no rows. Pass at least one.")
    chunk_columns = [make_task(_read_chunk_columns, chunk) for chunk in chunks]
    # A group of columns is about as large as a chunk.
    n_groups = min(len(chunks), len(header.names))
    tasks = []
    for group in range(n_groups):
        parts = [make_task(itemgetter(slice(group, None, n_groups)), columns) for columns in chunk_columns]
        tasks.append(make_task(_inspect_columns, *parts, all_names=header.names, selects_columns=selects_columns))
    series_by_name: dict[str, pl.Series] = {}
    reasons: dict[str, str] = {}
    for group_series, group_reasons in compute_tasks(tasks):
        series_by_name |= group_series
        reasons |= group_reasons
    left_out = {name: reasons[name] for name in header.names if name in reasons}
    return infer_schema([series_by_name[name] for name in header.names], header.has_names, left_out)


def reduce_to_quantiles(series: pl.Series, n_quantiles: int) -> pl.Series:
    """Return at most `n_quantiles` values with the extremes of `series`, and about its median and fraction of nulls."""
    if len(series) <= n_quantiles:
        return series
    values = series.drop_nulls().sort()
    n_nulls = -(-series.null_count() * n_quantiles // len(series))
    n_values = min(max(n_quantiles - n_nulls, 2), len(values))
    quantiles = values.gather(np.linspace(0, len(values) - 1, n_values).astype(np.int64))
    return quantiles.extend_constant(None, n_quantiles - n_values)


def _read_header(chunk: Any) -> _Header | None:
    if not chunk.shape[0]:
        return None
    series_list, has_names = read_columns(getattr(chunk, "iloc", chunk)[:1])
    return _Header([series.name for series in series_list], has_names)


def _read_chunk_columns(chunk: Any) -> list[pl.Series]:
    return read_columns(chunk)[0] if chunk.shape[0] else []


def _inspect_columns(
    *parts: list[pl.Series], all_names: list[str], selects_columns: bool
) -> tuple[dict[str, pl.Series], dict[str, str]]:
    """Return some columns as quantiles, and the reason for each of them that is left out."""
    series_list = pl.concat([pl.DataFrame(part) for part in parts if part], how="vertical_relaxed").get_columns()
    left_out = {}
    if selects_columns:
        series_list = list(map(infer_string_dtype, series_list))
        left_out = find_excluded_columns(series_list, all_names)
    series_by_name = {
        series.name: series.clear() if series.name in left_out else reduce_to_quantiles(series, _N_QUANTILES)
        for series in series_list
    }
    return series_by_name, left_out
