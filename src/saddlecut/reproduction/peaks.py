"""The IDPCA paper's main comparison, on synthetic data, UCI tables and face images."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.cluster import DBSCAN, AffinityPropagation, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from saddlecut import IDPCA, DensityPeaks
from saddlecut.metrics import accuracy, scores
from saddlecut.reproduction.context import ExperimentContext, format_table
from saddlecut.utils.arrays import Floats, Ints

_SHAPES = ("pathbased", "flame", "spiral", "aggregation", "s1", "s2", "s3", "s4", "r15", "d31")
_TABLES = ("iris", "wine", "wdbc", "ionosphere", "seeds", "parkinsons", "libras", "waveform")
FACES = "papers/orl_faces_100"
# Each data set, and whether its columns are scaled to [0, 1].
SETS = [
    *((f"shapes/sipu_{name}", False) for name in _SHAPES),
    ("papers/dim512", False),
    ("papers/dim1024", False),
    *((f"tables/{name}", True) for name in _TABLES),
    (FACES, False),
    (FACES, True),
]
# Affinity propagation needs quadratic memory, so it is fitted on a sample.
_AFFINITY_PROPAGATION_SAMPLE_SIZE = 1000
_SUPERVISED_METHOD = "r by true labels"


def make_published_idpca(n_clusters: int) -> IDPCA:
    """Return IDPCA with the paper's parameters."""
    return IDPCA(n_clusters, n_neighbors=4, core_radius="paper")


def _run_dbscan(X: Floats, n_clusters: int) -> Ints:
    """Run DBSCAN with the radius at which 90% of the rows are core points."""
    distances, _ = NearestNeighbors(n_neighbors=4).fit(X).kneighbors()
    return DBSCAN(np.quantile(distances[:, -1], 0.9), min_samples=5).fit_predict(X)


def _run_affinity_propagation(X: Floats, n_clusters: int) -> Ints:
    """Run affinity propagation with the median preference."""
    sample = X[np.random.default_rng(0).permutation(len(X))[:_AFFINITY_PROPAGATION_SAMPLE_SIZE]]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # With this damping, the default `convergence_iter` mistakes the slow first iterations for convergence.
        model = AffinityPropagation(damping=0.9, convergence_iter=50, max_iter=1000, random_state=0)
        return model.fit(sample).predict(X)


def _run_supervised_search(X: Floats, n_clusters: int, y: Ints) -> Ints:
    return make_published_idpca(n_clusters).search_r(X, y).labels_


_METHODS: dict[str, Callable[[Floats, int], Ints]] = {
    "IDPCA": lambda X, n_clusters: make_published_idpca(n_clusters).fit_predict(X),
    "r without labels": lambda X, n_clusters: make_published_idpca(n_clusters).search_r(X).labels_,
    "our defaults": lambda X, n_clusters: IDPCA(n_clusters).fit_predict(X),
    "DPC": lambda X, n_clusters: DensityPeaks(n_clusters).fit_predict(X),
    "DBSCAN": _run_dbscan,
    "k-means": lambda X, n_clusters: KMeans(n_clusters, n_init=10, random_state=0).fit_predict(X),
    "AP": _run_affinity_propagation,
}


def run_experiment(context: ExperimentContext) -> Iterator[str]:
    """Score and time every method on every data set."""
    for n_features in 2, 4, 40:  # compile the kernels before any timing
        make_published_idpca(2).fit(np.random.default_rng(0).normal(size=(200, n_features)))
    score_rows = []
    time_rows = []
    for name, is_scaled in SETS:
        X, y = context.load_dataset(name)
        title = name.split("/")[1].removeprefix("sipu_")
        if is_scaled:
            X = minmax_scale(X)
            title += ", 0..1"
        score_row = [title]
        time_row = [title]
        methods = _METHODS | {_SUPERVISED_METHOD: partial(_run_supervised_search, y=y)}
        for run_method in methods.values():
            start_time = time.perf_counter()
            labels = run_method(X, len(set(y)))
            time_row.append(f"{1000 * (time.perf_counter() - start_time):.0f}")
            results = scores(y, labels)
            score_row.append(" / ".join(f"{100 * results[key]:.1f}" for key in ("accuracy", "ami", "ari")))
        score_rows.append(score_row)
        time_rows.append(time_row)

    header = ["set", *_METHODS, _SUPERVISED_METHOD]
    yield "Accuracy, AMI and ARI, in %. Only the last column uses the true labels."
    yield format_table(header, score_rows)
    yield "Time in milliseconds."
    yield format_table(header, time_rows)
    X, y = context.load_dataset(FACES)
    face_accuracy = accuracy(y, DensityPeaks(9).fit_predict(X))
    yield f"With nine centres, as in the paper, DPC's accuracy on the faces is {100 * face_accuracy:.1f}%."
