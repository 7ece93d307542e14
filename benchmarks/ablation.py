"""The contribution of each part of SaddleCut: mean adjusted Rand index without it, k given / k withheld.

python benchmarks/ablation.py DATA [--only "consensus" ...] [--cache DIRECTORY]
"""

import argparse
from contextlib import nullcontext
from unittest.mock import patch

import joblib
from suites import SUITES, TEST_SEED, format_table
from tuning import WEIGHT_NAMES, score_table

from saddlecut.pipeline.hyperparameters import HYPERPARAMETER_TABLE
from saddlecut.utils.threads import limit_threads

# Each part is disabled by a constant in the hyperparameter table, or by replacing a module attribute.
TABLE_OVERRIDES = {
    "nothing": {},
    "values for the plane": {name: values[2] for name, values in HYPERPARAMETER_TABLE.items()},
    "values for many dimensions": {name: values[1] for name, values in HYPERPARAMETER_TABLE.items()},
    "lighter non-mutual edges": {"log_non_mutual_weight": 0},
    "density ratio": {"density_ratio_exponent": 0},
    "shared neighbors": {"shared_neighbor_exponent": 0},
    "density weighting": {"density_exponent": 0},
    "weak link bias": {"log_weak_link_bias": -99},
    "size product": {"size_product_exponent": 0},
    "size penalty": {"size_penalty": 0},
    "all signals but conductance": dict.fromkeys(WEIGHT_NAMES[1:], 0),
    **{name.replace("_", " "): {name: 0} for name in WEIGHT_NAMES[1:]},
    "rebalancing": {"balance_exponent": 0},
}
ATTRIBUTE_OVERRIDES = {
    "consensus": ("saddlecut.pipeline.partitioning.MAX_CONSENSUS_CLUSTERS", 0),
    "interlocking test": ("saddlecut.selection.tree_levels.has_interlocking_clusters", lambda *_: False),
    "valley test": ("saddlecut.selection.single_cluster.has_valley", lambda *_: False),
    "simulation test": ("saddlecut.selection.single_cluster.compute_null_cut_ratio", lambda *_: 1.0),
}
PARTS = [*TABLE_OVERRIDES, *ATTRIBUTE_OVERRIDES]


def score_without(data_directory, suite, part):
    overrides = {name: (value,) * 3 for name, value in TABLE_OVERRIDES.get(part, {}).items()}
    with patch(*ATTRIBUTE_OVERRIDES[part]) if part in ATTRIBUTE_OVERRIDES else nullcontext():
        given, withheld = score_table(data_directory, suite, HYPERPARAMETER_TABLE | overrides, TEST_SEED)
    return f"{given:.3f} / {withheld:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cache", help="keep intermediate results here; delete it after changing the library")
    options = parser.parse_args()
    score = joblib.Memory(options.cache, verbose=0).cache(score_without)
    rows = [[part, *(score(options.data, suite, part) for suite in SUITES)] for part in options.only]
    print(format_table(["without", *SUITES], rows))


if __name__ == "__main__":
    with limit_threads():
        main()
