"""Measure stable ids, `partial_fit`, novelty and noise: python benchmarks/decisions.py DATA [PART...]

DATA is the directory that `suites.py` describes.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, f1_score, roc_auc_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors
from suites import format_table, load_suite

from saddlecut import SaddleCut

SEEDS = (100, 101, 102)
N_BATCHES = 5
MAX_ROWS = 10_000


def load_sets(data_directory, *suites):
    """Yield the name, the rows and the classes of each set."""
    for suite in suites:
        for dataset in load_suite(data_directory, suite):
            yield suite, dataset.name, dataset.X, dataset.labelings[0]


def compute_best_share(labels, other_labels):
    """Return the share of rows that keep their cluster under the best one-to-one matching."""
    counts = contingency_matrix(labels, other_labels)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(labels)


def measure_ids(data_directory):
    X, y = next((X, y) for _, name, X, y in load_sets(data_directory, "real") if name == "banking77")
    results = {}
    for rng in map(np.random.default_rng, SEEDS):
        draws = rng.random(len(X))
        is_unseen = np.isin(y, rng.choice(np.unique(y), 5, replace=False))
        all_rows = draws >= 0
        changes = {
            "drop 1%": (all_rows, draws > 0.01),
            "add 20%": (draws < 1 / 1.2, all_rows),
            "add five classes": (~is_unseen, all_rows),
        }
        for name, (is_old, is_new) in changes.items():
            old = SaddleCut().fit(X[is_old])
            new = SaddleCut().fit(X[is_new], previous_model=old)
            old_ids = old.labels_[is_new[is_old]]
            new_ids = new.cluster_ids_[new.labels_[is_old[is_new]]]
            appeared = [entry["cluster"] for entry in new.cluster_changes_ if entry["change"] == "appeared"]
            shares = [np.mean(old_ids == new_ids), compute_best_share(old_ids, new_ids)]
            results.setdefault(name, []).append([*shares, shares[1] - shares[0], len(appeared)])
    rows = [
        [name, *np.mean(values, axis=0)[:2], np.max(values, axis=0)[2], [int(value[3]) for value in values]]
        for name, values in results.items()
    ]
    print(format_table(["banking77", "same id", "best matching", "largest gap", "appeared"], rows))


def measure_partial_fit(data_directory):
    rows = []
    for _, name, X, _ in load_sets(data_directory, "real", "text"):
        rng = np.random.default_rng(SEEDS[0])
        X = rng.permutation(X)[:MAX_ROWS]
        model = SaddleCut()
        for batch in np.array_split(X, N_BATCHES):
            start = time.perf_counter()
            model.partial_fit(batch)
            last_seconds = time.perf_counter() - start
        start = time.perf_counter()
        labels = SaddleCut().fit_predict(X)
        time_ratio = last_seconds / (time.perf_counter() - start)
        agreements = [adjusted_rand_score(labels, model.labels_)]
        for fraction in 0.99, 0.9:
            first, second = rng.random((2, len(X))) < fraction
            first_labels = SaddleCut().fit_predict(X[first])[second[first]]
            agreements.append(adjusted_rand_score(first_labels, SaddleCut().fit_predict(X[second])[first[second]]))
        rows.append([name, *agreements, time_ratio])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print(format_table(["set", "batches and one fit", "refits of 99%", "refits of 90%", "last call / fit"], rows))


def score_novelty(X, y, rng):
    """Return the AUC of the outlier score and of the nearest distance, and the share of false alarms."""
    classes = np.unique(y[y > 0])
    is_novel = np.isin(y, rng.choice(classes, np.clip(round(0.2 * len(classes)), 1, 10), replace=False))
    familiar_rows = rng.permutation(np.flatnonzero(~is_novel & (y > 0)))[:MAX_ROWS]
    fitted_rows, fresh_rows = np.split(familiar_rows, [int(0.75 * len(familiar_rows))])
    queries = np.r_[fresh_rows, rng.permutation(np.flatnonzero(is_novel))[:1000]]
    model = SaddleCut().fit(X[fitted_rows])
    scores = model.assess(X[queries]).outlier_scores
    distances, _ = NearestNeighbors(n_neighbors=1).fit(X[fitted_rows]).kneighbors(X[queries])
    aucs = [roc_auc_score(is_novel[queries], values) for values in (scores, distances[:, 0])]
    return [*aucs, 100 * np.mean(scores[: len(fresh_rows)] > model.outlier_threshold_)]


def measure_novelty(data_directory):
    rows = []
    for suite in "real", "text":
        suite_rows = []
        for _, name, X, y in load_sets(data_directory, suite):
            if len(np.unique(y[y > 0])) >= 3:
                scores = [score_novelty(X, y, np.random.default_rng(seed)) for seed in SEEDS]
                suite_rows.append([name, *np.mean(scores, axis=0)])
        rows += [*suite_rows, [f"mean of {suite}", *np.mean([row[1:] for row in suite_rows], axis=0)]]
    print(format_table(["set", "AUC of outlier_scores", "AUC of nearest distance", "% of fresh rows above"], rows))


def measure_noise(data_directory):
    rows = []
    for dataset in load_suite(data_directory, "shapes"):
        is_noise = next((y == 0 for y in dataset.labelings if not y.all()), None)
        if is_noise is not None:
            models = SaddleCut(noise=True), HDBSCAN(5, copy=True), HDBSCAN(15, copy=True)
            rows.append([dataset.name, *(f1_score(is_noise, model.fit_predict(dataset.X) < 0) for model in models)])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    print(format_table(["F1 of noise", "SaddleCut", "HDBSCAN(5)", "HDBSCAN(15)"], rows))


PARTS = {"ids": measure_ids, "partial_fit": measure_partial_fit, "novelty": measure_novelty, "noise": measure_noise}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.data_directory)
        print()
