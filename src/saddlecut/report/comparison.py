"""The table that compares all clusters of a level on the same features."""

from itertools import zip_longest
from typing import Any

import numpy as np

from saddlecut.description.features import ClusterDescription, Feature
from saddlecut.description.measurement import FeatureMeasurer
from saddlecut.description.sample import Sample
from saddlecut.report.cards import format_feature_label
from saddlecut.report.examples import MAX_LABEL_LENGTH
from saddlecut.utils.formatting import format_cell, format_number, format_percentage

_MANY_CLUSTERS = 100
_MAX_COLUMNS = 10
_MAX_COLUMNS_IF_MANY = 5
_MAX_COLUMNS_BESIDE_KEYWORDS = 3
_MAX_SEPARATE_CATEGORIES = 6
_MAX_DIGITS = 9


def serialize_comparison(
    descriptions: list[ClusterDescription], cluster_indices: list[int], measurer: FeatureMeasurer, sample: Sample
) -> list[dict[str, Any]]:
    """Return the table's feature columns, each with one cell per description.

    `cluster_indices` gives the index of each description in `measurer`.
    A cell's deviation is its difference from the value over all rows, scaled so that the largest is ±1.
    """
    columns = []
    for feature in _select_features(descriptions, sample):
        if _has_many_categories(feature, sample):
            columns.append(_serialize_top_categories(feature.column, descriptions))
            continue
        values = np.array([measurer.measure_feature(feature, cluster) for cluster in cluster_indices])
        overall_value = measurer.measure_feature(feature, -1)
        differences = np.nan_to_num(values / 2 - overall_value / 2)
        deviations = differences / (np.abs(differences).max(initial=0) or 1)
        *cells, overall = _format_values(feature, [*values.tolist(), overall_value])
        label = format_feature_label(feature)
        columns.append({"label": label, "cells": cells, "overall": overall, "deviations": deviations.round(3).tolist()})
    return columns


def _has_many_categories(feature: Feature, sample: Sample) -> bool:
    return feature.kind == "category" and sample.category_counts[feature.column] > _MAX_SEPARATE_CATEGORIES


def _serialize_top_categories(column: str, descriptions: list[ClusterDescription]) -> dict[str, Any]:
    """Return a text column with each cluster's most distinguishing category of `column`, if it has one."""
    cells = []
    for description in descriptions:
        texts = (
            f"{format_cell(feature.value, MAX_LABEL_LENGTH)} ({format_percentage(feature.cluster_value)})"
            for feature in description.features
            if feature.column == column and feature.kind == "category"
        )
        cells.append(next(texts, ""))
    return {"label": format_cell(column, MAX_LABEL_LENGTH), "cells": cells, "overall": ""}


def _select_features(descriptions: list[ClusterDescription], sample: Sample) -> list[Feature]:
    """Return each cluster's best feature, then each one's second and so on, then the other clustered numbers."""
    by_size = sorted(descriptions, key=lambda description: -description.size)
    by_rank = zip_longest(*(description.features for description in by_size))
    features = [feature for features in by_rank for feature in features if feature is not None]
    max_columns = _MAX_COLUMNS if len(descriptions) <= _MANY_CLUSTERS else _MAX_COLUMNS_IF_MANY
    if any(feature.kind == "keyword" for feature in features):
        max_columns = _MAX_COLUMNS_BESIDE_KEYWORDS
    features += [
        Feature("number", column.name, None, "medium", 0, "", "median")
        for column in sample.clustered_columns
        if column.kind == "number" and column.name not in sample.coordinate_names
    ]
    selected: dict[tuple[str, str | None], Feature] = {}
    for feature in features:
        if len(selected) == max_columns:
            break
        if feature.kind not in ("keyword", "location"):
            selected.setdefault(_get_feature_key(feature, sample), feature)
    return sorted(selected.values(), key=lambda feature: sample.column_order.get(feature.column, -1))


def _get_feature_key(feature: Feature, sample: Sample) -> tuple[str, str | None]:
    """Return a key that is equal for redundant features, such as the two values of a binary column."""
    is_binary = sample.category_counts.get(feature.column) == 2
    if feature.statistic != "fraction" or is_binary or _has_many_categories(feature, sample):
        return feature.column, None
    return feature.column, feature.value or ""


def _format_values(feature: Feature, values: list[float]) -> list[str]:
    """Format `values` with enough digits to resolve their range."""
    if feature.kind == "marker" and 0.1 <= max(values) < 100:
        return [f"{value:.2f}" for value in values]
    if feature.kind not in ("number", "marker"):
        return [feature.format_value(value) for value in values]
    halves = np.nan_to_num(np.array(values) / 2, nan=values[-1] / 2)
    digits = 3
    if np.ptp(halves) > 0:
        digits = int(np.clip(np.log10(np.abs(halves).max() / np.ptp(halves)) + 3, digits, _MAX_DIGITS))
    return ["" if np.isnan(value) else format_number(value, digits) for value in values]
