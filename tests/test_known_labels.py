"""SaddleCut under the constraints of known_labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_moons, generate_three_blobs
from scipy.cluster.hierarchy import is_valid_linkage
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut


def reveal_labels(y, classes, rows_per_class=5):
    known_labels = np.full(len(y), -1)
    for label in classes:
        known_labels[np.flatnonzero(y == label)[:rows_per_class]] = label
    return known_labels


@given(n_rows=st.integers(2, 90), n_features=st.sampled_from([1, 2, 9]), noise=st.booleans(), data=st.data())
def test_fit_satisfies_arbitrary_known_labels(n_rows, n_features, noise, data):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_features))
    known_labels = np.full(n_rows, -1)
    drawn_labels = data.draw(st.lists(st.integers(0, 5), min_size=1, max_size=n_rows))
    known_labels[: len(drawn_labels)] = drawn_labels
    k = data.draw(st.none() | st.integers(len(set(drawn_labels)), len(set(drawn_labels)) + n_rows - len(drawn_labels)))
    model = SaddleCut(k, noise=noise).fit(X, known_labels=known_labels)
    predicted = model.labels_[: len(drawn_labels)]
    np.testing.assert_array_equal(predicted[:, None] == predicted, np.equal.outer(drawn_labels, drawn_labels))
    assert predicted.min() >= 0
    assert len(set(model.labels_) - {-1}) == model.n_clusters_ == (k or model.n_clusters_)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_one_label_joins_distant_clusters():
    X, y = generate_three_blobs()
    known_labels = np.where(reveal_labels(y, [0, 1, 2]) < 0, -1, y % 2)
    assert adjusted_rand_score(y % 2, SaddleCut().fit_predict(X, known_labels=known_labels)) == 1


def test_two_labels_split_uniform_data(rng):
    X = rng.random((2000, 2)) * [1, 1.5]
    known_labels = np.full(2000, -1)
    order = np.argsort(X[:, 0])
    known_labels[order[:20]], known_labels[order[-20:]] = 0, 1
    assert adjusted_rand_score(X[:, 0] > 0.5, SaddleCut().fit_predict(X, known_labels=known_labels)) > 0.5


@pytest.mark.parametrize("n_clusters", [None, 5])
def test_fit_finds_clusters_without_known_labels(n_clusters):
    X, y = generate_blobs(np.eye(8)[:5] * 7, 200)
    assert adjusted_rand_score(y, SaddleCut(n_clusters).fit_predict(X, known_labels=reveal_labels(y, [1, 3]))) > 0.98


@pytest.mark.parametrize("n_clusters", [None, 2])
def test_one_labeled_outlier_does_not_label_adjacent_cluster(n_clusters):
    X, y = generate_blobs([[0, 0], [5, 0]], 500)
    known_labels = reveal_labels(y, [0], rows_per_class=9)
    known_labels[np.abs(X - [3.2, 0]).sum(axis=1).argmin()] = 0
    assert adjusted_rand_score(y, SaddleCut(n_clusters).fit_predict(X, known_labels=known_labels)) > 0.9


def test_labels_propagate_along_curved_clusters():
    X, y = generate_moons(20_000)
    assert (
        adjusted_rand_score(y, SaddleCut().fit_predict(X, known_labels=reveal_labels(y, [0, 1], rows_per_class=1)))
        > 0.99
    )


def test_result_is_invariant_to_label_values_and_row_order(rng):
    X, y = generate_blobs(np.eye(4) * 3, 100)
    known_labels = reveal_labels(y, [0, 1, 2])
    order = rng.permutation(len(y))
    renamed = np.where(known_labels < 0, -1, 90 - 7 * known_labels)
    expected = SaddleCut(4).fit_predict(X, known_labels=known_labels)
    np.testing.assert_array_equal(SaddleCut(4).fit_predict(X[order], known_labels=renamed[order]), expected[order])


def test_all_unknown_labels_equal_unconstrained_fit():
    X, y = generate_blobs(np.eye(4) * 3, 100)
    np.testing.assert_array_equal(SaddleCut().fit_predict(X, known_labels=y * 0 - 1), SaddleCut().fit_predict(X))


def test_cut_linkage_and_stability_respect_known_labels():
    X, y = generate_three_blobs()
    known_labels = reveal_labels(y, [0, 1])
    model = SaddleCut().fit(X, known_labels=known_labels)
    for k in 2, 7:
        np.testing.assert_array_equal(model.cut(k), SaddleCut(k).fit_predict(X, known_labels=known_labels))
    assert is_valid_linkage(model.to_linkage(7), throw=True)
    assert model.stability(X, 3).min() > 0.95
    with pytest.raises(ValueError, match="2 different labels"):
        model.cut(1)


@pytest.mark.parametrize(
    ("n_clusters", "known_labels", "message"),
    [
        (None, [0, 1, -1, -1, -1], "Rows 0 and 1 are identical"),
        (2, [0, 0, 1, 2, -1], "3 different labels"),
        (3, [0, 0, 0, 0, -1], "Set n_clusters to at most 2"),
        (None, [0, -1], "one label per row"),
        (None, list("aabbc"), "pandas.factorize"),
        (None, [0, 0, np.nan, 1, 1], "nan at row 2"),
        (None, [0, 0, -2, 1, 1], "-2 at row 2"),
    ],
)
def test_fit_rejects_invalid_or_infeasible_known_labels(n_clusters, known_labels, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut(n_clusters).fit([[0], [0], [1], [2], [3]], known_labels=known_labels)


def test_fit_rejects_known_label_on_excluded_row():
    with pytest.raises(ValueError, match="Row 1 has a known label, but is excluded"):
        SaddleCut().fit([[0], [1], [2]], sample_weight=[1, 0, 1], known_labels=[0, 1, -1])


def test_one_known_row_per_class_moves_only_those_rows(rng):
    X, y = generate_blobs(np.eye(6) * 3.5, 200)
    expected = SaddleCut(6).fit_predict(X)
    known_labels = np.full(len(y), -1)
    for label in range(6):  # the row nearest to the next class
        known_labels[np.argmax(np.where(y == label, X[:, (label + 1) % 6], -np.inf))] = label
    labels = SaddleCut(6).fit_predict(X, known_labels=known_labels)
    assert adjusted_rand_score(expected[known_labels < 0], labels[known_labels < 0]) == 1
    assert len(set(labels[known_labels >= 0])) == 6
