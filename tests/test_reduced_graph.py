import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from saddlecut import ReducedGraph, reduced_graph
from saddlecut.graph import parameter_free
from saddlecut.graph.binning import compute_freedman_diaconis_bins
from saddlecut.graph.filtered_knn import FilteredKnn, make_batched_knn
from saddlecut.graph.refined import build_refined_graph, select_refined_neighbors
from saddlecut.neighbors import batched
from saddlecut.neighbors.batched import BatchedKnn

seeds = st.integers(0, 2**32 - 1)


def reference_knn(X, k):
    distances = cdist(X, X)
    np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, 1)


def reference_bin_edges(values):
    low, high = np.quantile(values, [0.25, 0.75], method="hazen")
    raw_width = 2 * max(high - low, np.ptp(values) / 10) * values.size ** (-1 / 3)
    magnitude = 10.0 ** np.floor(np.log10(raw_width))
    rounding = [(1.5, 1), (2.5, 2), (4, 3), (7.5, 5), (11, 10)]
    bin_width = magnitude * next(factor for limit, factor in rounding if raw_width / magnitude < limit)
    start = min(np.floor(values.min() / bin_width) * bin_width, values.min())
    return start + bin_width * np.arange(max(np.ceil((values.max() - start) / bin_width), 1) + 1)


def reference_graph(X, kmax=1000):
    indices, distances = reference_knn(X, min(len(X) - 2, kmax))
    edges = reference_bin_edges(distances)
    reach = np.empty(len(X))
    sigma = np.empty(len(X))
    for point, row_values in enumerate(distances):
        counts = np.histogram(np.minimum(row_values, edges[-1]), edges)[0]
        smoothed = {
            i: counts[i - 3] * counts[i - 2] * counts[i - 1] / ((i - 2) * (i - 1) * i)
            for i in range(3, len(counts) + 1)
        }
        mean = sum(smoothed.values()) / max(len(smoothed), 1)
        reach[point] = edges[next((i for i in smoothed if smoothed[i] > mean), min(3, len(counts)))]
        inside = row_values[(row_values > 0) & (row_values <= reach[point])]
        sigma[point] = inside.mean() if len(inside) else np.nan
    affinities = np.nan_to_num(np.exp(-(distances**2) / (sigma[:, None] * sigma[indices]))) * (distances > 0)
    floor = reference_bin_edges(affinities)[1]
    selected = np.zeros((len(X), len(X)))
    for point, row_values in enumerate(affinities):
        if len(above_floor := row_values[row_values > floor]):
            mean = above_floor.mean()
            std = above_floor.std(ddof=1) if len(above_floor) > 1 else 0
            threshold = mean + std if above_floor.max() > mean + std else mean - std
            selected[point, indices[point]] = row_values * ((row_values > floor) & (row_values >= threshold))
    return selected * (selected.T > 0), reach, sigma


@given(seeds, st.integers(3, 400), st.sampled_from([1, 2, 3, 7, 40]), st.booleans(), st.sampled_from([0, 1e9]))
def test_batched_knn_matches_sorted_distances(seed, n_rows, n_features, has_ties, offset):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 3, (n_rows, n_features))
    X = (X.round() if has_ties else X) + offset * (np.arange(n_rows) % 2)[:, None]
    k = rng.integers(1, max(n_rows // 3, 2))
    indices, distances = reference_knn(X, k)
    knn = BatchedKnn(X, k)
    for _ in "uncached", "cached":
        batches = knn.map(lambda batch: batch.sort_by_distance())
        assert sorted(np.concatenate([batch.rows for batch in batches])) == list(range(n_rows))
        for batch in batches:
            np.testing.assert_array_equal(batch.indices, indices[batch.rows])
            np.testing.assert_allclose(batch.distances, distances[batch.rows], rtol=1e-14)


@given(seeds, st.integers(4, 3000), st.booleans())
def test_streamed_bins_match_reference(seed, n_rows, at_rounding_boundary):
    values = np.random.default_rng(seed).gamma(2, size=n_rows)
    if at_rounding_boundary:  # the bounds on the quartiles do not determine the width
        quartile_range = np.ptp(np.quantile(values, [0.25, 0.75], method="hazen"))
        values *= (2.5 + (seed % 2 - 0.5) * 1e-9) / (2 * quartile_range * n_rows ** (-1 / 3))
    bins = compute_freedman_diaconis_bins(lambda function: [function(block) for block in np.array_split(values, 3)])
    np.testing.assert_allclose(bins.get_edges(), reference_bin_edges(values))


@given(seeds, st.integers(8, 120), st.sampled_from([1, 2, 6]), st.floats(1e-3, 1e3))
def test_graph_matches_reference(seed, n_rows, n_features, scale):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) * rng.choice([0.3, 1, 3], (n_rows, 1)) * scale
    expected, reach, sigma = reference_graph(X)
    model = ReducedGraph().fit(X)
    np.testing.assert_allclose(model.graph_.toarray(), expected, rtol=1e-9)
    np.testing.assert_allclose(model.reach_, reach)
    np.testing.assert_allclose(model.sigma_, np.where(np.isnan(sigma), reach, sigma))


def test_graph_matches_reference_without_cached_neighbors(rng, monkeypatch):
    monkeypatch.setattr(parameter_free, "MAX_NEIGHBORS", 60)
    monkeypatch.setattr(batched, "_MAX_CACHED_INDICES", 0)
    monkeypatch.setattr(batched, "_MAX_PRODUCT_ENTRIES", 20_000)
    X = rng.normal(size=(700, 2))
    X[:30] = X[30:60]
    np.testing.assert_allclose(reduced_graph(X).toarray(), reference_graph(X, 60)[0], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "n_edges"), [("sparse303", 7348), ("ring238", 1783), ("sparse622", 2793), ("circlesincos1304", 4357)]
)
def test_edge_counts_match_published_values(load_shared_set, name, n_edges):
    assert reduced_graph(load_shared_set(f"shapes/paper_{name}")[0]).nnz == 2 * n_edges


@pytest.mark.parametrize("X", [np.ones((2, 1)), np.ones((40, 3)), np.repeat(np.eye(3), 20, axis=0), np.eye(5) * 1e300])
def test_degenerate_rows_give_no_nan_and_no_zero_bandwidth(X):
    model = ReducedGraph().fit(X)
    assert np.isfinite(model.graph_.data).all()
    assert (model.sigma_ > 0).all()
    assert not np.isnan(model.threshold_).any()


def test_select_farthest_neighbors_returns_end_of_each_list(rng):
    X = rng.normal(size=(50, 2))
    counts = rng.integers(0, 5, 50)
    farthest = parameter_free.select_farthest_neighbors(BatchedKnn(X, 20), counts)
    indices = reference_knn(X, 20)[0]
    assert [set(row) for row in farthest.tolil().rows] == [
        set(indices[point, 20 - counts[point] :]) for point in range(50)
    ]


@given(seeds, st.integers(12, 150), st.integers(2, 10))
def test_refined_graph_matches_reference(seed, n_rows, mu0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    X[0] = 40  # its running mean grows slowly, so it needs a longer list
    indices, distances = reference_knn(X, n_rows - 1)
    selected = np.zeros((n_rows, n_rows), bool)
    for point, row_values in enumerate(distances):
        for slot in range(n_rows - 1):
            if row_values[: slot + 1].mean() > row_values[:mu0].mean() + row_values[:mu0].std(ddof=1):
                break
            selected[point, indices[point, slot]] = True
    np.testing.assert_array_equal(select_refined_neighbors(X, mu0)[0].toarray() > 0, selected)
    sigma = distances[:, mu0 - 1]
    expected = np.exp(-(cdist(X, X) ** 2) / np.outer(sigma, sigma)) * (selected & selected.T)
    np.testing.assert_allclose(build_refined_graph(X, mu0).toarray(), expected, atol=1e-20)


@pytest.mark.parametrize("k", [3, 150])
@pytest.mark.parametrize(
    "transform",
    [
        lambda X: X,
        lambda X: X.round(),
        lambda X: X[:, :5] > 0,
        lambda X: X + 1e6 * (np.arange(len(X)) % 3 == 0)[:, None],
        lambda X: X * 10.0 ** np.linspace(-25, 14, len(X))[:, None],
    ],
    ids=["continuous", "ties", "duplicates", "distant-cluster", "extreme-scales"],
)
def test_filtered_knn_equals_unfiltered_search(transform, k, rng):
    X = transform(rng.normal(size=(2500, 12))).astype(float)
    filtered_batches = FilteredKnn(X, k).map(lambda batch: batch)
    for actual, expected in zip(filtered_batches, BatchedKnn(X, k).map(lambda batch: batch), strict=True):
        np.testing.assert_array_equal(actual.indices, expected.indices)
        np.testing.assert_array_equal(actual.distances, expected.distances)


def test_filtered_knn_needs_no_fallback_on_ordinary_data(rng, monkeypatch):
    monkeypatch.setattr(BatchedKnn, "_search", None)
    X = rng.normal(size=(2500, 12))
    rows = np.arange(0, len(X), 20)
    (batch,) = make_batched_knn(X, 100, rows).map(lambda batch: batch.sort_by_distance())
    np.testing.assert_array_equal(batch.indices, reference_knn(X, 100)[0][rows])
