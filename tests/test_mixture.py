"""The Gaussian boundary refinement and the valley test."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut
from saddlecut.refinement import gaussians


def reference_em_iteration(X, weights, responsibilities, allowed):
    """One iteration of expectation-maximization on dense arrays."""
    n_features = X.shape[1]
    responsibilities = responsibilities * weights[:, None]
    counts = responsibilities.sum(axis=0)
    scatter = [np.atleast_2d(np.cov(X.T, aweights=column, bias=True)) * column.sum() for column in responsibilities.T]
    pooled = sum(scatter) / counts.sum()
    pooled = (1 - gaussians.COVARIANCE_SHRINKAGE) * pooled + gaussians.COVARIANCE_SHRINKAGE * np.trace(
        pooled
    ) / n_features * np.eye(n_features)
    prior = gaussians.PRIOR_POINTS_PER_FEATURE * (n_features + 2)
    densities = allowed * np.transpose(
        [
            count * multivariate_normal(column @ X / count, (cluster_scatter + prior * pooled) / (count + prior)).pdf(X)
            for count, column, cluster_scatter in zip(counts, responsibilities.T, scatter, strict=True)
        ]
    )
    return densities / densities.sum(axis=1, keepdims=True)


@given(seed=st.integers(0, 999), n_features=st.integers(1, 4), offset=st.sampled_from([0, 1e8]))
def test_two_em_iterations_match_reference(seed, n_features, offset):
    rng = np.random.default_rng(seed)
    X, y = generate_blobs(rng.normal(0, 2, (3, n_features)), 30, seed=seed)
    weights = rng.uniform(1, 3, 90)
    candidate_clusters = np.array([[0, 1, -1], [1, 0, 2], [2, 1, -1]], np.int32)[y]
    allowed = (candidate_clusters[:, :, None] == np.arange(3)).any(axis=1)
    expected = reference_em_iteration(X, weights, reference_em_iteration(X, weights, np.eye(3)[y], allowed), allowed)
    fitted, _ = gaussians.fit_gaussians(X + offset, weights, candidate_clusters, 3, max_iterations=2)
    responsibilities, _ = gaussians.compute_responsibilities(X + offset, candidate_clusters, fitted)
    np.testing.assert_allclose(
        responsibilities,
        np.take_along_axis(expected, candidate_clusters, axis=1) * (candidate_clusters >= 0),
        atol=1e-4,
    )


def test_mixture_refines_gaussian_boundary_but_not_ring_boundary(rng):
    X, _ = generate_blobs([[0, 0], [4, 0]], 2000)
    is_ring = np.repeat([0, 1], 400)
    angle = rng.uniform(0, 2 * np.pi, 800)
    curves = np.sqrt(rng.random(800) * (1 + 5 * is_ring) + 2 * is_ring)[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    model = SaddleCut(4).fit(np.r_[X, curves + 20])
    assert model.diagnostics_["gaussian_clusters"] == 2
    assert adjusted_rand_score(X[:, 0] > 2, model.labels_[:4000]) > 0.97
    assert adjusted_rand_score(is_ring, model.labels_[4000:]) == 1


def test_valley_test_separates_large_overlapping_clusters():
    assert SaddleCut().fit(generate_blobs([[0, 0], [3.2, 0]], 5000)[0]).n_clusters_ == 2
