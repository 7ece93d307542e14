"""Plots of fitted models. Each function draws on the given axes, or on new ones, and returns them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from saddlecut.utils.extras import require_extra

__all__ = ["decision_graph", "gamma_curve", "graph", "merge_tree", "neighborhood", "spectrum"]

# Artists with more elements than this are rasterized in vector output.
_MAX_VECTOR_ELEMENTS = 5000
_BASE_COLOR = "0.55"
_HIGHLIGHT_COLOR = "C3"


def decision_graph(model: Any, ax: Any = None) -> Any:
    """Plot δ against ρ, and highlight the centers.

    Parameters
    ----------
    model : DensityPeaks or IDPCA
        A fitted estimator.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    _check_model(model, "DensityPeaks or IDPCA", "rho_")
    ax = _get_axes(ax)
    rho = model.rho_
    delta = model.delta_
    ax.plot(rho, delta, ".", color=_BASE_COLOR, markersize=3, rasterized=len(rho) > _MAX_VECTOR_ELEMENTS)
    ax.plot(rho[model.centers_], delta[model.centers_], "o", color=_HIGHLIGHT_COLOR, markersize=5, label="centres")
    if model.min_rho is not None:
        ax.axvline(model.min_rho, color=_HIGHLIGHT_COLOR, linestyle=":")
    if model.min_delta is not None:
        ax.axhline(model.min_delta, color=_HIGHLIGHT_COLOR, linestyle=":")
    ax.set(xlabel="density ρ", ylabel="distance to a denser row δ")
    return ax


def gamma_curve(model: Any, ax: Any = None, *, top: int | None = None) -> Any:
    """Plot the largest values of γ = ρ · δ in decreasing order, and highlight the centers.

    Parameters
    ----------
    model : DensityPeaks or IDPCA
        A fitted estimator.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.
    top : int or None, default=None
        The number of values. None plots 30, or three per cluster if that is more.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    _check_model(model, "DensityPeaks or IDPCA", "gamma_")
    n_values = top or max(30, 3 * len(model.centers_))
    rows = np.argsort(-model.gamma_, kind="stable")[:n_values]
    return _plot_ranked_values(_get_axes(ax), model.gamma_[rows], np.isin(rows, model.centers_), "γ = ρ · δ", "centres")


def spectrum(model: Any, ax: Any = None) -> Any:
    """Plot the eigenvalues, and highlight those whose eigenvectors form the embedding.

    Parameters
    ----------
    model : GraphSpectral or PrototypeSpectral
        A fitted estimator.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    _check_model(model, "GraphSpectral or PrototypeSpectral", "eigenvalues_")
    in_embedding = np.arange(len(model.eigenvalues_)) < model.embedding_.shape[1]
    return _plot_ranked_values(_get_axes(ax), model.eigenvalues_, in_embedding, "eigenvalue", "in the embedding")


def graph(X: Any, affinities: Any, ax: Any = None, *, labels: Any = None) -> Any:
    """Draw the vertices and edges of a graph.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The first two columns are the coordinates of the vertices.
    affinities : array-like or sparse matrix of shape (n_samples, n_samples)
        Each non-zero entry is an edge.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.
    labels : array-like of shape (n_samples,), or None, default=None
        Sets the color of each vertex.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    X = np.asarray(X, np.float64)
    affinities = sp.csr_array(affinities)
    if X.ndim != 2 or X.shape[1] < 2 or affinities.shape != (len(X), len(X)):
        raise ValueError(
            f"X has shape {X.shape} and affinities has shape {affinities.shape}. "
            "X must have at least two columns and one row per vertex."
        )
    ax = _get_axes(ax)
    sources, targets = sp.triu(affinities + affinities.T, 1).nonzero()
    # One line with NaN separators draws much faster than a collection of segments.
    separators = np.full((len(sources), 2), np.nan)
    path = np.stack([X[sources, :2], X[targets, :2], separators], axis=1).reshape(-1, 2)
    rasterized = len(sources) > _MAX_VECTOR_ELEMENTS
    ax.plot(path[:, 0], path[:, 1], color=_BASE_COLOR, linewidth=0.4, zorder=1, rasterized=rasterized)
    colors = np.zeros(len(X)) if labels is None else np.unique(labels, return_inverse=True)[1] % 10
    rasterized = len(X) > _MAX_VECTOR_ELEMENTS
    ax.scatter(X[:, 0], X[:, 1], s=7, c=colors, cmap="tab10", vmin=-0.5, vmax=9.5, linewidths=0, rasterized=rasterized)
    ax.set_aspect("equal")
    return ax


def neighborhood(model: Any, row: int, axes: Any = None) -> Any:
    """Draw one row's histograms of distances and affinities, with its reach, σ and threshold.

    Parameters
    ----------
    model : ReducedGraph
        A fitted transformer.
    row : int
        The index of a fitted row.
    axes : pair of matplotlib.axes.Axes, or None, default=None
        The axes for the two histograms. None creates a figure.

    Returns
    -------
    axes : pair of matplotlib.axes.Axes
        The axes that were drawn on.
    """
    _check_model(model, "ReducedGraph", "distance_bins_")
    distances, affinities = model.neighborhood(row)
    if axes is None:
        axes = _create_axes(ncols=2, figsize=(9, 3.4))
    distance_ax, affinity_ax = axes

    counts, edges = np.histogram(distances, model.distance_bins_)
    distance_ax.stairs(counts, edges, fill=True, color=_BASE_COLOR)
    distance_ax.axvline(model.reach_[row], color=_HIGHLIGHT_COLOR, label="reach")
    distance_ax.axvline(model.sigma_[row], color="C0", linestyle="--", label="σ")
    distance_ax.set(xlabel="distance", ylabel="neighbours")
    distance_ax.legend()

    counts, edges = np.histogram(affinities, model.affinity_bins_)
    affinity_ax.stairs(counts, edges, fill=True, color=_BASE_COLOR)
    affinity_ax.axvline(edges[1], color="C0", linestyle="--", label="first bin, dropped")
    if np.isfinite(model.threshold_[row]):
        affinity_ax.axvline(model.threshold_[row], color=_HIGHLIGHT_COLOR, label="threshold")
    affinity_ax.set(xlabel="affinity", yscale="symlog")
    affinity_ax.legend()
    return axes


def merge_tree(model: Any, ax: Any = None, *, n_leaves: int | None = None) -> Any:
    """Draw the top of the merge tree as a dendrogram.

    Parameters
    ----------
    model : SaddleCut
        A fitted estimator.
    ax : matplotlib.axes.Axes or None, default=None
        The axes to draw on. None creates a figure.
    n_leaves : int or None, default=None
        As in `SaddleCut.to_linkage`. Leaf i is cluster i of ``model.cut(n_leaves)``.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.
    """
    from scipy.cluster.hierarchy import dendrogram

    _check_model(model, "SaddleCut", "to_linkage")
    linkage = model.to_linkage(n_leaves)
    ax = _get_axes(ax)
    dendrogram(linkage, ax=ax, color_threshold=0, above_threshold_color="C0")
    ax.set(xlabel="cluster", ylabel="merge height")
    return ax


def _plot_ranked_values(ax: Any, values: np.ndarray, is_highlighted: np.ndarray, ylabel: str, label: str) -> Any:
    ranks = np.arange(1, len(values) + 1)
    ax.plot(ranks, values, ".-", color=_BASE_COLOR, linewidth=0.8)
    ax.plot(ranks[is_highlighted], values[is_highlighted], "o", color=_HIGHLIGHT_COLOR, markersize=5, label=label)
    ax.set(xlabel="rank", ylabel=ylabel)
    ax.locator_params(axis="x", integer=True)
    return ax


def _check_model(model: Any, expected_types: str, required_attribute: str) -> None:
    check_is_fitted(model)
    if not hasattr(model, required_attribute):
        raise TypeError(f"model must be a fitted {expected_types}, not {type(model).__name__}.")


def _get_axes(ax: Any) -> Any:
    return _create_axes() if ax is None else ax


def _create_axes(**options: Any) -> Any:
    require_extra("plot", "saddlecut.plot")
    from matplotlib import pyplot

    _, axes = pyplot.subplots(layout="constrained", **options)
    return axes
