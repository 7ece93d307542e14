"""Time SaddleCut's operations through Python and through the command, as Markdown.

    python benchmarks/operations.py [--rows 1000 100000] [--only TEXT ...]

The command's times include starting Python, reading a CSV file and writing one. The first call of each operation,
on a few rows, compiles its kernels and is not timed.
"""

import argparse
import copy
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import polars as pl
from mixed_problems import generate_large_table
from sklearn.neighbors import KNeighborsClassifier
from timing import format_seconds, measure_best_time, print_header, print_row
from workloads import VOCABULARY_SIZE, WORKLOADS, generate_locations, generate_word_indices

from saddlecut import SaddleCut, load
from saddlecut.report import build_report

N_NEW_ROWS = 1000
WARM_UP_ROWS = 500


def generate_texts(n_rows, rng):
    vocabulary = np.array(["".join(letters) for letters in product(ascii_lowercase, repeat=4)][:VOCABULARY_SIZE])
    return [" ".join(words) for words in vocabulary[generate_word_indices(n_rows, rng)[0]].tolist()]


def run_command(directory, *arguments):
    command = [sys.executable, "-m", "saddlecut", *arguments, "-o", "output.csv"]
    subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)


def build_operations(n_rows, directory):
    """Return a function per operation, on inputs of `n_rows` rows whose files are in `directory`."""
    rng = np.random.default_rng(1)
    X, new_rows = np.split(WORKLOADS["cytometry"](n_rows + N_NEW_ROWS, rng)[0], [n_rows])
    locations, _ = generate_locations(n_rows, rng)
    mixed_table = generate_large_table(n_rows, is_mixed=True).table
    pl.DataFrame(X).write_csv(directory / "numeric.csv")
    pl.DataFrame(locations, ["latitude", "longitude"]).write_csv(directory / "locations.csv")
    pl.from_pandas(mixed_table).write_csv(directory / "mixed.csv")
    pl.DataFrame({"text": generate_texts(n_rows, rng)}).write_csv(directory / "texts.csv")
    model = SaddleCut().fit(X)
    model_path = directory / "model.saddlecut"
    model.save(model_path)
    classifier = KNeighborsClassifier(15).fit(X, model.labels_)
    cluster = partial(run_command, directory, "cluster")
    return {
        "`fit`": lambda: SaddleCut().fit(X),
        "`fit`, mixed table": lambda: SaddleCut(metric="mixed").fit(mixed_table),
        "`fit`, locations": lambda: SaddleCut(metric="haversine").fit(locations),
        "`cut`": lambda: model.cut(model.n_clusters_ + 1),
        "`predict`, one row": lambda: model.predict(new_rows[:1]),
        "*`KNeighborsClassifier`, one row*": lambda: classifier.predict(new_rows[:1]),
        f"`predict`, {N_NEW_ROWS:,} rows": lambda: model.predict(new_rows),
        f"*`KNeighborsClassifier`, {N_NEW_ROWS:,} rows*": lambda: classifier.predict(new_rows),
        f"`partial_fit`, {N_NEW_ROWS:,} rows": lambda: copy.copy(model).partial_fit(new_rows),
        "`describe_clusters`": lambda: model.describe_clusters(X),
        "`stability`": lambda: model.stability(X),
        "`build_report` and `save`": lambda: build_report(model, X).save(directory / "report.html"),
        "`save`": lambda: model.save(model_path),
        "`load`": lambda: load(model_path),
        "`saddlecut cluster`": lambda: cluster("numeric.csv"),
        "`saddlecut cluster`, mixed table": lambda: cluster("mixed.csv"),
        "`saddlecut cluster`, locations": lambda: cluster("locations.csv"),
        "`saddlecut cluster --embedding-model tfidf`": lambda: cluster("texts.csv", "--embedding-model", "tfidf"),
        "`saddlecut cluster --summary`": lambda: cluster("numeric.csv", "--summary", "summary.csv"),
        "`saddlecut cluster --report`": lambda: cluster("numeric.csv", "--report", "report.html"),
        "`saddlecut predict`": lambda: run_command(directory, "predict", model_path, "numeric.csv"),
    }


def time_operations(n_rows, name_filters):
    """Return the formatted time of each operation whose name contains one of `name_filters`."""
    with tempfile.TemporaryDirectory() as directory:
        operations = build_operations(n_rows, Path(directory))
        names = [name for name in operations if any(text in name for text in name_filters)]
        return {name: format_seconds(measure_best_time(operations[name])[0]) for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000])
    parser.add_argument("--only", nargs="+", default=[""], help="time only the operations whose name has such a text")
    options = parser.parse_args()
    time_operations(WARM_UP_ROWS, options.only)
    columns = [time_operations(n_rows, options.only) for n_rows in options.rows]
    print_header("operation", *(f"{n_rows:,} rows" for n_rows in options.rows))
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))


if __name__ == "__main__":
    main()
