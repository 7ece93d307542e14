"""Rows without any neighbor, which belong to no cluster.

These are rows of zeros under cosine, rows of missing values in a mixed table, and rows with no finite distance to a
fitted row under precomputed distances.
"""

import numpy as np

from saddlecut.graph.queries import QueryEdges
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.refinement.partition import Partition
from saddlecut.refinement.prediction import NOISE, Prediction, predict_labels
from saddlecut.utils.arrays import Ints

_DIAGNOSTICS_KEYS = {Metric.COSINE: "zero_rows", Metric.PRECOMPUTED: "isolated_rows", Metric.MIXED: "empty_rows"}


def label_rows(partition: Partition, edges: QueryEdges) -> Prediction:
    """Return the result of `predict_labels`, with the label -1 and probability 0 for each isolated row."""
    prediction = predict_labels(partition, edges)
    isolated_rows = _find_isolated_rows(edges)
    prediction.labels[isolated_rows] = NOISE
    prediction.probabilities[isolated_rows] = 0
    return prediction


def count_isolated_rows(stages: FittedStages) -> dict[str, int]:
    """Return the entry of `diagnostics_` that counts the isolated training rows, if the metric can have any."""
    key = _DIAGNOSTICS_KEYS.get(stages.point_set.metric)
    return {} if key is None else {key: len(_find_isolated_rows(stages.training_edges))}


def _find_isolated_rows(edges: QueryEdges) -> Ints:
    unmatched_rows = np.flatnonzero(edges.point_of_row < 0)
    return unmatched_rows[edges.indices[:, 0] < 0]
