"""The labeled problems of the accuracy benchmarks.

A data directory holds one subdirectory of .npz files per suite: X, and y with one labeling per row, where 0 is noise.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from problems import draw_log_uniform, generate_problem, generate_spherical
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

PUBLIC_SUITES = ["shapes", "real", "cells", "signals", "text", "tables"]
GENERATED_SUITES = ["generated", "spherical"]
SUITES = PUBLIC_SUITES + GENERATED_SUITES
# Nothing is tuned on the test seeds.
TEST_SEED = 900_000
TRAINING_SEED = 50_000
N_GENERATED = 135
N_SPHERICAL = 60
# Ward's method and spectral clustering limit the size.
MAX_GENERATED_ROWS = 10_000


class Dataset(NamedTuple):
    name: str
    X: np.ndarray
    labelings: np.ndarray  # (n_labelings, n_rows)


def load_suite(data_directory, suite, first_seed=TEST_SEED):
    """Yield the data sets of a suite. Tables have mixed units, so they are standardized."""
    if suite == "generated":
        for seed in range(first_seed, first_seed + N_GENERATED):
            family, X, y = generate_problem(seed, MAX_GENERATED_ROWS)
            yield Dataset(f"{family} {seed}", X, y[None])
    if suite == "spherical":
        for seed in range(first_seed, first_seed + N_SPHERICAL):
            X, y = generate_spherical(np.random.default_rng(seed))
            yield Dataset(f"spherical {seed}", X, y[None])
    for path in sorted(Path(data_directory, suite).glob("*.npz")):
        with np.load(path) as arrays:
            X = scale(arrays["X"].astype(float)) if suite == "tables" else arrays["X"]
            yield Dataset(path.stem, X.astype(np.float64 if X.shape[1] <= 64 else np.float32), arrays["y"])


def draw_class_subsets(dataset, n_subsets, rng):
    """Yield smaller problems made of some classes of `dataset`; every second one has unbalanced classes."""
    for i in range(n_subsets):
        y = dataset.labelings[i % len(dataset.labelings)]
        classes = np.unique(y[y > 0])
        if i >= 2 * (len(classes) - 1):
            return
        n_classes = max(int(draw_log_uniform(rng, min(2.5, len(classes)), len(classes) + 0.999)), 2)
        rates = np.zeros(y.max() + 1)
        rates[rng.choice(classes, n_classes, replace=False)] = np.exp(rng.uniform(-1.5 * (i % 2), 0, n_classes))
        rates[0] = rates.sum() / len(classes)
        rows = rng.permutation(np.flatnonzero(rng.random(len(y)) < 0.9 * rates[y]))
        rows = rows[: int(draw_log_uniform(rng, 800, 8000))]
        if len(rows) >= 50 and np.sum(np.bincount(y[rows])[1:] >= 8) >= 2:
            yield Dataset(f"{dataset.name} subset {i}", dataset.X[rows], y[None, rows])


def count_classes(y):
    return len(np.unique(y[y > 0]))


def score_labels(labels, y):
    """Return the adjusted Rand index on the rows that `y` does not mark as noise."""
    return adjusted_rand_score(y[y > 0], labels[y > 0])


def score_dataset(cluster, labelings):
    """Return the best index with k given (NaN if there is one class) and with k withheld, for `cluster(k)`."""
    given = [score_labels(cluster(count_classes(y)), y) for y in labelings if count_classes(y) > 1]
    labels = cluster(None)
    return max(given, default=np.nan), max(score_labels(labels, y) for y in labelings)


def fill_unlabeled(X, labels):
    """Give each row with a negative label the cluster of its nearest labeled row."""
    labels = np.array(labels)
    is_unlabeled = labels < 0
    if is_unlabeled.any() and not is_unlabeled.all():
        classifier = KNeighborsClassifier(1).fit(X[~is_unlabeled], labels[~is_unlabeled])
        labels[is_unlabeled] = classifier.predict(X[is_unlabeled])
    return labels


def score_method(method, dataset, is_k_given):
    """Return the best index of `method(X, k)` over the labelings: 0 if it raises, NaN if it is told that k is 1."""
    counts = [count_classes(y) if is_k_given else None for y in dataset.labelings]
    if set(counts) == {1}:
        return np.nan
    try:
        labels = {k: fill_unlabeled(dataset.X, method(dataset.X.copy(), k)) for k in set(counts)}
    except ImportError:
        raise
    except Exception:
        return 0.0
    return max(score_labels(labels[k], y) for k, y in zip(counts, dataset.labelings, strict=True))


def format_table(header, rows):
    """Return a Markdown table, with three decimals for floats."""
    lines = [header, ["---"] * len(header), *rows]
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    return "\n".join("| " + " | ".join(line) + " |" for line in cells)
