from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale

from saddlecut import IDPCA, DensityPeaks
from saddlecut.density import gauss_grid, kernel_density
from saddlecut.density.gauss_grid import MAX_PAIR_ERROR, compute_gauss_transform
from saddlecut.metrics import accuracy

seeds = st.integers(0, 2**32 - 1)


def generate_clusters(seed, n_rows, n_features):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n_rows, n_features)) + 3 * rng.integers(3, size=(n_rows, 1))) / n_features**0.5


def reference_delta(distances, rho):
    order = np.argsort(-rho, kind="stable")
    delta = distances.max(axis=1)
    parent = np.full(len(distances), -1)
    for rank, i in enumerate(order[1:], 1):
        parent[i] = order[distances[i, order[:rank]].argmin()]
        delta[i] = distances[i, parent[i]]
    return delta, parent


def reference_knn(distances, n_neighbors):
    return np.argsort(distances + np.diag(np.full(len(distances), np.inf)), axis=1, kind="stable")[:, :n_neighbors]


def reference_best_first(distances, neighbors, labels, get_weight):
    """Complete `labels` in place, and mark the rows that fell back to their nearest labeled row."""
    scores = np.zeros((len(distances), labels.max() + 1))
    for i in np.flatnonzero(labels < 0):
        for j in neighbors[i][labels[neighbors[i]] >= 0]:
            scores[i, labels[j]] += get_weight(i, j)
    while scores.max() > 0:
        best, label = np.unravel_index(scores.argmax(), scores.shape)
        labels[best] = label
        scores[best] = 0
        for i in neighbors[best][labels[neighbors[best]] < 0]:
            scores[i, label] += get_weight(i, best)
    is_unreached = labels < 0
    labels[is_unreached] = labels[~is_unreached][distances[is_unreached][:, ~is_unreached].argmin(axis=1)]
    return is_unreached


@given(seeds, st.integers(30, 300), st.sampled_from([1, 2, 3, 5, 9, 50]), st.sampled_from(["gaussian", "cutoff"]))
def test_rho_delta_labels_and_halo_match_brute_force(seed, n_rows, n_features, variant):
    X = generate_clusters(seed, n_rows, n_features)
    if variant == "cutoff" and 1 < n_features < 50:
        X = X.round(1)  # many pairs at exactly the cutoff, and some identical rows
    distances = cdist(X, X)
    model = DensityPeaks(3, variant, dc_quantile=0.05).fit(X)
    assert model.dc_ == pytest.approx(np.quantile(pdist(X), 0.05), rel=1e-12)
    kernel = np.exp(-((distances / model.dc_) ** 2)) if variant == "gaussian" else model.dc_ > distances
    np.testing.assert_allclose(model.rho_, (kernel * (1 - np.eye(n_rows))).sum(axis=1), rtol=1e-9, atol=1e-300)
    delta, parent = reference_delta(distances, model.rho_)
    np.testing.assert_allclose(model.delta_, delta, rtol=1e-12)
    np.testing.assert_allclose(np.sort(model.gamma_[model.centers_]), np.sort(model.rho_ * delta)[-3:])
    non_centers = np.setdiff1d(np.arange(n_rows), model.centers_)
    labels = model.labels_
    np.testing.assert_array_equal(labels[model.centers_], [0, 1, 2])
    np.testing.assert_array_equal(labels[non_centers], labels[parent[non_centers]])
    is_border = ((model.dc_ > distances) & (labels != labels[:, None])).any(axis=1)
    max_border_density = np.array([model.rho_[is_border & (labels == cluster)].max(initial=-1) for cluster in range(3)])
    expected = np.where(model.rho_ < max_border_density[labels], -1, labels)
    np.testing.assert_array_equal(model.set_params(halo=True).fit_predict(X), expected)


@given(seeds, st.integers(40, 200), st.sampled_from([2, 4, 9]), st.integers(2, 8))
def test_neighbor_densities_match_brute_force(seed, n_rows, n_features, n_neighbors):
    X = generate_clusters(seed, n_rows, n_features)
    X[0] = X[1]
    for variant, rows, density in [
        ("knn", X, lambda d: np.exp(-(d**2).mean(axis=1))),
        ("fknn", minmax_scale(X), lambda d: np.exp(-d).sum(axis=1)),
    ]:
        distances = cdist(rows, rows)
        model = DensityPeaks(3, variant, n_neighbors=n_neighbors).fit(X)
        np.testing.assert_allclose(model.rho_, density(np.sort(distances, axis=1)[:, 1 : n_neighbors + 1]))
        np.testing.assert_allclose(model.delta_, reference_delta(distances, model.rho_)[0], atol=1e-12)


@given(seeds, st.integers(30, 200), st.sampled_from([2, 4, 9]), st.integers(2, 8), st.floats(0.05, 0.8))
def test_idpca_matches_reference(seed, n_rows, n_features, n_neighbors, core_radius):
    X = generate_clusters(seed, n_rows, n_features)
    distances = cdist(X, X)
    model = IDPCA(3, n_neighbors, 0.5, core_radius).fit(X)
    np.testing.assert_allclose(model.rho_, np.exp(-0.5 * (distances / model.dc_) ** 2).sum(axis=1) - 1, atol=1e-12)
    group = distances[:, model.centers_].argmin(axis=1)
    center_distances = distances[:, model.centers_].min(axis=1)
    neighbors = reference_knn(distances, n_neighbors)
    is_core = (
        center_distances
        <= core_radius * np.array([center_distances[group == cluster].mean() for cluster in range(3)])[group]
    )
    labels = np.where(is_core, group, -1)
    stage = np.where(is_core, "core", "statistical")
    queue = deque(sorted(np.flatnonzero(is_core), key=center_distances.__getitem__))
    if len({*neighbors[model.centers_].ravel()}) < 3 * n_neighbors:
        return  # the queue order of centers that share a neighbor is unspecified
    while queue:
        vertex = queue.popleft()
        for neighbor in neighbors[vertex]:
            if labels[neighbor] >= 0:
                break
            labels[neighbor] = labels[vertex]
            stage[neighbor] = "search"
            queue.append(neighbor)
    stage[reference_best_first(distances, neighbors, labels, lambda i, j: 1 / (1 + distances[i, j]))] = "noise"
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.stage_, stage)


@given(seeds, st.integers(30, 200), st.sampled_from([2, 9]), st.integers(2, 8))
def test_fknn_matches_reference(seed, n_rows, n_features, n_neighbors):
    X = minmax_scale(generate_clusters(seed, n_rows, n_features))
    centers = [0, 1, 2]
    distances = cdist(X, X)
    labels = np.r_[centers, np.full(n_rows - 3, -1)]
    neighbors = reference_knn(distances, n_neighbors)
    neighbor_distances = np.take_along_axis(distances, neighbors, 1)
    is_outlier = neighbor_distances[:, -1] > neighbor_distances[:, -1].mean()
    for center in centers:
        queue = deque([center])
        while queue:
            vertex = queue.popleft()
            for neighbor in neighbors[vertex]:
                if labels[neighbor] < 0 and (
                    vertex == center
                    or (not is_outlier[neighbor] and distances[vertex, neighbor] <= neighbor_distances[neighbor].mean())
                ):
                    labels[neighbor] = labels[vertex]
                    queue.append(neighbor)
    reference_best_first(
        distances, neighbors, labels, lambda i, j: (1 + distances[i, j]) ** -2 / (1 / (1 + neighbor_distances[i])).sum()
    )
    np.testing.assert_array_equal(
        DensityPeaks(variant="fknn", centers=centers, n_neighbors=n_neighbors).fit_predict(X), labels
    )


@pytest.mark.parametrize("n_features", [1, 2, 3])
@pytest.mark.parametrize("distribution", ["normal", "standard_cauchy"])
def test_gauss_transform_meets_error_bound(n_features, distribution, rng, monkeypatch):
    monkeypatch.setattr(gauss_grid, "_MAX_DIRECT_PAIRS", 100)
    X = getattr(rng, distribution)(size=(1500, n_features)) + 1e6
    weights = rng.integers(1, 4, 1500) * 1.0
    expected = np.exp(-cdist(X, X, "sqeuclidean") / 0.3**2) @ weights
    np.testing.assert_allclose(compute_gauss_transform(X, weights, 0.3), expected, rtol=1e-6)
    weights = np.eye(1500)[np.abs(X - 1e6).sum(axis=1).argmin()]
    expected = np.exp(-cdist(X, X, "sqeuclidean") / 0.3**2) @ weights
    np.testing.assert_allclose(compute_gauss_transform(X, weights, 0.3), expected, rtol=0, atol=MAX_PAIR_ERROR)


@pytest.mark.parametrize("variant", ["gaussian", "cutoff"])
@pytest.mark.parametrize("n_features", [2, 12])
def test_approximate_densities_are_close_to_brute_force(variant, n_features, monkeypatch):
    monkeypatch.setattr(kernel_density, "MAX_PAIRS", 0)
    X = generate_clusters(0, 16_000, n_features)
    model = DensityPeaks(3, variant).fit(X)
    distances = cdist(X[:400], X)
    assert (model.dc_ > distances).mean() == pytest.approx(0.02, rel=0.1)
    rho = (np.exp(-((distances / model.dc_) ** 2)) if variant == "gaussian" else model.dc_ > distances).sum(axis=1) - 1
    delta = np.where(model.rho_ > model.rho_[:400, None], distances, np.inf).min(axis=1)
    if n_features == 2:
        np.testing.assert_allclose(model.rho_[:400], rho, atol=1e-3)
    else:
        deviation = np.sqrt((rho + 1) * len(X) / model.diagnostics_["density_sample"])
        assert (np.abs(model.rho_[:400] - rho) < 5 * deviation).all()
    if variant == "gaussian":
        assert np.isclose(model.delta_[:400], delta).mean() >= (1 if n_features == 2 else 0.95)


@pytest.mark.parametrize("estimator", [DensityPeaks, IDPCA])
def test_choose_matches_refit_without_recomputing_densities(estimator, monkeypatch):
    X, y = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    parameter_sets = [{"n_clusters": 7}, {"min_rho": 5, "min_delta": 3}, {"centers": [5, 1]}, {}]
    expected = [estimator(**parameters).fit(X) for parameters in parameter_sets]
    model = estimator(2).fit(X)
    monkeypatch.setattr(kernel_density, "_sum_kernel", None)
    for parameters, refitted in zip(parameter_sets, expected, strict=True):
        np.testing.assert_array_equal(model.choose(**parameters).labels_, refitted.labels_)
        np.testing.assert_array_equal(model.centers_, refitted.centers_)
    assert [refitted.n_clusters_ for refitted in expected] == [7, 4, 2, 4]
    assert adjusted_rand_score(y, model.labels_) == 1
    with pytest.raises(ValueError, match="Lower a threshold"):
        model.choose(min_delta=100)
    assert model.min_delta is None


def test_single_gaussian_has_one_center(rng):
    assert DensityPeaks().fit(rng.normal(size=(20_000, 2))).n_clusters_ == 1


def test_pca_parameter_matches_explicit_projection(rng):
    X = generate_clusters(0, 300, 20)
    expected = DensityPeaks(3, "knn").fit(PCA(2).fit_transform(X))
    model = DensityPeaks(3, "knn", pca=2).fit(X)
    np.testing.assert_allclose(model.rho_, expected.rho_)
    np.testing.assert_array_equal(model.predict(X), expected.labels_)


@pytest.mark.parametrize("n_rows", [5000, 100_000])
def test_idpca_default_core_radius_separates_moons_at_any_size(n_rows):
    X, y = make_moons(n_rows, noise=0.06, random_state=0)
    centers = cdist([[0, 1], [1, -0.5]], X).argmin(axis=1)
    assert adjusted_rand_score(y, IDPCA(centers=centers).fit_predict(X)) > 0.95
    assert adjusted_rand_score(y, IDPCA(centers=centers, core_radius="paper").fit_predict(X)) < 0.6


@pytest.mark.parametrize(
    ("name", "idpca_accuracy", "dpc_accuracy"),
    [
        ("shapes/sipu_pathbased", 94.3, 73.3),
        ("shapes/sipu_flame", 98.8, 78.8),
        ("shapes/sipu_aggregation", 99.5, 99.9),
        ("shapes/sipu_s3", 85.9, 85.5),
        ("tables/iris", 96.0, 90.7),
        ("papers/orl_faces_100", 66, 76),
    ],
)
def test_accuracies_match_documented_values(load_shared_set, name, idpca_accuracy, dpc_accuracy):
    X, y = load_shared_set(name)
    labels = IDPCA(len(set(y)), n_neighbors=4, r=1, core_radius="paper").fit_predict(X)
    assert 100 * accuracy(y, labels) == pytest.approx(idpca_accuracy, abs=0.1)
    assert 100 * accuracy(y, DensityPeaks(len(set(y))).fit_predict(X)) == pytest.approx(dpc_accuracy, abs=0.1)


def test_search_r_selects_best_score_and_fit_ignores_y():
    X, y = make_moons(300, noise=0.1, random_state=1)
    model = IDPCA(2).search_r(X, y)
    expected_scores = {r: accuracy(y, IDPCA(2, r=r).fit_predict(X)) for r in model.r_scores_}
    assert model.r_scores_ == expected_scores
    assert accuracy(y, model.labels_) == max(expected_scores.values())
    unsupervised = IDPCA(2, r="auto").fit(X, y)
    assert unsupervised.r_scores_ == IDPCA(2).search_r(X).r_scores_
    np.testing.assert_array_equal(unsupervised.labels_, IDPCA(2, r=unsupervised.r_).fit_predict(X))


@pytest.mark.parametrize("n_clusters", [1, 3])
def test_halo_of_large_wide_clusters_matches_brute_force(n_clusters):
    X = generate_clusters(0, 3000, 8)
    labels = DensityPeaks(n_clusters).fit_predict(X)
    model = DensityPeaks(n_clusters, halo=True).fit(X)
    is_border = ((cdist(X, X) < model.dc_) & (labels != labels[:, None])).any(axis=1)
    for cluster in range(n_clusters):
        rho = model.rho_[labels == cluster]
        max_border_density = rho[is_border[labels == cluster]].max(initial=-1)
        np.testing.assert_array_equal(model.labels_[labels == cluster] == -1, rho < max_border_density)
