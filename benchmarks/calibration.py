"""How often a row stays in its cluster in a refit on 90% of the rows, by its value of `probabilities_`.

    python benchmarks/calibration.py DATA [--cache DIRECTORY]

Each data set is fitted with k withheld, with its k, and with twice its k. The script also fits the risk weights of
`saddlecut.refinement.confidence`: on all suites, and with each suite left out for the table's last column.
"""

import argparse
from itertools import pairwise
from typing import NamedTuple

import joblib
import numpy as np
from scipy.optimize import linear_sum_assignment, nnls
from sklearn.metrics.cluster import contingency_matrix
from suites import PUBLIC_SUITES, count_classes, format_table, load_suite

from saddlecut import SaddleCut
from saddlecut.refinement.confidence import compute_risk_factors
from saddlecut.selection.cluster_range import parse_cluster_range

N_REFITS = 4
N_SCORED_ROWS = 400
BIN_EDGES = [0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0001]


class Observations(NamedTuple):
    """One entry per row."""

    retention: np.ndarray
    probabilities: np.ndarray
    memberships: np.ndarray  # the probabilities before the confidence is applied
    features: np.ndarray  # the probabilities are memberships - features @ risk weights


def observe(X, n_clusters, rng):
    model = SaddleCut(n_clusters).fit(X)
    stages = model.get_stages()
    matches = np.full((N_REFITS, len(X)), np.nan)
    for refit in range(N_REFITS):
        rows = rng.permutation(len(X))[: int(0.9 * len(X))]
        _, old_labels = np.unique(model.labels_[rows], return_inverse=True)
        new_labels = SaddleCut(n_clusters).fit_predict(X[rows])
        new_label_of_old = np.full(model.n_clusters_, -1)
        old, new = linear_sum_assignment(contingency_matrix(old_labels, new_labels), maximize=True)
        new_label_of_old[old] = new
        matches[refit, rows] = new_label_of_old[old_labels] == new_labels

    rows = rng.choice(np.flatnonzero(np.isfinite(matches).any(axis=0)), N_SCORED_ROWS)
    cluster_range = parse_cluster_range(n_clusters, stages.point_set.n_points, None)
    factors = compute_risk_factors(stages.partition, stages.hierarchy, stages.selection.scores, cluster_range)
    memberships = stages.partition.memberships.probabilities[stages.point_set.point_of_row[rows], 0]
    features = factors[model.labels_[rows]] * (memberships - 1 / model.n_clusters_)[:, None]
    return Observations(np.nanmean(matches[:, rows], axis=0), model.probabilities_[rows], memberships, features)


def observe_dataset(X, n_classes):
    rng = np.random.default_rng(0)
    return concatenate([observe(X, n_clusters, rng) for n_clusters in (None, n_classes, 2 * n_classes)])


def concatenate(parts):
    return Observations._make(map(np.concatenate, zip(*parts, strict=True)))


def fit_risk_weights(observations):
    return nnls(observations.features, observations.memberships - observations.retention)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--cache", help="keep intermediate results here; delete it after changing the library")
    options = parser.parse_args()
    observe_cached = joblib.Memory(options.cache, verbose=0).cache(observe_dataset)
    by_suite = [
        concatenate(
            [observe_cached(X, count_classes(labelings[0])) for _, X, labelings in load_suite(options.data, suite)]
        )
        for suite in PUBLIC_SUITES
    ]
    left_out_probabilities = np.concatenate(
        [
            part.memberships - part.features @ fit_risk_weights(concatenate(by_suite[:i] + by_suite[i + 1 :]))
            for i, part in enumerate(by_suite)
        ]
    )
    observations = concatenate(by_suite)
    rows = []
    for low, high in pairwise(BIN_EDGES):
        in_bin = (low <= observations.probabilities) & (observations.probabilities < high)
        in_left_out_bin = (low <= left_out_probabilities) & (left_out_probabilities < high)
        means = observations.retention[in_bin].mean(), observations.retention[in_left_out_bin].mean()
        rows.append([f"{low:.2f} to {high:.2f}", f"{in_bin.mean():.1%}", *map(float, means)])
    print(format_table(["probability", "rows", "stayed", "stayed, suite left out"], rows))
    print("risk weights:", fit_risk_weights(observations).round(2))


if __name__ == "__main__":
    main()
