"""The density statistics of each cluster, against which a row's density is compared."""

from typing import NamedTuple

import numpy as np

from saddlecut.graph.isolation import NEIGHBORHOOD_EXPONENT
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel

# The density of noise, per volume, is at least this many times lower than the cluster's median...
_MIN_NOISE_DENSITY_RATIO = 3.0
# ...and at least this many standard deviations lower, estimated from the denser half, which contains no noise.
_MIN_NOISE_DEVIATIONS = 4.0
# The fraction of a normal distribution that is more than one standard deviation above its median.
_ONE_DEVIATION_TAIL = 0.16
# The typical log score of a cluster may differ this much from 0: novel rows often join a slightly sparse cluster.
_MAX_CLUSTER_DEVIATION = 0.2
_OUTLIER_FRACTION = 0.01
_SAMPLE_SIZE = 20_000
_THRESHOLD_SAMPLE_SIZE = 50_000


class ClusterDensityStats(NamedTuple):
    """Three values per cluster."""

    mode_index: Ints  # its densest point
    median_log_density: Floats
    noise_threshold: Floats  # the log density below which a row is noise

    def select_clusters(self, clusters: Ints) -> "ClusterDensityStats":
        """Return the statistics of `clusters`, in that order."""
        return ClusterDensityStats(
            self.mode_index[clusters], self.median_log_density[clusters], self.noise_threshold[clusters]
        )


def compute_density_stats(labels: Ints, log_density: Floats, dimension: float) -> ClusterDensityStats:
    """Return the statistics of the clusters 0, 1, … of `labels`, none of which may be empty."""
    labels = np.ascontiguousarray(labels, np.int32)
    # One integer sort orders the points by cluster, then by decreasing density.
    deficit_bits = (log_density.max() - log_density).astype(np.float32, copy=False).view(np.int32)
    sorted_keys = labels.astype(np.int64)
    sorted_keys <<= 31
    sorted_keys |= deficit_bits
    sorted_keys.sort()  # in place: an argsort needs several times the memory
    clusters = np.arange((sorted_keys[-1] >> 31) + 1)
    offsets = np.append(np.searchsorted(sorted_keys, clusters << 31), len(labels))

    def get_quantile_points(fraction_denser: float) -> Ints:
        positions = offsets[:-1] + (np.diff(offsets) * fraction_denser).astype(int)
        keys = sorted_keys[positions]
        quantile_bits = (keys - (clusters << 31)).astype(np.int32)
        return _find_tied_points(labels, deficit_bits, quantile_bits, positions - np.searchsorted(sorted_keys, keys))

    median = log_density[get_quantile_points(0.5)]
    deviation = log_density[get_quantile_points(_ONE_DEVIATION_TAIL)] - median
    noise_margin = np.maximum(np.log(_MIN_NOISE_DENSITY_RATIO) / dimension, _MIN_NOISE_DEVIATIONS * deviation)
    return ClusterDensityStats(get_quantile_points(0), median, median - noise_margin)


def compute_typical_isolation(labels: Ints, log_isolation: Floats, median_log_density: Floats) -> Floats:
    """Return the log isolation that has an outlier score of 1 in each cluster. The median score of all points is 1."""
    sample = slice(None, None, max(len(labels) // _SAMPLE_SIZE, 1))
    cluster_values = (NEIGHBORHOOD_EXPONENT - 1) * median_log_density.astype(np.float64)
    deviations = cluster_values - np.median(cluster_values[labels[sample]])
    offsets = deviations - np.clip(deviations, -_MAX_CLUSTER_DEVIATION, _MAX_CLUSTER_DEVIATION)
    return offsets + np.median(log_isolation[sample] - offsets[labels[sample]])


def compute_outlier_threshold(row_scores: Floats, row_of_point: Ints, weights: Floats) -> float:
    """Return the point's score that a new row from the same distribution exceeds with a probability nearest 1%."""
    sample = slice(None, None, max(len(row_of_point) // _THRESHOLD_SAMPLE_SIZE, 1))
    scores = row_scores[row_of_point[sample]]
    weights = weights[sample]
    order = np.argsort(-scores)
    # A new row exceeds the i-th highest of n scores with probability i / (n + 1).
    tail_weight = _OUTLIER_FRACTION * (weights.sum() + weights.min()) - weights.min() / 2
    return float(scores[order[np.searchsorted(np.cumsum(weights[order]), tail_weight)]])


@kernel
def _find_tied_points(labels: Ints, values: Ints, cluster_values: Ints, ranks: Ints) -> Ints:
    """Return, for each cluster c, its point of rank `ranks[c]` by index among those with `cluster_values[c]`."""
    points = np.empty(len(ranks), np.int64)
    counts = np.zeros(len(ranks), np.int64)
    for point, cluster in enumerate(labels):
        if values[point] == cluster_values[cluster]:
            if counts[cluster] == ranks[cluster]:
                points[cluster] = point
            counts[cluster] += 1
    return points
