"""Mean adjusted Rand index of SaddleCut and its peers, with and without the number of clusters, as Markdown.

    python benchmarks/accuracy.py DATA [--suites shapes generated] [--each real] [--cache DIRECTORY]

suites.py describes DATA. The cache keeps the peers' scores between runs, and never SaddleCut's.
"""

import argparse
import warnings

import joblib
import numpy as np
from peers import GIVEN_K, WITHOUT_K
from sklearn.metrics import adjusted_rand_score
from suites import PUBLIC_SUITES, SUITES, format_table, load_suite, score_method

DEFAULT_METHOD = "SaddleCut"
N_REFITS = 3
REFIT_FRACTION = 0.99


def get_methods(is_k_given):
    return GIVEN_K if is_k_given else WITHOUT_K


def score_named_method(name, dataset, is_k_given):
    return score_method(get_methods(is_k_given)[name], dataset, is_k_given)


def score_stability(X):
    """Return the mean adjusted Rand index between a fit and refits on a random 99% of the rows, with k withheld."""
    cluster = WITHOUT_K[DEFAULT_METHOD]
    labels = cluster(X, None)
    rng = np.random.default_rng(0)
    subsets = [np.sort(rng.permutation(len(X))[: int(REFIT_FRACTION * len(X))]) for _ in range(N_REFITS)]
    return np.mean([adjusted_rand_score(labels[rows], cluster(X[rows], None)) for rows in subsets])


def format_against_best_peer(scores):
    """Return SaddleCut's score, and the best peer's score and name."""
    best_peer = max((name for name in scores if name != DEFAULT_METHOD), key=scores.get)
    return [scores[DEFAULT_METHOD], f"{scores[best_peer]:.3f} {best_peer}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=PUBLIC_SUITES)
    parser.add_argument("--each", nargs="+", choices=SUITES, default=[], help="list the data sets of these suites")
    parser.add_argument("--stability", action="store_true", help="print SaddleCut's agreement between refits instead")
    parser.add_argument("--cache")
    options = parser.parse_args()
    if options.stability:
        scores = [[score_stability(data.X) for data in load_suite(options.data, suite)] for suite in options.suites]
        print(format_table([*options.suites, "all"], [[*map(np.mean, scores), np.mean(np.concatenate(scores))]]))
        return

    score_peer = joblib.Memory(options.cache, verbose=0).cache(score_named_method)

    def score_all_methods(dataset, is_k_given):
        return {
            name: (score_named_method if name == DEFAULT_METHOD else score_peer)(name, dataset, is_k_given)
            for name in get_methods(is_k_given)
        }

    mean_rows = {True: [], False: []}
    dataset_rows = []
    for suite in options.suites:
        suite_scores = {True: [], False: []}
        for dataset in load_suite(options.data, suite):
            row = [dataset.name]
            for is_k_given, scores in suite_scores.items():
                scores.append(score_all_methods(dataset, is_k_given))
                row += format_against_best_peer(scores[-1])
            if suite in options.each:
                dataset_rows.append(row)
        for is_k_given, scores in suite_scores.items():
            mean_rows[is_k_given].append([suite, *np.nanmean([list(score.values()) for score in scores], axis=0)])
    for is_k_given, rows in mean_rows.items():
        print(format_table(["k given" if is_k_given else "k withheld", *get_methods(is_k_given)], rows), end="\n\n")
    if dataset_rows:
        print(format_table(["data set", "k given", "best peer", "k withheld", "best peer"], dataset_rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
