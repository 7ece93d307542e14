"""Mean adjusted Rand index of the published methods, with default parameters, over one suite.

    python benchmarks/papers_accuracy.py DATA [SUITE]

DATA and the scoring are those of accuracy.py. The default suite is "shapes".
"""

import argparse
import warnings
from functools import partial

import numpy as np
from suites import format_table, load_suite, score_method

from saddlecut.cli.methods import METHODS, build_estimator

# These have their own benchmarks.
EXCLUDED_METHODS = ("saddlecut", "spectralnet")


def fit_predict(method_name, X, n_clusters):
    return build_estimator(method_name, {"n_clusters": n_clusters}, []).fit_predict(X)


def compute_mean_score(method_name, datasets, is_k_given):
    method = partial(fit_predict, method_name)
    return np.mean([score_method(method, dataset, is_k_given) for dataset in datasets])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("suite", nargs="?", default="shapes")
    options = parser.parse_args()
    datasets = list(load_suite(options.data, options.suite))
    rows = [
        [name, compute_mean_score(name, datasets, True), compute_mean_score(name, datasets, False)]
        for name in METHODS
        if name not in EXCLUDED_METHODS
    ]
    print(format_table(["method", "k given", "k withheld"], rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
