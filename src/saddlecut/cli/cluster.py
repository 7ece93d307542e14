"""`saddlecut cluster`: fit a model to one file, and write the labeled table, the model and the report."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from saddlecut.cli.cluster_details import compute_cluster_details
from saddlecut.cli.described_data import DescribedData, find_stored_map, select_described_data
from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.features import LoadOptions, expand_condensed_table, extract_features, fit_preprocessor, load_table
from saddlecut.cli.methods import CLUSTER_NAME_COLUMN, get_metric
from saddlecut.cli.mixed_summary import summarize_mixed_fit
from saddlecut.cli.outputs import OutputOptions, map_labels_to_ids, map_labels_to_names
from saddlecut.cli.previous_fit import PreviousFit
from saddlecut.cli.summary import (
    format_input_summary,
    print_summary,
    summarize_clusters,
    summarize_fit,
    summarize_input,
)
from saddlecut.cli.table_metric import AUTOMATIC_METRIC
from saddlecut.io.label_column import get_cluster_names, read_class_labels
from saddlecut.preprocessing.mixed.schema import SelectedColumns
from saddlecut.utils.arrays import Matrix
from saddlecut.utils.atomic import FileTransaction
from saddlecut.utils.progress import show_progress, start_stage


def cluster_file(
    model: Any,
    result_columns: dict[str, str],
    input_path: Path,
    options: LoadOptions,
    known_column: str | None,
    outputs: OutputOptions,
    chooses_metric: bool,
    previous_path: Path | None = None,
) -> None:
    """Fit `model` to the rows of `input_path`, write the outputs, and print a summary.

    `result_columns` maps each added column to the fitted attribute that fills it. `known_column` holds known labels.
    If `chooses_metric`, the model at `previous_path` or else the table's columns determine the model's metric.
    """
    outputs.check_paths(input_path)
    with show_progress(sys.stderr.isatty()):
        previous = None
        if previous_path is not None:
            outputs._replace(model_path=None).check_paths(previous_path)  # the new model may replace it
            previous = PreviousFit(previous_path)
            if chooses_metric:
                model.set_params(metric=previous.metric)
            previous.check_metric(model.metric)
            options = previous.apply_input_format(options, input_path)
        table = load_table(input_path, options.parsing)
        if table.is_precomputed:
            model.set_params(metric="precomputed")
        elif get_metric(model) == "precomputed":
            table = expand_condensed_table(table)
        is_automatic = chooses_metric and not table.is_precomputed and previous is None
        if previous is not None:
            options = previous.apply_vector_column(options, table)
        name_columns = [CLUSTER_NAME_COLUMN] if known_column or outputs.names else []
        reserved_columns = outputs.reserve_columns(table, [*result_columns, *name_columns])
        if known_column:
            reserved_columns[table.resolve_column(known_column)] = "known groups"
        metric = AUTOMATIC_METRIC if is_automatic else get_metric(model)
        features = extract_features(table, options, metric, reserved_columns)
        if features.metric:
            model.set_params(metric=features.metric)
        previous_rows = None if previous is None else previous.read_rows(features, options)

        preprocessor = fit_preprocessor(features, get_metric(model), options.scale)
        X = preprocessor.scale(features.X)
        _fit_features(model, X, features, known_column, options)
        if previous is not None:
            previous.assign_ids(model, previous_rows)
            features.notes.append(f"Kept the cluster ids and the metric ({previous.metric}) of {previous.name}.")

        described_data = select_described_data(features, get_metric(model))
        details = compute_cluster_details(model, X, described_data)
        all_names = details.list_names(model.n_clusters_)
        results = {name: getattr(model, attribute) for name, attribute in result_columns.items()}
        if cluster_names := all_names if outputs.names else getattr(model, "cluster_names_", None):
            results[CLUSTER_NAME_COLUMN] = map_labels_to_names(model.labels_, cluster_names)
        summary = summarize_input(features, preprocessor, get_metric(model))
        if summary["metric"] == "mixed":
            summary |= summarize_mixed_fit(summary, model.diagnostics_)
        summary |= summarize_clusters(results) | summarize_fit(model)
        summary |= details.extend_summary(summary)

        with FileTransaction() as transaction:
            if outputs.report_path:
                report = _build_file_report(model, X, features, described_data, format_input_summary(summary))
                report.save(transaction.stage_file(outputs.report_path))
            if outputs.summary_path:
                outputs.write_summary(transaction, table, details.build_frame())
            if outputs.model_path:
                start_stage("Saving the model")
                # Set after the report is built, because the model then expects rows in the file's units.
                model.columns_ = getattr(model, "columns_", preprocessor)
                model.columns_.input_format_ = features.get_input_format(options.parsing)
                model.generated_names_ = all_names
                model.save(transaction.stage_file(outputs.model_path))
            outputs.write_results(transaction, features, map_labels_to_ids(results, model))
    print_summary(summary, outputs)


def _fit_features(model: Any, X: Any, features: FeatureTable, known_column: str | None, options: LoadOptions) -> None:
    """Fit `model` to X, the scaled `features`."""
    fit_input = SelectedColumns(X) if isinstance(X, pl.DataFrame) else X
    if not known_column:
        model.fit(fit_input)
        return
    classes = read_class_labels(features.table, known_column, options.parsing.missing_markers, features.is_complete)
    model.fit(fit_input, known_labels=classes.codes)
    model.cluster_names_ = get_cluster_names(classes, model.labels_)


def _build_file_report(model: Any, X: Matrix, features: FeatureTable, data: DescribedData, notes: list[str]) -> Any:
    from saddlecut.report import build_report

    table = features.table
    row_numbers = np.arange(table.n_rows) + 1 if table.row_numbers is None else table.row_numbers.to_numpy()
    stored_map = find_stored_map(features)
    return build_report(
        model,
        X,
        values=data.values,
        columns=data.columns,
        table=data.table,
        row_numbers=row_numbers[features.is_complete],
        positions=None if stored_map is None else stored_map.positions,
        positions_name=None if stored_map is None else stored_map.name,
        title=table.display_name,
        notes=notes,
    )
