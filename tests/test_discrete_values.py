"""Rounded columns, repeated rows and near-duplicates."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_three_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from saddlecut import SaddleCut
from saddlecut.preprocessing.deduplication import compute_uniform_deviates
from saddlecut.preprocessing.dequantization import fit_dequantizer


def generate_customers(row_count):
    X, y = generate_blobs([[25, 30], [45, 80], [65, 50]], [row_count // 3] * 3, standard_deviation=[4, 6])
    return np.column_stack([X[:, 0].round(), X[:, 1]]), y


@pytest.mark.parametrize("row_count", [600, 30_000])
@pytest.mark.parametrize("extra_levels", [1, 2, 5])
def test_whole_years_and_an_independent_rating_add_no_clusters(row_count, extra_levels, rng):
    X, y = generate_customers(row_count)
    X = np.column_stack([X, rng.integers(extra_levels, size=len(X))])
    assert adjusted_rand_score(y, SaddleCut().fit_predict(scale(X))) > 0.95


@pytest.mark.parametrize("centers", [[[0], [7], [15]], [[0, 0], [7, 0], [3, 7]], [[0, 0, 0], [7, 0, 0], [3, 7, 2]]])
def test_clusters_of_integers_that_touch_are_found(centers):
    X, y = generate_blobs(3 * np.array(centers), [20_000] * 3, standard_deviation=3)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X.round())) > 0.97


def test_a_gap_of_many_steps_separates_clusters(rng):
    y = rng.integers(2, size=2000)
    X = np.column_stack([rng.integers(3, size=2000) + 12 * y, rng.normal(size=2000)])
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) == 1


def test_dependent_flags_form_clusters(rng):
    y = rng.integers(3, size=1500)
    X = (np.arange(9) // 3 == y[:, None]) ^ (rng.random((1500, 9)) < 0.03)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X)) > 0.9


@pytest.mark.parametrize(
    "rows",
    [
        [[1.5], [9.7]],
        [[10], [30], [55]],
        [[0, 0], [10, 0], [0, 10]],
        [[0, 0], [10, 0], [0, 10], [10, 10]],
        np.random.default_rng(0).normal(size=(12, 20)),
    ],
)
def test_a_few_repeated_rows_are_a_cluster_each(rows):
    y = np.repeat(np.arange(len(rows)), 100)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(np.array(rows)[y])) == 1


def test_discrete_columns_keep_the_invariances(rng):
    X = generate_customers(1500)[0].round()
    order = rng.permutation(len(X))
    model = SaddleCut().fit(X)
    np.testing.assert_array_equal(SaddleCut().fit_predict(X[order]), model.labels_[order])
    unique_rows, inverse, counts = np.unique(X, axis=0, return_inverse=True, return_counts=True)
    np.testing.assert_array_equal(SaddleCut().fit(unique_rows, sample_weight=counts).labels_[inverse], model.labels_)
    new_rows = X + np.array([0.3, 100])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new_rows), model.predict(new_rows))


@pytest.mark.parametrize(("n_copies", "noise"), [(2, 1e-4), (5, 1e-6), (40, 1e-7)])
def test_near_duplicates_behave_as_duplicates(n_copies, noise, rng):
    X, y = generate_three_blobs()
    copies = np.repeat(X, n_copies, axis=0) + rng.normal(0, noise, (n_copies * len(X), 2))
    model = SaddleCut().fit(copies)
    assert model.diagnostics_["distinct_rows"] == pytest.approx(len(X), abs=5)
    assert adjusted_rand_score(np.repeat(y, n_copies), model.labels_) == 1
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(copies), model.labels_)
    assert model.stability(copies, n_resamples=1).min() > 0.95


@given(st.integers(2, 30), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_offsets_stay_within_half_a_step_and_can_be_redrawn(n_levels, step, seed):
    rng = np.random.default_rng(seed)
    points = np.column_stack([step * rng.permutation(np.arange(300) % n_levels), rng.normal(size=300)])
    dequantizer = fit_dequantizer(points)
    first_keys, second_keys = rng.integers(2**63, size=(2, 300)).astype(np.uint64)
    first, second = points.copy(), points.copy()
    dequantizer.apply(first, first_keys)
    dequantizer.apply(second, second_keys)
    assert np.abs(first[:, 0] / dequantizer.factors[0] - points[:, 0]).max() <= 0.5001 * step
    np.testing.assert_array_equal(first[:, 1], points[:, 1])
    dequantizer.redraw_offsets(first, second_keys)
    np.testing.assert_allclose(first, second, atol=1e-6 * step)


def test_uniform_deviates_are_uniform_and_their_streams_independent():
    first, second = (compute_uniform_deviates(np.arange(20_000, dtype=np.uint64), stream) for stream in (0, 1))
    np.testing.assert_allclose(np.sort(first), np.linspace(0, 1, 20_000), atol=0.015)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


@pytest.mark.parametrize("offset", [(1e7, 0), (1e7, 1e7), (1e12, 1e12)])
def test_distant_groups_are_not_levels_of_a_discrete_column(offset):
    X, y = generate_three_blobs()
    labels = SaddleCut(6).fit_predict(np.r_[X, X + offset])
    assert adjusted_rand_score(np.r_[y, y + 3], labels) > 0.99
