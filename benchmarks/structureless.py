"""How often SaddleCut finds one cluster in data without groups, from 200 to 100,000 rows and 1 to 100 columns.

python benchmarks/structureless.py [--draws 60] [--max-rows 100000]
"""

import argparse

import numpy as np
from problems import draw_log_uniform
from suites import format_table

from saddlecut import SaddleCut


def draw_correlated(rng, shape, max_correlation=0.9):
    """Return standard normal columns with one common factor, with neighboring correlations, or mixed at random."""
    X = rng.normal(size=shape)
    correlation = rng.uniform(0.3, max_correlation)
    structure = rng.integers(3)
    if structure == 0:
        return X * (1 - correlation) ** 0.5 + rng.normal(size=(shape[0], 1)) * correlation**0.5
    if structure == 1:
        lags = np.abs(np.subtract.outer(np.arange(shape[1]), np.arange(shape[1])))
        return X @ np.linalg.cholesky(correlation**lags).T
    X = X + X @ rng.normal(0, correlation / shape[1] ** 0.5, (shape[1], shape[1]))
    return X / X.std(axis=0)


def draw_scales(rng, shape):
    return rng.lognormal(0, rng.choice([0, 0.5, 1.5]), shape[1])


def add_columns(shape, count):
    """Two flags alone make four repeated rows, which are four clusters."""
    return shape[0], shape[1] + count


KINDS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape) * draw_scales(rng, shape),
    "uniform": lambda rng, shape: rng.random(shape) * draw_scales(rng, shape),
    "correlated": draw_correlated,
    "skewed": lambda rng, shape: [rng.lognormal, rng.exponential][rng.integers(2)](size=shape),
    "skewed, correlated": lambda rng, shape: np.exp(rng.uniform(0.5, 1) * draw_correlated(rng, shape)),
    "heavy-tailed": lambda rng, shape: rng.standard_t(rng.choice([2, 3, 5]), shape),
    "heavy-tailed, correlated": lambda rng, shape: draw_correlated(rng, shape) / rng.chisquare(3, (shape[0], 1)) ** 0.5,
    "binary": lambda rng, shape: rng.random(add_columns(shape, 3)) < rng.choice([0.5, 0.3, 0.1]),
    "binary, correlated": lambda rng, shape: draw_correlated(rng, add_columns(shape, 3), 0.5) > rng.normal(0, 0.5),
    "ratings": lambda rng, shape: rng.integers(1, 6, shape),
    "ratings, correlated": lambda rng, shape: np.clip(np.round(draw_correlated(rng, shape, 0.7) + 3.3), 1, 5),
    "counts": lambda rng, shape: rng.poisson(rng.choice([1, 3, 20]), shape),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=60)
    parser.add_argument("--max-rows", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=800_000)
    options = parser.parse_args()
    rows = []
    for kind_index, (kind, draw) in enumerate(KINDS.items()):
        split_shapes = []
        for i in range(options.draws):
            rng = np.random.default_rng([options.seed, kind_index, i])
            X = draw(rng, (int(draw_log_uniform(rng, 200, options.max_rows)), int(draw_log_uniform(rng, 1, 101))))
            if SaddleCut().fit(X).n_clusters_ > 1:
                split_shapes.append(X.shape)
        rows.append([kind, options.draws - len(split_shapes), " ".join(map(str, split_shapes))])
    print(format_table(["kind", f"one cluster, of {options.draws}", "shapes of the others"], rows))


if __name__ == "__main__":
    main()
