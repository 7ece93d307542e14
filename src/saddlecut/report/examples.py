"""Select the typical rows of a cluster, and format rows for the page's tables."""

from functools import cache, cached_property
from typing import Any

import numpy as np

from saddlecut.description.features import Feature
from saddlecut.description.sample import Sample
from saddlecut.preprocessing.locations import compute_unit_vectors
from saddlecut.report.graph import ReportGraph
from saddlecut.report.thumbnails import detect_thumbnails
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.formatting import format_cell

_MAX_CANDIDATE_ROWS = 200
_ATYPICAL_PENALTY = 0.05  # relative to a contradiction
_MIN_FEATURE_COLUMNS = 4
_MAX_FEATURE_COLUMNS = 5
_MAX_CAPTION_LENGTH = 100
MAX_LABEL_LENGTH = 80


class ExampleRows:
    """Formats rows of `sample`, and records them so that the page stores each text and thumbnail once."""

    def __init__(self, sample: Sample, graph: ReportGraph) -> None:
        self._sample = sample
        self._point_of_index = graph.point_of_row[sample.rows]
        self._log_density = graph.log_density[sample.rows]
        self._shown_indices: set[int] = set()
        self._get_cells = cache(sample.get_cells)
        self._get_lowercase_texts = cache(self._read_lowercase_texts)
        self._text_column = next(iter(sample.text_columns), None)
        self._identifier_column = next((column for column in sample.columns if column.kind == "identifier"), None)
        self.thumbnails = detect_thumbnails(sample.matrix)

    def select_typical_rows(self, members: Ints, features: tuple[Feature, ...], count: int) -> list[int]:
        """Return up to `count` distinct rows that agree with `features`. The first is the densest that agrees best."""
        _, first_occurrences = np.unique(self._point_of_index[members], return_index=True)
        candidates = members[first_occurrences]
        candidates = candidates[np.argsort(-self._log_density[candidates], kind="stable")]
        candidates = candidates[:: -(-len(candidates) // _MAX_CANDIDATE_ROWS)]
        penalties = np.zeros(len(candidates))
        if not self.thumbnails:
            for rank, feature in enumerate(features):
                penalties += self._compute_penalties(feature, candidates) / (1 + rank / 4)
        candidates = candidates[np.argsort(penalties, kind="stable")]
        stride = max(len(candidates) // (3 * count), 1)  # spreads the rows over the most typical third
        return list(candidates[::stride][:count].tolist())

    def format_rows(self, indices: list[int], feature_columns: list[str]) -> dict[str, Any]:
        """Return the rows at `indices` with an identifier, `feature_columns` and then other columns."""
        self._shown_indices.update(indices)
        names = [] if self.thumbnails else self._select_columns(feature_columns)
        columns = [self._get_cells(name) for name in names]
        return {
            "rows": indices,
            "header": [format_cell(name, MAX_LABEL_LENGTH) for name in names],
            "cells": [[_format_example_cell(column[index]) for column in columns] for index in indices],
        }

    def serialize_shown_rows(self) -> dict[str, Any]:
        """Return the text and the thumbnail of every row that was passed to `format_rows`."""
        indices = sorted(self._shown_indices)
        data: dict[str, Any] = {}
        if column := self._text_column:
            data["textHeader"] = format_cell(column.name, MAX_LABEL_LENGTH)
            data["texts"] = {index: format_cell(column.values[index]) for index in indices}
        if self.thumbnails:
            data["thumbnails"] = {index: self.thumbnails.encode_row(index) for index in indices}
        return data

    def format_captions(self) -> tuple[str | None, list[str] | None]:
        """Return the name and the cells of the column that identifies a row in the map's tooltip, if there is one."""
        column = self._text_column or self._identifier_column
        if column is None and (category_counts := self._sample.category_counts):
            column = self._sample.get_column(max(category_counts, key=category_counts.__getitem__))
        if column is None:
            return None, None
        return format_cell(column.name, 30), [format_cell(cell, _MAX_CAPTION_LENGTH) for cell in column.cells]

    @cached_property
    def _default_columns(self) -> list[str]:
        """The columns that fill a table, in order of preference."""
        sample = self._sample
        names = [column.name for column in sample.clustered_columns if column is not self._text_column]
        if not sample.is_text_encoding and not sample.has_markers:
            names += sample.matrix_names
        return names

    def _select_columns(self, feature_columns: list[str]) -> list[str]:
        other_columns = [column.name for column in self._sample.other_columns if column is not self._text_column]
        identifier_name = self._identifier_column.name if self._identifier_column else None
        names = dict.fromkeys([] if identifier_name is None else [identifier_name])
        names |= dict.fromkeys(list(dict.fromkeys(feature_columns))[:_MAX_FEATURE_COLUMNS])
        limit = _MIN_FEATURE_COLUMNS + bool(self._identifier_column)
        for name in self._default_columns[:limit] + other_columns[:limit]:
            if len(names) < limit:
                names.setdefault(name)
        return sorted(names, key=lambda name: (name != identifier_name, self._sample.column_order.get(name, -1)))

    def _compute_penalties(self, feature: Feature, indices: Ints) -> Floats:
        """Return 1 for each row that contradicts `feature`, a little for one that is atypical, and otherwise 0."""
        if feature.kind == "location":
            return self._compute_location_penalties(indices)
        if feature.kind == "keyword":
            texts = self._get_lowercase_texts(feature.column)
            return np.array([feature.value not in texts[index] for index in indices.tolist()]) * feature.effect_size
        if feature.statistic == "fraction":
            is_typical = feature.cluster_value > 0.5
            return (1 - self._sample.get_indicator(feature)[indices]) * float(is_typical)
        values = self._sample.get_numbers(feature.column)[indices]
        deviations = np.abs(values / 2 - feature.cluster_value / 2)
        is_atypical = ~(deviations <= np.sort(deviations)[len(deviations) // 2])
        if feature.direction == "medium":
            return is_atypical * 1.0
        # A consistent value is nearer to the cluster's value than to the overall value, or beyond both.
        midpoint = feature.cluster_value / 2 + feature.overall_value / 2
        is_consistent = values > midpoint if feature.direction == "high" else values < midpoint
        return np.asarray(~is_consistent + _ATYPICAL_PENALTY * is_atypical)

    def _compute_location_penalties(self, indices: Ints) -> Floats:
        """Return 1 for each row outside the quarter that is nearest to the center of `indices`."""
        if not self._sample.coordinate_names:
            return np.zeros(len(indices))
        latitudes, longitudes = (self._sample.get_numbers(name)[indices] for name in self._sample.coordinate_names)
        vectors = np.nan_to_num(compute_unit_vectors(latitudes, longitudes))
        similarities = vectors @ vectors.mean(axis=0)
        return np.asarray(similarities < np.quantile(similarities, 0.75), np.float64)

    def _read_lowercase_texts(self, name: str) -> list[str]:
        return self._sample.get_column(name).values.fill_null("").str.to_lowercase().to_list()


def _format_example_cell(cell: Any) -> str:
    return format_cell(cell, MAX_LABEL_LENGTH).removesuffix(" 00:00:00")
