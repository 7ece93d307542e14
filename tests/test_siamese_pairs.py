import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

from saddlecut import reduced_graph, siamese_pairs

PAIR_METHODS = ["parameter-free", "refined", "knn"]


@pytest.fixture
def X(rng):
    return np.r_[rng.normal(0, 0.3, (120, 2)), rng.normal(4, 1, (80, 2))]


def get_partners(pairs, row):
    return set(pairs[pairs[:, 0] == row, 1])


def to_set(pairs):
    return set(map(tuple, pairs.tolist()))


def sort_neighbors(X):
    return np.argsort(cdist(X, X))[:, 1:]


def test_mutual_positives_are_edges_of_reduced_graph(X):
    selected = to_set(siamese_pairs(X).positive)
    assert {(i, j) for i, j in selected if (j, i) in selected} == to_set(np.argwhere(reduced_graph(X).toarray()))


@pytest.mark.parametrize("method", ["parameter-free", "refined"])
def test_negatives_are_farthest_candidates_and_match_positive_count(X, method):
    positive, negative = siamese_pairs(X, method)
    for row, candidates in enumerate(sort_neighbors(X)[:, : len(X) - 2]):
        positives = get_partners(positive, row)
        assert get_partners(negative, row) == set(candidates[len(candidates) - len(positives) :]) - positives
    assert len(negative) > 0.9 * len(positive) > len(X)


def test_refined_positives_stop_when_running_mean_exceeds_limit(X):
    positive = siamese_pairs(X, "refined", mu0=5).positive
    for row, order in enumerate(sort_neighbors(X)):
        distances = np.linalg.norm(X[order] - X[row], axis=1)
        limit = distances[:5].mean() + distances[:5].std(ddof=1)
        assert get_partners(positive, row) == {j for i, j in enumerate(order) if distances[: i + 1].mean() <= limit}


def test_knn_selects_nearest_positives_and_uniform_negatives(X):
    positive, negative = siamese_pairs(X, "knn", n_neighbors=4)
    assert to_set(positive) == {(row, j) for row, order in enumerate(sort_neighbors(X)) for j in order[:4]}
    assert (np.bincount(negative[:, 0]) == 4).all()
    line = np.array([[0.0], [1], [3], [7], [15]])
    negatives = [siamese_pairs(line, "knn", n_neighbors=1, random_state=seed).negative[2, 1] for seed in range(150)]
    counts = np.bincount(negatives)
    assert not counts[[1, 2]].any()
    assert counts[[0, 3, 4]].min() > 30


@pytest.mark.parametrize("method", PAIR_METHODS)
def test_pairs_are_independent_of_row_order_threads_and_sparsity(X, method, rng):
    order = rng.permutation(len(X))
    shuffled = siamese_pairs(sp.csr_array(X[order]), method, n_jobs=1)
    for pairs, shuffled_pairs in zip(siamese_pairs(X, method, n_jobs=2), shuffled, strict=True):
        assert to_set(pairs) == to_set(order[shuffled_pairs])


def test_duplicate_rows_get_same_partners(X):
    for original, with_duplicates in zip(siamese_pairs(X), siamese_pairs(np.r_[X, X[:50]]), strict=True):
        assert to_set(with_duplicates) == to_set(original) | {(i + len(X), j) for i, j in to_set(original) if i < 50}


@given(
    arrays(float, st.tuples(st.integers(1, 30), st.integers(1, 3)), elements=st.integers(-5, 5)),
    st.sampled_from(PAIR_METHODS),
)
def test_pairs_are_valid_and_disjoint_for_any_input(X, method):
    positive, negative = siamese_pairs(X, method)
    for pairs in (positive, negative):
        assert pairs.dtype == np.int64
        assert (X[pairs[:, 0]] != X[pairs[:, 1]]).any(axis=1).all()
    assert not to_set(positive) & to_set(negative)
    assert len(negative) <= len(positive)


def test_invalid_input_raises_with_location(X):
    with pytest.raises(ValueError, match=r"pairs must be 'parameter-free' or 'refined' or 'knn', not 'random'"):
        siamese_pairs(X, "random")
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="row 3, column 1"):
        siamese_pairs(X)
