"""Weight each variable by its evidence of clusters: its dependence on the others, or a valley in its histogram."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from saddlecut.preprocessing.mixed.rescaling import count_levels
from saddlecut.preprocessing.mixed.sample import TableSample
from saddlecut.preprocessing.mixed.variables import CategoricalVariable, LocationVariable, NumericVariable, Variable
from saddlecut.utils.arrays import Bools, Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

# The probability that an independent variable is taken for a dependent one.
_SIGNIFICANCE_LEVEL = 0.01
# A variable's weight is this power of its mutual information with the others, relative to the largest.
WEIGHT_EXPONENT = 0.25
# In nats: what a multimodal variable is worth, and the least that counts beside one.
_VALLEY_INFORMATION = 0.25
_MIN_INFORMATION = 0.02
_MAX_TEST_BINS = 6
_MIN_ROWS_PER_CELL = 5
# In a wide table, each variable is compared with this many others.
_MAX_PARTNERS = 128
# A variable is a function of another one that explains this fraction of its entropy.
_MIN_EXPLAINED_FRACTION = 0.97
_MIN_VALLEY_Z_SCORE = 4.0
_HISTOGRAM_SIZES = (12, 36)
# Between ratings, only a valley that is this deep is a gap.
_MAX_DISCRETE_VALLEY_RATIO = 0.1


class Relevance(NamedTuple):
    """The evidence of each variable."""

    weights: Floats  # (n_variables,), from 0 to 1
    p_values: Floats  # (n_variables,): under independence from all the others
    determinants: Ints  # (n_variables,): the variable from which each is derived, or -1

    @property
    def is_dependent(self) -> Bools:
        return self.p_values < _SIGNIFICANCE_LEVEL


def compute_relevance(variables: list[Variable], codes: Ints, sample: TableSample) -> Relevance:
    """Test the variables on a sample, whose `codes` have shape (n_rows, n_variables)."""
    n_variables = len(variables)
    test_codes = np.array([_merge_codes(*pair, sample.weights) for pair in zip(variables, codes.T, strict=True)])
    partners = np.unique(np.linspace(0, n_variables - 1, min(n_variables, _MAX_PARTNERS)).astype(np.int64))
    statistics = np.zeros((3, n_variables, len(partners)))
    map_blocks(_fill_statistics, n_variables, test_codes, partners, sample.weights, statistics, size=4)
    g_statistics, degrees_of_freedom, explained_fractions = statistics

    p_values = chdtrc(np.maximum(degrees_of_freedom, 1), g_statistics)
    determinants = np.full(n_variables, -1)
    if 2 < n_variables <= _MAX_PARTNERS:
        is_determined = (explained_fractions >= _MIN_EXPLAINED_FRACTION) | _find_binned_copies(variables, codes, sample)
        determinants = _find_determinants(is_determined & (p_values < _SIGNIFICANCE_LEVEL / n_variables))
    is_counted = (determinants < 0)[:, None] & (determinants < 0)[partners]
    groups = _group_indicators(variables, codes)
    if groups[-1] > 0:
        is_counted &= groups[:, None] != groups[partners]

    # One strong dependence or many weak ones.
    min_p_values = np.min(p_values, axis=1, where=is_counted, initial=1) * len(partners)
    total_statistics = np.sum(g_statistics, axis=1, where=is_counted)
    total_degrees = np.sum(degrees_of_freedom, axis=1, where=is_counted)
    total_p_values = chdtrc(np.maximum(total_degrees, 1), total_statistics)
    variable_p_values = np.minimum(min_p_values, total_p_values)
    is_dependent = variable_p_values < _SIGNIFICANCE_LEVEL
    information = np.sum(np.maximum(g_statistics - degrees_of_freedom, 0), axis=1, where=is_counted) * is_dependent
    information /= 2 * sample.weights.sum()  # from the G statistic to nats per row
    is_multimodal = np.array([_is_multimodal(variable, sample) for variable in variables]) & (determinants < 0)
    reference = max(information.max(), 1e-12)
    if is_multimodal.any():  # beside a valley, a slight dependence is no evidence
        information[information < _MIN_INFORMATION] = 0
        reference = max(reference, _VALLEY_INFORMATION)
    weights = np.where(is_multimodal, 1, (information / reference) ** WEIGHT_EXPONENT)
    return Relevance(weights, variable_p_values, determinants)


def compute_residual_dependence(variables: list[Variable], codes: Ints, weights: Floats, labels: Ints) -> float:
    """Return the mutual information within the clusters `labels`, summed over the significant pairs of `variables`."""
    test_codes = np.array([_merge_codes(*pair, weights) for pair in zip(variables, codes.T, strict=True)])
    partners = np.arange(len(variables))
    totals = np.zeros((3, len(variables), len(variables)))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        statistics = np.zeros_like(totals)
        _fill_statistics(0, len(variables), test_codes.take(rows, axis=1), partners, weights[rows], statistics)
        totals += statistics
    g_statistics, degrees_of_freedom, _ = totals
    is_significant = chdtrc(np.maximum(degrees_of_freedom, 1), g_statistics) < _SIGNIFICANCE_LEVEL / len(variables) ** 2
    # G is twice the number of rows times the mutual information, and each pair occurs twice.
    return float(np.sum(g_statistics - degrees_of_freedom, where=is_significant) / (4 * weights.sum()))


def _merge_codes(variable: Variable, codes: Ints, weights: Floats) -> Ints:
    """Merge adjacent bins, or rare categories, so that contingency tables have full cells. Missing becomes -1."""
    code_weights = np.bincount(codes, weights, variable.n_codes + 1)[:-1]
    total_weight = code_weights.sum()
    n_bins = int(np.clip(np.sqrt(total_weight / _MIN_ROWS_PER_CELL), 2, _MAX_TEST_BINS))
    if isinstance(variable, NumericVariable) and not variable.is_discrete:
        groups = ((np.cumsum(code_weights) - code_weights / 2) * n_bins / total_weight).astype(int)
    else:
        min_weight = min(_MIN_ROWS_PER_CELL * n_bins, total_weight / (2 * _MAX_TEST_BINS))
        groups = np.where(code_weights >= min_weight, np.arange(variable.n_codes), -1)
        if (groups < 0).mean() > 0.75 and variable.n_codes > _MAX_TEST_BINS:
            groups = np.where(code_weights >= _MIN_ROWS_PER_CELL, np.arange(variable.n_codes), -1)
    _, groups = np.unique(groups, return_inverse=True)
    return np.append(groups, -1).astype(np.int8)[codes]


@kernel
def _fill_statistics(start: int, stop: int, codes: Ints, partners: Ints, weights: Floats, statistics: Floats) -> None:
    """For the variables start..stop and each partner, fill the three planes of `statistics`.

    They are the G statistic with Williams' correction, its degrees of freedom, and the fraction of the variable's
    entropy that the partner explains; that is 0 if the partner is often missing where the variable is not.
    """
    for i in range(start, stop):
        for slot, j in enumerate(partners):
            if i == j:
                continue
            # Code -1 is counted in the last row or column.
            table = np.zeros((codes[i].max() + 2, codes[j].max() + 2))
            for row in range(len(weights)):
                table[codes[i, row], codes[j, row]] += weights[row]
            row_sums = np.zeros(table.shape[0] - 1)
            column_sums = np.zeros(table.shape[1] - 1)
            joint_term = 0.0
            for a in range(len(row_sums)):
                for b in range(len(column_sums)):
                    row_sums[a] += table[a, b]
                    column_sums[b] += table[a, b]
                    joint_term += table[a, b] * np.log(max(table[a, b], 1e-300))
            total, n_rows, row_entropy, row_factor = _summarize_margin(row_sums)
            _, n_columns, column_entropy, column_factor = _summarize_margin(column_sums)
            if n_rows < 2 or n_columns < 2:
                continue
            information = max(row_entropy + column_entropy - np.log(total) + joint_term / total, 0.0)
            degrees = (n_rows - 1) * (n_columns - 1)
            statistics[0, i, slot] = 2 * total * information / (1 + row_factor * column_factor / (6 * total * degrees))
            statistics[1, i, slot] = degrees
            if 2 * total >= table[:-1].sum():
                statistics[2, i, slot] = information / row_entropy


@kernel
def _summarize_margin(sums: Floats) -> tuple[float, int, float, float]:
    """Return the total, the number of nonzero `sums`, their entropy, and their factor in Williams' correction."""
    total = sums.sum()
    count = 0
    entropy = 0.0
    factor = -1.0
    for value in sums:
        if value > 0:
            count += 1
            entropy -= value / total * np.log(value / total)
            factor += total / value
    return total, count, entropy, factor


def _find_binned_copies(variables: list[Variable], codes: Ints, sample: TableSample) -> Bools:
    """Return whether the codes of variable i are intervals of the number j, as an age group is of an age."""
    is_copy = np.zeros((len(variables), len(variables)), bool)
    n_codes = np.array([variable.n_codes for variable in variables])
    for j, variable in enumerate(variables):
        if not isinstance(variable, NumericVariable):
            continue
        values = sample.X[:, variable.column]
        sorted_codes = codes[np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]]
        for i in np.flatnonzero(n_codes < variable.n_codes):
            observed_codes = sorted_codes[sorted_codes[:, i] < n_codes[i], i]
            is_copy[i, j] = np.count_nonzero(np.diff(observed_codes)) < n_codes[i]
    return is_copy


def _group_indicators(variables: list[Variable], codes: Ints) -> Ints:
    """Return a group per variable, which adjacent flags share if at most one of them is set in any row.

    Such flags are the indicators of one category, so their dependence on each other is no evidence.
    """
    is_group_start = np.ones(len(variables), bool)
    # Either level of a flag may mean "set", so a group has several candidates for the rows in which it is set.
    group_masks: list[Bools] = []
    for index, variable in enumerate(variables):
        is_flag = isinstance(variable, CategoricalVariable) and variable.n_codes == 2
        masks = [codes[:, index] == code for code in range(2)] if is_flag else []
        unions = [group | mask for group in group_masks for mask in masks if not (group & mask).any()]
        is_group_start[index] = not unions
        group_masks = (unions or masks)[:2]
    return np.cumsum(is_group_start) - 1


def _find_determinants(is_determined: Bools) -> Ints:
    """Return the only variable that determines each variable, or -1. Agreement among three or more is evidence."""
    determinants = np.full(len(is_determined), -1)
    for index in np.flatnonzero(is_determined.sum(axis=1) == 1)[::-1]:
        determinant = is_determined[index].argmax()
        if determinants[determinant] < 0:
            determinants[index] = determinant
    return determinants


def _is_multimodal(variable: Variable, sample: TableSample) -> bool:
    if isinstance(variable, CategoricalVariable | LocationVariable):
        return isinstance(variable, LocationVariable)
    coordinates = variable.compute_spread_coordinates(sample.X, np.arange(len(sample.X), dtype=np.uint64))[:, 0]
    coordinates[sample.X[:, variable.column] == variable.atom] = np.nan  # an atom is a flag, and no mode
    levels, weights = count_levels(coordinates, sample.weights)
    if len(levels) < 3:
        return False
    # Each level is spread over one step, so that the histogram has no valleys between adjacent integers.
    gaps = np.pad(np.diff(levels), 1, constant_values=np.inf)
    half_steps = np.minimum(gaps[:-1], gaps[1:]) / 2
    bounds = np.column_stack([levels - half_steps, levels + half_steps]).ravel()
    cumulative_weights = np.repeat(np.append(0, np.cumsum(weights)), 2)[1:-1]
    for n_bins in _HISTOGRAM_SIZES:
        counts = np.diff(np.interp(np.linspace(bounds[0], bounds[-1], n_bins + 1), bounds, cumulative_weights))
        counts = counts[:-1] + counts[1:]
        peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        is_valley = peaks - counts > _MIN_VALLEY_Z_SCORE * np.sqrt(peaks + counts)
        if variable.is_discrete:
            is_valley &= counts < _MAX_DISCRETE_VALLEY_RATIO * peaks
        if is_valley.any():
            return True
    return False
