"""Find the number and date columns in which a cluster is high, low or in a narrow middle range."""

from collections.abc import Callable

import numpy as np

from saddlecut.description.effect_sizes import (
    MAX_THRESHOLD,
    MIN_EFFECT_SIZE,
    Groups,
    ScoreMatrix,
    compute_overlap,
    compute_rank_scores,
    select_top_columns,
)
from saddlecut.description.features import Candidate, Direction, Feature, FeatureKind
from saddlecut.description.phrases import format_level_phrase
from saddlecut.utils.arrays import Floats
from saddlecut.utils.threads import map_blocks

_MAX_MEDIUM_DELTA = 0.45
_MIN_MEDIUM_SEPARATION = 0.4
_MIN_MEDIUM_ROWS = 5
_MEDIUM_SCORE_FACTOR = 0.8  # an extreme says more than a middle range of equal separation
_MEDIUM_OVERLAP_RANGE = 0.5  # in rank scores, which span 2


class NumberFinder:
    """Ranks numeric columns by Cliff's delta, or by how few other rows share a cluster's middle range.

    Parameters
    ----------
    kinds : dict
        "number" or "date" for each column name.
    get_numbers : callable
        Returns the column of a given name, of shape (n_rows,), with NaN for a missing value.
    weights : ndarray of shape (n_rows,)
        Sums to 1.
    is_nameable : bool, default=True
        Whether the columns may appear in a cluster's name.
    """

    def __init__(
        self,
        kinds: dict[str, FeatureKind],
        get_numbers: Callable[[str], Floats],
        weights: Floats,
        is_nameable: bool = True,
    ) -> None:
        self._kinds = kinds
        self._is_nameable = is_nameable
        self._names = list(kinds)
        shape = (len(self._names), len(weights))
        scores = np.zeros(shape, np.float32)
        second_moments = np.zeros(shape, np.float32)
        is_observed = np.zeros(shape, np.float32)

        def rank_columns(start: int, stop: int) -> None:
            for index in range(start, stop):
                values = get_numbers(self._names[index])
                rows = np.flatnonzero(~np.isnan(values))
                if len(rows):
                    rank_scores, tie_fractions = compute_rank_scores(values[rows], weights[rows])
                    scores[index, rows] = rank_scores
                    # Tied rows spread uniformly over their range of ranks.
                    second_moments[index, rows] = rank_scores**2 + tie_fractions**2 / 3
                    is_observed[index, rows] = 1

        map_blocks(rank_columns, len(self._names), size=16)
        self._scores = ScoreMatrix(np.ascontiguousarray(scores.T), weights)
        self._second_moments = ScoreMatrix(np.ascontiguousarray(second_moments.T), weights)
        self._is_observed = None if is_observed.all() else ScoreMatrix(np.ascontiguousarray(is_observed.T), weights)

    def find_candidates(self, groups: Groups) -> list[list[Candidate]]:
        """Return the candidates of each group, best first."""
        inside, outside = self._scores.compute_group_means(groups)
        second_moments, _ = self._second_moments.compute_group_means(groups)
        observed_inside, observed_outside = self._compute_observed_fractions(groups)
        means = inside / observed_inside
        is_comparable = (observed_inside > 1e-6) & (observed_outside > 1e-6) & (groups.rest_counts > 0)
        deltas = np.where(is_comparable, means - outside / observed_outside, 0).clip(-1, 1)
        thresholds = self._scores.compute_chance_thresholds(groups) / np.minimum(observed_inside, observed_outside)
        thresholds = thresholds.clip(MIN_EFFECT_SIZE, MAX_THRESHOLD)

        # A uniform range of rank scores with this variance contains `range_fractions` of all rows.
        range_fractions = np.sqrt(3 * np.maximum(second_moments / observed_inside - means**2, 0))
        separations = ((1 - range_fractions) / np.maximum(1 - groups.fractions, 1e-12)).clip(0, 1)
        is_medium = is_comparable & (np.abs(deltas) < _MAX_MEDIUM_DELTA)
        is_medium &= separations > np.maximum(np.maximum(thresholds, np.abs(deltas)), _MIN_MEDIUM_SEPARATION)
        is_medium &= groups.counts * observed_inside >= _MIN_MEDIUM_ROWS

        extreme_scores = np.where(np.abs(deltas) >= thresholds, np.abs(deltas), 0)
        scores = np.where(is_medium, _MEDIUM_SCORE_FACTOR * separations, extreme_scores) * observed_inside

        def build_candidate(group: int, index: int) -> Candidate:
            direction: Direction
            if is_medium[group, index]:
                direction = "medium"
                effect_size = float(separations[group, index])
                overlap = np.maximum(1 - np.abs(means[:, index] - means[group, index]) / _MEDIUM_OVERLAP_RANGE, 0)
            else:
                effect_size = float(deltas[group, index])
                direction = "high" if effect_size > 0 else "low"
                overlap = compute_overlap(means[:, index], group, effect_size)
            name = self._names[index]
            kind = self._kinds[name]
            phrase = format_level_phrase(name, kind, direction)
            feature = Feature(kind, name, None, direction, effect_size, phrase, "median")
            return Candidate(feature, float(scores[group, index]), overlap, self._is_nameable)

        return [
            [build_candidate(group, index) for index in select_top_columns(group_scores)]
            for group, group_scores in enumerate(scores)
        ]

    def _compute_observed_fractions(self, groups: Groups) -> tuple[Floats, Floats]:
        """Return the positive fraction of non-missing values inside and outside each group, per column."""
        if self._is_observed is None:
            return np.ones((1, 1)), np.ones((1, 1))
        inside, outside = self._is_observed.compute_group_means(groups)
        return np.maximum(inside, 1e-12), np.maximum(outside, 1e-12)
