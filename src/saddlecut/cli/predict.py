"""`saddlecut predict`: label the rows of a file with a saved model."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.features import LoadOptions, load_table
from saddlecut.cli.methods import CLUSTER_NAME_COLUMN, LABEL_COLUMNS, SCORE_COLUMNS, get_metric
from saddlecut.cli.model_input import (
    apply_input_format,
    apply_vector_column,
    extract_model_features,
    extract_preprocessor,
)
from saddlecut.cli.outputs import OutputOptions, map_labels_to_ids, map_labels_to_names
from saddlecut.cli.summary import print_summary, summarize_clusters, summarize_input
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.persistence import load
from saddlecut.preprocessing.columns import ColumnPreprocessor
from saddlecut.preprocessing.input_format import InputFormat
from saddlecut.utils.arrays import Ints
from saddlecut.utils.atomic import FileTransaction
from saddlecut.utils.progress import show_progress, start_stage


def predict_file(model_path: Path, input_path: Path, options: LoadOptions, outputs: OutputOptions) -> None:
    """Write the rows of `input_path` with the predictions of the model at `model_path`, and print a summary."""
    outputs.check_paths(input_path, model_path)
    with show_progress(sys.stderr.isatty()):
        start_stage("Loading the model")
        model = load(model_path).set_params(n_jobs=options.n_jobs)
        if not hasattr(model, "predict"):
            raise ValueError(
                f"{model_path.name} holds a {type(model).__name__}, which is not a clusterer. Pass another model."
            )
        preprocessor = extract_preprocessor(model)
        known_names = getattr(model, "cluster_names_", None)
        all_names = getattr(model, "generated_names_", known_names)
        if outputs.names and not all_names:
            raise ValueError(f"{model_path.name} has no cluster names. Save it with `saddlecut cluster --save-model`.")
        cluster_names = all_names if outputs.names else known_names
        result_names = list(SCORE_COLUMNS if isinstance(model, SaddleCut) else LABEL_COLUMNS)
        if cluster_names:
            result_names.append(CLUSTER_NAME_COLUMN)
        input_format = getattr(preprocessor, "input_format_", InputFormat())
        options = apply_input_format(options, input_format, input_path)
        table = load_table(input_path, options.parsing)
        options = apply_vector_column(options, input_format, table)
        reserved_columns = outputs.reserve_columns(table, result_names)
        features = extract_model_features(model, preprocessor.names, table, options, reserved_columns)

        start_stage("Labelling rows")
        results: dict[str, Any]
        if isinstance(model, SaddleCut):
            results = dict(zip(SCORE_COLUMNS, model.assess(features.X), strict=True))
        else:
            results = {"cluster": model.predict(features.X)}
        if cluster_names:
            results[CLUSTER_NAME_COLUMN] = map_labels_to_names(results["cluster"], cluster_names)
        with FileTransaction() as transaction:
            outputs.write_results(transaction, features, map_labels_to_ids(results, model))
    summary = summarize_input(features, preprocessor, get_metric(model))
    summary |= summarize_clusters(results, all_names, model.n_clusters_)
    if summary["metric"] == "mixed":
        summary["empty_rows"] = int(np.isinf(results["outlier_score"]).sum())
    summary["zero_rows"] = _count_zero_rows(preprocessor, features, results["cluster"], get_metric(model))
    if isinstance(model, SaddleCut):
        for cluster, cluster_id in zip(summary["clusters"], model.cluster_ids_.tolist(), strict=True):
            cluster["cluster"] = cluster_id
        n_above = int(np.count_nonzero(results["outlier_score"] > model.outlier_threshold_))
        # A row without neighbors has an unbounded score, and its own line in the summary.
        summary["outlier_rows"] = max(n_above - summary["zero_rows"] - summary.get("empty_rows", 0), 0)
        summary["outlier_threshold"] = model.outlier_threshold_
    print_summary(summary | {"model": str(model_path)}, outputs)


def _count_zero_rows(preprocessor: ColumnPreprocessor, features: FeatureTable, labels: Ints, metric: str) -> int:
    """Return the number of rows that have the label -1 because the cosine distance is undefined for them."""
    if metric != "cosine" or labels.min() >= 0:
        return 0
    unlabeled_rows = preprocessor.scale(features.X[np.flatnonzero(labels < 0)])
    return int(np.count_nonzero(abs(unlabeled_rows).sum(axis=1) == 0))
