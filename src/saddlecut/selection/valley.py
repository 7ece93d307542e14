"""Test for a valley in the density along a direction that separates two groups.

Along any line, a Gaussian, uniform, skewed or heavy-tailed cloud has one mode. A histogram pools all points, so it
shows a shallow valley that the graph, which sees a few neighbors at a time, cannot tell from chance.
"""

import numpy as np
from scipy.special import expit, ndtr, xlogy

from saddlecut.utils.arrays import Bools, Floats

# A direction is fitted to the other folds: in many dimensions, some direction separates any given points.
_N_FOLDS = 4
_N_DIRECTION_ITERATIONS = 4
_RIDGE_POINTS_PER_FEATURE = 10
# Positions are 0 and 1 at the two groups' means.
_POSITION_RANGE = (-2.0, 3.0)
_N_BINS = 240
_BIN_WIDTH = (_POSITION_RANGE[1] - _POSITION_RANGE[0]) / _N_BINS
_BIN_CENTERS = _POSITION_RANGE[0] + _BIN_WIDTH * (np.arange(_N_BINS) + 0.5)
_WINDOW_RADII = (9, 18, 27)  # in bins
_MIN_DEEP_VALLEY_Z_SCORE = 3.8
# A shallow valley counts where two Gaussians fit better than any blurred uniform density.
# With few points at the smaller mode, chance can do that, so both thresholds fall with their count.
_MODE_COUNTS = (50, 200)
_MIN_SHALLOW_VALLEY_Z_SCORES = (1.5, 0.1)
_MIN_LOG_LIKELIHOOD_GAINS = (4.5, 0.0)
_N_MIXTURE_ITERATIONS = 15
_BLUR_FRACTIONS = np.array([0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 0.95])


def has_valley(points: Floats, initial_splits: Bools) -> bool:
    """Return whether the density of `points` has a valley along a direction that one of `initial_splits` leads to.

    `points` is centered and in a random order. `initial_splits` has shape (n_points, n_splits).
    """
    for positions in _project_out_of_fold(points, initial_splits).T:
        histogram, _ = np.histogram(positions, _N_BINS, _POSITION_RANGE)
        if histogram.any() and (_has_deep_valley(histogram) or _has_shallow_valley(histogram)):
            return True
    return False


def _project_out_of_fold(points: Floats, initial_splits: Bools) -> Floats:
    """Return each point's position along the discriminant direction of each split, fitted without its fold."""
    positions = np.empty(initial_splits.shape)
    n_features = points.shape[1]
    folds = np.arange(len(points)) % _N_FOLDS
    for fold in range(_N_FOLDS):
        training = points[folds != fold]
        covariance = training.T @ training / len(training)
        relative_ridge = _RIDGE_POINTS_PER_FEATURE * n_features / len(training) + 1e-3
        precision = np.linalg.inv(covariance + np.eye(n_features) * relative_ridge * covariance.diagonal().mean())
        responsibilities = initial_splits[folds != fold].astype(np.float64)
        for _ in range(_N_DIRECTION_ITERATIONS):
            fractions = np.clip(responsibilities.mean(axis=0), 1e-6, 1 - 1e-6)
            second_means = training.T @ responsibilities / (fractions * len(training))
            first_means = (training.mean(axis=0)[:, None] - fractions * second_means) / (1 - fractions)
            directions = precision @ (second_means - first_means)
            directions /= np.maximum(np.sum(directions * (second_means - first_means), axis=0), 1e-30)
            origins = np.sum(directions * first_means, axis=0)
            projections = training @ directions - origins
            variances = np.mean(projections**2 - responsibilities * (2 * projections - 1), axis=0) + 1e-9
            responsibilities = expit((projections - 0.5) / variances + np.log(fractions / (1 - fractions)))
        positions[folds == fold] = points[folds == fold] @ directions - origins
    return positions


def _has_deep_valley(histogram: Floats) -> bool:
    """Compare each smoothed count with the lower of the highest counts on its two sides."""
    for radius in _WINDOW_RADII:
        window = 1 - np.abs(np.arange(1 - radius, radius)) / radius
        counts = np.convolve(histogram, window, "valid")
        rim = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        # The Poisson deviance stays accurate for a small group beyond an empty gap.
        deviances = 2 * (xlogy(rim, rim) + xlogy(counts, counts) - xlogy(rim + counts, (rim + counts) / 2))
        if deviances.max() > _MIN_DEEP_VALLEY_Z_SCORE**2 * (window @ window / window.sum()):
            return True
    return False


def _has_shallow_valley(histogram: Floats) -> bool:
    """Compare the counts at the means of a mixture of two Gaussians with the count between them."""
    means, log_likelihood = _fit_two_gaussians(histogram)
    if means[1] - means[0] < _BIN_WIDTH:
        return False
    centers = np.append(means, means.mean())
    windows = np.maximum(1 - ((_BIN_CENTERS - centers[:, None]) / (0.35 * (means[1] - means[0]))) ** 2, 0)
    contrasts = windows[:2] - windows[2]
    z_scores = contrasts @ histogram / np.sqrt(contrasts**2 @ histogram + 1)
    mode_count = np.min(windows[:2] @ histogram)
    if z_scores.min() < np.interp(mode_count, _MODE_COUNTS, _MIN_SHALLOW_VALLEY_Z_SCORES):
        return False
    gain = log_likelihood - _fit_blurred_uniform(histogram)
    return bool(gain > np.interp(mode_count, _MODE_COUNTS, _MIN_LOG_LIKELIHOOD_GAINS))


def _fit_two_gaussians(histogram: Floats) -> tuple[Floats, float]:
    """Return the means and the log likelihood of two Gaussians with one variance."""
    responsibilities = np.stack([_BIN_CENTERS < 0.5, _BIN_CENTERS >= 0.5])
    for _ in range(_N_MIXTURE_ITERATIONS):
        counts = responsibilities * histogram
        totals = counts.sum(axis=1) + 1e-9
        means = counts @ _BIN_CENTERS / totals
        squared_deviations = (_BIN_CENTERS - means[:, None]) ** 2
        variance = max(np.sum(counts * squared_deviations) / totals.sum(), _BIN_WIDTH**2)
        densities = totals[:, None] * np.exp(-squared_deviations / (2 * variance)) + 1e-300
        responsibilities = densities / densities.sum(axis=0)
    log_densities = np.log(densities.sum(axis=0)) - np.log(totals.sum() * np.sqrt(2 * np.pi * variance))
    return means, float(histogram @ log_densities)


def _fit_blurred_uniform(histogram: Floats) -> float:
    """Return the best log likelihood of a uniform density plus Gaussian noise, with the histogram's variance."""
    deviations = np.abs(_BIN_CENTERS - np.average(_BIN_CENTERS, weights=histogram))
    std = max(np.sqrt(np.average(deviations**2, weights=histogram)), _BIN_WIDTH)
    noise_stds = std * _BLUR_FRACTIONS[:, None]
    half_widths = np.sqrt(3 * (std**2 - noise_stds**2))
    masses = ndtr((half_widths - deviations) / noise_stds) - ndtr((-half_widths - deviations) / noise_stds)
    return float(np.max(np.log(masses / (2 * half_widths) + 1e-300) @ histogram))
