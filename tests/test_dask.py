"""Dask fits against local fits. Small shards on the synchronous scheduler reach every branch quickly."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from samples import generate_blobs, generate_customers

import saddlecut
from saddlecut import SaddleCut, neighbors
from saddlecut.graph.subgraph import map_neighbor_lists
from saddlecut.hierarchy.contraction import contract_graph
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.mixed.schema import read_table
from saddlecut.refinement.propagation import Memberships, propagate_labels
from saddlecut.refinement.random_walk import add_reverse_edges

da = pytest.importorskip("dask.array")

import dask  # noqa: E402

from saddlecut.backends.dask import backend, shards  # noqa: E402
from saddlecut.backends.dask.halo import ShardedIndices  # noqa: E402
from saddlecut.backends.dask.index import ShardedIVFIndex, ShardedKDTreeIndex  # noqa: E402


@pytest.fixture(autouse=True)
def use_small_shards(monkeypatch):
    monkeypatch.setattr(shards, "ROWS_PER_EXCHANGE", 150)
    monkeypatch.setattr("saddlecut.hierarchy.merging.MAX_SEQUENTIAL_CLUSTERS", 100)
    for module in neighbors, backend:
        monkeypatch.setattr(module, "MAX_EXACT_POINTS", 500)
    with dask.config.set(scheduler="synchronous"):
        yield


def generate_overlapping_blobs(n_features, n_rows=2400, seed=0):
    """Return overlapping clusters, so that any difference in the graph would change the results."""
    rng = np.random.default_rng(seed)
    X = generate_blobs(np.random.default_rng(1).normal(0, 2.5, (4, min(n_features, 8))), n_rows // 4, seed=seed)[0]
    return rng.permutation(X if n_features <= 8 else X @ np.random.default_rng(2).normal(size=(8, n_features)))


def assert_same_fit(model, expected):
    for name in "labels_", "probabilities_", "outlier_scores_", "exemplars_", "candidate_counts_", "n_features_in_":
        np.testing.assert_array_equal(getattr(model, name), getattr(expected, name), name)
    assert model.diagnostics_ == expected.diagnostics_


@pytest.mark.parametrize("metric", [Metric.EUCLIDEAN, Metric.MANHATTAN])
@pytest.mark.parametrize("n_values", [3, 1000])
@pytest.mark.parametrize(
    ("sharded", "local"), [(ShardedKDTreeIndex, neighbors.KDTreeIndex), (ShardedIVFIndex, neighbors.IVFIndex)]
)
def test_sharded_index_matches_local_index(sharded, local, n_values, metric, rng):
    points, queries = (rng.integers(n_values, size=(n_rows, 4)).astype(float) for n_rows in (3000 + n_values, 50))
    index = sharded(shards.Shards.from_array(points), metric)
    expected = local(points, metric)
    assert len(index.shards) > 3
    np.testing.assert_array_equal(index.order, expected.order)
    np.testing.assert_array_equal(index.find_neighbors(9), expected.find_neighbors(9))
    np.testing.assert_array_equal(index.query(queries * 1.5, 900), expected.query(queries * 1.5, 900))
    np.testing.assert_array_equal(index.to_local().points, expected.points)


def test_sharded_index_matches_local_index_with_two_level_centers(rng, monkeypatch):
    monkeypatch.setattr("saddlecut.neighbors.ivf._MAX_FLAT_CENTERS", 20)
    monkeypatch.setattr("saddlecut.neighbors.ivf._CENTERS_PER_UPPER_CELL", 3)
    monkeypatch.setattr("saddlecut.neighbors.ivf._MIN_SCANNED_PAIRS", 0)
    points = rng.normal(size=(3000, 8))
    index = ShardedIVFIndex(shards.Shards.from_array(points))
    np.testing.assert_array_equal(index.find_neighbors(9), neighbors.IVFIndex(points).find_neighbors(9))


@pytest.mark.parametrize(
    ("n_features", "metric", "dtype"),
    [
        (1, "euclidean", "f8"),
        (3, "manhattan", "f4"),
        (8, "euclidean", "f8"),
        (8, "manhattan", "f4"),
        (90, "cosine", "f4"),
    ],
)
def test_dask_fit_is_bitwise_equal_to_local_fit(n_features, metric, dtype):
    X = generate_overlapping_blobs(n_features).astype(dtype)
    model, expected = (SaddleCut(metric=metric).fit(rows) for rows in (da.from_array(X, (333, 7)), X))
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.cut(7), expected.cut(7))


@pytest.mark.parametrize("max_sequential_clusters", [20, 400])
@pytest.mark.parametrize("n_features", [2, 8])
def test_graph_stays_on_workers_and_gives_the_local_tree(n_features, max_sequential_clusters, monkeypatch):
    def fail_on_fetch(array):
        pytest.fail(f"an array of shape {array.shape} was fetched")

    monkeypatch.setattr("saddlecut.hierarchy.merging.MAX_SEQUENTIAL_CLUSTERS", max_sequential_clusters)
    monkeypatch.setattr("saddlecut.selection.sample.SAMPLE_SIZE", 1000)
    X = generate_overlapping_blobs(n_features)
    with monkeypatch.context() as patch:
        patch.setattr(shards.Shards, "to_local", fail_on_fetch)
        hierarchy = SaddleCut().fit(da.from_array(X, 600)).get_stages().hierarchy
    expected = SaddleCut().fit(X).get_stages().hierarchy
    assert isinstance(hierarchy.graph.indices, shards.Shards)
    assert isinstance(hierarchy.graph.weights, shards.Shards)
    np.testing.assert_array_equal(np.asarray(hierarchy.graph.weights), expected.graph.weights)
    for name, values in expected.tree._asdict().items():
        np.testing.assert_array_equal(getattr(hierarchy.tree, name), values, name)


@pytest.fixture
def padded_graph(rng):
    """Random neighbor lists of different lengths as (indices, weights): in this process, and in shards."""
    indices = np.array([rng.choice(2000, 6, replace=False) for _ in range(2000)], np.int32)
    indices[np.arange(6) >= rng.integers(7, size=(2000, 1))] = -1
    weights = rng.uniform(0.1, 1, indices.shape).astype(np.float32) * (indices >= 0)
    index_shards = shards.Shards.from_array(indices)
    sharded_indices = ShardedIndices.from_blocks(index_shards.blocks, index_shards.offsets, 6)
    return (indices, weights), (sharded_indices, shards.Shards.from_array(weights))


@pytest.mark.parametrize("group_ids", [[0, 1, 3], range(900), [*range(200), 1999]])
def test_sharded_contraction_is_bitwise_equal_to_local_contraction(group_ids, padded_graph, rng):
    groups = rng.permutation(np.resize(group_ids, 2000))
    vertex_weights = rng.uniform(0.5, 2, 2000)
    expected, actual = (contract_graph(*graph, vertex_weights, groups) for graph in padded_graph)
    for name in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)


def test_sharded_propagation_over_reverse_edges_equals_local_propagation(padded_graph, rng):
    labels = rng.integers(7, size=2000)
    results = []
    for graph in padded_graph:
        memberships = Memberships.from_labels(labels)
        propagate_labels(*graph, memberships, 1)
        propagate_labels(*add_reverse_edges(*graph), memberships, 3, np.arange(0, 2000, 7))
        results.append(memberships)
    np.testing.assert_array_equal(results[1], results[0])


def test_sharded_neighbor_function_receives_its_own_points_first(padded_graph, rng):
    def count_higher_neighbors(indices, values):
        return np.sum((values[indices] > values[: len(indices), None]) & (indices >= 0), axis=1)

    values = rng.random(2000)
    expected, actual = (map_neighbor_lists(indices, count_higher_neighbors, values) for indices, _ in padded_graph)
    np.testing.assert_array_equal(actual, expected)


def test_components_are_connected_as_in_local_fit(rng):
    X = generate_blobs(rng.uniform(0, 400, (9, 2)), rng.integers(50, 500, 9))[0]
    model = SaddleCut(3).fit(da.from_array(X, 400))
    expected = SaddleCut(3).fit(X)
    assert expected.diagnostics_["pieces"] > 6
    assert_same_fit(model, expected)


@pytest.mark.parametrize("n_rows", [300, 2400])
def test_fit_handles_duplicates_across_chunks_weights_and_known_labels(n_rows, rng):
    X = generate_overlapping_blobs(6, n_rows).round().astype(np.int16)
    X = np.vstack([X, X[::3]])
    weights, known = rng.integers(3, size=len(X)), np.full(len(X), -1)
    weights[[1, 2]], known[[1, 2]] = 1, [0, 1]
    lazy = {"sample_weight": da.from_array(weights, 99), "known_labels": da.from_array(known, 99)}
    model = SaddleCut(noise=True).fit(da.from_array(X, (150, -1)), **lazy)
    assert_same_fit(model, SaddleCut(noise=True).fit(X, sample_weight=weights, known_labels=known))


def test_fit_accepts_empty_chunks_and_unknown_chunk_sizes():
    X = generate_overlapping_blobs(3)
    X[:500, 0] = -1
    lazy = da.from_array(X, (200, 2))
    model = SaddleCut().fit(lazy := lazy[lazy[:, 0] > 0])
    expected = SaddleCut().fit(X[X[:, 0] > 0])
    assert_same_fit(model, expected)
    for fitted in model, expected:
        np.testing.assert_array_equal(fitted.predict(lazy).compute(), expected.labels_)


def test_fit_accepts_sparse_chunks(rng):
    X = sp.csr_array(np.maximum(generate_overlapping_blobs(100) - 8, 0))
    parts = [
        da.from_delayed(dask.delayed(X[start : start + 600]), (600, 100), meta=X[:0]) for start in range(0, 2400, 600)
    ]
    assert_same_fit(SaddleCut(metric="cosine").fit(da.concatenate(parts)), SaddleCut(metric="cosine").fit(X))
    with pytest.raises(ValueError, match="Choose another metric"):
        SaddleCut(metric="manhattan").fit(da.concatenate(parts))


def test_dask_data_frame_keeps_column_names():
    dd, pd = pytest.importorskip("dask.dataframe", exc_type=ImportError), pytest.importorskip("pandas")
    frame = pd.DataFrame(generate_overlapping_blobs(2), columns=["a", "b"])
    model = SaddleCut().fit(dd.from_pandas(frame, 5))
    assert_same_fit(model, SaddleCut().fit(frame))
    with pytest.raises(ValueError, match="same order"):
        model.predict(dd.from_pandas(frame[["b", "a"]], 2))
    frame.loc[2000, "b"] = np.nan
    with pytest.raises(ValueError, match="row 2000, column 'b'"):
        SaddleCut().fit(dd.from_pandas(frame, 5))


def test_mixed_table_in_shards_equals_local_fit():
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    table, _ = generate_customers(2400, seed=1)
    table.loc[::9, ["income", "channel"]] = np.nan
    model = SaddleCut(metric="mixed").fit(dd.from_pandas(table, 5))
    assert isinstance(model.get_stages().hierarchy.graph.indices, shards.Shards)
    assert_same_fit(model, SaddleCut(metric="mixed").fit(table))
    np.testing.assert_array_equal(model.feature_names_in_, table.columns)


def test_schema_of_large_table_depends_on_all_rows(rng):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    n_rows = 210_000
    table = pytest.importorskip("pandas").DataFrame({"x": rng.normal(size=n_rows), "y": rng.normal(size=n_rows)})
    table["serial"] = np.arange(n_rows)
    table["alarm"] = np.arange(n_rows) == 12_345
    table["shop"] = rng.integers(90_000, size=n_rows).astype(str).astype(object) + "a"
    table["version"] = "one"
    table["sparse"] = np.where(np.arange(n_rows) == 7, 1.5, np.nan)
    model = SaddleCut(metric="mixed")
    backend.DaskBackend().read_input(model, dd.from_pandas(table, 3), Metric.MIXED, reset=True)
    assert model.columns_.schema_ == read_table(table)[0]
    assert model.columns_.schema_.left_out == {"serial": "row number", "version": "constant"}


def test_predict_accepts_parquet_frame_with_fused_partitions(tmp_path):
    dd = pytest.importorskip("dask.dataframe", exc_type=ImportError)
    frame = pytest.importorskip("pandas").DataFrame(generate_overlapping_blobs(8), columns=list("abcdefgh"))
    frame.loc[::50, "a"] = np.nan
    dd.from_pandas(frame, 8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)[["a", "b"]].dropna()
    expected = SaddleCut().fit(frame[["a", "b"]].dropna())
    for model in expected, SaddleCut().fit(lazy):
        np.testing.assert_array_equal(model.predict(lazy).compute(), expected.labels_)


@pytest.mark.parametrize("n_features", [2, 70])
def test_local_and_sharded_models_predict_equally_after_pickle_and_save(n_features, tmp_path):
    X = generate_overlapping_blobs(n_features).astype(np.float32)
    new_rows = np.vstack([generate_overlapping_blobs(n_features, 200, seed=5), X[:50]])
    model = SaddleCut().fit(da.from_array(X, (500, -1)))
    expected = SaddleCut().fit(X)
    model.save(tmp_path / "model")
    copies = pickle.loads(pickle.dumps(model)), saddlecut.load(tmp_path / "model")
    assert b"dask" not in pickle.dumps(model)
    for fitted in model, *copies:
        np.testing.assert_array_equal(fitted.predict_proba(new_rows), expected.predict_proba(new_rows))
    for fitted in model, expected:
        lazy = da.from_array(new_rows, (100, -1))
        assert fitted.predict(lazy).chunks == (lazy.chunks[0],)
        np.testing.assert_array_equal(dask.compute(*fitted.assess(lazy)), expected.assess(new_rows))
        np.testing.assert_array_equal(fitted.predict_proba(lazy).compute(), expected.predict_proba(new_rows))


def test_lazy_prediction_is_unaffected_by_later_refit():
    X = generate_overlapping_blobs(2, 400)
    model = SaddleCut(4).fit(X)
    lazy, expected = model.predict(da.from_array(X, 100)), model.labels_
    model.set_params(n_clusters=2).fit(X)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_stability_matches_local_result():
    X = generate_overlapping_blobs(2)
    lazy = da.from_array(X, 900)
    np.testing.assert_array_equal(SaddleCut().fit(lazy).stability(lazy, 1), SaddleCut().fit(X).stability(X, 1))


def test_errors_report_row_index_in_whole_array():
    X = generate_overlapping_blobs(3, 400)
    model = SaddleCut().fit(X)
    X[[321, 399], 2] = np.nan
    lazy = da.from_array(X, (100, 2))
    for operation in SaddleCut().fit, model.fit, lambda rows: model.predict(rows).compute():
        with pytest.raises(ValueError, match=r"NaN .* at row 321, column 2"):
            operation(lazy)
    with pytest.raises(ValueError, match=r"In chunk 3 of X, .* at row 21, column 2"):
        model.predict(lazy[lazy[:, 0] < np.inf]).compute()
    with pytest.raises(ValueError, match="same columns as in fit"):
        model.predict(lazy[:, :2]).compute()


def test_fit_rejects_input_that_changes_between_passes(rng):
    nondeterministic = da.zeros((200, 2), chunks=100).map_blocks(lambda block: rng.random(block.shape), dtype=float)
    with pytest.raises(ValueError, match="other rows when it was read again"):
        SaddleCut().fit(nondeterministic)


@pytest.mark.parametrize(
    ("parameters", "shape", "message"),
    [
        ({"metric": "precomputed"}, (9, 9), "cannot be a Dask array"),
        ({"device": "cuda"}, (9, 2), "Use device='cpu'"),
        ({}, (9,), "one row per item"),
        ({}, (0, 2), "no rows"),
        ({}, (10**13, 2), "rows needs at least"),
    ],
)
def test_fit_rejects_unsupported_dask_input(parameters, shape, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut(**parameters).fit(da.zeros(shape, chunks=-1))
