"""The graph paper's SpectralNet experiment: four pair selection methods on three data sets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from saddlecut import SpectralNet, siamese_pairs
from saddlecut.metrics import accuracy
from saddlecut.reproduction.context import ExperimentContext, format_mean_std, format_table
from saddlecut.utils.arrays import Floats, Ints

# None stands for the generated half-circles.
SETS = {"cc": None, "Compound": "shapes/sipu_compound", "Aggregation": "shapes/sipu_aggregation"}
_PAIR_PARAMETERS: dict[str, dict[str, Any]] = {
    "k = 2": {"pairs": "knn", "n_neighbors": 2},
    "k = 4": {"pairs": "knn", "n_neighbors": 4},
    "μ₀ = 7": {"pairs": "refined", "mu0": 7},
    "parameter-free": {"pairs": "parameter-free"},
}
_TRAINING_MODES = ("published", "batch")


def generate_half_circles(n_rows: int = 1500, seed: int = 0) -> tuple[Floats, Ints]:
    """Return the data set "cc" of Shaham et al.: two interlocking unit half-circles with Gaussian noise of 0.1."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(-np.pi / 2, np.pi / 2, n_rows)
    y = 2 * np.arange(n_rows) // n_rows
    X = np.c_[np.cos(angles), np.sin(angles)]
    X[y == 1] = [0.5, -1] - X[y == 1]
    return X + rng.normal(0, 0.1, X.shape), y


def run_experiment(context: ExperimentContext) -> Iterator[str]:
    """Score each pair selection method with the paper's network, trained from a random initialization."""
    rows = []
    for title, name in SETS.items():
        X, y = generate_half_circles() if name is None else context.load_dataset(name)
        for pair_method, parameters in _PAIR_PARAMETERS.items():
            positive, negative = siamese_pairs(X, **parameters)
            row = [title, pair_method, f"{len(positive) + len(negative):,}"]
            for training in _TRAINING_MODES:
                make_model = partial(SpectralNet, len(set(y)), training=training, **parameters)
                predictions = [make_model(random_state=seed).fit_predict(X) for seed in range(context.n_runs)]
                for metric in accuracy, adjusted_rand_score:
                    row.append(format_mean_std(np.array([metric(y, labels) for labels in predictions])))
            rows.append(row)
    yield f"Positive and negative pairs together; accuracy and ARI over {context.n_runs} runs of each `training`."
    score_columns = [f"{metric}, {training}" for training in _TRAINING_MODES for metric in ("accuracy", "ARI")]
    yield format_table(["set", "pairing", "pairs", *score_columns], rows)
