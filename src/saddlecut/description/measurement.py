"""Measure features in the user's units: weighted medians, means and fractions, per cluster and over all rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from saddlecut.description.features import Feature
from saddlecut.description.sample import Sample
from saddlecut.utils.arrays import Floats, Ints


class GroupedRows(NamedTuple):
    """Rows with their clusters."""

    members: list[Ints]  # the row indices of each cluster
    weights: Floats | None  # shape (n_rows,); None for equal weights


class FeatureMeasurer:
    """Computes each statistic once.

    Parameters
    ----------
    sample : Sample
    sampled_rows : GroupedRows
        The clusters of `sample`.
    all_rows : GroupedRows or None
        The clusters of the whole dataset, if `sample` omits some rows.
    read_numbers : callable or None
        Returns a column of the whole dataset, or None for a column that is measured on the sample.
    """

    def __init__(
        self,
        sample: Sample,
        sampled_rows: GroupedRows,
        all_rows: GroupedRows | None = None,
        read_numbers: Callable[[str], Floats | None] | None = None,
    ) -> None:
        self._sample = sample
        self._sampled_rows = sampled_rows
        self._all_rows = all_rows
        self._read_numbers = read_numbers
        self._measure_column_exactly = cache(self._compute_exact_values)
        self._values: dict[tuple[str, str | None, str, int], float] = {}

    def fill_values(self, feature: Feature, cluster: int) -> Feature:
        """Return `feature` with its values in the cluster at index `cluster` and over all rows."""
        if feature.kind in ("keyword", "location"):
            return feature
        cluster_value = self.measure_feature(feature, cluster)
        overall_value = self.measure_feature(feature, -1)
        if feature.statistic == "median" and feature.direction != "medium" and cluster_value == overall_value:
            # In a column of mostly equal values, the medians hide the difference.
            return self.fill_values(replace(feature, statistic="mean"), cluster)
        return replace(feature, cluster_value=cluster_value, overall_value=overall_value)

    def measure_feature(self, feature: Feature, cluster: int) -> float:
        """Return the statistic of `feature` in the cluster at index `cluster`, or over all rows if that is -1."""
        key = (feature.column, feature.value, feature.statistic, cluster)
        if key not in self._values:
            self._values[key] = self._compute_value(feature, cluster)
        return self._values[key]

    def _compute_value(self, feature: Feature, cluster: int) -> float:
        if feature.statistic == "fraction":
            return _aggregate(self._sample.get_indicator(feature), self._sampled_rows, cluster, "mean")
        if exact_values := self._measure_column_exactly(feature.column, feature.statistic):
            return exact_values[cluster]
        return _aggregate(self._sample.get_numbers(feature.column), self._sampled_rows, cluster, feature.statistic)

    def _compute_exact_values(self, column: str, statistic: str) -> list[float]:
        """Return the statistic of each cluster and then of all rows, or nothing if the sample must be used."""
        if self._all_rows is None or self._read_numbers is None:
            return []
        values = self._read_numbers(column)
        if values is None:
            return []
        clusters = [*range(len(self._all_rows.members)), -1]
        return [_aggregate(values, self._all_rows, cluster, statistic) for cluster in clusters]


def compute_median(values: Floats, weights: Floats | None = None) -> float:
    """Return the median of the non-NaN `values`, where a weight of w equals w copies, or NaN if there are none.

    The median of an even number of values is the mean of the middle two.
    """
    is_valid = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    values = values[is_valid]
    if not len(values):
        return math.nan
    if weights is None:
        values.sort()  # with SIMD this is faster than a partition at two indices
        lower = (len(values) - 1) // 2
        upper = len(values) // 2
    else:
        order = np.argsort(values)
        values = values[order]
        cumulative_weights = np.cumsum(weights[is_valid][order])
        half = cumulative_weights[-1] / 2
        lower = int(np.searchsorted(cumulative_weights, half * (1 - 1e-10)))
        upper = int(np.searchsorted(cumulative_weights, half * (1 + 1e-10)))
    return float(values[lower] / 2 + values[upper] / 2)  # halving first avoids overflow


def _compute_mean(values: Floats, weights: Floats | None) -> float:
    is_valid = ~np.isnan(values)
    weights = np.ones(np.count_nonzero(is_valid)) if weights is None else weights[is_valid]
    if not weights.any():
        return math.nan
    values = values[is_valid]
    mean = np.sum(values * (weights / weights.sum()))
    return float(np.clip(mean, values.min(), values.max()))  # so that rounding does not turn 1 into 0.999…


def _aggregate(values: Floats, rows: GroupedRows, cluster: int, statistic: str) -> float:
    members = slice(None) if cluster == -1 else rows.members[cluster]
    weights = None if rows.weights is None else rows.weights[members]
    aggregate = compute_median if statistic == "median" else _compute_mean
    return aggregate(values[members], weights)
