"""The variables of a table and their relevance, fitted to a sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from saddlecut.preprocessing.mixed.relevance import Relevance, compute_relevance
from saddlecut.preprocessing.mixed.sample import TableSample
from saddlecut.preprocessing.mixed.schema import ColumnKind
from saddlecut.preprocessing.mixed.variables import (
    CategoricalVariable,
    Variable,
    fit_categorical_variable,
    fit_location_variable,
    fit_numeric_variable,
)
from saddlecut.utils.arrays import Bools, Floats, Ints

# A latent class model uses at most this many variables: those with the highest weights.
_MAX_MODELED_VARIABLES = 200


class TableProfile(NamedTuple):
    """The variables of a table. A column that is constant, or whose values are all rare, has none."""

    variables: list[Variable]
    relevance: Relevance

    @property
    def is_categorical(self) -> Bools:
        return np.array([isinstance(variable, CategoricalVariable) for variable in self.variables], bool)

    @property
    def is_continuous(self) -> Bools:
        return np.array([not variable.is_discrete for variable in self.variables], bool)

    @property
    def weights(self) -> Floats:
        """The weight of each variable. If none has evidence of clusters, the continuous ones count alike."""
        if self.relevance.weights.any():
            return self.relevance.weights
        is_original = self.relevance.determinants < 0
        is_continuous = is_original & self.is_continuous
        return (is_continuous if is_continuous.any() else is_original).astype(np.float64)

    def get_modeled_indices(self) -> Ints:
        """Return the indices of the variables that a latent class model uses."""
        indices = np.argsort(-self.weights, kind="stable")[:_MAX_MODELED_VARIABLES]
        return np.sort(indices[self.weights[indices] > 0])


def fit_profile(sample: TableSample, kinds: Sequence[ColumnKind]) -> TableProfile:
    """Fit a variable to each column of `sample`, and weight the variables."""
    candidates = [_fit_variable(sample, column, kind) for column, kind in enumerate(kinds)]
    variables = _remove_repeated_levels([variable for variable in candidates if variable is not None], sample, kinds)
    if not variables:
        return TableProfile([], Relevance(np.empty(0), np.empty(0), np.empty(0, np.int64)))
    return TableProfile(variables, compute_relevance(variables, compute_codes(variables, sample.X), sample))


def compute_codes(variables: Sequence[Variable], X: Floats) -> Ints:
    """Return the code of each of `variables` in each row of X, with shape (n_rows, n_variables)."""
    codes = np.empty((len(X), len(variables)), np.uint8)
    for index, variable in enumerate(variables):
        codes[:, index] = variable.compute_codes(X)
    return codes


def _remove_repeated_levels(
    variables: list[Variable], sample: TableSample, kinds: Sequence[ColumnKind]
) -> list[Variable]:
    """Treat a category as missing where an earlier column has the same text in exactly the same rows.

    "No internet service" in six columns is one fact, which would otherwise outweigh all the others.
    """
    seen = set()
    result = []
    for variable in variables:
        if isinstance(variable, CategoricalVariable) and kinds[variable.column] is ColumnKind.CATEGORY:
            values = sample.X[:, variable.column]
            keys = [(level, np.packbits(values == level).tobytes()) for level in variable.levels.tolist()]
            is_new = np.array([key not in seen for key in keys])
            seen.update(keys)
            if is_new.sum() >= 2:
                variable = variable._replace(levels=variable.levels[is_new])
        result.append(variable)
    return result


def _fit_variable(sample: TableSample, column: int, kind: ColumnKind) -> Variable | None:
    if kind is ColumnKind.LONGITUDE:
        return None
    if kind is ColumnKind.LATITUDE:
        return fit_location_variable(column, sample.X, sample.weights)
    if kind is ColumnKind.CATEGORY:
        return fit_categorical_variable(column, sample.X[:, column], sample.weights)
    return fit_numeric_variable(column, sample.X[:, column], sample.weights)
