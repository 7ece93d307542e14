"""Time each estimator's fit beside its peers, as Markdown.

    pip install genieclust lumbermark fast-hdbscan evoc igraph pyamg pydpc
    python benchmarks/speed.py [TABLE ...] [--mnist mnist.npz] [--workloads NAME ...] [--methods NAME ...]

Each fit runs in its own process, after fits of two samples that compile the kernels. Memory is the peak of that
process, with the imports and the input. Methods that need the number of clusters are told it.
"""

import argparse
from functools import partial

import numpy as np
from peers import GIVEN_K, WITHOUT_K, run_pydpc, wrap_estimator
from sklearn.metrics import adjusted_rand_score
from suites import fill_unlabeled
from timing import (
    call_with_timeout,
    format_seconds,
    get_peak_megabytes,
    measure_best_time,
    print_header,
    print_row,
    start_process,
)
from workloads import WORKLOADS, load_mnist

WARM_UP_ROWS = (3000, 20_000)
METHODS_WITHOUT_K = WITHOUT_K | {
    "SaddleCut, cosine": wrap_estimator("saddlecut.SaddleCut", metric="cosine"),
    "EVoC": wrap_estimator("evoc.EVoC"),  # unseeded, because a seed slows it
}
METHODS_GIVEN_K = GIVEN_K | {
    # scikit-learn's fastest parameters
    "spectral": wrap_estimator(
        "sklearn.cluster.SpectralClustering",
        affinity="nearest_neighbors",
        eigen_solver="amg",
        assign_labels="cluster_qr",
        n_jobs=-1,
    ),
    "DensityPeaks": wrap_estimator("saddlecut.DensityPeaks"),
    "IDPCA": wrap_estimator("saddlecut.IDPCA"),
    "pydpc": run_pydpc,
    "GraphSpectral": wrap_estimator("saddlecut.GraphSpectral"),
    "GraphSpectral, kNN": wrap_estimator("saddlecut.GraphSpectral", graph="knn"),
    "PrototypeSpectral": wrap_estimator("saddlecut.PrototypeSpectral"),
    "SpectralNet": wrap_estimator("saddlecut.SpectralNet", random_state=0),
}
PUBLISHED = ["DensityPeaks", "IDPCA", "GraphSpectral", "GraphSpectral, kNN", "PrototypeSpectral", "SpectralNet"]

# Each entry is a workload, its row count and the methods that run on it.
TABLES = {
    "large": [
        ("plane", 1_000_000, ["SaddleCut", "Lumbermark"]),
        ("cytometry", 200_000, ["SaddleCut", "k-means"]),
        ("mnist", 70_000, ["SaddleCut", "EVoC"]),
        ("embeddings", 200_000, ["SaddleCut", "EVoC"]),
    ],
    "growth": [
        ("plane", 10_000_000, ["SaddleCut"]),
        ("full rank", 100_000, ["SaddleCut"]),
        ("full rank", 1_000_000, ["SaddleCut"]),
        ("embeddings", 1_000_000, ["SaddleCut"]),
    ],
    "special": [
        ("repeated rows", 1_000_000, ["SaddleCut", "Lumbermark"]),
        ("1,000 clusters", 1_000_000, ["SaddleCut", "Lumbermark"]),
        ("one huge cluster", 100_000, ["SaddleCut", "Lumbermark"]),
        ("sparse text", 20_000, ["SaddleCut, cosine", "Leiden"]),
    ],
    "published": [
        ("12 blobs", 10_000, [*PUBLISHED, "pydpc", "spectral"]),
        ("12 blobs", 100_000, [*PUBLISHED, "spectral"]),
    ],
}


def measure_fit(workload, n_rows, method, mnist_path):
    """Return the table cells for the time, the peak memory and the adjusted Rand index of one fit."""
    rng = np.random.default_rng(1)
    X, y = load_mnist(mnist_path) if workload == "mnist" else WORKLOADS[workload](n_rows, rng)
    if method in METHODS_WITHOUT_K:
        fit = partial(METHODS_WITHOUT_K[method], k=None)
    else:
        fit = partial(METHODS_GIVEN_K[method], k=len(np.unique(y)))
    for n_sample_rows in WARM_UP_ROWS:
        fit(X[: min(n_sample_rows, n_rows // 5)].copy())
    seconds, labels = measure_best_time(partial(fit, X))
    megabytes = get_peak_megabytes()
    return format_seconds(seconds), f"{megabytes:,.0f}", f"{adjusted_rand_score(y, fill_unlabeled(X, labels)):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--mnist", help="an .npz file of all 70,000 images, X, and their digits, y[0]")
    parser.add_argument("--workloads", nargs="+", metavar="NAME", choices=[*WORKLOADS, "mnist"])
    parser.add_argument("--methods", nargs="+", metavar="NAME", choices=METHODS_WITHOUT_K | METHODS_GIVEN_K)
    parser.add_argument("--timeout", type=float, default=120, help="the seconds allowed for each process")
    options = parser.parse_args()
    for table in options.tables or TABLES:
        print_header(table, "rows", "method", "time", "peak MB", "ARI")
        for workload, n_rows, methods in TABLES[table]:
            if workload not in (options.workloads or [workload]) or (workload == "mnist" and not options.mnist):
                continue
            for method in methods:
                if method not in (options.methods or methods):
                    continue
                with start_process() as pool:
                    arguments = (workload, n_rows, method, options.mnist)
                    cells = call_with_timeout(pool, measure_fit, *arguments, timeout=options.timeout)
                print_row(workload, f"{n_rows:,}", method, *(cells or ("stopped", "", "")))


if __name__ == "__main__":
    main()
