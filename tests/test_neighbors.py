"""The interface of `neighbors.base`, tested on every index."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

from saddlecut.neighbors import BruteForceIndex, IVFIndex, KDTreeIndex, build_high_recall_index, build_index, ivf, scan
from saddlecut.neighbors.connectivity import find_connecting_edges
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.pairwise import PairwiseDistanceIndex, SparseManhattanIndex
from saddlecut.preprocessing.distances import PrecomputedIndex, build_precomputed_point_set
from saddlecut.utils.threads import limit_threads


def reference_distances(queries, points, metric=Metric.EUCLIDEAN):
    return cdist(queries, points, "cityblock" if metric is Metric.MANHATTAN else "euclidean")


def reference_self_distances(points, metric=Metric.EUCLIDEAN):
    distances = reference_distances(points, points, metric)
    np.fill_diagonal(distances, np.inf)
    return distances


class CdistIndex(PairwiseDistanceIndex):
    def __init__(self, rows, metric=Metric.EUCLIDEAN):
        self.rows = rows
        self.metric = metric
        self.order = np.arange(len(rows), dtype=np.int32)

    def compute_point_distances(self, start, stop):
        return self.compute_query_distances(self.rows[start:stop])

    def compute_query_distances(self, queries):
        return reference_distances(queries, self.rows, self.metric)


def build_exhaustive_ivf(points, metric=Metric.EUCLIDEAN):
    return IVFIndex(points, metric, target_recall=2)


def search_with_torch(build):
    """Return a builder of the same index that searches with PyTorch, on a GPU if there is one."""

    def build_torch_index(points, metric=Metric.EUCLIDEAN):
        torch = pytest.importorskip("torch")
        from saddlecut.backends.torch.search import search_on_device

        search = partial(search_on_device, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        index = build(points, metric)
        index.find_neighbors = partial(index.find_neighbors, search=search)
        index.query = partial(index.query, search=search)
        return index

    return pytest.param(build_torch_index, id=f"{build.__name__}_with_torch")


BUILDERS = [
    KDTreeIndex,
    BruteForceIndex,
    build_exhaustive_ivf,
    CdistIndex,
    search_with_torch(BruteForceIndex),
    search_with_torch(build_exhaustive_ivf),
]
parametrize_index = pytest.mark.parametrize("build", BUILDERS)
parametrize_metric = pytest.mark.parametrize("metric", [Metric.EUCLIDEAN, Metric.MANHATTAN])


def assert_nearest(neighbors, distances, k):
    """`distances` holds the true distances, and infinity where a pair is excluded."""
    distances = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
    expected_indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    expected_distances = np.take_along_axis(distances, expected_indices, axis=1)
    np.testing.assert_allclose(neighbors.distances, expected_distances, rtol=1e-5)
    np.testing.assert_array_equal(neighbors.indices, np.where(np.isinf(expected_distances), -1, expected_indices))


@parametrize_index
@parametrize_metric
@given(
    n_points=st.integers(2, 300),
    n_features=st.integers(1, 9),
    k=st.integers(1, 80),
    n_values=st.sampled_from([2, 5, 100]),
)
def test_search_matches_reference_with_ties_duplicates_and_padding(build, metric, n_points, n_features, k, n_values):
    rng = np.random.default_rng(n_points)
    points = rng.integers(n_values, size=(n_points, n_features)).astype(float)
    queries = rng.integers(n_values, size=(20, n_features)).astype(float)
    index = build(points, metric)
    assert sorted(index.order) == list(range(n_points))
    points = points[index.order]
    assert_nearest(index.find_neighbors(k), reference_self_distances(points, metric), k)
    assert_nearest(index.query(queries, k), reference_distances(queries, points, metric), k)


@parametrize_index
@parametrize_metric
@pytest.mark.parametrize("n_features", [2, 8])
def test_search_keeps_precision_with_large_offsets(build, metric, n_features, rng):
    points = rng.normal(size=(1200, n_features)) + rng.integers(3, size=(1200, 1)) * 1e9
    index = build(points, metric)
    assert_nearest(index.find_neighbors(5), reference_self_distances(points[index.order], metric), 5)


@parametrize_index
def test_empty_query_returns_no_rows(build, rng):
    assert build(rng.random((50, 3))).query(np.empty((0, 3)), 4).indices.shape == (0, 4)


@pytest.mark.parametrize("build", [KDTreeIndex, BruteForceIndex, IVFIndex])
def test_results_are_invariant_to_threads_batches_and_pickling(build, rng):
    points = rng.normal(size=(9000, 4))
    with limit_threads(1):
        expected = build(points).find_neighbors(10)
    with limit_threads(3):
        index = pickle.loads(pickle.dumps(build(points)))
        np.testing.assert_array_equal(index.find_neighbors(10), expected)
    np.testing.assert_array_equal(index.query(points[7:8], 5).indices, index.query(points[:500], 5).indices[7:8])


@parametrize_metric
def test_ivf_probes_more_cells_at_higher_rank_and_reports_recall(metric, rng, monkeypatch):
    monkeypatch.setattr(ivf, "_MIN_SCANNED_PAIRS", 0)
    probe_counts = []
    for rank in (2, 16):
        points = (rng.normal(size=(6000, rank)) @ rng.normal(size=(rank, 20))).astype(np.float32)
        index = IVFIndex(points, metric)
        actual = index.find_neighbors(30).indices
        expected = BruteForceIndex(points[index.order], metric).find_neighbors(30).indices
        recall = (actual[:, :, None] == expected[:, None, :]).any(axis=2).mean()
        assert recall > 0.95
        assert index.get_diagnostics()["recall"] == pytest.approx(recall, abs=0.03)
        probe_counts.append(index.inverted_lists.n_probes)
    assert probe_counts[1] > 3 * probe_counts[0]


@pytest.fixture
def two_level_centers(monkeypatch):
    """Index even few centers by upper cells, which are so small that some probes are padding."""
    monkeypatch.setattr(ivf, "_MAX_FLAT_CENTERS", 20)
    monkeypatch.setattr(ivf, "_CENTERS_PER_UPPER_CELL", 3)
    monkeypatch.setattr(ivf, "_MIN_SCANNED_PAIRS", 0)


@parametrize_metric
@pytest.mark.usefixtures("two_level_centers")
@pytest.mark.parametrize("values_per_pass", [1 << 23, 3000])
def test_ivf_returns_nearest_of_probed_points(metric, values_per_pass, rng, monkeypatch):
    monkeypatch.setattr(scan, "_VALUES_PER_PASS", values_per_pass)
    index = IVFIndex(rng.integers(40, size=(2000, 8)).astype(float), metric)
    assert isinstance(index.inverted_lists.centers, IVFIndex)
    queries = rng.integers(40, size=(300, 8)).astype(float)
    cell_ranges, probes = index.plan_probes(queries, 10)
    distances = np.full((300, 2000), np.inf)
    for query, cells in enumerate(probes):
        points = np.concatenate([np.arange(start, stop) for start, stop in cell_ranges[cells]])
        distances[query, points] = reference_distances(queries[[query]], index.points[points], metric)
    assert_nearest(index.query(queries, 10), distances, 10)


def test_ivf_pads_probes_with_empty_cell_when_upper_cell_has_too_few_centers():
    points = np.r_[0.0, 100:139][:, None]
    upper_lists = ivf.InvertedLists(BruteForceIndex(points[[0, 20]]), np.array([[0, 1], [1, 40]]), n_probes=1)
    centers = IVFIndex.from_inverted_lists(points, np.arange(40, dtype=np.int32), upper_lists)
    lists = ivf.InvertedLists(centers, 10 * np.c_[0:40, 1:41], n_probes=2)
    index = IVFIndex.from_inverted_lists(points.repeat(10, axis=0), np.arange(400, dtype=np.int32), lists)
    assert index.plan_probes(points[:1], 2).probes.tolist() == [[0, 40]]
    assert index.query(points[:1], 2).indices.tolist() == [[0, 1]]


@pytest.mark.parametrize(("point_counts", "expected_count"), [((40_000, 80_000), 30 * 128), ((20_000, 40_000), 2500)])
def test_ivf_limits_scanned_points_and_reports_the_lower_recall(point_counts, expected_count, rng, monkeypatch):
    monkeypatch.setattr("saddlecut.neighbors.ivf._POINT_COUNTS", point_counts)
    points = rng.normal(size=(40_000, 30)).astype(np.float32)
    index = IVFIndex(points)
    queries = rng.normal(size=(300, 30)).astype(np.float32)
    cell_ranges, probes = index.plan_probes(queries, 0)
    assert np.diff(cell_ranges)[probes].sum() / 300 == pytest.approx(expected_count, rel=0.1)
    actual = index.query(queries, 30)
    expected = BruteForceIndex(index.points).query(queries, 30)
    recall = (actual.indices[:, :, None] == expected.indices[:, None, :]).any(axis=2).mean()
    assert recall < 0.9
    assert index.get_diagnostics()["recall"] == pytest.approx(recall, abs=0.06)
    assert actual.distances.mean() < 1.03 * expected.distances.mean()
    assert build_high_recall_index(points).get_diagnostics()["recall"] >= 0.97


@pytest.mark.parametrize(
    ("build", "shape", "search"),
    [
        (build_index, (99, 2), "tree"),
        (build_index, (5000, 30), "exact"),
        (build_index, (5001, 8), "approximate"),
        (build_high_recall_index, (15_000, 8), "exact"),
        (build_high_recall_index, (15_001, 8), "approximate"),
    ],
)
def test_index_is_selected_by_shape(build, shape, search, rng):
    assert build(rng.random(shape)).get_diagnostics()["search"] == search


@given(n_points=st.integers(2, 60), density=st.sampled_from([0, 0.05, 0.5]))
def test_sparse_manhattan_search_matches_reference(n_points, density):
    rng = np.random.default_rng(n_points)
    rows = rng.integers(-5, 6, (n_points + 9, 40)) * (rng.random((n_points + 9, 40)) < density) * 1.0
    points = rows[:n_points]
    index = SparseManhattanIndex(sp.csr_array(points))
    assert_nearest(index.find_neighbors(5), reference_self_distances(points, Metric.MANHATTAN), 5)
    assert_nearest(index.query(sp.csr_array(rows), 5), reference_distances(rows, points, Metric.MANHATTAN), 5)


def test_top_k_keeps_indices_at_distance_zero_in_flush_to_zero_mode():
    torch = pytest.importorskip("torch")
    index = KDTreeIndex(np.zeros((9, 2)))
    torch.set_flush_denormal(True)
    try:
        neighbors = index.query(np.zeros((1, 2)), 4)
    finally:
        torch.set_flush_denormal(False)
    assert neighbors.indices.tolist() == [[0, 1, 2, 3]]


@parametrize_index
@parametrize_metric
def test_connecting_edges_form_minimum_spanning_tree_of_components(build, metric, rng):
    points, labels = generate_blobs(rng.uniform(0, 60, (12, 3)), rng.integers(1, 150, 12))
    index = build(points, metric)
    labels = labels[index.order].astype(np.int32)
    distances = reference_distances(points[index.order], points[index.order], metric)
    gaps = np.array([[distances[labels == i][:, labels == j].min() for i in range(12)] for j in range(12)])
    edges = find_connecting_edges(index, labels)
    np.testing.assert_allclose(np.sort(edges.distances), np.sort(minimum_spanning_tree(gaps).data), rtol=1e-5)
    np.testing.assert_allclose(edges.distances, distances[edges.sources, edges.targets], rtol=1e-5)


def test_components_without_known_distance_are_connected_at_infinity():
    graph = sp.csr_array(([1.0, 1.0], ([0, 2], [1, 3])), shape=(4, 4))
    edges = find_connecting_edges(build_precomputed_point_set(graph, None).index, np.arange(4, dtype=np.int32))
    assert sorted(edges.distances) == [1, 1, np.inf]
    assert connected_components(sp.csr_array((np.ones(3), (edges.sources, edges.targets)), shape=(4, 4)))[0] == 1


def test_kd_tree_has_no_uninitialized_bounds(rng):
    """Node 0 is unused, but saved with the model."""
    for _ in range(3):
        np.full((4, 2, 3), 7.0)  # leaves its values in the memory that is allocated next
        assert not KDTreeIndex(rng.normal(size=(40, 3))).tree.node_bounds[0].any()


def test_sampled_outgoing_edges_of_large_and_small_components_are_shortest(rng):
    points = rng.normal(size=(600, 7))
    labels = rng.choice(6, 600, p=[0.5, 0.3, 0.05, 0.05, 0.05, 0.05]).astype(np.int32)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    distances[labels[:, None] == labels] = np.inf
    edges = BruteForceIndex(points).find_outgoing_edges(labels)
    np.testing.assert_array_equal(edges.sources, np.arange(600))
    np.testing.assert_array_equal(edges.targets, distances.argmin(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_precomputed_search_equals_stable_sort_of_rescaled_distances(dtype, rng):
    distances = (rng.random((40, 90)) * 50).astype(dtype)
    row_of_point = np.sort(rng.choice(90, 70, replace=False))
    index = PrecomputedIndex(None, np.zeros(90, np.int32), row_of_point, scale=3.0)
    rescaled = index.compute_query_distances(distances).astype(np.float32)
    neighbors = index.query(np.asfortranarray(distances), 9)
    np.testing.assert_array_equal(neighbors.indices, np.argsort(rescaled, kind="stable")[:, :9])
    np.testing.assert_array_equal(neighbors.distances, np.sort(rescaled)[:, :9])
