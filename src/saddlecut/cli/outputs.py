"""The output files of a command."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.methods import SCORE_COLUMNS
from saddlecut.io.formats import NUMPY_FORMATS, TEXT_FORMATS, WRITABLE_FORMATS, get_file_format
from saddlecut.io.table import STANDARD_STREAM, Table
from saddlecut.io.writing import check_output_format, write_table
from saddlecut.utils.arrays import Ints
from saddlecut.utils.atomic import FileTransaction, check_output_path
from saddlecut.utils.progress import start_stage

_SCORE_DECIMALS = 4
_SUMMARY_FORMATS = (*TEXT_FORMATS, ".parquet", ".xlsx")


class OutputOptions(NamedTuple):
    """The output paths, and the options that control the result columns and the summary."""

    table_path: Path | None = None
    model_path: Path | None = None
    report_path: Path | None = None
    prefix: str = ""
    overwrite: bool = False
    json: bool = False
    summary_path: Path | None = None
    names: bool = False  # add the column of cluster names

    @property
    def file_paths(self) -> list[Path]:
        """The files to write; standard output is not one."""
        paths = self.table_path, self.model_path, self.report_path, self.summary_path
        return [path for path in paths if path is not None and path != STANDARD_STREAM]

    def check_paths(self, *input_paths: Path) -> None:
        """Raise a ValueError if an output cannot be written, or would replace an input or another output."""
        if self.table_path is not None:
            get_file_format(self.table_path, WRITABLE_FORMATS)
        if STANDARD_STREAM in (self.model_path, self.report_path, self.summary_path):
            raise ValueError(
                "Only the table can go to standard output. Name a file for --save-model, --report and --summary."
            )
        if self.summary_path is not None:
            get_file_format(self.summary_path, _SUMMARY_FORMATS)
        resolved_paths = [path.resolve() for path in self.file_paths]
        for path in self.file_paths:
            check_output_path(path)
            if path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
                raise ValueError(f"{path.name} is the input. Choose another name for the output.")
            if resolved_paths.count(path.resolve()) > 1:
                raise ValueError(f"Two outputs are named {path.name}. Give each its own name.")

    def reserve_columns(self, table: Table, result_names: Sequence[str]) -> dict[str, str]:
        """Check that `table` can be written with these result columns.

        Return the input columns that they will replace, each mapped to the reason why it is not a feature.
        """
        if self.table_path is None:
            return {}
        check_output_format(self.table_path, table, len(result_names))
        conflicts = [self.prefix + name for name in result_names if self.prefix + name in table.cells]
        if self.overwrite:
            return dict.fromkeys(conflicts, "replaced")
        if conflicts and get_file_format(self.table_path) not in NUMPY_FORMATS:
            raise ValueError(
                f"{table.display_name} already has a column {conflicts[0]!r}. "
                "Pass --overwrite to replace it, or --prefix new_ to keep it."
            )
        return {}

    def write_results(self, transaction: FileTransaction, features: FeatureTable, results: Mapping[str, Any]) -> None:
        """Write the table with `results`, each of shape (n_complete_rows,), if `table_path` is set."""
        if self.table_path is None:
            return
        start_stage("Writing the file")
        columns = pl.DataFrame({self.prefix + name: _round_scores(name, values) for name, values in results.items()})
        if features.metric == "mixed":  # the model gives a row with no value an infinite score
            is_empty = pl.Series(np.isinf(results["outlier_score"]))
            columns = columns.select(pl.when(~is_empty).then(pl.all()).name.keep())
        if not features.is_complete.all():
            result_indices = pl.Series(np.cumsum(features.is_complete) - 1).set(pl.Series(~features.is_complete), None)
            columns = columns.select(pl.all().gather(result_indices))
        is_stream = self.table_path == STANDARD_STREAM
        temporary_path = self.table_path if is_stream else transaction.stage_file(self.table_path)
        numbers = pl.DataFrame([column for column in features.parsed_columns if column.dtype.is_float()])
        write_table(self.table_path, temporary_path, features.table, numbers, columns)

    def write_summary(self, transaction: FileTransaction, input_table: Table, frame: pl.DataFrame) -> None:
        """Write `frame` to `summary_path`. A delimited file gets the dialect of `input_table`."""
        assert self.summary_path is not None
        empty_table = replace(input_table, cells=pl.DataFrame(), header_names=[], arrow_table=None)
        if empty_table.workbook_rows is not None:
            empty_table = replace(empty_table, workbook_rows=[])
        write_table(self.summary_path, transaction.stage_file(self.summary_path), empty_table, pl.DataFrame(), frame)


def map_labels_to_ids(results: Mapping[str, Any], model: Any) -> dict[str, Any]:
    """Return `results` with the `cluster_ids_` of `model`, if it has any, in place of its labels."""
    cluster_ids = getattr(model, "cluster_ids_", None)
    return dict(results) | ({} if cluster_ids is None else {"cluster": np.append(cluster_ids, -1)[results["cluster"]]})


def map_labels_to_names(labels: Ints, cluster_names: Sequence[str | None]) -> pl.Series:
    """Return the cluster name of each row; null for the label -1."""
    return pl.Series([*cluster_names, None], dtype=pl.String).gather(labels)


def _round_scores(name: str, values: Any) -> Any:
    """Round probabilities and outlier scores, but not ρ and δ, which can have any magnitude."""
    return values.round(_SCORE_DECIMALS) if name in SCORE_COLUMNS and values.dtype.kind == "f" else values
