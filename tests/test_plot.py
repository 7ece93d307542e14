import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from saddlecut import IDPCA, DensityPeaks, GraphSpectral, ReducedGraph, SaddleCut, plot

matplotlib.use("agg")
X = make_blobs(240, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)[0]


@pytest.fixture
def ax():
    return Figure().subplots()


def test_decision_graph_highlights_centers(ax):
    model = DensityPeaks(min_delta=4).fit(X)
    assert plot.decision_graph(model, ax) is ax
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), np.c_[model.rho_, model.delta_][model.centers_])
    assert ax.lines[2].get_ydata() == [4, 4]


def test_gamma_curve_plots_sorted_values_on_new_axes():
    model = IDPCA(3).fit(X)
    curve, centers = plot.gamma_curve(model, top=10).lines
    np.testing.assert_array_equal(curve.get_ydata(), np.sort(model.gamma_)[:-11:-1])
    assert centers.get_xdata().tolist() == [1, 2, 3]


def test_spectrum_highlights_embedding_eigenvalues(ax):
    model = GraphSpectral().fit(X)
    curve, highlighted = plot.spectrum(model, ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), model.eigenvalues_)
    assert len(highlighted.get_xdata()) == 3


def test_graph_draws_each_edge_once(ax):
    graph = ReducedGraph().fit(X).graph_
    assert np.isnan(plot.graph(X, graph, ax).lines[0].get_xdata()).sum() == graph.nnz // 2
    with pytest.raises(ValueError, match="one row per vertex"):
        plot.graph(X[1:], graph, ax)


def test_neighborhood_histograms_match_selected_edges():
    model = ReducedGraph().fit(X)
    distance_ax, affinity_ax = plot.neighborhood(model, 7, Figure().subplots(1, 2))
    assert distance_ax.patches[0].get_data().values.sum() == len(X) - 2
    assert affinity_ax.lines[1].get_xdata()[0] == model.threshold_[7]
    affinities = model.neighborhood(7)[1]
    selected = model.graph_[[7]].data
    assert len(selected)
    assert set(selected) <= set(affinities[affinities >= model.threshold_[7]])


def test_merge_tree_has_one_leaf_per_cluster(ax):
    plot.merge_tree(SaddleCut().fit(X), ax, n_leaves=5)
    assert sorted(label.get_text() for label in ax.get_xticklabels()) == list("01234")


def test_unfitted_or_wrong_model_raises(ax):
    with pytest.raises(NotFittedError):
        plot.spectrum(GraphSpectral(), ax)
    with pytest.raises(TypeError, match="must be a fitted DensityPeaks or IDPCA"):
        plot.decision_graph(GraphSpectral(2).fit(X), ax)
