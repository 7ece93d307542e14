"""What a few known rows per class add to the adjusted Rand index, as Markdown.

python benchmarks/known_labels.py DATA [--suite real] [--rows 10] [--draws 3]
"""

import argparse

import numpy as np
from suites import format_table, load_suite, score_dataset

from saddlecut import SaddleCut


def draw_known_labels(X, y, classes, n_rows, rng):
    """Reveal `n_rows` rows of each of `classes`, no two of them identical."""
    known_labels = np.full(len(y), -1)
    _, unique_rows = np.unique(X, axis=0, return_index=True)
    for label in classes:
        known_labels[rng.permutation(unique_rows[y[unique_rows] == label])[:n_rows]] = label
    return known_labels


def score_fit(X, y, known_labels):
    """Return the index with k given and with k withheld."""
    return score_dataset(SaddleCut().fit(X, known_labels=known_labels).cut, [y])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--suite", default="real")
    parser.add_argument("--rows", type=int, default=10)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scores = {}
    for name, X, labelings in load_suite(options.data, options.suite):
        y = labelings[0]
        classes = np.unique(y[y > 0])
        rng = np.random.default_rng(options.seed)
        scores[name] = [score_fit(X, y, None)]
        for n_classes, n_rows in (len(classes), 1), (len(classes) // 2, options.rows), (len(classes), options.rows):
            draws = [
                draw_known_labels(X, y, rng.permutation(classes)[:n_classes], n_rows, rng) for _ in range(options.draws)
            ]
            scores[name].append(np.mean([score_fit(X, y, known_labels) for known_labels in draws], axis=0))
    scores["mean"] = np.mean(list(scores.values()), axis=0)
    rows = [[name, *(f"{given:.3f} / {withheld:.3f}" for given, withheld in pairs)] for name, pairs in scores.items()]
    header = [
        "none known",
        "1 row per class",
        f"{options.rows} rows of half the classes",
        f"{options.rows} rows per class",
    ]
    print(format_table(["k given / withheld", *header], rows))


if __name__ == "__main__":
    main()
