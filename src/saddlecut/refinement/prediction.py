"""Label rows from their edges to the points of a partition."""

from typing import NamedTuple

import numpy as np

from saddlecut.graph.queries import QueryEdges
from saddlecut.refinement.partition import Partition
from saddlecut.refinement.propagation import MAX_MEMBERSHIPS, Memberships, average_neighbor_memberships
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.memory import require_memory
from saddlecut.utils.threads import map_blocks

NOISE = -1


class Prediction(NamedTuple):
    """The results for some rows.

    Attributes
    ----------
    labels : ndarray of shape (n_samples,)
        The cluster of each row.
    probabilities : ndarray of shape (n_samples,)
        The probability of that cluster.
    outlier_scores : ndarray of shape (n_samples,)
        The distance to the row's nearest neighbors, relative to that of a typical row.
    """

    labels: Ints
    probabilities: Floats
    outlier_scores: Floats


def predict_labels(partition: Partition, edges: QueryEdges) -> Prediction:
    """Return the label, its probability and the outlier score of each row of `edges`."""
    memberships = _compute_row_memberships(partition, edges, n_slots=1)
    log_isolation, typical_log_isolation = _get_score_terms(partition, edges)
    n_rows = len(log_isolation)
    labels = np.empty(n_rows, np.int64)
    probabilities = np.empty(n_rows)
    outlier_scores = np.empty(n_rows)

    uniform = 1 / partition.n_clusters

    def fill_block(start: int, stop: int) -> None:
        rows = slice(start, stop)
        np.maximum(memberships.labels[rows], 0, out=labels[rows])
        top_probabilities = np.maximum(memberships.probabilities[rows, 0], uniform, dtype=np.float64)
        confidence = partition.confidence[labels[rows]]
        probabilities[rows] = confidence * top_probabilities + (1 - confidence) * uniform
        np.exp(log_isolation[rows] - typical_log_isolation[labels[rows]], out=outlier_scores[rows], dtype=np.float64)

    map_blocks(fill_block, n_rows, size=1 << 16)
    if edges.outlier_factors is not None:
        outlier_scores *= edges.outlier_factors
    if partition.is_noise is not None:
        thresholds = partition.density_stats.noise_threshold[labels[edges.point_of_row < 0]]
        is_noise = edges.gather_values(partition.is_noise, edges.log_density < thresholds)
        labels[is_noise] = NOISE
        probabilities[is_noise] = 0
    return Prediction(labels, probabilities, outlier_scores)


def predict_probabilities(partition: Partition, edges: QueryEdges) -> Floats:
    """Return the probabilities with shape (n_rows, n_clusters). They are uniform for a row without neighbors."""
    n_rows = len(edges.point_of_row)
    operation = f"An array of {n_rows:,} rows by {partition.n_clusters:,} clusters"
    require_memory(8 * n_rows * partition.n_clusters, operation, "Pass fewer rows at a time, or use assess.")
    memberships = _compute_row_memberships(partition, edges)
    probabilities = memberships.to_dense(partition.n_clusters)
    probabilities[memberships.labels < 0] = 1
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    confidence = partition.confidence[memberships.labels, None]
    probabilities *= confidence
    probabilities += (1 - confidence) / partition.n_clusters
    return probabilities


def _get_score_terms(partition: Partition, edges: QueryEdges) -> tuple[Floats, Floats]:
    """Return the log isolation of each row, and the typical one of each cluster."""
    if partition.log_isolation is None or partition.typical_log_isolation is None or edges.log_isolation is None:
        # A model of format 1 keeps the scores that it was saved with.
        log_density = edges.gather_values(partition.log_density, edges.log_density)
        return -log_density, -partition.density_stats.median_log_density
    return edges.gather_values(partition.log_isolation, edges.log_isolation), partition.typical_log_isolation


def _compute_row_memberships(partition: Partition, edges: QueryEdges, n_slots: int = MAX_MEMBERSHIPS) -> Memberships:
    """Return the `n_slots` most probable clusters of each row."""
    unmatched = average_neighbor_memberships(edges.indices, edges.weights, partition.memberships, partition.n_clusters)
    if partition.classifier is not None and edges.codes is not None:
        unmatched = partition.classifier.predict_memberships(edges.codes, unmatched)
    return Memberships._make(
        edges.gather_values(np.ascontiguousarray(point_values[:, :n_slots]), unmatched_values[:, :n_slots])
        for point_values, unmatched_values in zip(partition.memberships, unmatched, strict=True)
    )
