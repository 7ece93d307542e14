"""Accuracy and speed of SaddleCut(metric="mixed").

    python benchmarks/mixed_tables.py accuracy DATA    # mean ARI per suite, with k given and withheld
    python benchmarks/mixed_tables.py tuning DATA      # each tuned value, chosen without the tables it is scored on
    python benchmarks/mixed_tables.py speed [--rows N] # the command on a mixed and on a numeric CSV of 20 columns

DATA holds the directories mixed/ (CSV files whose last column, `reference`, is the class) and tables/ (.npz files).
"""

import argparse
import os
import sys
import tempfile
import time
import zlib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from mixed_problems import (
    derive_discretized,
    derive_subsets,
    generate_large_table,
    generate_shape_table,
    generate_table,
    read_mixed_tables,
    read_numeric_tables,
)
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from saddlecut import SaddleCut

# The values were set on seeds below 2,000.
FRESH_SEED = 900_000
TUNED_VALUES = {
    "saddlecut.refinement.latent_classes.BANDWIDTH": (0.4, 0.6, 0.9),
    "saddlecut.refinement.latent_classes.CONTAMINATION": (0.01, 0.03, 0.1),
    "saddlecut.preprocessing.mixed.relevance.WEIGHT_EXPONENT": (0.125, 0.25, 0.5),
    "saddlecut.selection.class_counts.GAIN_EXPONENT": (0.125, 0.25, 0.5),
    "saddlecut.pipeline.table_fitting.MAX_CUT_RATIO": (0.03, 0.1, 0.3),
}
N_FOLDS = 4


def load_suites(data_directory):
    """Return the problems of each suite."""
    return {
        "mixed": list(read_mixed_tables(data_directory)),
        "mixed, subsets": list(derive_subsets(read_mixed_tables(data_directory))),
        "tables, discretized": list(derive_discretized(read_numeric_tables(data_directory))),
        "generated": [generate_table(FRESH_SEED + seed) for seed in range(60)],
        "generated shapes": [generate_shape_table(FRESH_SEED + seed) for seed in range(12)],
    }


def score_fit(X, labels, metric="mixed"):
    """Return the ARI with the number of clusters given, and with it withheld."""
    model = SaddleCut(metric=metric).fit(X)
    return adjusted_rand_score(labels, model.cut(len(set(labels)))), adjusted_rand_score(labels, model.labels_)


def print_row(name, scores):
    given, withheld = np.mean(scores, axis=0)
    print(f"| {name} | {len(scores)} | {given:.3f} | {withheld:.3f} |", flush=True)


def run_accuracy(data_directory):
    print("| suite | tables | k given | k withheld |\n|---|---|---|---|")
    for name, problems in load_suites(data_directory).items():
        print_row(name, [score_fit(problem.table, problem.labels) for problem in problems])
    problems = list(read_numeric_tables(data_directory))
    print_row("tables, unscaled", [score_fit(problem.table.to_numpy(), problem.labels) for problem in problems])
    standardized = [score_fit(scale(problem.table), problem.labels, "euclidean") for problem in problems]
    print_row("tables, standardized, Euclidean", standardized)
    for name, loading in ("independent", 0), ("correlated", 1):
        tables = [generate_table(FRESH_SEED + seed, n_classes=1, loading=loading).table for seed in range(60)]
        n_single = sum(SaddleCut(metric="mixed").fit(table).n_clusters_ == 1 for table in tables)
        print(f"No groups, {name} columns: one cluster in {n_single} of {len(tables)} tables.")


def run_tuning(data_directory, name_filter):
    """Choose each value on three folds of the sources, and score it on the fourth. Generated tables are included."""
    suites = load_suites(data_directory)
    problems = [problem for problems in suites.values() for problem in problems]
    weights = np.concatenate([np.full(len(problems), 1 / len(problems) / len(suites)) for problems in suites.values()])
    folds = np.array([zlib.crc32(problem.source.encode()) % N_FOLDS for problem in problems])
    for target, values in TUNED_VALUES.items():
        if name_filter not in target:
            continue
        scores = []
        for value in values:
            with patch(target, value):
                scores.append([np.mean(score_fit(problem.table, problem.labels)) for problem in problems])
        weighted_scores = np.array(scores) * weights
        best = [weighted_scores[:, folds != fold].sum(axis=1).argmax() for fold in range(N_FOLDS)]
        left_out = sum(weighted_scores[best[fold], folds == fold].sum() for fold in range(N_FOLDS))
        totals = ", ".join(f"{value}: {total:.3f}" for value, total in zip(values, weighted_scores.sum(1), strict=True))
        print(f"{target.rpartition('.')[2]}: {totals}; left out: {left_out:.3f}", flush=True)


def time_command(table):
    """Return the seconds and the peak gigabytes of `saddlecut cluster` on `table` as a CSV file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input.csv")
        pl.from_pandas(table).write_csv(path)
        arguments = [sys.executable, "-m", "saddlecut", "cluster", str(path), "-o", str(path.with_stem("output"))]
        silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        start = time.perf_counter()
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, arguments, os.environ, file_actions=silence), 0)
        assert status == 0
        return time.perf_counter() - start, usage.ru_maxrss / 2**20


def run_speed(n_rows):
    for name, is_mixed in ("mixed", True), ("numeric", False):
        seconds, gigabytes = time_command(generate_large_table(n_rows, is_mixed).table)
        print(f"{name}, {n_rows:,} rows: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("accuracy", "tuning", "speed"))
    parser.add_argument("data_directory", nargs="?", type=Path, default=Path("../shared/data"))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="tune only the values whose name contains this text")
    options = parser.parse_args()
    if options.benchmark == "accuracy":
        run_accuracy(options.data_directory)
    elif options.benchmark == "tuning":
        run_tuning(options.data_directory, options.only)
    else:
        run_speed(options.rows)


if __name__ == "__main__":
    main()
