"""The choice of the number of clusters, and of the partition at that number."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_moons
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import kneighbors_graph

from saddlecut import SaddleCut
from saddlecut.graph.scales import count_neighbors_before_gap
from saddlecut.pipeline import partitioning
from saddlecut.refinement.centroids import _merge_by_ward
from saddlecut.refinement.consensus import compute_ari
from saddlecut.selection import sample
from saddlecut.selection.interlocking import compute_linear_error_rate
from saddlecut.selection.level_signals import TopSplits, _sum_outer_products, compute_silhouettes
from saddlecut.utils.indexing import sum_rows_by_label


def draw_correlated(rng, shape, correlation=0.7):
    return rng.normal(size=shape) * (1 - correlation) ** 0.5 + rng.normal(size=(shape[0], 1)) * correlation**0.5


STRUCTURELESS = {
    "correlated": draw_correlated,
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "skewed and correlated": lambda rng, shape: np.exp(draw_correlated(rng, shape)),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
    "binary": lambda rng, shape: rng.random(shape) < 0.4,
    "ratings": lambda rng, shape: rng.integers(1, 6, shape),
    "correlated ratings": lambda rng, shape: np.clip(np.round(draw_correlated(rng, shape, 0.4) + 3), 1, 5),
}


@pytest.mark.parametrize("shape", [(300, 4), (2000, 12), (6000, 5)])
@pytest.mark.parametrize("kind", STRUCTURELESS)
def test_data_without_groups_is_one_cluster(kind, shape, rng):
    assert SaddleCut().fit(STRUCTURELESS[kind](rng, shape)).n_clusters_ == 1


@pytest.mark.parametrize("n_features", [1, 2, 4, 10])
def test_gaussians_three_deviations_apart_are_two_clusters(n_features):
    X, y = generate_blobs([np.zeros(n_features), 3 * np.eye(n_features)[0]], [750, 750])
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) > 0.65


@pytest.mark.parametrize("n_features", [1, 2, 10, 100])
@pytest.mark.parametrize("sizes", [[6, 6], [4, 4, 4], [5, 6, 5, 4], [14, 5]])
def test_tiny_inputs_get_their_evident_clusters(sizes, n_features):
    X, y = generate_blobs(40 * np.arange(len(sizes))[:, None] * np.ones(n_features), sizes)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) == 1


@pytest.mark.parametrize("n_features", [2, 16, 128])
def test_many_clusters_of_ten_rows_are_found(n_features, rng):
    lattice = np.column_stack(np.divmod(np.arange(200), 15)) * 20
    X, y = generate_blobs(lattice if n_features == 2 else rng.normal(0, 5, (200, n_features)), [10] * 200)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) > 0.97


def test_candidate_counts_include_finer_and_coarser_levels(rng):
    centers = np.repeat(rng.normal(0, 12, (3, 20)), 4, axis=0) + rng.normal(0, 1.5, (12, 20))
    model = SaddleCut().fit(generate_blobs(centers, [60] * 12)[0])
    assert {3, 12} <= set(model.candidate_counts_)
    assert min(model.candidate_counts_) < model.n_clusters_ < max(model.candidate_counts_)


@given(st.integers(1, 60), st.integers(1, 4), st.integers(0, 99))
def test_three_counts_are_offered_where_the_rows_allow(n_rows, n_features, seed):
    model = SaddleCut().fit(np.random.default_rng(seed).normal(size=(n_rows, n_features)))
    counts = model.candidate_counts_
    assert counts[0] == model.n_clusters_
    assert min(3, n_rows) <= len(set(counts)) == len(counts) <= 5
    assert [len(set(model.cut(count))) for count in counts] == counts


def test_small_distinct_clusters_are_separated_before_a_large_one_is_split(rng):
    centers = np.vstack([np.zeros(20), 7 * np.eye(20)[:3] + 7 * np.eye(20)[3]])
    X, y = generate_blobs(centers, [2500, 60, 50, 40])
    X[y == 0, 5] *= 3
    assert adjusted_rand_score(y, SaddleCut(4).fit_predict(X)) > 0.97


def test_overlapping_gaussians_are_divided_nearly_optimally():
    centers = 3.2 * np.eye(8)[:4]
    X, y = generate_blobs(centers, [500] * 4)
    optimal_score = adjusted_rand_score(y, cdist(X, centers).argmin(axis=1))
    assert adjusted_rand_score(y, SaddleCut(4).fit_predict(X)) > optimal_score - 0.04


@pytest.mark.parametrize("sample_size", [4096, 600])
@pytest.mark.parametrize(("position", "method"), [(1, "centroid"), (2, "gaussian"), (3, "centroid")])
def test_each_candidate_partition_extends_to_all_rows(position, method, sample_size, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", sample_size)
    monkeypatch.setattr(partitioning, "_MAX_REPLACED_AGREEMENT", 1)
    monkeypatch.setattr(partitioning, "select_consensus", lambda candidates, affinities: candidates[position])
    X, y = generate_blobs(3.2 * np.eye(8)[:4], [500] * 4)
    model = SaddleCut(4).fit(X)
    assert model.diagnostics_["partition"] == method
    assert adjusted_rand_score(y, model.labels_) > 0.85
    np.testing.assert_array_equal(SaddleCut(2).fit(X).cut(4), model.labels_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.to_linkage().shape == (3, 4)


def test_curved_clusters_keep_the_partition_of_the_tree(rng):
    X, y = generate_moons(1500)
    X = np.column_stack([X, rng.normal(0, 0.05, (len(X), 4))])
    assert adjusted_rand_score(y, SaddleCut(2).fit_predict(X)) > 0.98


@pytest.mark.parametrize(("n_rows", "n_noise_columns"), [(1000, 2), (3000, 6), (8000, 4)])
def test_nested_rings_with_noise_columns_are_not_fragmented(n_rows, n_noise_columns, rng):
    rings, y = make_circles(n_rows, noise=0.04, factor=0.4, random_state=0)
    X = np.c_[rings, rng.normal(0, 0.06, (n_rows, n_noise_columns))]
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) == 1


def test_linear_error_rate_matches_scikit_learn(rng):
    labels = rng.choice(3, 2000, p=[0.6, 0.3, 0.1])
    points = (rng.normal(size=(2000, 4)) + labels[:, None]) * [1, 2, 1, 3] + 1000
    expected = 1 - LinearDiscriminantAnalysis().fit(points, labels).score(points, labels)
    assert compute_linear_error_rate(points, labels) == pytest.approx(expected, abs=0.003)


def test_predicted_label_has_the_highest_probability(rng):
    X, _ = generate_blobs(rng.normal(0, 0.8, (4, 10)), [300, 100, 50, 50])
    model = SaddleCut(n_clusters=4).fit(X)
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), model.labels_)


def test_distances_and_neighbor_graphs_select_a_good_level():
    X, y = load_digits(return_X_y=True)
    for distances in cdist(X, X), kneighbors_graph(X, 24, mode="distance"):
        assert adjusted_rand_score(y, SaddleCut(metric="precomputed").fit_predict(distances)) > 0.75


def test_rounding_noise_does_not_change_the_clusters(rng):
    X = load_digits().data
    noisy = X + rng.normal(0, 1e-6, X.shape)
    assert adjusted_rand_score(SaddleCut().fit_predict(X), SaddleCut().fit_predict(noisy)) > 0.98


def test_silhouettes_match_a_reference(rng):
    X = generate_blobs(rng.normal(0, 3, (5, 4)), [40] * 5)[0]
    stages = SaddleCut().fit(X).get_stages()
    tree, basins = stages.hierarchy.basin_tree
    points = np.ascontiguousarray(stages.point_set.index.points, np.float32)
    expected = []
    for level in range(2, 13):
        labels = tree.cut_labels(level)[basins]
        distances = np.sqrt([cdist(points, points[labels == c], "sqeuclidean").mean(axis=1) for c in range(level)]).T
        inside = distances[np.arange(len(X)), labels]
        outside = np.where(labels[:, None] == np.arange(level), np.inf, distances).min(axis=1)
        expected.append(np.mean((outside - inside) / np.maximum(inside, outside)))
    np.testing.assert_allclose(compute_silhouettes(TopSplits.from_tree(tree, basins, 12), points), expected, atol=1e-4)


def test_sums_by_label_match_numpy(rng):
    rows = rng.normal(size=(50, 3))
    labels = rng.integers(4, size=50)
    groups = [rows[labels == label] for label in range(5)]
    np.testing.assert_allclose(sum_rows_by_label(rows, labels, 5), [group.sum(axis=0) for group in groups])
    np.testing.assert_allclose(_sum_outer_products(rows, labels, 5), [group.T @ group for group in groups])


@given(st.integers(2, 30), st.integers(1, 30), st.integers(0, 99))
def test_weighted_ward_matches_scipy_on_repeated_points(n_groups, n_clusters, seed):
    rng = np.random.default_rng(seed)
    centroids = rng.normal(size=(n_groups, 3))
    sizes = rng.integers(1, 5, n_groups)
    n_clusters = min(n_clusters, n_groups)
    roots = _merge_by_ward(cdist(centroids, centroids, "sqeuclidean"), sizes.astype(float), n_clusters)
    expected = fcluster(ward(pdist(np.repeat(centroids, sizes, axis=0))), n_clusters, "maxclust")
    assert adjusted_rand_score(expected, np.repeat(roots, sizes)) == 1


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=2, max_size=40))
def test_adjusted_rand_index_matches_scikit_learn(pairs):
    first, second = np.array(pairs).T
    assert compute_ari(first, second) == pytest.approx(adjusted_rand_score(first, second))


def test_probabilities_are_lower_for_rows_that_change_cluster_in_a_refit(rng):
    X, _ = generate_blobs(3 * np.eye(6)[:4], [400] * 4)
    model = SaddleCut(4).fit(X)
    rows = rng.permutation(len(X))[:1300]
    refit_labels = SaddleCut(4).fit_predict(X[rows])
    old_labels = model.labels_[rows]
    stays = refit_labels == contingency_matrix(old_labels, refit_labels).argmax(axis=1)[old_labels]
    assert model.probabilities_[rows][~stays].mean() < model.probabilities_[rows][stays].mean() - 0.15
    np.testing.assert_allclose(model.predict_proba(X).max(axis=1), model.probabilities_, atol=1e-6)


def test_arbitrary_parts_of_a_cluster_get_less_confidence_than_separate_clusters(rng):
    assert SaddleCut(5).fit(rng.normal(size=(2000, 2))).probabilities_.max() < 0.95
    assert SaddleCut().fit(generate_blobs(30 * np.eye(5), [400] * 5)[0]).probabilities_.min() > 0.97


@pytest.mark.parametrize("n_features", [5, 10])
def test_independent_amounts_with_many_zeros_are_one_cluster(n_features):
    rng = np.random.default_rng(0)
    X = rng.lognormal(3, 1, (1500, n_features)) * (rng.random((1500, n_features)) < 0.5)
    assert SaddleCut().fit(X).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(4))
def test_weak_structure_is_not_fragmented(seed):
    rng = np.random.default_rng(seed)
    assert SaddleCut().fit(rng.beta(0.6, 0.6, (2000, 4))).n_clusters_ <= 16
    indicators = np.eye(4)[rng.integers(4, size=2000)]
    assert SaddleCut().fit(np.c_[2.3 * indicators, rng.normal(size=(2000, 3))]).n_clusters_ <= 8


def test_consensus_of_a_sample_does_not_replace_a_far_lighter_cut(load_shared_set):
    X, y = load_shared_set("large/mnist")
    assert adjusted_rand_score(y[:30_000], SaddleCut(10).fit_predict(X[:30_000])) > 0.85


def test_narrow_gap_counts_only_after_nearly_equal_distances_in_many_dimensions():
    small_clusters = np.r_[np.linspace(1, 1.1, 9), np.linspace(1.5, 1.6, 15)][None]
    curve = np.repeat(np.arange(1.0, 13), 2)[None][:, 2:]
    assert count_neighbors_before_gap(small_clusters, 50) == 9
    assert count_neighbors_before_gap(small_clusters, 3) is None
    assert count_neighbors_before_gap(curve, 50) is None
