"""Fit time of the published methods on ten overlapping Gaussian clusters of full rank, as Markdown.

python benchmarks/papers_speed.py [METHOD ...]
"""

import argparse
import time

import numpy as np

from saddlecut.cli.methods import METHODS, build_estimator
from saddlecut.reproduction.context import format_table

N_CLUSTERS = 10
SHAPES = ((5000, 16), (50_000, 16), (5000, 100), (50_000, 100))
WARM_UP_SHAPE = (6500, 16)


def generate_rows(n_rows, n_features):
    rng = np.random.default_rng(0)
    labels = rng.integers(N_CLUSTERS, size=n_rows)
    centers = rng.normal(size=(N_CLUSTERS, n_features)) * 6 / n_features**0.5
    return centers[labels] + rng.normal(size=(n_rows, n_features))


def time_fit(method_name, n_rows, n_features):
    X = generate_rows(n_rows, n_features)
    model = build_estimator(method_name, {"n_clusters": N_CLUSTERS}, [])
    start_time = time.perf_counter()
    model.fit(X)
    return time.perf_counter() - start_time


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="*", default=[name for name in METHODS if name != "saddlecut"])
    rows = []
    for name in parser.parse_args().methods:
        time_fit(name, *WARM_UP_SHAPE)
        rows.append([name] + [f"{time_fit(name, *shape):.2f} s" for shape in SHAPES])
    print(format_table(["method"] + [f"{n_rows:,} × {n_features}" for n_rows, n_features in SHAPES], rows))


if __name__ == "__main__":
    main()
