"""Describe every level of the slider, and serialize it for the page."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from saddlecut.description.describer import Describer
from saddlecut.description.features import ClusterDescription
from saddlecut.description.measurement import FeatureMeasurer, GroupedRows
from saddlecut.description.sample import Sample
from saddlecut.report.cards import serialize_cards
from saddlecut.report.comparison import serialize_comparison
from saddlecut.report.examples import ExampleRows
from saddlecut.report.levels import Level
from saddlecut.report.outliers import OutlierTable
from saddlecut.report.sampling import group_indices_by_label, select_listed_clusters
from saddlecut.utils.arrays import Ints


class LevelDescription(NamedTuple):
    """The descriptions of a level's clusters, and the measurer that indexes clusters as that list does."""

    descriptions: list[ClusterDescription]
    measurer: FeatureMeasurer


def describe_level(level: Level, sample: Sample, describer: Describer) -> LevelDescription:
    """Describe the listed clusters of `level` from the drawn rows."""
    listed_labels = select_listed_clusters(level).tolist()
    sizes = level.sizes.tolist()
    n_rows = len(level.labels)
    descriptions = [
        ClusterDescription(label, label, "", sizes[label], sizes[label] / n_rows, ()) for label in listed_labels
    ]
    members = _get_members(level, sample, descriptions)
    measurer = FeatureMeasurer(sample, GroupedRows(members, None))
    return LevelDescription(describer.describe_groups(descriptions, members, measurer), measurer)


def serialize_level(
    level: Level, described: LevelDescription, sample: Sample, examples: ExampleRows, outliers: OutlierTable
) -> dict[str, Any]:
    """Return the labels of the drawn rows, the cards, the comparison table and the outliers' reasons."""
    listed_labels = set(select_listed_clusters(level).tolist())
    indices = [index for index, entry in enumerate(described.descriptions) if entry.label in listed_labels]
    descriptions = [described.descriptions[index] for index in indices]
    if examples.thumbnails:  # the images say more than single pixels
        pixel_names = set(sample.matrix_names)
        descriptions = [_drop_features(description, pixel_names) for description in descriptions]
    labels = level.labels[sample.rows]
    peak_indices = np.searchsorted(sample.rows, level.peak_rows[[entry.label for entry in descriptions]])
    return {
        "labels": labels.tolist(),
        "noiseCount": level.noise_count,
        "cards": serialize_cards(descriptions, _get_members(level, sample, descriptions), peak_indices, examples),
        "comparison": serialize_comparison(descriptions, indices, described.measurer, sample),
        "outlierReasons": outliers.format_reasons(labels),
    }


def _get_members(level: Level, sample: Sample, descriptions: list[ClusterDescription]) -> list[Ints]:
    members = group_indices_by_label(level.labels[sample.rows], level.n_clusters)
    return [members[description.label] for description in descriptions]


def _drop_features(description: ClusterDescription, columns: set[str]) -> ClusterDescription:
    features = tuple(feature for feature in description.features if feature.column not in columns)
    return replace(description, features=features)
