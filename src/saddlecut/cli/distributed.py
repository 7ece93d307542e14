"""`saddlecut cluster --workers`: cluster many files as one table. Only the Dask workers read and write them."""

import glob
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from saddlecut.cli.features import LoadOptions, check_scale_option
from saddlecut.cli.methods import SCORE_COLUMNS
from saddlecut.cli.mixed_summary import summarize_mixed_fit
from saddlecut.cli.outputs import OutputOptions
from saddlecut.cli.summary import print_summary, summarize_clusters, summarize_fit
from saddlecut.cli.table_metric import AUTOMATIC_METRIC
from saddlecut.io.formats import TEXT_FORMATS, WRITABLE_FORMATS, get_file_format
from saddlecut.io.table import STANDARD_STREAM
from saddlecut.utils.atomic import FileTransaction
from saddlecut.utils.extras import require_extra
from saddlecut.utils.progress import show_progress, start_stage

_SUPPORTED_FORMATS = (".parquet", *TEXT_FORMATS, ".npy")
# A directory of Parquet files is commonly named *.parquet.
_FILE_ONLY_SUFFIXES = {*WRITABLE_FORMATS, ".gz"} - {".parquet"}


def cluster_files_distributed(
    model: Any,
    inputs: Sequence[Path],
    options: LoadOptions,
    outputs: OutputOptions,
    scheduler_address: str | None,
    n_workers: int | None,
    chooses_metric: bool,
) -> None:
    """Fit `model` to the rows of all files, directories and glob patterns in `inputs`.

    `outputs.table_path` names a directory, which receives each input file with its result columns.
    If `chooses_metric`, the columns determine the model's metric.
    """
    paths = _expand_inputs(inputs)
    check_scale_option(model.metric, options.scale)
    if model.metric == "precomputed":
        raise ValueError("Precomputed distances cannot be distributed over workers. Remove --workers and --scheduler.")
    outputs._replace(table_path=None).check_paths(*paths)
    if outputs.table_path:
        _check_output_directory(outputs.table_path, outputs.model_path)
    require_extra("dask", "Clustering with --workers or --scheduler")
    from saddlecut.backends.dask.cluster import connect_client
    from saddlecut.cli.file_dataset import FileDataset

    # The workers stop first, so that none is still writing when a failure removes the directory.
    with (
        show_progress(sys.stderr.isatty()),
        FileTransaction() as transaction,
        connect_client(scheduler_address, n_workers),
    ):
        start_stage("Reading the files")
        dataset = FileDataset(paths, options, AUTOMATIC_METRIC if chooses_metric else model.metric, outputs)
        model.set_params(metric=dataset.columns.metric).fit(dataset.to_dask_collection())
        results = {name: getattr(model, attribute) for name, attribute in SCORE_COLUMNS.items()}
        if outputs.table_path:
            start_stage("Writing the files")
            dataset.write_results(transaction.stage_directory(outputs.table_path), results)
        if outputs.model_path:
            start_stage("Saving the model")
            model.columns_ = getattr(model, "columns_", dataset.preprocessor)
            model.columns_.input_format_ = dataset.input_format
            model.save(transaction.stage_file(outputs.model_path))
    summary = dataset.summarize_input()
    if model.metric == "mixed":
        summary |= summarize_mixed_fit(summary, model.diagnostics_)
    print_summary(summary | summarize_clusters(results) | summarize_fit(model), outputs)


def _expand_inputs(inputs: Sequence[Path]) -> list[Path]:
    """Expand glob patterns and directories to absolute paths, because a worker has its own working directory."""
    all_paths = []
    for pattern in inputs:
        matches = [pattern] if pattern.exists() else sorted(map(Path, glob.glob(str(pattern), recursive=True)))
        paths = []
        for match in matches:
            paths += _list_parquet_files(match) if match.is_dir() else [match]
        if not paths:
            raise ValueError(
                f"Found no file at {pattern}. Name files, a directory of Parquet files, or a quoted glob pattern."
            )
        all_paths += [Path(os.path.abspath(path)) for path in paths]
    for path in all_paths:
        get_file_format(path, _SUPPORTED_FORMATS)
    return list(dict.fromkeys(all_paths))


def _list_parquet_files(directory: Path) -> list[Path]:
    """List the data files. Spark and similar tools keep metadata under names that begin with "_" or "."."""
    paths = (path for path in directory.rglob("*.parquet") if path.is_file())
    return sorted(path for path in paths if not any(part[0] in "_." for part in path.relative_to(directory).parts))


def _check_output_directory(directory: Path, model_path: Path | None) -> None:
    if directory == STANDARD_STREAM or directory.suffix.lower() in _FILE_ONLY_SUFFIXES:
        raise ValueError(f"With workers, -o names a directory that receives one file per input, not {directory}.")
    is_occupied = directory.exists() and (not directory.is_dir() or any(directory.iterdir()))
    if is_occupied or not directory.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {directory}. Name a new or empty directory whose parent exists.")
    if model_path and directory.resolve() in (model_path.resolve(), model_path.resolve().parent):
        raise ValueError(f"{directory} is reserved for the labelled files. Save the model outside it.")
