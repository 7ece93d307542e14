"""Build the report from a fitted model and its input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlecut import __version__
from saddlecut.description.dataset import Dataset
from saddlecut.description.describer import Describer
from saddlecut.description.fitted_model import describe_model
from saddlecut.description.sample import Sample
from saddlecut.preprocessing.locations import compute_degrees
from saddlecut.report.color_columns import serialize_color_columns
from saddlecut.report.colors import assign_level_colors
from saddlecut.report.decision import compute_decision_graph, find_top_gamma_rows
from saddlecut.report.diagnostics_text import explain_model
from saddlecut.report.embedding import Embedding2D, compute_embedding, embed_by_location
from saddlecut.report.examples import ExampleRows
from saddlecut.report.figures import serialize_figures
from saddlecut.report.graph import extract_report_graph, read_fitted_input
from saddlecut.report.inputs import ReportInputs, check_positions
from saddlecut.report.level_data import LevelDescription, describe_level, serialize_level
from saddlecut.report.levels import Level, compute_levels
from saddlecut.report.outliers import OutlierTable, find_top_outliers
from saddlecut.report.page import Report, render_page
from saddlecut.report.sampling import select_drawn_rows, select_listed_clusters
from saddlecut.utils.arrays import Ints
from saddlecut.utils.formatting import format_cell
from saddlecut.utils.progress import start_stage
from saddlecut.utils.threads import limit_threads


def build_report(
    model: Any,
    X: Any,
    *,
    values: Any = None,
    columns: Sequence[Any] | None = None,
    table: Any = None,
    row_numbers: Any = None,
    positions: Any = None,
    positions_name: str | None = None,
    title: str | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """Describe a fitted model's clusters on one HTML page, to display in a notebook or to save.

    Every argument that has rows must have those of X, in the same order.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fitted clusterer with `labels_`, or a pipeline that ends in one. If it has `cluster_ids_`, the page shows
        those numbers for the fitted clusters.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The input of `fit`.
    values : array-like, data frame or sparse matrix of shape (n_samples, n_columns), default=None
        The columns by which to describe the clusters, such as those of X before scaling, or gene expression if X holds
        its principal components. A frame may have categories, dates, text and missing values. By default X, unless
        it holds distances.
    columns : sequence of str of length n_columns, default=None
        The column names of `values`. By default those of a data frame.
    table : data frame or dict of columns, default=None
        Further columns that were not clustered, such as identifiers, categories or documents.
    row_numbers : sequence of length n_samples, default=None
        The name of each row. By default the index of a pandas frame, or else the row's position from 0.
    positions : array-like of shape (n_samples, 2), default=None
        Coordinates for the map, such as a stored UMAP. By default the report computes them.
    positions_name : str, default=None
        The name of those coordinates in the map's caption, such as "UMAP".
    title : str, default=None
        The page's heading.
    notes : sequence of str, default=()
        Sentences on how the rows were prepared.

    Returns
    -------
    Report

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from saddlecut import SaddleCut
    >>> X, _ = load_iris(return_X_y=True)
    >>> report = build_report(SaddleCut(3).fit(X), X, columns=load_iris().feature_names)
    >>> "low petal length" in report.html
    True
    """
    inputs = ReportInputs(model, X, values, columns, table, row_numbers).resolve()
    model = inputs.model
    dataset = inputs.build_dataset()
    positions = check_positions(positions, inputs.n_rows)

    with limit_threads(getattr(model, "n_jobs", None)):
        start_stage("Drawing the report")
        fitted_input = read_fitted_input(model, inputs.X)
        graph = extract_report_graph(model, fitted_input)
        levels, fitted_index = compute_levels(model, graph)
        fitted_level = levels[fitted_index]
        outlier_rows = find_top_outliers(graph)
        rows = select_drawn_rows(levels, np.r_[outlier_rows, find_top_gamma_rows(model)])
        sample = dataset.take_sample(rows)
        fitted_labels = fitted_level.labels[rows]

        preferred_embedding = None
        if positions is not None:
            caption = f"Each row is drawn at its {positions_name or 'given'} coordinates."
            preferred_embedding = Embedding2D(positions[rows], caption)
        elif inputs.metric == "haversine":
            preferred_embedding = embed_by_location(*compute_degrees(fitted_input[rows]), fitted_labels)
        fitted_peaks = _find_peak_indices([fitted_level], rows)
        embedding = compute_embedding(graph, sample, fitted_labels, fitted_peaks, preferred_embedding)
        decision = compute_decision_graph(model, graph, rows, _find_peak_indices(levels, rows))

        examples = ExampleRows(sample, graph)
        outliers = OutlierTable(sample, np.searchsorted(rows, outlier_rows), examples)
        described_levels = _describe_levels(model, dataset, sample, levels, fitted_index)
        level_data = [
            serialize_level(level, described, sample, examples, outliers)
            for level, described in zip(levels, described_levels, strict=True)
        ]
        cluster_counts = [level.n_clusters for level in levels]
        level_colors = assign_level_colors([level.labels[rows] for level in levels], cluster_counts, fitted_index)
        for entry, colors in zip(level_data, level_colors, strict=True):
            entry["colors"] = colors
        cluster_ids = getattr(model, "cluster_ids_", None)
        if cluster_ids is not None:
            level_data[fitted_index]["clusterIds"] = np.asarray(cluster_ids).tolist()

        caption_header, captions = examples.format_captions()
        include_matrix = not sample.is_text_encoding and not examples.thumbnails
        data = {
            "rowCount": inputs.n_rows,
            "rowNames": inputs.format_row_names(rows),
            "captionHeader": caption_header,
            "captions": captions,
            "levels": level_data,
            "fittedIndex": fitted_index,
            "outliers": outliers.serialize_rows(graph, fitted_labels),
            "shownRows": examples.serialize_shown_rows(),  # after the cards and outliers have selected their rows
            "colorColumns": serialize_color_columns(
                sample, described_levels[fitted_index].descriptions, include_matrix
            ),
            "figures": serialize_figures(embedding, decision),
        }

    n_clusters = int(np.count_nonzero(fitted_level.sizes))
    details = model.get_params() | getattr(model, "diagnostics_", {})
    return render_page(
        data=data,
        title=title,
        method=type(model).__name__,
        version=__version__,
        n_clusters=n_clusters,
        cluster_counts=cluster_counts,
        candidate_counts=getattr(model, "candidate_counts_", []),
        map_caption=embedding.caption,
        is_map_wide=embedding.is_wide,
        has_markers=sample.has_markers and not sample.is_text_encoding,
        is_decision_from_model=decision.is_from_model,
        notes=[notes] if isinstance(notes, str) else notes,
        explanations=explain_model(model, n_clusters, fitted_level.noise_count),
        details={name: format_cell(value) for name, value in details.items()},
    )


def _describe_levels(
    model: Any, dataset: Dataset, sample: Sample, levels: list[Level], fitted_index: int
) -> list[LevelDescription]:
    """Describe the fitted level exactly as `describe_clusters` does, and the other levels from the drawn rows."""
    fitted = LevelDescription(*describe_model(model, dataset, levels[fitted_index].labels))
    if len(levels) == 1:
        return [fitted]
    describer = Describer(sample)
    return [
        fitted if index == fitted_index else describe_level(level, sample, describer)
        for index, level in enumerate(levels)
    ]


def _find_peak_indices(levels: list[Level], rows: Ints) -> Ints:
    """Return the indices into the sorted `rows` of the listed clusters' density peaks."""
    peak_rows = [level.peak_rows[select_listed_clusters(level)] for level in levels]
    return np.searchsorted(rows, np.unique(np.concatenate(peak_rows)))
