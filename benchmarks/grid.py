"""Time SaddleCut beside the fastest accurate peer over a grid of shapes and metrics, and plot the ratios.

    pip install genieclust lumbermark
    python benchmarks/grid.py --store grid.json [--rows 1000 10000] [--only TEXT] [--retime] [--plot]

Every input has ten Gaussian clusters. The peers are told that number and SaddleCut is not. A peer is accurate if its
adjusted Rand index is at most 0.01 below SaddleCut's. Results in the store are reused, so a run can be resumed;
--retime measures SaddleCut again. --plot writes docs/images/grid.png.
"""

import argparse
import json
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from peers import run_kmeans, wrap_estimator
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.preprocessing import normalize
from timing import call_with_timeout, format_seconds, measure_best_time, print_header, print_row, start_process
from workloads import generate_isotropic, generate_locations, generate_subspaces

ROW_COUNTS = (1000, 10_000, 100_000, 1_000_000)
N_CLUSTERS = 10
SEPARATION = 10
LOW_RANK = 4
MAX_PRECOMPUTED_ROWS = 10_000
ARI_TOLERANCE = 0.01
# A peer is stopped at this multiple of SaddleCut's time, plus the time that the repeats of a small fit may take.
TIMEOUT_FACTOR = 3
TIMEOUT_MARGIN_SECONDS = 3
# From this many rows on, a peer that takes this multiple of an accurate peer's time is left out of the larger sizes.
MIN_ELIMINATION_ROWS = 10_000
ELIMINATION_FACTOR = 2.5
TREE_PEERS = {"Lumbermark": "lumbermark.Lumbermark", "Genie": "genieclust.Genie"}
PLOT_PATH = Path(__file__).parents[1] / "docs" / "images" / "grid.png"


class Series(NamedTuple):
    """One line of the grid."""

    metric: str
    n_features: int
    is_low_rank: bool = False

    @property
    def name(self):
        return f"{self.metric}, {self.n_features:,} column{'s' * (self.n_features > 1)}{', rank 4' * self.is_low_rank}"

    @property
    def peers(self):
        """The peers that can cluster under the metric. k-means has only the Euclidean distance."""
        return [*TREE_PEERS] if self.metric in ("manhattan", "precomputed") else ["k-means", *TREE_PEERS]


# The index changes from 5 to 6 columns, and the projection begins above 64.
SERIES = [
    *(Series("euclidean", n_features) for n_features in (1, 2, 3, 5, 6, 8, 16, 40, 64, 65, 1000)),
    *(Series("euclidean", n_features, is_low_rank=True) for n_features in (16, 128, 1000)),
    Series("cosine", 16),
    Series("cosine", 384, is_low_rank=True),
    Series("manhattan", 3),
    Series("manhattan", 16),
    Series("manhattan", 128, is_low_rank=True),
    Series("haversine", 2),
    Series("precomputed", 16),
]


def generate_input(series, n_rows):
    rng = np.random.default_rng(2)
    if series.metric == "haversine":
        return generate_locations(n_rows, rng, N_CLUSTERS)
    if series.is_low_rank:
        center_deviation = max(8 * series.n_features**-0.5, 0.5)
        return generate_subspaces(n_rows, rng, series.n_features, LOW_RANK, N_CLUSTERS, center_deviation)
    X, labels = generate_isotropic(n_rows, rng, series.n_features, N_CLUSTERS, SEPARATION)
    return pairwise_distances(X) if series.metric == "precomputed" else X, labels


def convert_to_unit_vectors(X, metric):
    """Return rows whose Euclidean distances are in the order of those under `metric`."""
    if metric == "cosine":
        return normalize(X)
    latitudes, longitudes = np.radians(X).T
    return np.c_[np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]


def fit_labels(method, metric, X):
    if method == "SaddleCut":
        return wrap_estimator("saddlecut.SaddleCut", metric=metric)(X, None)
    if metric in ("cosine", "haversine"):
        return fit_labels(method, "euclidean", convert_to_unit_vectors(X, metric))
    if method == "k-means":
        return run_kmeans(X, N_CLUSTERS)
    if X.shape[1] == 1:  # these peers need two columns
        X = np.c_[X, np.zeros_like(X)]
    return wrap_estimator(TREE_PEERS[method], metric=metric)(X, N_CLUSTERS)


@cache
def warm_up(method, series):
    """Import the method and compile its kernels, once per process."""
    is_indexed = method == "SaddleCut" and series.metric != "precomputed"
    fit_labels(method, series.metric, generate_input(series, 30_000 if is_indexed else 200)[0])


def time_method(method, metric, directory):
    X = np.load(Path(directory, "X.npy"))
    seconds, labels = measure_best_time(partial(fit_labels, method, metric, X))
    return {"seconds": seconds, "ari": adjusted_rand_score(np.load(Path(directory, "labels.npy")), labels)}


class Processes:
    """One process per method, which is replaced after a timeout."""

    def __init__(self):
        self.pools = {}

    def measure(self, method, series, directory, timeout):
        if method not in self.pools:
            self.pools[method] = start_process()
        self.pools[method].apply(warm_up, (method, series))
        result = call_with_timeout(self.pools[method], time_method, method, series.metric, directory, timeout=timeout)
        if result is None:
            self.pools.pop(method).terminate()
        return result


def find_best_peer(cell):
    """Return the name of the fastest accurate peer that finished, or None."""
    min_ari = cell["SaddleCut"]["ari"] - ARI_TOLERANCE
    accurate = [name for name, result in cell.items() if name != "SaddleCut" and result and result["ari"] >= min_ari]
    return min(accurate, key=lambda name: cell[name]["seconds"], default=None)


def is_eliminated(peer, cells, n_rows):
    """Return whether `peer` was far slower than another peer, or was stopped, at a smaller size."""
    for size, cell in cells.items():
        if not MIN_ELIMINATION_ROWS <= int(size) < n_rows or peer not in cell:
            continue
        if cell[peer] is None:
            return True
        best_peer = find_best_peer(cell)
        if best_peer and peer != "k-means" and cell[peer]["seconds"] > ELIMINATION_FACTOR * cell[best_peer]["seconds"]:
            return True
    return False


def measure_cell(processes, series, n_rows, cells, retime):
    """Add the missing results to `cells[n_rows]`. A peer that was stopped has the result None."""
    cell = cells.setdefault(str(n_rows), {})
    methods = ["SaddleCut", *(peer for peer in series.peers if not is_eliminated(peer, cells, n_rows))]
    methods = [method for method in methods if method not in cell or (retime and method == "SaddleCut")]
    if not methods:
        return
    with tempfile.TemporaryDirectory() as directory:
        for name, array in zip(("X", "labels"), generate_input(series, n_rows), strict=True):
            np.save(Path(directory, name), array)
        for method in methods:
            timeout = None
            if method != "SaddleCut":
                timeout = TIMEOUT_FACTOR * cell["SaddleCut"]["seconds"] + TIMEOUT_MARGIN_SECONDS
            cell[method] = processes.measure(method, series, directory, timeout)


def compute_ratio(cell):
    """Return SaddleCut's time over that of the fastest accurate peer, or an upper bound if none finished."""
    peer = find_best_peer(cell)
    return cell["SaddleCut"]["seconds"] / cell[peer]["seconds"] if peer else 1 / TIMEOUT_FACTOR


def describe_cell(cell):
    """Return the texts of the ratio and of the two times."""
    peer = find_best_peer(cell)
    own_time = format_seconds(cell["SaddleCut"]["seconds"])
    if peer is None:
        return f"under {compute_ratio(cell):.2f}", f"{own_time}, no accurate peer finished"
    return f"{compute_ratio(cell):.2f}", f"{own_time}, {peer} {format_seconds(cell[peer]['seconds'])}"


def plot_ratios(store):
    figure = Figure(figsize=(13, 10), layout="constrained")
    axes = figure.subplots()
    ratios = np.full((len(SERIES), len(ROW_COUNTS)), np.nan)
    for row, series in enumerate(SERIES):
        for column, n_rows in enumerate(ROW_COUNTS):
            if cell := store.get(series.name, {}).get(str(n_rows)):
                ratios[row, column] = compute_ratio(cell)
                axes.text(column, row, "\n".join(describe_cell(cell)), ha="center", va="center", fontsize=8.5)
    image = axes.imshow(ratios, "RdBu_r", LogNorm(1 / 100, 100), aspect="auto")
    axes.set_xticks(range(len(ROW_COUNTS)), [f"{n_rows:,} rows" for n_rows in ROW_COUNTS])
    axes.set_yticks(range(len(SERIES)), [series.name for series in SERIES])
    axes.xaxis.tick_top()
    figure.colorbar(image, label="SaddleCut's time / the fastest accurate peer's", shrink=0.5, format="%g")
    figure.savefig(PLOT_PATH, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="a JSON file of the results so far")
    parser.add_argument("--rows", nargs="+", type=int, default=ROW_COUNTS)
    parser.add_argument("--only", nargs="+", default=[""], help="measure only the series whose name has such a text")
    parser.add_argument("--retime", action="store_true")
    parser.add_argument("--plot", action="store_true")
    options = parser.parse_args()
    store = json.loads(options.store.read_text()) if options.store.exists() else {}
    processes = Processes()
    print_header("input", "rows", "ratio", "times", "SaddleCut's ARI")
    for series in SERIES:
        if not any(text in series.name for text in options.only):
            continue
        cells = store.setdefault(series.name, {})
        for n_rows in options.rows:
            if series.metric == "precomputed" and n_rows > MAX_PRECOMPUTED_ROWS:
                continue
            measure_cell(processes, series, n_rows, cells, options.retime)
            options.store.write_text(json.dumps(store))
            cell = cells[str(n_rows)]
            ari = cell["SaddleCut"]["ari"]
            print_row(series.name, f"{n_rows:,}", *describe_cell(cell), f"{ari:.3f}")
    for pool in processes.pools.values():
        pool.terminate()
    if options.plot:
        plot_ratios(store)


if __name__ == "__main__":
    main()
