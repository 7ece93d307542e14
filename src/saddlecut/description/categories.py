"""Find the categories and missing values that are more frequent in a cluster than in the other rows."""

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.description.columns import Column
from saddlecut.description.effect_sizes import (
    MAX_THRESHOLD,
    MIN_EFFECT_SIZE,
    Groups,
    ScoreMatrix,
    compute_overlap,
    select_top_columns,
)
from saddlecut.description.features import Candidate, Feature, FeatureKind
from saddlecut.description.phrases import format_category_phrase, is_boolean_column
from saddlecut.utils.arrays import Floats

_MISSING_SCORE_FACTOR = 0.7  # a value says more than its absence


class CategoryFinder:
    """Ranks each category, and each column's missing values, by its fraction inside a cluster minus that outside.

    Parameters
    ----------
    columns : list of Column
        Of any kind; only categorical columns contribute their values.
    weights : ndarray of shape (n_rows,)
        Sums to 1.
    """

    def __init__(self, columns: list[Column], weights: Floats) -> None:
        n_rows = len(weights)
        self._categories: list[tuple[str, str | None]] = []  # (column name, value); None is the missing value
        self._boolean_columns = set()
        indicators = [sp.csr_array((n_rows, 0))]
        for column in columns:
            if column.values.has_nulls():
                indicators.append(sp.csr_array(column.values.is_null().to_numpy()[:, None], dtype=np.float64))
                self._categories.append((column.name, None))
            if column.kind != "category":
                continue
            values = column.values.drop_nulls().unique().sort().to_list()
            rows = np.flatnonzero(column.values.is_not_null())
            codes = column.values.drop_nulls().cast(pl.Enum(values)).to_physical().to_numpy()
            indicators.append(sp.csr_array((np.ones(len(rows)), (rows, codes)), shape=(n_rows, len(values))))
            self._categories += [(column.name, value) for value in values]
            if is_boolean_column(values):
                self._boolean_columns.add(column.name)
        self._indicators = ScoreMatrix(sp.hstack(indicators, "csr"), weights)
        self._score_factors = np.array([_MISSING_SCORE_FACTOR if value is None else 1 for _, value in self._categories])

    def find_candidates(self, groups: Groups) -> list[list[Candidate]]:
        """Return the candidates of each group, best first."""
        inside, outside = self._indicators.compute_group_means(groups)
        differences = inside - outside
        thresholds = self._indicators.compute_chance_thresholds(groups).clip(MIN_EFFECT_SIZE, MAX_THRESHOLD)
        scores = np.where(differences >= thresholds, differences * self._score_factors, 0)

        def build_candidate(group: int, index: int) -> Candidate:
            name, value = self._categories[index]
            kind: FeatureKind = "missing" if value is None else "category"
            effect_size = float(differences[group, index])
            phrase = format_category_phrase(name, value, name in self._boolean_columns)
            feature = Feature(kind, name, value, "frequent", effect_size, phrase, "fraction")
            overlap = compute_overlap(inside[:, index], group, effect_size)
            return Candidate(feature, float(scores[group, index]), overlap, bool(inside[group, index] > 0.5))

        return [
            [build_candidate(group, index) for index in select_top_columns(group_scores)]
            for group, group_scores in enumerate(scores)
        ]
