"""The clusters that SaddleCut finds, and the contracts of its attributes and methods."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_moons, generate_three_blobs
from scipy.cluster.hierarchy import cut_tree, dendrogram, is_monotonic, is_valid_linkage
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut


@pytest.mark.parametrize("n_clusters", [None, 2, (1, 6)])
@pytest.mark.parametrize("n_rows", [400, 30_000])
def test_fit_separates_moons(n_rows, n_clusters):
    X, y = generate_moons(n_rows)
    assert adjusted_rand_score(y, SaddleCut(n_clusters).fit_predict(X)) > 0.99


def test_fit_separates_overlapping_clusters_in_many_dimensions():
    X, y = generate_blobs(np.eye(12)[:6] * 4.5, 400)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) > 0.9


def test_fit_keeps_large_overlapping_clusters_balanced_in_many_dimensions():
    X, y = generate_blobs(np.eye(30)[:5] * 3.6, 4000)
    assert adjusted_rand_score(y, SaddleCut(5).fit_predict(X)) > 0.9


def test_fit_separates_dense_cluster_inside_sparse_cluster(rng):
    sparse = rng.uniform(-1, 1, (500, 2))
    dense = rng.uniform(-0.1, 0.1, (300, 2))
    sparse = sparse[np.abs(sparse).max(axis=1) > 0.1]
    assert (
        adjusted_rand_score(np.repeat([0, 1], [len(sparse), 300]), SaddleCut(2).fit_predict(np.r_[sparse, dense])) > 0.9
    )


@pytest.mark.parametrize("n_rows", [100, 10_000])
def test_fit_separates_clusters_in_one_column(n_rows):
    X, y = generate_blobs([[0], [9], [20]], n_rows)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) > 0.99


def test_constant_and_collinear_columns_add_no_dimension(rng):
    model = SaddleCut().fit(rng.random((5000, 1)) * [1, 1.8, 0] + 32)
    assert (model.diagnostics_["dimension"], model.n_clusters_) == (1, 1)


@pytest.mark.parametrize("shape", [(1000, 1), (300, 2), (8000, 2), (1000, 5), (1500, 20), (1000, 200)])
def test_unimodal_data_is_one_cluster(shape, rng):
    assert SaddleCut().fit(rng.normal(size=shape)).n_clusters_ == 1
    assert SaddleCut().fit(rng.random(shape)).n_clusters_ == 1


def test_unimodal_data_is_rarely_split():
    n_split = 0
    for rng in map(np.random.default_rng, range(20)):
        for draw_sample, shape in product((rng.normal, rng.uniform), [(400, 2), (1500, 9)]):
            n_split += SaddleCut().fit(draw_sample(size=shape)).n_clusters_ > 1
    assert n_split <= 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("sizes", "distance"), [([10], 13), ([30], 1000), ([8, 14], 20)])
def test_fit_merges_small_outlier_groups_when_n_clusters_is_fixed(sizes, distance, seed):
    X, y = generate_blobs([[0, 0], [5, 0]], 1200, seed=seed)
    outliers, _ = generate_blobs(
        [[2, -distance], [0, distance]][: len(sizes)], sizes, standard_deviation=0.1, seed=seed
    )
    model = SaddleCut(2).fit(np.r_[X, outliers])
    assert adjusted_rand_score(y, model.labels_[: len(y)]) > 0.9
    assert is_valid_linkage(model.to_linkage())


def test_fit_keeps_small_distant_cluster_when_no_other_split_exists():
    X, y = generate_blobs([[0, 0], [30, 0]], [3000, 12])
    assert adjusted_rand_score(y, SaddleCut(2).fit_predict(X)) == 1


@pytest.mark.parametrize("n_clusters", [None, 2])
def test_fit_separates_two_clusters_of_three_rows(n_clusters):
    X, y = generate_blobs([[0, 0], [30, 30]], 3)
    assert adjusted_rand_score(y, SaddleCut(n_clusters).fit_predict(X)) == 1


@pytest.mark.parametrize("X", [[[3.0, 4.0]], [[1.0, 2.0]] * 50, [[0.0]] * 3, np.zeros((4, 100))])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_one_unique_row_is_one_cluster(X, metric):
    X = np.add(X, metric == "cosine")  # a row of zeros has no cosine distance
    model = SaddleCut(metric=metric).fit(X)
    assert set(model.labels_) == set(model.predict(np.add(X, 1))) == set(model.exemplars_) == {0}
    assert set(model.probabilities_) == set(model.outlier_scores_) == {1}


@given(
    n_rows=st.integers(1, 70),
    n_features=st.sampled_from([1, 2, 7, 70]),
    n_values=st.sampled_from([2, 6, 1000]),
    data=st.data(),
)
def test_small_input_gives_consistent_attributes_and_predictions(n_rows, n_features, n_values, data):
    X = np.random.default_rng(n_rows).integers(n_values, size=(n_rows, n_features))
    k = data.draw(st.none() | st.integers(1, len(np.unique(X, axis=0))))
    model = SaddleCut(k).fit(X)
    sizes = np.bincount(model.labels_)
    assert len(sizes) == model.n_clusters_ == (k or model.n_clusters_)
    assert sizes.all()
    assert (np.diff(sizes) <= 0).all()
    np.testing.assert_array_equal(model.labels_[model.exemplars_], np.arange(len(sizes)))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_allclose(model.predict_proba(X).max(axis=1), model.probabilities_, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X + 0.3).sum(axis=1), 1)
    assert np.isfinite(model.outlier_scores_).all()


@pytest.mark.parametrize("n_clusters", [1, 2, 3, 9, 80, 450, (4, 7), None])
@pytest.mark.parametrize("noise", [False, True])
def test_cut_equals_fit_with_same_n_clusters(n_clusters, noise):
    X, _ = generate_three_blobs()
    weights = np.arange(len(X)) % 7 if n_clusters != 450 else None
    fitted = SaddleCut(n_clusters, noise=noise).fit(X, sample_weight=weights)
    other = SaddleCut(5, noise=noise).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(other.cut(n_clusters), fitted.labels_)
    np.testing.assert_array_equal(other.cut(fitted.n_clusters_), fitted.labels_)
    assert other.n_clusters_ == 5
    if isinstance(n_clusters, int):
        assert fitted.labels_.max() + 1 == n_clusters


@pytest.mark.parametrize(
    ("limits", "expected"), [((1, 2), {2}), ((2, 9), {3}), ((5, 8), {5, 6, 7, 8}), ((2, 9999), {3})]
)
def test_n_clusters_range_selects_best_level(limits, expected):
    assert SaddleCut(limits).fit(generate_three_blobs()[0]).n_clusters_ in expected


def test_disconnected_components_merge_with_nearest_first():
    X, y = generate_three_blobs()
    assert adjusted_rand_score(y == 2, SaddleCut(2).fit_predict(X)) == 1


def test_min_cluster_size_counts_weight():
    X, y = generate_blobs([[0, 0], [30, 0], [0, 30]], [300, 300, 40])
    assert SaddleCut().fit(X).n_clusters_ == 3
    assert SaddleCut(min_cluster_size=50).fit(X).n_clusters_ == 2
    assert SaddleCut(min_cluster_size=50).fit(X, sample_weight=1 + (y == 2)).n_clusters_ == 3
    assert np.bincount(SaddleCut(5, min_cluster_size=50).fit_predict(X)).min() >= 50
    with pytest.raises(ValueError, match=r"at most \d+ clusters of min_cluster_size=50"):
        SaddleCut(13, min_cluster_size=50).fit(X)
    with pytest.raises(ValueError, match=r"exceeds the total weight of the rows \(640\)"):
        SaddleCut(min_cluster_size=641).fit(X)


def test_linkage_leaves_are_the_clusters():
    X, _ = generate_three_blobs()
    model = SaddleCut().fit(X)
    np.testing.assert_array_equal(model.to_linkage()[:, [0, 1, 3]], [[0, 1, 2], [2, 3, 3]])
    for n_leaves in (2, 12, 300):
        tree = model.to_linkage(n_leaves)
        assert is_valid_linkage(tree, throw=True)
        assert is_monotonic(tree)
        assert len(dendrogram(tree, no_plot=True)["leaves"]) == n_leaves
    assert adjusted_rand_score(cut_tree(model.to_linkage(12), 3)[model.cut(12), 0], model.labels_) == 1


def test_noise_labels_uniform_background(rng):
    X, y = generate_moons(3000)
    background = rng.uniform([-2, -1.5], [3, 2], (300, 2))
    model = SaddleCut(noise=True).fit(np.r_[X, background])
    is_noise = model.labels_ == -1
    assert is_noise[:3000].mean() < 0.05
    assert is_noise[3000:].mean() > 0.75
    assert adjusted_rand_score(y, model.labels_[:3000]) > 0.9
    assert not model.probabilities_[is_noise].any()
    assert list(model.predict([[9, 9], X[model.exemplars_[1]] + 1e-6])) == [-1, 1]


def test_outliers_have_highest_scores_and_boundaries_have_lowest_probabilities():
    X, _ = generate_blobs([[0, 0], [4, 0]], 1000)
    model = SaddleCut(2).fit(np.r_[X, [[0, 9], [-12, 0]]])
    assert set(np.argsort(model.outlier_scores_)[-2:]) == {2000, 2001}
    assert np.median(model.outlier_scores_) == pytest.approx(1, abs=0.02)
    boundary_distances = np.abs(X[:, 0] - 2)
    assert model.probabilities_[:2000][boundary_distances < 0.2].mean() < 0.85
    assert model.probabilities_[:2000][boundary_distances > 2].mean() > 0.98
    assert np.abs(np.sort(X[model.exemplars_, 0]) - [0, 4]).max() < 1


def test_predict_gives_neighbor_labels_independently_of_batch():
    X, y = generate_moons(1000)
    new_rows, new_labels = generate_moons(300, seed=1)
    model = SaddleCut().fit(X)
    assert adjusted_rand_score(np.r_[y, new_labels], np.r_[model.labels_, model.predict(new_rows)]) == 1
    np.testing.assert_array_equal(model.predict_proba(new_rows).argmax(axis=1), model.predict(new_rows))
    np.testing.assert_array_equal(model.predict_proba(new_rows[5:6]), model.predict_proba(new_rows)[5:6])


def test_candidate_counts_include_each_scale():
    corners = np.array([[0, 0], [7, 0], [0, 7], [7, 7]])
    X, _ = generate_blobs((corners[:3, None] * 8 + corners).reshape(-1, 2), 200)
    model = SaddleCut().fit(X)
    assert model.candidate_counts_[0] == model.n_clusters_
    assert set(model.candidate_counts_[:2]) == {3, 12}
    assert SaddleCut(5).fit(X).candidate_counts_ == model.candidate_counts_
    assert SaddleCut().fit(X[:200]).candidate_counts_[0] == 1


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_stability_distinguishes_true_cluster_from_arbitrary_splits(metric):
    X, _ = generate_blobs(np.eye(5)[:2] * 30, [700, 100])
    X = cdist(X, X) if metric == "precomputed" else X
    model = SaddleCut(5, metric=metric).fit(X)
    scores = model.stability(X)
    true_cluster = model.labels_[-1]
    assert scores[true_cluster] > 0.95
    assert np.delete(scores, true_cluster).max() < 0.75
    with pytest.raises(ValueError, match="not the input that was fitted"):
        model.stability(X[1:] if metric == "precomputed" else X[::-1])


def test_diagnostics_report_automatic_choices():
    X, _ = generate_blobs(np.eye(100)[:3] * 20, 100)
    diagnostics = SaddleCut().fit(np.r_[X, X]).diagnostics_
    expected = {"distinct_rows": 300, "search": "exact", "components": 50, "pieces": 3, "n_clusters": 3}
    assert expected.items() <= diagnostics.items()


def test_fit_prints_only_if_verbose(capsys):
    X, _ = generate_moons(200)
    SaddleCut().fit(X)
    assert capsys.readouterr() == ("", "")
    SaddleCut(verbose=True).fit(X)
    output = capsys.readouterr()
    assert "Finding neighbors" in output.err
    assert not output.out


@pytest.mark.parametrize(
    ("name", "min_score"), [("shapes/other_chameleon_t4_8k", 0.95), ("shapes/sipu_a3", 0.9), ("real/mnist_test", 0.8)]
)
def test_fit_reaches_minimum_score_on_public_sets(name, min_score, load_shared_set):
    X, y = load_shared_set(name)
    model = SaddleCut().fit(X)
    for labels in (model.labels_, model.cut(len(set(y) - {0}))):
        assert adjusted_rand_score(y[y > 0], labels[y > 0]) > min_score
