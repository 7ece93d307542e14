"""A latent class model: within a class the variables are independent, and each has its own distribution of codes.

The distribution of a number or a location is a kernel estimate on its bins, so it may be skewed or have a mass at
zero. Only dependence between variables raises the likelihood, and a missing value contributes nothing to it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.preprocessing.mixed.variables import CategoricalVariable, Variable
from saddlecut.refinement.propagation import MAX_MEMBERSHIPS, Memberships
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import inline_kernel, kernel
from saddlecut.utils.threads import map_blocks

# The width of the smoothing kernel, in standard deviations of the variable.
BANDWIDTH = 0.6
# The probability that a value comes from the whole table and not from the row's class. It bounds one value's effect.
CONTAMINATION = 0.03
# Each class starts with this many rows that are distributed like the whole table.
_PRIOR_WEIGHT = 2.0
# The effective number of parameters of a kernel estimate, per coordinate.
_PARAMETERS_PER_COORDINATE = 3
_MIN_KERNEL_VALUE = 1e-3
_MIN_LOG_POSTERIOR = -20.0


class CodeSpace(NamedTuple):
    """The codes of all variables in one range: code c of variable j has the index `offsets[j] + c`."""

    offsets: Ints  # (n_variables + 1,); the last index of each variable is its missing value
    smoothing: SparseMatrix  # (n_indices, n_indices): maps counts to smoothed counts over smoothed frequencies
    n_parameters: Floats  # (n_variables,), per class


class ClassModel(NamedTuple):
    """The parameters of one model, or of several with the same number of classes side by side."""

    offsets: Ints  # as in `CodeSpace`
    log_priors: Floats  # (n_classes,) float32
    log_ratios: Floats  # (n_indices, n_classes) float32: a code's probability in the class over that in the table

    def select_classes(self, classes: Ints) -> "ClassModel":
        """Return the model whose class i is `classes[i]`."""
        return ClassModel(self.offsets, self.log_priors[classes], np.ascontiguousarray(self.log_ratios[:, classes]))


class CodedRows(NamedTuple):
    """The rows to which a model is fitted."""

    codes: Ints  # (n_rows, n_variables) uint8
    weights: Floats  # (n_rows,)
    known_classes: Ints  # (n_rows,) int32; -1 if unknown

    def select_rows(self, rows: Ints | slice) -> "CodedRows":
        return CodedRows(self.codes[rows], self.weights[rows], self.known_classes[rows])


def build_code_space(variables: Sequence[Variable], codes: Ints, weights: Floats) -> CodeSpace:
    """Return the code space of `variables`, with the frequencies of these weighted rows."""
    offsets = np.cumsum([0] + [variable.n_codes + 1 for variable in variables])
    positions = []
    values = []
    n_parameters = []
    for variable, variable_codes, offset in zip(variables, codes.T, offsets[:-1], strict=True):
        counts = np.bincount(variable_codes, weights, variable.n_codes + 1)[:-1]
        if isinstance(variable, CategoricalVariable) or variable.is_discrete:
            similarities = np.eye(variable.n_codes)
            n_parameters.append(variable.n_codes - 1)
        else:
            centers = variable.bin_centers / BANDWIDTH
            similarities = (1 + np.square(centers[:, None] - centers).sum(axis=2)) ** -3
            similarities[similarities < _MIN_KERNEL_VALUE] = 0
            n_parameters.append(_PARAMETERS_PER_COORDINATE * centers.shape[1])
        frequencies = np.maximum(similarities @ counts / max(counts.sum(), 1e-12), 1e-12)
        rows, columns = np.nonzero(similarities)
        positions.append(offset + np.array([rows, columns]))
        values.append(similarities[rows, columns] / frequencies[rows])
    # One call, since constructing a sparse array per variable is slow.
    smoothing = sp.csr_array((np.concatenate(values), tuple(np.hstack(positions))), shape=(offsets[-1], offsets[-1]))
    return CodeSpace(offsets, smoothing, np.array(n_parameters, np.float64))


def count_codes(space: CodeSpace, rows: CodedRows, labels: Ints, n_classes: int) -> Floats:
    """Return the weight of each code in each class of `labels`, with shape (n_indices, n_classes)."""
    cells = (rows.codes + space.offsets[:-1]) * n_classes + labels[:, None]
    weights = np.repeat(rows.weights, rows.codes.shape[1])
    return np.bincount(cells.ravel(), weights, space.offsets[-1] * n_classes).reshape(-1, n_classes)


def estimate_model(space: CodeSpace, counts: Floats, n_models: int = 1) -> ClassModel:
    """The M step: return the parameters for these `counts` of codes per class."""
    missing_indices = space.offsets[1:] - 1
    totals = np.add.reduceat(counts, space.offsets[:-1])
    observed_totals = np.repeat(totals - counts[missing_indices], np.diff(space.offsets), axis=0)
    ratios = (space.smoothing @ counts + _PRIOR_WEIGHT) / (observed_totals + _PRIOR_WEIGHT)
    log_ratios = np.log((1 - CONTAMINATION) * ratios + CONTAMINATION, dtype=np.float32)
    log_ratios[missing_indices] = 0
    class_weights = totals[0] + 1e-3
    log_priors = np.log(class_weights * n_models / class_weights.sum(), dtype=np.float32)
    return ClassModel(space.offsets, log_priors, np.ascontiguousarray(log_ratios))


def compute_expected_counts(model: ClassModel, rows: CodedRows, n_models: int = 1) -> tuple[Floats, Floats]:
    """The E step: return the expected counts, and each model's log-likelihood ratio against a single class."""
    counts = np.zeros(model.log_ratios.shape, np.float32)
    log_likelihoods = np.zeros(n_models)
    _accumulate_counts(model, rows, counts, log_likelihoods)
    return counts.astype(np.float64), log_likelihoods


def compute_variable_gains(space: CodeSpace, counts: Floats) -> Floats:
    """Return the log-likelihood that each variable gains from classes with these `counts`, less that of chance."""
    gains = np.add.reduceat((counts * estimate_model(space, counts).log_ratios).sum(axis=1), space.offsets[:-1])
    return np.asarray(np.maximum(gains - (counts.shape[1] - 1) * space.n_parameters / 2, 0))


def compute_posteriors(model: ClassModel, codes: Ints) -> Floats:
    """Return the probability of each class, with shape (n_rows, n_classes)."""
    posteriors = np.empty((len(codes), len(model.log_priors)), np.float32)
    _fill_posteriors(model, codes, posteriors)
    return posteriors


class RowClassifier(NamedTuple):
    """Labels rows by their codes, by the graph, or by both if some of the graph's coordinates were imputed."""

    model: ClassModel
    graph_weights: Floats | None  # (n_variables,): the shares in the graph's distances; None if it has no vote

    def predict_memberships(self, codes: Ints, graph_memberships: Memberships | None = None) -> Memberships:
        """Return the most probable classes of each row. A complete row keeps its `graph_memberships`."""
        n_classes = len(self.model.log_priors)
        shape = (len(codes), MAX_MEMBERSHIPS)
        memberships = Memberships(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
        missing_codes = np.diff(self.model.offsets) - 1
        graph_weights = self.graph_weights

        def predict_block(start: int, stop: int) -> None:
            rows = np.arange(start, stop)
            if graph_memberships is None or graph_weights is None:
                posteriors = compute_posteriors(self.model, codes[rows])
            else:
                memberships.set_rows(rows, _select_rows(graph_memberships, rows))
                missing_weights = ((codes[rows] == missing_codes) * graph_weights).sum(axis=1)
                missing_fractions = missing_weights / (graph_weights.sum() or 1)
                rows = rows[missing_fractions > 0]
                # Squared, so that with one of two coordinates imputed the model outweighs the graph.
                graph_fractions = (1 - missing_fractions[missing_fractions > 0, None]) ** 2
                posteriors = (1 - graph_fractions) * compute_posteriors(self.model, codes[rows])
                posteriors += graph_fractions * _select_rows(graph_memberships, rows).to_dense(n_classes)
            classes = np.argsort(-posteriors, axis=1, kind="stable")[:, :MAX_MEMBERSHIPS]
            probabilities = np.take_along_axis(posteriors, classes, axis=1)
            memberships.clusters[rows, :n_classes] = np.where(probabilities > 0, classes, -1)
            memberships.probabilities[rows, :n_classes] = probabilities / probabilities.sum(axis=1, keepdims=True)

        map_blocks(predict_block, len(codes), size=max((1 << 18) // max(n_classes, codes.shape[1]), 16))
        return memberships


def _select_rows(memberships: Memberships, rows: Ints) -> Memberships:
    return Memberships(memberships.clusters[rows], memberships.probabilities[rows])


@inline_kernel
def _sum_log_ratios(model: ClassModel, codes: Ints, row: int, scores: Floats) -> None:
    offsets, log_priors, log_ratios = model
    for c in range(len(scores)):
        scores[c] = log_priors[c]
    for j in range(codes.shape[1]):
        index = np.uint64(offsets[j] + codes[row, j])
        for c in range(len(scores)):
            scores[c] += log_ratios[index, c]


@inline_kernel
def _apply_softmax(scores: Floats, start: int, stop: int, total: float) -> float:
    """Replace `scores[start:stop]` by their softmax times `total`, and return the log of the normalizer."""
    max_score = scores[start]
    for c in range(start, stop):
        max_score = max(max_score, scores[c])
    normalizer = np.float32(0)
    for c in range(start, stop):
        difference = scores[c] - max_score
        scores[c] = np.exp(difference) if difference > _MIN_LOG_POSTERIOR else np.float32(0)
        normalizer += scores[c]
    factor = np.float32(total) / normalizer
    for c in range(start, stop):
        scores[c] *= factor
    return max_score + np.log(normalizer)


@kernel
def _fill_posteriors(model: ClassModel, codes: Ints, posteriors: Floats) -> None:
    for row in range(len(codes)):
        _sum_log_ratios(model, codes, row, posteriors[row])
        _apply_softmax(posteriors[row], 0, posteriors.shape[1], 1.0)


@kernel
def _accumulate_counts(model: ClassModel, rows: CodedRows, counts: Floats, log_likelihoods: Floats) -> None:
    codes, weights, known_classes = rows
    offsets = model.offsets
    scores = np.empty(counts.shape[1], np.float32)
    n_classes = len(scores) // len(log_likelihoods)
    for row in range(len(codes)):
        _sum_log_ratios(model, codes, row, scores)
        if known_classes[row] >= 0:
            for c in range(len(scores)):
                if c % n_classes != known_classes[row]:
                    scores[c] = -np.inf
        for m in range(len(log_likelihoods)):
            log_normalizer = _apply_softmax(scores, m * n_classes, (m + 1) * n_classes, weights[row])
            log_likelihoods[m] += weights[row] * log_normalizer
        for j in range(codes.shape[1]):
            index = np.uint64(offsets[j] + codes[row, j])
            for c in range(len(scores)):
                counts[index, c] += scores[c]
