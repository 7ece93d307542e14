"""Fit a latent class model to a sample by expectation maximization from several starts."""

from typing import NamedTuple

import numpy as np

from saddlecut.preprocessing.known_labels import match_labels_to_clusters
from saddlecut.refinement.latent_classes import (
    ClassModel,
    CodedRows,
    CodeSpace,
    compute_expected_counts,
    compute_posteriors,
    count_codes,
    estimate_model,
)
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel

# All starts run this many iterations on a prefix of the sample, and the best one continues on all of it.
_N_STARTS = 8
_N_START_ITERATIONS = 12
_N_START_ROWS = 1500
_MAX_ITERATIONS = 60
_TOLERANCE_PER_ROW = 1e-4


class ClassSample(NamedTuple):
    """The sample of a table, as codes and as points."""

    space: CodeSpace
    rows: CodedRows
    points: Floats  # (n_rows, n_coordinates) float32
    labeled_rows: CodedRows | None = None  # the rows with known labels, which are the first classes


def fit_class_model(sample: ClassSample, n_classes: int, n_rounds: int) -> tuple[ClassModel, float]:
    """Return the model of the highest likelihood, and its log-likelihood ratio against a single class.

    The first of `n_rounds` starts from random seeds. Each later one tries to move a class of the best model.
    """
    space = sample.space
    rows = sample.rows
    start_rows = rows.select_rows(slice(_N_START_ROWS))
    points = sample.points[:_N_START_ROWS]
    rng = np.random.default_rng(n_classes)

    def run_starts(start_labels: list[Ints]) -> ClassModel:
        counts = np.hstack([count_codes(space, start_rows, labels, n_classes) for labels in start_labels])
        return _iterate_models(space, estimate_model(space, counts, _N_STARTS), start_rows)

    def select_best(models: ClassModel, rows: CodedRows) -> ClassModel:
        _, log_likelihoods = compute_expected_counts(models, rows, _N_STARTS)
        return models.select_classes(log_likelihoods.argmax() * n_classes + np.arange(n_classes))

    models = run_starts([_label_by_seeds(points, start_rows.weights, rng.random(n_classes)) for _ in range(_N_STARTS)])
    for _ in range(n_rounds - 1 if n_classes > 1 else 0):
        posteriors = compute_posteriors(select_best(models, rows), start_rows.codes)
        moves = [_move_class(posteriors, points, start_rows.weights, rng) for _ in range(_N_STARTS - 1)]
        models = run_starts([posteriors.argmax(axis=1), *moves])
    if sample.labeled_rows is not None:
        models = _align_models(space, models, sample.labeled_rows)
        models = _iterate_models(space, models, _concatenate_rows(start_rows, sample.labeled_rows))
        rows = _concatenate_rows(rows, sample.labeled_rows)

    model = select_best(models, rows)
    log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        previous_log_likelihood = log_likelihood
        counts, (log_likelihood,) = compute_expected_counts(model, rows)
        model = estimate_model(space, counts)
        if abs(log_likelihood - previous_log_likelihood) < _TOLERANCE_PER_ROW * rows.weights.sum():
            break
    return model, float(log_likelihood)


def _move_class(posteriors: Floats, points: Floats, weights: Floats, rng: np.random.Generator) -> Ints:
    """Return labels in which a random class, probably a small one, is removed and a large one is split."""
    n_classes = posteriors.shape[1]
    class_weights = np.bincount(posteriors.argmax(axis=1), weights, n_classes)
    removed = np.argmin(class_weights * rng.exponential(size=n_classes))
    labels: Ints = np.where(np.arange(n_classes) == removed, -1, posteriors).argmax(axis=1)
    split = np.argmax(np.bincount(labels, weights, n_classes) / rng.exponential(size=n_classes))
    members = np.flatnonzero(labels == split)
    halves = _label_by_seeds(points[members], weights[members], rng.random(2))
    labels[members[halves == 1]] = removed
    return labels


def _iterate_models(space: CodeSpace, models: ClassModel, rows: CodedRows) -> ClassModel:
    for _ in range(_N_START_ITERATIONS):
        counts, _ = compute_expected_counts(models, rows, _N_STARTS)
        models = estimate_model(space, counts, _N_STARTS)
    return models


def _align_models(space: CodeSpace, models: ClassModel, labeled_rows: CodedRows) -> ClassModel:
    """Reorder each model's classes to match the known labels. The first model's are estimated from them instead."""
    n_labels = int(labeled_rows.known_classes.max()) + 1
    order = []
    for classes in np.arange(len(models.log_priors)).reshape(_N_STARTS, -1):
        posteriors = compute_posteriors(models.select_classes(classes), labeled_rows.codes)
        matched = classes[match_labels_to_clusters(labeled_rows.known_classes, posteriors)]
        order.append(np.append(matched, np.setdiff1d(classes, matched)))
    models = models.select_classes(np.concatenate(order))
    supervised = estimate_model(space, count_codes(space, labeled_rows, labeled_rows.known_classes, n_labels))
    models.log_ratios[:, :n_labels] = supervised.log_ratios
    models.log_priors[: len(order[0])] = -np.log(len(order[0]))
    return models


def _concatenate_rows(first: CodedRows, second: CodedRows) -> CodedRows:
    return CodedRows._make(np.concatenate(pair) for pair in zip(first, second, strict=True))


@kernel
def _label_by_seeds(points: Floats, weights: Floats, deviates: Floats) -> Ints:
    """Draw one k-means++ seed per uniform deviate, and return the nearest seed of each point."""
    labels = np.zeros(len(points), np.int64)
    distances = np.full(len(points), 1e30)
    for label in range(len(deviates)):
        cumulative_weights = np.cumsum(weights * distances)
        seed = min(np.searchsorted(cumulative_weights, deviates[label] * cumulative_weights[-1]), len(points) - 1)
        for i in range(len(points)):
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[i, axis] - points[seed, axis]) ** 2
            if distance < distances[i]:
                distances[i] = distance
                labels[i] = label
    return labels
