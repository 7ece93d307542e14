"""The report's layout, decision graph, colors and number formats, against brute-force references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs
from scipy.optimize import approx_fprime
from scipy.sparse.csgraph import shortest_path
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from saddlecut import SaddleCut
from saddlecut.report import graph_layout
from saddlecut.report.colors import assign_level_colors
from saddlecut.report.decision import approximate_path_lengths, compute_decision_graph
from saddlecut.report.geography import unwrap_longitudes
from saddlecut.report.graph import extract_report_graph
from saddlecut.utils.formatting import format_number_pair

FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def test_sgd_epoch_follows_the_gradient_of_the_layout_energy(rng):
    initial = rng.normal(size=(6, 2))
    learning_rate = 1e-7
    repulsion = 2.0
    softening = graph_layout._SOFTENING
    heads = np.array([0, 1, 0], np.int32)
    tails = np.array([1, 2, 3], np.int32)
    negative_samples = np.array([[4, 5], [3, 4], [2, 5]], np.int32)

    def compute_energy(flat_coordinates):
        coordinates = flat_coordinates.reshape(-1, 2)
        edge_squares = ((coordinates[heads] - coordinates[tails]) ** 2).sum(axis=-1)
        # Negative samples are constants.
        negative_squares = ((coordinates[heads, None] - initial[negative_samples]) ** 2).sum(axis=-1)
        repulsive_energy = np.log((1 + negative_squares) / (softening + negative_squares)).sum() / (1 - softening)
        return (np.log1p(edge_squares).sum() + repulsion * repulsive_energy) / 2

    updated = initial.copy()
    graph_layout.run_sgd_epoch(updated, heads, tails, negative_samples, learning_rate, repulsion)
    gradient = approx_fprime(initial.ravel(), compute_energy)
    assert np.allclose((initial - updated).ravel() / learning_rate, gradient, atol=1e-4)


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("has_coordinates", [True, False])
def test_layout_preserves_neighborhoods_of_all_points_and_of_a_sample(stride, has_coordinates):
    X = load_digits().data
    _, neighbors = NearestNeighbors(n_neighbors=15).fit(X).kneighbors()
    vertices = np.arange(0, len(X), stride)
    coordinates = graph_layout.compute_layout(neighbors, vertices, X if has_coordinates else None)
    assert trustworthiness(X[vertices], coordinates) > 0.95  # the principal components reach 0.83


def test_contraction_ignores_a_component_without_vertices():
    neighbors = np.array([[1, -1], [2, 0], [3, 1], [2, -1], [5, -1], [4, -1]])
    assert graph_layout.contract_graph(neighbors, np.array([0, 3])).toarray().tolist() == [[0, 1], [1, 0]]


@given(st.lists(st.tuples(st.integers(-180, 180), st.integers(0, 170)), min_size=1, max_size=6))
def test_unwrapped_longitudes_keep_every_cluster_contiguous(arcs):
    longitudes = np.concatenate([start + np.linspace(0, width, 5) for start, width in arcs])
    labels = np.repeat(np.arange(len(arcs)), 5)
    unwrapped = unwrap_longitudes((longitudes + 180) % 360 - 180, labels)
    assert np.allclose((unwrapped - longitudes) % 360, 0)
    assert np.allclose(np.ptp(unwrapped.reshape(-1, 5), axis=1), [width for _, width in arcs])


@pytest.mark.parametrize(("metric", "norm_order"), [("euclidean", 2), ("manhattan", 1)])
def test_decision_graph_has_the_distance_to_the_nearest_denser_row(metric, norm_order):
    X, _ = generate_blobs(10 * np.eye(3), 50)
    model = SaddleCut(3, metric=metric).fit(X)
    graph = extract_report_graph(model, X)
    density, distance, _ = compute_decision_graph(model, graph, np.arange(len(X)), model.exemplars_)
    rows = np.flatnonzero(density < density.max())
    expected = np.array([np.linalg.norm(X[density > density[row]] - X[row], norm_order, axis=1).min() for row in rows])
    assert np.allclose(distance[rows] / distance[rows].max(), expected / expected.max(), rtol=1e-4)
    assert set(np.argsort(-distance)[:3]) == set(model.exemplars_)


def test_path_lengths_are_exact_for_all_terminals_and_upper_bounds_for_a_subset(rng):
    graph = kneighbors_graph(np.r_[rng.random((150, 2)), 5 + rng.random((50, 2))], 6, mode="distance")
    expected = shortest_path(graph, directed=False)
    assert np.allclose(approximate_path_lengths(graph, np.arange(200)), expected)
    terminals = np.arange(0, 200, 5)
    lengths = approximate_path_lengths(graph, terminals)
    expected = expected[np.ix_(terminals, terminals)]
    assert np.all((expected - 1e-9 <= lengths) & (lengths <= 3 * expected))


def test_larger_child_of_a_split_inherits_the_color():
    labels = [np.array(level) for level in ([0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1], [2, 0, 0, 0, 1, -1])]
    coarse_colors, fitted_colors, fine_colors = assign_level_colors(labels, [1, 2, 3], 1)
    assert coarse_colors == fitted_colors[:1]
    assert fine_colors[:2] == fitted_colors
    assert len(set(fine_colors)) == 3


@given(FINITE_FLOATS, FINITE_FLOATS)
def test_different_numbers_are_formatted_differently(first, second):
    assert len(set(format_number_pair(first, second))) == len({first, second})
