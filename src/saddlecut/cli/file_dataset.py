"""Several files as one table. Columns are selected and scaled from per-file statistics that Dask workers compute."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import polars as pl

from saddlecut.backends.dask.tables import SelectedChunks
from saddlecut.backends.dask.tasks import compute_tasks, make_task
from saddlecut.cli.features import LoadOptions
from saddlecut.cli.file_inspection import FileColumns, FileStatistics, inspect_file, load_features
from saddlecut.cli.outputs import OutputOptions
from saddlecut.cli.table_metric import AUTOMATIC_METRIC, TABLE_METRICS, choose_metric, get_numeric_columns
from saddlecut.preprocessing.column_roles import have_common_scale, is_numbered_series
from saddlecut.preprocessing.columns import ColumnMoments, ColumnPreprocessor, Standardizer
from saddlecut.preprocessing.mixed.schema import find_locations
from saddlecut.utils.atomic import FileTransaction
from saddlecut.utils.formatting import format_count


class FileDataset:
    """The files at `paths` as one table. A column is used if it is selected in files that hold half of the rows.

    `metric` may be AUTOMATIC_METRIC; `columns.metric` is the one that the columns call for.
    """

    def __init__(self, paths: list[Path], options: LoadOptions, metric: str, outputs: OutputOptions) -> None:
        self.paths = paths
        self.options = options._replace(allows_text=False)
        self.outputs = outputs
        self.files = self._inspect_all_files(FileColumns(metric))
        if not self.files:
            raise ValueError("The files have no rows. Pass at least one row.")
        self.input_format = self.files[0].input_format._replace(decimal_mark=self.options.parsing.default_decimal_mark)
        self.notes = list(dict.fromkeys(note for file in self.files for note in file.notes))
        columns = _select_majority_columns(self.files, metric, options.numeric_only)
        self.left_out = _merge_exclusion_reasons(self.files, columns.names or [])
        self.columns = self._resolve_metric(columns) if metric == AUTOMATIC_METRIC else columns
        self._align_files(self.columns)
        scaling = None if self.columns.table_metric else self._fit_scaling()
        self.preprocessor = ColumnPreprocessor.from_scaling(self.columns.names, scaling)

    def to_dask_collection(self) -> Any:
        """Return the scaled complete rows of all files, with one chunk per file."""
        constants = {"options": self.options, "columns": self.columns, "preprocessor": self.preprocessor}
        tasks = [make_task(_load_scaled_rows, path=file.path, **constants) for file in self.files]
        if self.files[0].dtype is None:
            return SelectedChunks(tasks)
        chunks = [da.from_delayed(task, file.shape, file.dtype) for task, file in zip(tasks, self.files, strict=True)]
        return da.concatenate(chunks)

    def write_results(self, output_directory: Path, results: Mapping[str, np.ndarray]) -> None:
        """Write each file with its slice of `results`, in its own format and under its own relative path."""
        input_root = os.path.commonpath([path.parent for path in self.paths])
        row_counts = {file.path: file.shape[0] for file in self.files}
        tasks = []
        start = 0
        for path in self.paths:
            output_path = output_directory / path.relative_to(input_root)
            output_path.parent.mkdir(parents=True, exist_ok=True)
            stop = start + row_counts.get(path, 0)
            task = make_task(
                _write_file,
                path=path,
                options=self.options,
                columns=self.columns,
                outputs=self.outputs._replace(table_path=output_path),
                results={name: values[start:stop] for name, values in results.items()},
            )
            tasks.append(task)
            start = stop
        list(compute_tasks(tasks))

    def summarize_input(self) -> dict[str, Any]:
        """Return the entries that `summary.summarize_input` returns for one file."""
        n_rows = sum(file.n_rows for file in self.files)
        missing_counts: Counter[str] = Counter()
        for file in self.files:
            missing_counts.update(file.missing_counts)
        return {
            "files": list(map(str, self.paths)),
            "rows": n_rows,
            "incomplete_rows": n_rows - sum(file.shape[0] for file in self.files),
            "missing_values": dict(missing_counts.most_common()),
            "n_columns": self.files[0].shape[1],
            "columns": self.preprocessor.names,
            "metric": self.columns.metric,
            "embedding_model": None,
            "precomputed_graph": False,
            "left_out": self.left_out,
            "standardised": self.preprocessor.scaling is not None,
            "notes": [f"Read {format_count(len(self.paths), 'file')} as one table.", *self.notes],
        }

    def _inspect_files(self, paths: list[Path], columns: FileColumns) -> list[Any]:
        tasks = [
            make_task(inspect_file, path=path, options=self.options, columns=columns, outputs=self.outputs)
            for path in paths
        ]
        return list(compute_tasks(tasks))

    def _inspect_all_files(self, columns: FileColumns) -> list[FileStatistics]:
        """Inspect the non-empty files. One with only ambiguous numbers, like 80.000, takes the others' decimal mark."""
        results = self._inspect_files(self.paths, columns)
        row_counts: Counter[str] = Counter()
        for result in results:
            if isinstance(result, FileStatistics) and result.input_format.decimal_mark:
                row_counts[result.input_format.decimal_mark] += result.n_rows
        if row_counts:
            parsing = self.options.parsing._replace(default_decimal_mark=row_counts.most_common(1)[0][0])
            self.options = self.options._replace(parsing=parsing)
            if len(row_counts) > 1 or any(isinstance(result, ValueError) for result in results):
                results = self._inspect_files(self.paths, columns)
        for result in results:
            if isinstance(result, ValueError):
                raise result
        return [result for result in results if result]

    def _align_files(self, columns: FileColumns) -> None:
        """Inspect again each file that was not read as `columns` says."""
        expected = columns.table_metric, columns.names, columns.category_names
        outdated_paths = [
            file.path for file in self.files if (file.metric, file.names, file.category_names) != expected
        ]
        updated_files = {}
        for result in self._inspect_files(outdated_paths, columns):
            if isinstance(result, ValueError):
                raise result
            updated_files[result.path] = result
        self.files = [updated_files.get(file.path, file) for file in self.files]
        first_file = self.files[0]
        for file in self.files:
            if file.names != columns.names or file.shape[1] != first_file.shape[1]:
                raise ValueError(f"{file.path} and {first_file.path} have different columns. Pass files of one schema.")

    def _resolve_metric(self, columns: FileColumns) -> FileColumns:
        """Replace AUTOMATIC_METRIC as for one file with all rows."""
        if not all(file.quantiles.width for file in self.files):
            return columns._replace(metric="euclidean")
        if columns.category_names:
            return columns._replace(metric="mixed")
        if any(file.names != columns.names or file.category_names for file in self.files):
            self._align_files(columns._replace(metric="mixed"))
        quantiles = pl.concat([file.quantiles for file in self.files], how="vertical_relaxed")
        if self.options.numeric_only and not is_numbered_series(quantiles.columns):
            varying_columns = [column for column in quantiles if column.min() != column.max()]
            quantiles = pl.DataFrame(varying_columns) if varying_columns else quantiles
        metric = choose_metric(quantiles)
        if metric == "haversine":
            return FileColumns(metric, list(find_locations(get_numeric_columns(quantiles))[0]))
        return columns._replace(metric=metric)

    def _fit_scaling(self) -> Standardizer | None:
        """Leave out the constant columns, and return the scaling of the others if they need one."""
        names = self.columns.names
        moments = self._merge_moments()
        scale = self.options.scale
        if names is not None and self.columns.metric != "cosine":
            is_constant = moments.low == moments.high
            if not self.options.columns and not is_numbered_series(names) and not is_constant.all():
                self.left_out |= {names[index]: "constant" for index in np.flatnonzero(is_constant)}
                names = [name for name in names if name not in self.left_out]
                self.columns = self.columns._replace(names=names)
                self._align_files(self.columns)
                moments = self._merge_moments()
            if scale is None:
                scale = not have_common_scale(names, moments.low, moments.high)
        # The estimator rejects an infinite value, with a message that names the cell.
        return moments.to_standardizer() if scale and np.isfinite([moments.low, moments.high]).all() else None

    def _merge_moments(self) -> ColumnMoments:
        return ColumnMoments.merge([file.moments for file in self.files if file.moments])


def _select_majority_columns(files: list[FileStatistics], metric: str, numeric_only: bool) -> FileColumns:
    """Return the columns to use. They have no names if a file holds a matrix without names."""
    if any(file.names is None for file in files):
        return FileColumns(metric)
    selected_rows: Counter[str] = Counter()
    category_rows: Counter[str] = Counter()
    ignored_rows: Counter[str] = Counter()
    for file in sorted(files, key=lambda file: -len(file.names or ())):  # the widest file sets the order
        selected_rows.update(dict.fromkeys(file.names or (), file.n_rows))
        category_rows.update(dict.fromkeys(file.category_names, file.n_rows))
        if metric in TABLE_METRICS and not numeric_only:  # a mixed table may have mostly empty columns
            ignored_rows.update({name: file.n_rows for name, reason in file.left_out.items() if reason == "empty"})
    n_rows = sum(file.n_rows for file in files)
    names = [name for name, row_count in selected_rows.items() if 2 * row_count >= n_rows - ignored_rows[name]]
    if not names:
        raise ValueError("The files have no usable column in common. Pass files of one schema.")
    category_names = tuple(name for name in names if 2 * category_rows[name] > selected_rows[name])
    schemas = [file.quantiles.schema for file in files]
    unordered_names = tuple(name for name in category_names if len({schema.get(name) for schema in schemas}) > 1)
    return FileColumns(metric, names, category_names, unordered_names)


def _merge_exclusion_reasons(files: list[FileStatistics], used_names: list[str]) -> dict[str, str]:
    """Return the reason for each column that some file leaves out and that is not among `used_names`."""
    reasons = {name: reason for file in files for name, reason in file.left_out.items() if name not in used_names}
    for name in [name for name, reason in reasons.items() if reason == "empty"]:
        file_reasons = (file.left_out.get(name, "mostly empty") for file in files)
        reasons[name] = next((reason for reason in file_reasons if reason != "empty"), "empty")
    return reasons


def _load_scaled_rows(path: Path, options: LoadOptions, columns: FileColumns, preprocessor: ColumnPreprocessor) -> Any:
    return preprocessor.scale(load_features(path, options, columns).X)


def _write_file(
    path: Path, options: LoadOptions, columns: FileColumns, outputs: OutputOptions, results: Mapping[str, Any]
) -> None:
    features = load_features(path, options, columns)
    if features.is_complete.sum() != len(results["cluster"]):
        raise ValueError(f"{path.name} changed while it was being clustered. Run the command again.")
    with FileTransaction() as transaction:
        outputs.write_results(transaction, features, results)
