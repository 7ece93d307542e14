"""Serialize the description of each cluster of a level for its card."""

from typing import Any

from saddlecut.description.features import ClusterDescription, Feature
from saddlecut.report.examples import MAX_LABEL_LENGTH, ExampleRows
from saddlecut.utils.arrays import Ints
from saddlecut.utils.formatting import format_cell

_MANY_CLUSTERS = 100
_EXAMPLE_COUNT = 3
_EXAMPLE_COUNT_IF_MANY = 2
_THUMBNAIL_COUNT = 10


def serialize_cards(
    descriptions: list[ClusterDescription], members: list[Ints], peak_indices: Ints, examples: ExampleRows
) -> list[dict[str, Any]]:
    """Return one card per description. `members` and `peak_indices` index into the drawn rows."""
    example_count = _THUMBNAIL_COUNT if examples.thumbnails else _EXAMPLE_COUNT
    if len(descriptions) > _MANY_CLUSTERS:
        example_count = _EXAMPLE_COUNT_IF_MANY
    cards = []
    for description, indices, peak_index in zip(descriptions, members, peak_indices, strict=True):
        keywords = [feature for feature in description.features if feature.kind == "keyword"]
        features = [feature for feature in description.features if feature.kind != "keyword"]
        typical_rows = examples.select_typical_rows(indices, description.features, example_count)
        example_columns = [feature.column for feature in features if feature.kind != "location"]
        cards.append(
            {
                "label": description.label,
                "name": description.name,
                "size": description.size,
                "peak": int(peak_index),
                "keywords": [[feature.value, *feature.format_values()] for feature in keywords],
                "features": [_serialize_feature(feature) for feature in features],
                "examples": examples.format_rows(typical_rows, example_columns),
            }
        )
    return cards


def format_feature_label(feature: Feature) -> str:
    """Return the column's name as the user wrote it, with the category or the statistic if it is not a median."""
    column = format_cell(feature.column, MAX_LABEL_LENGTH)
    if feature.kind == "location":
        return f"median distance from {feature.value}"
    if feature.kind == "missing":
        return f"{column}: (missing)"
    if feature.kind == "category":
        return f"{column}: {format_cell(feature.value, MAX_LABEL_LENGTH)}"
    if feature.statistic == "mean" and feature.kind != "marker":
        return f"{column} (mean)"
    return column


def _serialize_feature(feature: Feature) -> list[Any]:
    """Return [label, phrase, direction, effect size, cluster value, overall value]; keys would double the size."""
    cluster_text, overall_text = feature.format_values()
    if feature.kind == "location":
        overall_text = ""  # it is measured from another center
    effect_size = round(feature.effect_size, 2)
    return [format_feature_label(feature), feature.phrase, feature.direction, effect_size, cluster_text, overall_text]
