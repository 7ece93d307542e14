"""`saddlecut compare`: run several methods on one file, and tabulate their results."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from saddlecut.cli.baselines import compute_silhouette, sample_rows
from saddlecut.cli.features import LoadOptions, extract_features, fit_preprocessor, load_table
from saddlecut.cli.outputs import OutputOptions
from saddlecut.cli.summary import (
    format_input_summary,
    print_json,
    print_output_paths,
    redirect_summary,
    summarize_input,
)
from saddlecut.io.label_column import UNLABELED, read_class_labels
from saddlecut.metrics import scores
from saddlecut.utils.arrays import Ints, Matrix
from saddlecut.utils.atomic import FileTransaction
from saddlecut.utils.progress import show_progress

_WARM_UP_ROW_COUNT = 200
# The columns of the printed table, with their format specifications.
_COLUMN_FORMATS = {"clusters": ",", "seconds": ".2f", "agreement": ".3f", "silhouette": ".3f"}
_TRUTH_COLUMN_FORMATS = dict.fromkeys(("accuracy", "ari", "ami"), ".3f")


def compare_file(
    models: dict[str, Any],
    input_path: Path,
    options: LoadOptions,
    truth_column: str | None,
    max_rows: int,
    outputs: OutputOptions,
) -> None:
    """Fit each of `models` to the rows of `input_path`, and print its line as soon as it finishes.

    Some methods take quadratic time, so all are fitted to a sample of `max_rows` rows and predict the other rows.
    `truth_column` is used only for scoring.
    """
    outputs.check_paths(input_path)
    table = load_table(input_path, options.parsing)
    reserved_columns = outputs.reserve_columns(table, [_get_result_column(name) for name in models])
    if truth_column:
        reserved_columns[table.resolve_column(truth_column)] = "true groups"
    with show_progress(sys.stderr.isatty()):
        features = extract_features(table, options, "euclidean", reserved_columns)
    preprocessor = fit_preprocessor(features, "euclidean", options.scale)
    X = preprocessor.scale(features.X)
    n_rows = X.shape[0]
    sample_indices = sample_rows(n_rows, max_rows)
    true_labels = None
    if truth_column:
        classes = read_class_labels(table, truth_column, options.parsing.missing_markers, features.is_complete)
        true_labels = classes.codes[sample_indices]
        if (true_labels == UNLABELED).all():
            raise ValueError(f"No row of the sample has a label in {truth_column!r}. Increase --sample.")
    if max_rows < n_rows:
        features.notes.append(f"Fitted {max_rows:,} rows of {n_rows:,}, drawn at random; --sample sets how many.")
    summary = summarize_input(features, preprocessor, "euclidean")

    _print_lines(outputs, *format_input_summary(summary), "")
    entries, labels_by_method = _run_methods(models, X[sample_indices], true_labels, outputs)
    if outputs.table_path and max_rows < n_rows:
        labels_by_method = {name: models[name].predict(X) for name in labels_by_method}
    results = {_get_result_column(name): labels for name, labels in labels_by_method.items()}
    with FileTransaction() as transaction:
        outputs.write_results(transaction, features, results)
    with redirect_summary(outputs):
        if outputs.json:
            print_json(summary | {"methods": entries}, outputs)
        else:
            print_output_paths(outputs)


def _run_methods(
    models: dict[str, Any], X: Matrix, true_labels: Ints | None, outputs: OutputOptions
) -> tuple[list[dict[str, Any]], dict[str, Ints]]:
    """Print the table. Return its entries, and the labels of each method that succeeded."""
    column_formats = _COLUMN_FORMATS if true_labels is None else _COLUMN_FORMATS | _TRUTH_COLUMN_FORMATS
    _print_lines(outputs, _format_row("method", column_formats))
    entries = []
    labels_by_method: dict[str, Ints] = {}
    for name, model in models.items():
        try:
            entry = _fit_and_score(model, X, true_labels)
        except (ValueError, MemoryError) as error:
            entry = {"error": str(error) or "Out of memory."}
            _print_lines(outputs, f"{name:<18}  failed: {entry['error']}")
        else:
            labels_by_method[name] = model.labels_
            reference_labels = next(iter(labels_by_method.values()))
            entry["agreement"] = adjusted_rand_score(reference_labels, model.labels_)
            cells = ["-" if entry[key] is None else format(entry[key], spec) for key, spec in column_formats.items()]
            _print_lines(outputs, _format_row(name, cells))
        entries.append({"method": name} | entry)
    if not labels_by_method:
        raise ValueError(f"Every method failed. {entries[0]['error']}")
    reference_method = next(iter(labels_by_method))
    legend = f"Agreement is the adjusted Rand index with {reference_method}. The silhouette favours round clusters."
    _print_lines(outputs, "", legend)
    return entries, labels_by_method


def _fit_and_score(model: Any, X: Matrix, true_labels: Ints | None) -> dict[str, Any]:
    # A small fit first keeps imports and compilation out of the measured time.
    warm_up_model = clone(model)
    if "max_steps" in model.get_params():
        warm_up_model.set_params(max_steps=1)
    with suppress(ValueError):
        warm_up_model.fit(X[sample_rows(X.shape[0], _WARM_UP_ROW_COUNT)])
    start_time = time.perf_counter()
    labels = model.fit(X).labels_
    seconds = time.perf_counter() - start_time
    entry = {"clusters": model.n_clusters_, "seconds": seconds, "silhouette": compute_silhouette(X, labels)}
    if true_labels is not None:
        is_labeled = true_labels != UNLABELED
        entry |= scores(true_labels[is_labeled], labels[is_labeled])
    return entry


def _get_result_column(method_name: str) -> str:
    return f"{method_name.replace('-', '_')}_cluster"


def _format_row(method_name: str, cells: Iterable[str]) -> str:
    return f"{method_name:<18}" + "".join(f"{cell:>11}" for cell in cells)


def _print_lines(outputs: OutputOptions, *lines: str) -> None:
    if not outputs.json:
        with redirect_summary(outputs):
            print(*lines, sep="\n", flush=True)
