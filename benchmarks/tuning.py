"""Fit SaddleCut's tuned values with one whole suite left out, and score on that suite.

    python benchmarks/tuning.py DATA [--weights-only] [--cache DIRECTORY]

For each suite, every row of the hyperparameter table is chosen among the shipped value and two alternatives, by the
mean score on the other suites. The signal weights are then fitted from zero on the other suites. The script also
prints the weights fitted on all suites, and the score of every alternative.
"""

import argparse
from typing import NamedTuple

import joblib
import numpy as np
from scipy.optimize import minimize
from suites import (
    GENERATED_SUITES,
    PUBLIC_SUITES,
    SUITES,
    TRAINING_SEED,
    draw_class_subsets,
    format_table,
    load_suite,
    score_dataset,
    score_labels,
)

from saddlecut.backends.local import LocalBackend
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.hyperparameters import DIMENSIONS, HYPERPARAMETER_TABLE, Hyperparameters
from saddlecut.pipeline.partitioning import build_partition
from saddlecut.pipeline.scoring import build_partition_inputs
from saddlecut.preprocessing import build_point_set
from saddlecut.selection.cluster_range import parse_cluster_range
from saddlecut.selection.interlocking import has_interlocking_clusters
from saddlecut.selection.level_scores import compute_conductance_scores
from saddlecut.selection.level_signals import SignalWeights, compute_level_signals
from saddlecut.selection.tree_levels import compute_overlap_shift, find_best_level
from saddlecut.utils.threads import limit_threads

WEIGHT_NAMES = [f"{name}_weight" for name in SignalWeights._fields]
# The alternatives add and subtract these steps in the plane and in many dimensions.
STEPS = {
    "n_neighbors": (0, 3, 6),
    "n_bandwidth_neighbors": (0, 3, 3),
    "n_density_neighbors": (0, 4, 6),
    "tail_weight": (0, 0.5, 0),
    "log_non_mutual_weight": (0, 0.7, 0.7),
    "density_ratio_exponent": (0, 1, 0.75),
    "shared_neighbor_exponent": (0, 0, 0.7),
    "density_exponent": (0, 0.7, 0.5),
    "linkage_size_exponent": (0, 0.15, 0.2),
    "log_weak_link_bias": (0, 0.7, 2),
    "size_product_exponent": (0, 0, 0.2),
    "level_size_exponent": (0, 0.15, 0.15),
    "size_penalty": (0, 0.06, 0.06),
    "log_cloud_cut": (0, 0.3, 0.3),
    "balance_exponent": (0, 0, 0.3),
}
N_SUBSETS = 8
L2_PENALTY = 1e-4
LEVELS = np.unique(np.r_[2:17, np.round(16 * 1.1 ** np.arange(1, 35))].astype(int))
MAX_SCORED_ROWS = 4000


class LevelExample(NamedTuple):
    """Some levels of one tree: their features, of shape (n_levels, 1 + n_signals), and their adjusted Rand indices."""

    features: np.ndarray
    scores: np.ndarray


def build_inputs(X, table):
    return build_partition_inputs(build_point_set(X, None, Metric.EUCLIDEAN), LocalBackend(), table=table)


def score_table(data_directory, suite, table, first_seed=TRAINING_SEED):
    """Return the mean score of a suite with k given and with k withheld."""

    def score(dataset):
        inputs = build_inputs(dataset.X, table)

        def cluster(n_clusters):
            cluster_range = parse_cluster_range(n_clusters, inputs.point_set.n_points, None)
            partition = build_partition(inputs, find_best_level(inputs.hierarchy, inputs.scores, cluster_range))
            return partition.memberships.labels[inputs.point_set.point_of_row]

        return score_dataset(cluster, dataset.labelings)

    return np.nanmean([score(dataset) for dataset in load_suite(data_directory, suite, first_seed)], axis=0)


def collect_examples(data_directory, suite, table):
    """Return the examples of a suite's data sets, and those of subsets of their classes."""
    datasets = list(load_suite(data_directory, suite, TRAINING_SEED))
    groups = [datasets]
    if suite not in ["shapes", *GENERATED_SUITES]:
        rng = np.random.default_rng(0)
        groups.append([subset for dataset in datasets for subset in draw_class_subsets(dataset, N_SUBSETS, rng)])
    return [[example for dataset in group if (example := make_example(dataset, table))] for group in groups]


def make_example(dataset, table):
    inputs = build_inputs(dataset.X, table)
    hierarchy = inputs.hierarchy
    if dataset.labelings.max() == 1 or hierarchy.max_clusters < 3:
        return None
    dimension = hierarchy.graph.params.dimension
    params = Hyperparameters.from_dimension(dimension, hierarchy.n_points, table=table).selection
    conductance_scores = compute_conductance_scores(hierarchy, params.level_score)
    if has_interlocking_clusters(inputs.sample, hierarchy, conductance_scores.argmax() + 2):
        return None
    signals = compute_level_signals(hierarchy, inputs.sample_graph, conductance_scores)
    levels = np.union1d(LEVELS[len(signals) + 2 > LEVELS], signals.argmax(axis=0) + 2)
    signals = signals[levels - 2]

    rows = np.random.default_rng(0).permutation(len(dataset.X))[:MAX_SCORED_ROWS]
    basins = hierarchy.basin_of_point[inputs.point_set.point_of_row[rows]]
    level_labels = [hierarchy.tree.cut_labels(level)[basins] for level in levels]
    scores = [max(score_labels(labels, y[rows]) for y in dataset.labelings) for labels in level_labels]
    # The weights are interpolated between the plane, where only the conductance counts, and many dimensions.
    position = np.interp(np.log(dimension), np.log(DIMENSIONS[1:]), [0, 1])
    shift = compute_overlap_shift(inputs.point_set, inputs.sample_graph, inputs.scores.single_cluster.relative_cut)
    position += (1 - position) * shift
    return LevelExample(np.column_stack([(1 - position) * signals[:, 0], position * signals]), np.array(scores))


def fit_weights(groups):
    """Maximize the softmax-weighted score of the levels, with each group of examples counting equally."""
    examples = [example for group in groups for example in group]
    example_weights = np.concatenate([np.full(len(group), 1 / len(group) / len(groups)) for group in groups])
    lengths = np.array([len(example.scores) for example in examples])
    starts = np.cumsum(lengths) - lengths
    example_of_level = np.repeat(np.arange(len(examples)), lengths)
    features = np.vstack([example.features - example.features.mean(axis=0) for example in examples])
    scales = features.std(axis=0)
    features /= scales
    scores = np.concatenate([example.scores for example in examples])

    def compute_loss(weights):
        logits = features @ weights
        probabilities = np.exp(logits - np.maximum.reduceat(logits, starts)[example_of_level])
        probabilities /= np.add.reduceat(probabilities, starts)[example_of_level]
        expected_scores = np.add.reduceat(probabilities * scores, starts)
        slopes = probabilities * (scores - expected_scores[example_of_level]) * example_weights[example_of_level]
        loss = L2_PENALTY * weights @ weights - example_weights @ expected_scores
        return loss, 2 * L2_PENALTY * weights - features.T @ slopes

    bounds = [(0, None)] * len(scales)
    weights = minimize(compute_loss, np.zeros(len(scales)), jac=True, bounds=bounds).x / scales
    weights = np.round(weights[1:] / weights[0], 2).tolist()
    return {name: (*HYPERPARAMETER_TABLE[name][:2], weight) for name, weight in zip(WEIGHT_NAMES, weights, strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--weights-only", action="store_true", help="keep the other rows of the table as shipped")
    parser.add_argument("--cache", help="keep intermediate results here; delete it after changing the library")
    options = parser.parse_args()
    memory = joblib.Memory(options.cache, verbose=0)
    score = memory.cache(score_table)
    collect = memory.cache(collect_examples)
    shipped = dict(HYPERPARAMETER_TABLE)

    def score_suites(table):
        return {suite: score(options.data, suite, table) for suite in SUITES}

    def format_scores(scores):
        return [f"{given:.3f} / {withheld:.3f}" for given, withheld in scores.values()]

    shipped_scores = score_suites(shipped)
    rows = [["shipped", *format_scores(shipped_scores)]]
    alternatives = {}
    for name, steps in {} if options.weights_only else STEPS.items():
        alternatives[name] = {shipped[name]: shipped_scores}
        for sign in (-1, 1):
            values = tuple(np.round(np.add(shipped[name], np.multiply(sign, steps)), 2).tolist())
            alternatives[name][values] = score_suites(shipped | {name: values})
            rows.append([f"{name} {values}", *format_scores(alternatives[name][values])])

    def fit_table(training_suites):
        def select_values(scores_by_values):
            means = [np.mean([scores[suite] for suite in training_suites]) for scores in scores_by_values.values()]
            return list(scores_by_values)[np.argmax(means)]

        table = shipped | {name: select_values(scores) for name, scores in alternatives.items()}
        return table | fit_weights(
            [group for suite in training_suites for group in collect(options.data, suite, table)]
        )

    left_out_scores = {}
    for suite in PUBLIC_SUITES:
        left_out_scores[suite] = score(options.data, suite, fit_table([other for other in SUITES if other != suite]))
    rows.insert(1, ["left out", *format_scores(left_out_scores), *[""] * len(GENERATED_SUITES)])
    print(format_table(["k given / withheld", *SUITES], rows))
    print(fit_weights([group for suite in SUITES for group in collect(options.data, suite, shipped)]))


if __name__ == "__main__":
    with limit_threads():
        main()
