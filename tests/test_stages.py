"""Each kernel of the stages against a slow reference implementation."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_three_blobs
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut
from saddlecut.backends.local import LocalBackend
from saddlecut.density.basins import assign_basins
from saddlecut.density.outliers import compute_density_stats
from saddlecut.graph.affinity import AffinityParams, LocalStatistics, compute_affinities
from saddlecut.graph.density import compute_log_density
from saddlecut.graph.scales import MAX_DISTANCE, compute_mean_distances, estimate_intrinsic_dimension
from saddlecut.hierarchy import merging
from saddlecut.hierarchy.agglomeration_state import LinkageParams
from saddlecut.hierarchy.contraction import DirectedGraph, contract_graph
from saddlecut.neighbors import build_index
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.graph_building import build_graph
from saddlecut.pipeline.hyperparameters import HYPERPARAMETER_TABLE
from saddlecut.preprocessing import build_point_set
from saddlecut.preprocessing.deduplication import ZERO_ROW_HASH, deduplicate_rows, hash_rows
from saddlecut.refinement.propagation import (
    MAX_MEMBERSHIPS,
    MassConstraint,
    Memberships,
    average_neighbor_memberships,
    propagate_labels,
    restore_small_clusters,
)
from saddlecut.refinement.random_walk import (
    SEED_WEIGHT,
    TERMINATION_RATE,
    add_reverse_edges,
    compute_absorption_probabilities,
)

SEEDS = st.integers(0, 1000)


def generate_neighbors(rng):
    """Return lists of 6 neighbors, which are padded if there are few points."""
    return build_index(rng.normal(size=(rng.integers(4, 60), 2))).find_neighbors(6)


def list_edges(indices):
    return [(i, slot, j) for i, row in enumerate(indices) for slot, j in enumerate(row) if j >= 0]


def to_directed_graph(adjacency):
    """Divide each weight of the symmetric `adjacency` unequally between its two directions."""
    fractions = 0.5 + 0.1 * np.sign(np.subtract.outer(np.arange(len(adjacency)), np.arange(len(adjacency))))
    matrix = sp.csr_array(adjacency * fractions)
    indptr = matrix.indptr.astype(np.int64)
    return DirectedGraph(indptr[:-1], indptr[1:], matrix.indices, matrix.data)


def build_tree(adjacency, sizes, min_mass, params):
    return merging.finish_merging(merging.start_merging(to_directed_graph(adjacency), sizes, sizes, min_mass, params))


def test_mean_distances_skip_infinite_values():
    distances = np.array([[1, 2, 6], [4, np.inf, np.inf], [np.inf] * 3], np.float32)
    np.testing.assert_allclose(compute_mean_distances(distances, 2), [1.5, 4, MAX_DISTANCE])


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_intrinsic_dimension_is_independent_of_column_count(rank, rng):
    points = rng.random((5000, rank)) @ np.linalg.qr(rng.normal(size=(20, rank)))[0].T
    assert estimate_intrinsic_dimension(build_index(points).find_neighbors(16).distances) == pytest.approx(
        rank, rel=0.1
    )


def test_density_uses_geometric_mean_of_neighbor_weights():
    indices = np.array([[1, 2], [0, -1]])
    log_density = compute_log_density(np.array([0.5, 2.0]), indices, np.log([16.0, 2, 8]), dimension=2)
    np.testing.assert_allclose(np.exp(log_density), [4**0.5 / 0.5, 16**0.5 / 2])


def test_build_graph_uses_given_hyperparameter_table():
    X, _ = generate_three_blobs()
    table = HYPERPARAMETER_TABLE | {"n_neighbors": (7, 7, 7), "balance_exponent": (0.5, 0.5, 0.5)}
    graph, hyperparameters = build_graph(build_point_set(X, None, Metric.EUCLIDEAN), LocalBackend(), table)
    assert graph.indices.shape == (len(X), 7)
    assert hyperparameters.refinement.balance_exponent == 0.5


@given(SEEDS, st.sampled_from([0, 2.0]))
def test_affinities_match_reference(seed, shared_neighbor_exponent):
    rng = np.random.default_rng(seed)
    neighbors = generate_neighbors(rng)
    indices = neighbors.indices
    bandwidth, kth_distance, log_density = rng.uniform(0.3, 2, (3, len(indices))).astype(np.float32)
    expected = np.zeros(indices.shape)
    for i, slot, j in list_edges(indices):
        distance = neighbors.distances[i, slot]
        n_shared = len(set(indices[i]) & {j, *indices[j]} - {-1})
        expected[i, slot] = (
            (1 + 0.7 * distance**2 / (bandwidth[i] * bandwidth[j])) ** (-1 / 0.7)
            * (0.5 if distance <= min(kth_distance[i], kth_distance[j]) else 0.1)
            * np.exp(-1.5 * abs(log_density[i] - log_density[j]))
            * (n_shared / 7) ** shared_neighbor_exponent
        )
    statistics = LocalStatistics(bandwidth, kth_distance, log_density)
    params = AffinityParams(0.7, 0.1, 1.5, shared_neighbor_exponent)
    np.testing.assert_allclose(compute_affinities(neighbors, statistics, statistics, indices, params), expected, 1e-4)


@given(SEEDS)
def test_basins_follow_nearest_denser_neighbor_within_max_step(seed):
    rng = np.random.default_rng(seed)
    indices = generate_neighbors(rng).indices
    log_density = rng.integers(5, size=len(indices)).astype(np.float32)

    def find_root(i):
        denser = [j for j in indices[i, :3] if j >= 0 and (log_density[j], -j) > (log_density[i], -i)]
        parents = [j for j in denser if log_density[j] - log_density[i] < 2]
        return find_root(parents[0]) if parents else i

    _, expected = np.unique([find_root(i) for i in range(len(indices))], return_inverse=True)
    np.testing.assert_array_equal(assign_basins(indices, log_density, 3, 2.0), expected)


@given(SEEDS)
def test_contraction_sums_edges_between_groups(seed):
    rng = np.random.default_rng(seed)
    indices = generate_neighbors(rng).indices
    weights = rng.random(indices.shape, np.float32)
    vertex_weights = rng.random(len(indices))
    groups = np.unique(rng.integers(7, size=len(indices)), return_inverse=True)[1].astype(np.int32)
    expected = np.zeros((groups.max() + 1,) * 2)
    for i, slot, j in list_edges(indices):
        expected[groups[i], groups[j]] += weights[i, slot] * vertex_weights[i] * vertex_weights[j]
    actual = contract_graph(indices, weights, vertex_weights, groups)
    np.testing.assert_allclose(actual.toarray(), expected + expected.T)


@given(SEEDS, st.sampled_from([0, 8]), st.sampled_from([0.5, 2.0]))
def test_sequential_merging_always_takes_highest_priority_link(seed, min_mass, size_exponent):
    rng = np.random.default_rng(seed)
    n_leaves = rng.integers(1, 25)
    shape = (n_leaves, n_leaves)
    is_on_path = np.eye(n_leaves, k=1, dtype=bool) | np.eye(n_leaves, dtype=bool)
    adjacency = rng.random(shape) * ((rng.random(shape) < 0.15) | is_on_path)
    adjacency = adjacency + adjacency.T
    sizes = rng.integers(1, 9, n_leaves).astype(float)
    tree = build_tree(adjacency, sizes, min_mass, LinkageParams(size_exponent, 0.7, 0.4))
    clusters = {leaf: [leaf] for leaf in range(n_leaves)}

    def compute_contribution(members, weight):
        relative_weight = weight / (adjacency[members].sum() / sizes[members].sum())
        return (relative_weight + 0.7 * relative_weight**0.25) / sizes[members].sum() ** size_exponent

    def compute_priority(pair):
        left, right = (clusters[node] for node in pair)
        weight = adjacency[np.ix_(left, right)].sum()
        score = compute_contribution(left, weight) + compute_contribution(right, weight)
        score /= (sizes[left].sum() * sizes[right].sum()) ** 0.4
        return weight > 0, min(sizes[left].sum(), sizes[right].sum()) < min_mass, score, weight

    for merge, children in enumerate(tree.children):
        best_pair = max(combinations(clusters, 2), key=compute_priority)
        assert set(children) == set(best_pair)
        assert (tree.linkage_score[merge], tree.cut_weight[merge]) == pytest.approx(compute_priority(best_pair)[2:])
        members = clusters.pop(best_pair[0]) + clusters.pop(best_pair[1])
        clusters[n_leaves + merge] = members
        internal_weight = adjacency[np.ix_(members, members)].sum()
        assert tree.boundary_weight[n_leaves + merge] == pytest.approx(adjacency[members].sum() - internal_weight)
        labels = tree.cut_labels(len(clusters))[:n_leaves]
        actual_clusters = {frozenset(np.flatnonzero(labels == label)) for label in labels}
        assert actual_clusters == set(map(frozenset, clusters.values()))
        min_size = min(sizes[members].sum() for members in clusters.values())
        assert (len(clusters) <= tree.find_max_clusters(min_mass)) == (len(clusters) == 1 or min_size >= min_mass)


@given(SEEDS, st.sampled_from([0, 8]))
def test_matching_records_exact_statistics_and_finds_top_clusters(seed, min_mass):
    rng = np.random.default_rng(seed)
    groups = np.arange(120) % 3
    sizes = rng.integers(1, 9, 120).astype(float)
    adjacency = rng.random((120, 120)) ** 4 * np.where(groups[:, None] == groups, 1, 1e-5)
    adjacency += adjacency.T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "MAX_SEQUENTIAL_CLUSTERS", 10)
        tree = build_tree(adjacency, sizes, min_mass, LinkageParams(0.5, 0.7, 0.0))
    clusters = {leaf: [leaf] for leaf in range(120)}
    for merge, children in enumerate(tree.children):
        left, right = map(clusters.pop, children)
        node = 120 + merge
        members = clusters[node] = left + right
        volume = adjacency[members].sum()
        internal_weight = adjacency[np.ix_(members, members)].sum()
        assert tree.cut_weight[merge] == pytest.approx(adjacency[np.ix_(left, right)].sum())
        assert (tree.size[node], tree.volume[node]) == pytest.approx((sizes[members].sum(), volume))
        assert tree.boundary_weight[node] == pytest.approx(volume - internal_weight, abs=1e-9)
    assert adjusted_rand_score(groups, tree.cut_labels(3)[:120]) == 1


@given(SEEDS, st.integers(1, 9))
def test_neighbor_average_is_weighted_mean_of_top_memberships(seed, n_clusters):
    rng = np.random.default_rng(seed)
    indices = generate_neighbors(rng).indices
    weights = rng.random(indices.shape, np.float32)
    memberships = Memberships.from_labels(rng.integers(n_clusters, size=len(indices)))
    for _ in range(2):
        expected = np.zeros((len(indices), n_clusters))
        for i, slot, j in list_edges(indices):
            expected[i] += weights[i, slot] * memberships.to_dense(n_clusters)[j]
        np.put_along_axis(expected, np.argsort(-expected)[:, MAX_MEMBERSHIPS:], 0, axis=1)
        memberships = average_neighbor_memberships(indices, weights, memberships, n_clusters)
        np.testing.assert_allclose(memberships.to_dense(n_clusters), expected / expected.sum(1)[:, None], atol=1e-5)


@given(SEEDS, st.integers(0, 4))
def test_propagation_repeats_neighbor_average_except_at_fixed_points(seed, n_rounds):
    rng = np.random.default_rng(seed)
    indices = generate_neighbors(rng).indices
    labels = rng.choice(3, len(indices), p=[0.8, 0.1, 0.1])
    fixed_points = rng.permutation(len(indices))[:3]
    weights = rng.random(indices.shape, np.float32)
    expected = Memberships.from_labels(labels)
    for _ in range(n_rounds):
        expected = average_neighbor_memberships(indices, weights, expected, 3)
        expected.set_rows(fixed_points, Memberships.from_labels(labels[fixed_points]))
    actual = Memberships.from_labels(labels)
    propagate_labels(indices, weights, actual, n_rounds, fixed_points)
    np.testing.assert_allclose(actual.to_dense(3), expected.to_dense(3), atol=1e-5)


@given(SEEDS)
def test_restore_small_clusters_satisfies_mass_constraint(seed):
    rng = np.random.default_rng(seed)
    indices = generate_neighbors(rng).indices
    _, labels = np.unique(rng.integers(12, size=len(indices)), return_inverse=True)
    memberships = Memberships.from_labels(labels)
    propagate_labels(indices, rng.random(indices.shape, np.float32), memberships, 5)
    constraint = MassConstraint.from_labels(labels, labels.max() + 1, np.ones(len(labels)), min_mass=2)
    restore_small_clusters(memberships, labels, constraint)
    assert (np.bincount(memberships.labels) >= np.minimum(np.bincount(labels), 2)).all()


@given(SEEDS)
def test_absorption_probabilities_match_iterated_random_walk(seed):
    rng = np.random.default_rng(seed)
    adjacency = rng.random((7, 7))
    adjacency += adjacency.T
    sizes = rng.integers(3, 9, 7)
    label_counts = np.eye(7)[:, :3] * [1, 2, 1]
    absorption_weights = SEED_WEIGHT * (adjacency.sum(axis=1) / sizes)[:, None] * label_counts
    total_weights = (1 + TERMINATION_RATE) * adjacency.sum(axis=1) + absorption_weights.sum(axis=1)
    expected = np.zeros((7, 3))
    for _ in range(500):
        expected = (adjacency @ expected + absorption_weights) / total_weights[:, None]
    expected /= np.sqrt(sizes @ expected)
    actual = compute_absorption_probabilities(adjacency, sizes, label_counts).to_dense(3)
    np.testing.assert_allclose(actual, expected / expected.sum(axis=1)[:, None], 1e-5)


@given(SEEDS)
def test_add_reverse_edges_appends_incoming_edges_of_highest_weight(seed):
    rng = np.random.default_rng(seed)
    indices = generate_neighbors(rng).indices
    weights = rng.uniform(0.1, 1, indices.shape).astype(np.float32)
    extended_indices, extended_weights = add_reverse_edges(indices, weights)
    np.testing.assert_array_equal(extended_indices[:, :6], indices)
    for point in range(len(indices)):
        incoming = sorted(((weights[i, slot], i) for i, slot, j in list_edges(indices) if j == point), reverse=True)
        expected = np.array((incoming + [(0, -1)] * 6)[:6])
        np.testing.assert_allclose(extended_weights[point, 6:], expected[:, 0], rtol=1e-5)
        np.testing.assert_array_equal(extended_indices[point, 6:], expected[:, 1])


def test_density_stats_hold_mode_and_median_of_each_cluster(rng):
    labels = rng.permutation(np.repeat([0, 1, 2], [1, 11, 51]))
    log_density = rng.normal(size=63).astype(np.float32)
    stats = compute_density_stats(labels, log_density, 2)
    for label in range(3):
        assert stats.mode_index[label] == np.where(labels == label, log_density, -np.inf).argmax()
        assert stats.median_log_density[label] == pytest.approx(np.median(log_density[labels == label]), abs=1e-6)


@given(SEEDS)
def test_row_hashes_group_exactly_equal_rows_in_any_dtype_or_layout(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (80, 3))
    weights = rng.integers(3, size=80).astype(float)
    keys = hash_rows(X)
    np.testing.assert_array_equal(keys[:, None] == keys, (X[:, None] == X).all(axis=2))
    for variant in (np.where(X, X, -0.0).astype(np.float32), np.asfortranarray(X), sp.csr_array(X)):
        np.testing.assert_array_equal(hash_rows(variant), keys)
    unique_rows = deduplicate_rows(keys, weights)
    for group, key in enumerate(unique_rows.keys):
        rows = np.flatnonzero((keys == key) & (weights > 0))
        assert (unique_rows.first_rows[group], unique_rows.weights[group]) == (rows[0], weights[rows].sum())
        np.testing.assert_array_equal(np.flatnonzero(unique_rows.group_of_row == group), rows)


def test_cosine_row_hashes_ignore_norm_but_not_sign():
    keys = hash_rows(np.array([[1, 3], [7, 21], [-1, -3], [0, 0]]), Metric.COSINE)
    assert keys[0] == keys[1] != keys[2] != keys[3] == ZERO_ROW_HASH


def test_matching_keeps_thousands_of_small_clusters_apart():
    centers = 12.0 * np.stack(np.unravel_index(np.arange(9000), (30, 20, 15)), axis=1)
    X, labels = generate_blobs(centers, 24)
    model = SaddleCut(9000).fit(X)
    assert model.diagnostics_["basins"] > 4 * merging.MAX_SEQUENTIAL_CLUSTERS
    assert adjusted_rand_score(labels, model.labels_) > 0.99
