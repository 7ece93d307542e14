"""The stability of clusters under subsampling, by Hennig's cluster-wise Jaccard index."""

from collections.abc import Iterator

import numpy as np

from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.fixed_count import cluster_point_set
from saddlecut.preprocessing import build_point_set
from saddlecut.preprocessing.row_backend import Rows
from saddlecut.refinement.confidence import compute_best_jaccard
from saddlecut.utils.arrays import Floats, Ints

_SAMPLE_FRACTION = 2 / 3
# The limits of `estimate_stability`: the points per subsample, and those of all subsamples together.
_POINTS_PER_CLUSTER = 100
_SAMPLE_SIZE_RANGE = (2000, 10_000)
_TOTAL_POINTS = 6000
_RESAMPLE_COUNT_RANGE = (2, 3)
# A cluster with fewer points in a subsample, on average, cannot be found there.
_MIN_SAMPLED_POINTS = 12


def compute_stability(X: Rows, stages: FittedStages, n_resamples: int, backend: Backend) -> Floats:
    """Return each cluster's mean Jaccard index with its best match in `n_resamples` subsamples of the input X.

    Points are sampled, not rows: a remaining duplicate would make any cluster appear stable.
    """
    n_points = stages.point_set.n_points
    samples = _draw_samples(np.arange(n_points), n_points, n_resamples)
    return np.nan_to_num(_compare_samples(X, stages, samples, stages.partition.n_clusters, backend))


def estimate_stability(X: Rows, stages: FittedStages, backend: Backend, *, allows_small_samples: bool) -> Floats:
    """Like `compute_stability`, with few subsamples. If `allows_small_samples`, the time is bounded.

    A cluster that is too small for the subsamples gets NaN.
    """
    n_points = stages.point_set.n_points
    n_clusters = stages.partition.n_clusters
    max_size = int(np.clip(_POINTS_PER_CLUSTER * n_clusters, *_SAMPLE_SIZE_RANGE)) if allows_small_samples else n_points
    pool = np.arange(n_points)
    if stages.table is not None:  # a subsample's latent classes are fitted to its part of the table's sample
        pool = np.unique(stages.point_set.point_of_row[stages.table.sample_rows])
    sample_size = _get_sample_size(len(pool), max_size)
    n_resamples = int(np.clip(_TOTAL_POINTS // sample_size, *_RESAMPLE_COUNT_RANGE))

    is_measured = np.ones(n_clusters, bool)
    if sample_size < _SAMPLE_FRACTION * n_points:
        pool_counts = np.bincount(stages.partition.memberships.labels[pool], minlength=n_clusters)
        is_measured = pool_counts * (sample_size / len(pool)) >= _MIN_SAMPLED_POINTS
    if np.count_nonzero(is_measured) < 2:
        return np.full(n_clusters, np.nan)
    samples = _draw_samples(pool, max_size, n_resamples)
    return np.where(is_measured, _compare_samples(X, stages, samples, int(is_measured.sum()), backend), np.nan)


def _get_sample_size(pool_size: int, max_size: int) -> int:
    return min(int(np.ceil(_SAMPLE_FRACTION * pool_size)), max_size)


def _draw_samples(pool: Ints, max_size: int, n_resamples: int) -> Iterator[Ints]:
    rng = np.random.default_rng(0)
    for _ in range(n_resamples):
        yield rng.choice(pool, _get_sample_size(len(pool), max_size), replace=False)


def _compare_samples(
    X: Rows, stages: FittedStages, samples: Iterator[Ints], n_sample_clusters: int, backend: Backend
) -> Floats:
    """Return each cluster's mean Jaccard index over the `samples` that contain it, or NaN if none does."""
    labels = stages.partition.memberships.labels
    n_clusters = stages.partition.n_clusters
    jaccard_sums = np.zeros(n_clusters)
    sample_counts = np.zeros(n_clusters)
    for sample in samples:
        new_labels = _cluster_sample(X, stages, sample, n_sample_clusters, backend)
        jaccard_sums += compute_best_jaccard(labels[sample], new_labels, stages.point_set.weights[sample], n_clusters)
        sample_counts += np.bincount(labels[sample], minlength=n_clusters) > 0
    return jaccard_sums / np.where(sample_counts > 0, sample_counts, np.nan)


def _cluster_sample(X: Rows, stages: FittedStages, sample: Ints, n_clusters: int, backend: Backend) -> Ints:
    """Cluster the points `sample` into `n_clusters` clusters, or as many as possible, and return their labels."""
    rows = stages.point_set.row_of_point[sample]
    row_weights = np.zeros(X.shape[0])
    row_weights[rows] = stages.point_set.weights[sample]
    point_set = build_point_set(X, row_weights, stages.point_set.metric, backend)
    new_points = point_set.point_of_row[rows]

    constraints = stages.constraints
    if constraints is not None:
        is_connected = new_points >= 0  # in a sparse graph, a point can lose all its neighbors
        constraints = constraints.restrict_to_subsample(sample[is_connected], new_points[is_connected])
    min_cluster_size = stages.hierarchy.min_cluster_size
    if min_cluster_size is not None:
        min_cluster_size *= min(len(sample) / stages.point_set.n_points, _SAMPLE_FRACTION)
    n_clusters = min(n_clusters, point_set.n_points)
    if constraints is not None:
        n_clusters = min(max(n_clusters, constraints.n_labels), constraints.max_clusters)
    table = None if stages.table is None else stages.table.restrict_to_subsample(stages.point_set, point_set)
    try:
        labels, _ = cluster_point_set(point_set, n_clusters, backend, constraints, min_cluster_size, table)
    except ValueError:  # the subsample does not divide into `n_clusters` clusters of `min_cluster_size`
        labels, _ = cluster_point_set(point_set, n_clusters, backend, constraints, None, table)
    return np.asarray(labels[new_points])
