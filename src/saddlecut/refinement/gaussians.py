"""Fit one Gaussian per cluster by expectation-maximization, with a few candidate clusters per point."""

from typing import NamedTuple

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

_TOLERANCE = 5e-4
# Each covariance is shrunk toward the pooled one by this many pseudo-points per feature...
PRIOR_POINTS_PER_FEATURE = 2.0
# ...and the pooled one toward a multiple of the identity by this fraction.
COVARIANCE_SHRINKAGE = 0.3
MAX_CANDIDATE_CLUSTERS = 6
MAX_FEATURES = 12


class Gaussians(NamedTuple):
    """The components of a Gaussian mixture."""

    means: Floats  # (n_clusters, n_features)
    whiteners: Floats  # (n_clusters, n_features, n_features): the inverse Cholesky factors of the covariances
    log_normalizers: Floats  # (n_clusters,): the log density at the mean, mixing weight included, up to a constant


def fit_gaussians(
    points: Floats, weights: Floats, candidate_clusters: Ints, n_clusters: int, max_iterations: int = 30
) -> tuple[Gaussians, Floats]:
    """Fit a mixture to weighted `points`. Return it and the log density of each point.

    Point i starts in the cluster `candidate_clusters[i, 0]`, and may join any in its row, which is padded with -1.
    """
    responsibilities = np.zeros(candidate_clusters.shape)
    responsibilities[:, 0] = 1
    previous_likelihood = -np.inf
    for _ in range(max_iterations):
        gaussians = _estimate_gaussians(points, responsibilities * weights[:, None], candidate_clusters, n_clusters)
        responsibilities, log_densities = compute_responsibilities(points, candidate_clusters, gaussians)
        likelihood = np.average(log_densities, weights=weights)
        if likelihood - previous_likelihood < _TOLERANCE:
            break
        previous_likelihood = likelihood
    return gaussians, log_densities


def compute_responsibilities(points: Floats, candidate_clusters: Ints, gaussians: Gaussians) -> tuple[Floats, Floats]:
    """Return each point's posterior probability of each candidate cluster, and its log density under them."""
    responsibilities = np.zeros(candidate_clusters.shape)
    log_densities = np.empty(len(points))
    map_blocks(
        _run_e_step, len(points), points, candidate_clusters, gaussians, responsibilities, log_densities, size=2048
    )
    return responsibilities, log_densities


def _estimate_gaussians(points: Floats, weights: Floats, candidate_clusters: Ints, n_clusters: int) -> Gaussians:
    n_features = points.shape[1]
    counts = np.full(n_clusters, 1e-300)
    means = np.zeros((n_clusters, n_features))
    scatter = np.zeros((n_clusters, n_features, n_features))
    _accumulate_moments(points, candidate_clusters, weights, counts, means, scatter)
    pooled = scatter.sum(axis=0) / counts.sum()
    ridge = COVARIANCE_SHRINKAGE * np.trace(pooled) / n_features + 1e-30
    pooled = (1 - COVARIANCE_SHRINKAGE) * pooled + ridge * np.eye(n_features)
    prior_count = PRIOR_POINTS_PER_FEATURE * (n_features + 2)
    covariances = (scatter + prior_count * pooled) / (counts + prior_count)[:, None, None]
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
    return Gaussians(means, whiteners, np.log(counts) + np.log(whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1))


@kernel
def _accumulate_moments(
    points: Floats, candidate_clusters: Ints, weights: Floats, counts: Floats, means: Floats, scatter: Floats
) -> None:
    """Update each cluster's weight, mean and scatter matrix by Welford's method, which is stable at any offset."""
    n_features = points.shape[1]
    deviation = np.empty(n_features)
    for i in range(len(points)):
        for slot in range(candidate_clusters.shape[1]):
            cluster = candidate_clusters[i, slot]
            weight = weights[i, slot]
            if weight > 1e-6:
                mean_step = weight / (counts[cluster] + weight)
                scatter_step = mean_step * counts[cluster]
                counts[cluster] += weight
                for row in range(n_features):
                    deviation[row] = points[i, row] - means[cluster, row]
                    means[cluster, row] += mean_step * deviation[row]
                for row in range(n_features):
                    factor = scatter_step * deviation[row]
                    for column in range(n_features):
                        scatter[cluster, row, column] += factor * deviation[column]


@kernel
def _run_e_step(
    start: int,
    stop: int,
    points: Floats,
    candidate_clusters: Ints,
    gaussians: Gaussians,
    responsibilities: Floats,
    log_densities: Floats,
) -> None:
    """Fill the rows start..stop of `responsibilities` and `log_densities`."""
    means, whiteners, log_normalizers = gaussians
    n_features = points.shape[1]
    deviation = np.empty(n_features)
    for i in range(start, stop):
        count = 0
        max_log_density = -np.inf
        while count < candidate_clusters.shape[1] and candidate_clusters[i, count] >= 0:
            cluster = candidate_clusters[i, count]
            squared_distance = 0.0
            for row in range(n_features):
                deviation[row] = points[i, row] - means[cluster, row]
                whitened = 0.0
                for column in range(row + 1):
                    whitened += whiteners[cluster, row, column] * deviation[column]
                squared_distance += whitened * whitened
            responsibilities[i, count] = log_normalizers[cluster] - squared_distance / 2
            max_log_density = max(max_log_density, responsibilities[i, count])
            count += 1
        total = 0.0
        for slot in range(count):
            responsibilities[i, slot] = np.exp(max(responsibilities[i, slot] - max_log_density, -50.0))
            total += responsibilities[i, slot]
        for slot in range(count):
            responsibilities[i, slot] /= total
        log_densities[i] = max_log_density + np.log(total)
