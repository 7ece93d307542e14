from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from saddlecut import GraphSpectral, PrototypeSpectral, ReducedGraph, reduced_graph
from saddlecut.graph.cuts import compute_cut_weights
from saddlecut.spectral import eigen
from saddlecut.spectral.blocks import multiply_dense, multiply_sparse
from saddlecut.spectral.components import label_components
from saddlecut.spectral.labels import select_n_clusters
from saddlecut.spectral.prototypes import build_prototype_graph, fit_self_organizing_map


def build_neighbor_graph(X, k=8):
    graph = sp.csr_array(kneighbors_graph(X, k))
    return graph + graph.T


def build_cliques(*sizes):
    return sp.csr_array(sp.block_diag([np.ones((size, size)) for size in sizes]))


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1), st.sampled_from([100, 900]), st.sampled_from([1, 2, 12]), st.sampled_from([0, 8]))
def test_eigenpairs_match_dense_solver(seed, n_rows, n_features, log10_weight_range):
    rng = np.random.default_rng(seed)
    graph = sp.triu(
        build_neighbor_graph(rng.normal(size=(n_rows, n_features)) + 30 * rng.integers(2, size=(n_rows, 1))),
        format="csr",
    )
    graph.data *= 10 ** -rng.uniform(0, log10_weight_range, graph.nnz)
    graph = graph + graph.T
    components = label_components(graph)
    dense_laplacian = laplacian(graph.toarray(), normed=True)
    eigenpairs = eigen.compute_eigenpairs(graph, components, components.max() + 6)
    assert eigenpairs.converged
    expected = np.linalg.eigvalsh(dense_laplacian)[: len(eigenpairs.values)]
    np.testing.assert_allclose(eigenpairs.values, expected, atol=0.02 * expected[-1])
    np.testing.assert_allclose(eigenpairs.vectors.T @ eigenpairs.vectors, np.eye(len(expected)), atol=1e-6)
    np.testing.assert_allclose(
        (eigenpairs.vectors * (dense_laplacian @ eigenpairs.vectors)).sum(axis=0), eigenpairs.values, atol=1e-9
    )


def test_path_graph_converges_to_known_eigenvalues():
    n_rows = 30_000
    path = sp.diags_array([np.ones(n_rows - 1)] * 2, offsets=[-1, 1], format="csr")
    eigenpairs = eigen.compute_eigenpairs(path, label_components(path), 5)
    assert eigenpairs.converged
    assert eigenpairs.n_iterations < 40
    np.testing.assert_allclose(eigenpairs.values, 1 - np.cos(np.pi * np.arange(5) / (n_rows - 1)), rtol=1e-3)


def test_unconverged_solver_warns(rng, monkeypatch):
    monkeypatch.setattr(eigen, "MAX_ITERATIONS", 0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = GraphSpectral(4, "knn").fit(rng.random((3000, 2)))
    assert not model.diagnostics_["converged"]


@pytest.mark.parametrize("size", [10, 100])
def test_eigenvalues_below_precision_warn(size):
    weak_edges = sp.diags_array([np.full(20 * size - 1, 1e-30)], offsets=[1])
    with pytest.warns(ConvergenceWarning, match="more uniform weights"):
        GraphSpectral(2, "precomputed").fit(build_cliques(*[size] * 20) + weak_edges)


def test_products_and_cut_weights_match_dense_arithmetic(rng):
    graph = build_neighbor_graph(rng.random((60, 2)))
    vectors = rng.random((60, 8))
    labels = rng.integers(3, size=60)
    np.testing.assert_allclose(multiply_dense(graph, vectors), graph.toarray() @ vectors)
    np.testing.assert_allclose(multiply_sparse(graph, graph).toarray(), graph.toarray() @ graph.toarray())
    expected = [graph.toarray()[labels == cluster][:, labels != cluster].sum() for cluster in range(3)]
    np.testing.assert_allclose(compute_cut_weights(graph, labels), expected)


def test_select_n_clusters_stops_at_first_increase_of_running_mean():
    assert select_n_clusters(np.array([0, 0, 0, 0.01, 0.02, 0.9])) == 3
    assert select_n_clusters(np.array([0, 0.01, 0.02, 0.025, 0.3, 0.31])) == 4


def test_n_clusters_is_selected_from_eigenvalues():
    X, y = make_blobs(800, centers=[[0, 0], [20, 0], [0, 20], [20, 20]], random_state=0)
    model = GraphSpectral().fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert model.embedding_.shape == (800, 4)
    assert len(model.eigenvalues_) == 31
    np.testing.assert_allclose(np.linalg.norm(model.embedding_, axis=1), 1)


@pytest.mark.parametrize("graph", ["parameter-free", "refined", "knn"])
@pytest.mark.parametrize("assign_labels", ["kmeans", "least-cut"])
def test_outliers_form_no_cluster_and_get_nearest_label(graph, assign_labels, rng):
    X, y = make_blobs(2000, centers=[[0, 0], [6, 0]], random_state=0)
    outliers = np.r_[rng.normal(0, 0.1, (12, 2)) + np.array([-3, 12]), [[15, 0], [15.1, 0], [6, -14]]]
    labels = GraphSpectral(2, graph, assign_labels=assign_labels).fit_predict(np.r_[X, outliers])
    assert adjusted_rand_score(y, labels[:2000]) > 0.9
    assert (labels[2012:] == np.median(labels[:2000][y == 1])).all()


@pytest.mark.parametrize("model", [GraphSpectral(2), GraphSpectral(2, "knn"), PrototypeSpectral(2)], ids=str)
def test_surplus_components_merge_with_nearest(model):
    X, y = make_blobs(400, centers=[[0, 0], [20, 0], [200, 0], [220, 0]], random_state=0)
    assert adjusted_rand_score(y // 2, model.fit_predict(X)) == 1


@pytest.mark.parametrize("graph", ["parameter-free", "refined", "knn"])
def test_extreme_outlier_does_not_change_labels(graph):
    X, y = make_moons(600, noise=0.05, random_state=0)
    assert adjusted_rand_score(y, GraphSpectral(2, graph).fit_predict(np.r_[X, [[1e6, 0]]])[:-1]) > 0.99


def test_affinity_matrix_is_published_graph():
    X = make_moons(300, noise=0.05, random_state=0)[0]
    np.testing.assert_allclose(GraphSpectral(2).fit(X).affinity_matrix_.toarray(), reduced_graph(X).toarray())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make_dataset", [partial(make_circles, 1000, factor=0.5), partial(make_moons, 600)])
def test_reduced_graph_output_works_with_scikit_learn(make_dataset, seed):
    X, y = make_dataset(noise=0.05, random_state=seed)
    graph = ReducedGraph().fit_transform(X)
    assert label_components(reduced_graph(X)).max() > 10
    assert label_components(graph).max() == 0
    assert (
        adjusted_rand_score(y, SpectralClustering(2, affinity="precomputed", random_state=0).fit_predict(graph)) > 0.99
    )


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csr_array.toarray])
def test_precomputed_graph_with_isolated_vertices(convert):
    graph = build_cliques(1, 1, 60, 2, 40).tolil()
    graph[10, 70] = 0.01
    graph = convert(graph.tocsr())
    original = graph.copy()
    model = GraphSpectral(2, "precomputed").fit(graph)
    assert model.labels_.tolist() == [0] * 64 + [1] * 40
    np.testing.assert_array_equal(model.predict(graph), model.labels_)
    assert model.diagnostics_["set_aside"] == 4
    assert (graph != original).sum() == 0


def test_precomputed_graph_with_too_many_components_warns():
    with pytest.warns(UserWarning, match="3 connected components"):
        labels = GraphSpectral(2, "precomputed").fit_predict(build_cliques(30, 20, 10))
    assert labels.tolist() == [0] * 30 + [1] * 20 + [0] * 10


@pytest.mark.parametrize(("graph", "message"), [(np.ones((3, 4)), "square"), (1 - 2 * np.eye(3), "row 0, column 0")])
def test_invalid_precomputed_graph_raises(graph, message):
    with pytest.raises(ValueError, match=message):
        GraphSpectral(2, "precomputed").fit(graph)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("shapes/paper_ring238", 0.974),
        ("shapes/paper_sparse622", 1.0),
        ("shapes/paper_circlesincos1304", 0.7),
        ("tables/iris", 0.723),
        ("tables/breast_wisconsin", 0.872),
        ("real/pendigits", 0.671),
    ],
)
def test_ari_reaches_published_value(load_shared_set, name, published):
    X, y = load_shared_set(name)
    assert adjusted_rand_score(y, GraphSpectral(len(set(y))).fit_predict(X)) > published - 0.03


def test_prototype_graphs_match_definitions(rng):
    prototypes = rng.random((9, 2))
    points = rng.random((200, 2))
    two_nearest = np.argsort(cdist(points, prototypes))[:, :2]
    conn = np.zeros((9, 9))
    for i, j in two_nearest:
        conn[i, j] += 1
        conn[j, i] += 1
    sigma = np.sort(cdist(prototypes, prototypes))[:, 4]
    local_affinities = np.exp(-(cdist(prototypes, prototypes) ** 2) / np.outer(sigma, sigma)) - np.eye(9)
    expected = {
        "conn": conn,
        "local-scale": local_affinities,
        "hybrid": local_affinities * np.exp(conn / conn.max()) * (conn > 0),
    }
    for similarity, expected_graph in expected.items():
        np.testing.assert_allclose(
            build_prototype_graph(similarity, prototypes, two_nearest, np.ones(200)).toarray(),
            expected_graph,
            atol=1e-10,
        )


def test_self_organizing_map_preserves_topology(rng):
    points = rng.random((3000, 2))
    units = fit_self_organizing_map(points, np.ones(3000), 6, np.random.RandomState(0))
    best, second = np.argsort(cdist(points, units))[:, :2].T
    assert (np.abs(np.subtract(divmod(best, 6), divmod(second, 6))).max(axis=0) == 1).mean() > 0.95


@pytest.mark.parametrize("prototypes", ["kmeans", "som"])
@pytest.mark.parametrize("similarity", ["local-scale", "conn", "hybrid"])
def test_prototypes_separate_moons(prototypes, similarity):
    X, y = make_moons(2000, noise=0.04, random_state=0)
    model = PrototypeSpectral(2, 100, prototypes, similarity).fit(X)
    assert adjusted_rand_score(y, model.labels_) > 0.99
    np.testing.assert_array_equal(model.labels_, model.prototype_labels_[cdist(X, model.prototypes_).argmin(axis=1)])
