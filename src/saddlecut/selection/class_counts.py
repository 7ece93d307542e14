"""Score the number of classes of a latent class model."""

from typing import NamedTuple

import numpy as np

from saddlecut.refinement.centroids import compute_centroids, compute_squared_distances
from saddlecut.refinement.class_fitting import ClassSample, fit_class_model
from saddlecut.refinement.latent_classes import ClassModel, CodedRows, compute_posteriors
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

# A count's score is its silhouette times this power of its likelihood gain. The likelihood alone keeps rising with
# each minor dependence, and the silhouette alone prefers two clusters.
GAIN_EXPONENT = 0.25
# Counts are tried in batches, until a batch raises the gain by less than this factor.
_COUNT_BATCHES = ((2, 3, 4, 5), (6, 7), (8, 9), (10, 11), (12, 14), (16, 18), (20, 24))
_MIN_GAIN_RATIO = 1.01
_N_ROUNDS = 2
_MAX_UNLABELED_CLASS_FRACTION = 0.05


class CountScore(NamedTuple):
    """The evidence for one number of classes."""

    n_classes: int
    gain: float  # the log-likelihood per row above that of one class, less 1 per parameter
    silhouette: float
    labels: Ints  # (n_sample_rows,)

    @property
    def score(self) -> float:
        return float(max(self.silhouette, 0) * max(self.gain, 0) ** GAIN_EXPONENT)


def score_class_counts(sample: ClassSample, min_count: int = 2) -> list[CountScore]:
    """Fit models with increasing numbers of classes from `min_count`, and return their scores, best first."""
    scores: list[CountScore] = []
    best_gain = 0.0
    for batch in _COUNT_BATCHES:
        counts = [count - 2 + min_count for count in batch]
        batch_scores = map_blocks(_score_count, len(counts), sample, counts, size=1)
        scores += batch_scores
        batch_gain = max(score.gain for score in batch_scores)
        if batch_gain <= _MIN_GAIN_RATIO * best_gain or batch_gain > batch_scores[-1].gain * _MIN_GAIN_RATIO:
            break
        best_gain = batch_gain
    return sorted(scores, key=lambda score: -score.score)


def _score_count(index: int, stop: int, sample: ClassSample, counts: list[int]) -> CountScore:
    n_classes = counts[index]
    model, log_likelihood = fit_class_model(sample, n_classes, _N_ROUNDS)
    weights = sample.rows.weights
    gain = (log_likelihood - (n_classes - 1) * sample.space.n_parameters.sum()) / weights.sum()
    labels = compute_posteriors(model, sample.rows.codes).argmax(axis=1)
    has_empty_class = not np.bincount(labels, weights, n_classes).all()
    silhouette = 0.0 if has_empty_class else _compute_silhouette(sample.points, weights, labels)
    if sample.labeled_rows is not None and _contradicts_labels(model, sample.labeled_rows):
        silhouette = 0.0
    return CountScore(n_classes, float(gain), silhouette, labels)


def _contradicts_labels(model: ClassModel, labeled_rows: CodedRows) -> bool:
    """Return whether the classes without a known label would take labeled rows, if those were free."""
    classes = compute_posteriors(model, labeled_rows.codes).argmax(axis=1)
    return bool(np.mean(classes > labeled_rows.known_classes.max()) > _MAX_UNLABELED_CLASS_FRACTION)


def _compute_silhouette(points: Floats, weights: Floats, labels: Ints) -> float:
    """Return the mean silhouette by the distances to the classes' centroids. No class may be empty."""
    centroids = compute_centroids(points, labels, weights).astype(np.float64)
    is_member = labels[:, None] == np.arange(len(centroids))
    squared_distances = compute_squared_distances(points, centroids)
    distances = np.sqrt(np.maximum(squared_distances, 1e-12))
    own_distances = distances[is_member]
    other_distances = np.where(is_member, np.inf, distances).min(axis=1)
    silhouettes = (other_distances - own_distances) / np.maximum(own_distances, other_distances)
    return float(np.average(silhouettes, weights=weights))
