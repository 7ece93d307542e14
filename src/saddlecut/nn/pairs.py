"""Positive and negative pairs for training a Siamese network."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.graph.filtered_knn import make_batched_knn
from saddlecut.graph.parameter_free import build_parameter_free_graph, get_max_neighbors, select_farthest_neighbors
from saddlecut.graph.refined import select_refined_neighbors
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix

PAIR_METHODS = ("parameter-free", "refined", "knn")


class Pairs(NamedTuple):
    """Two int64 arrays of shape (n_pairs, 2). Each pair is an index, then that of its partner."""

    positive: Ints
    negative: Ints


class PairSelector(NamedTuple):
    """One of `PAIR_METHODS`, with the parameters of "knn" and "refined"."""

    method: str
    n_neighbors: int
    mu0: int

    def select_pairs(self, points: Floats, unit: float, rng: np.random.Generator) -> Pairs:
        """Pair unique float64 points, whose distances in input units are multiplied by `unit`.

        Each point gets as many negatives as positives, or fewer if too few other points remain.
        """
        n_points = len(points)
        if n_points < 2:
            return Pairs(np.empty((0, 2), np.int64), np.empty((0, 2), np.int64))
        if self.method == "knn":
            return _select_knn_pairs(points, min(self.n_neighbors, n_points - 1), rng)
        if self.method == "refined":
            selected, _ = select_refined_neighbors(points, self.mu0)
            knn = make_batched_knn(points, get_max_neighbors(n_points))
        else:
            graph = build_parameter_free_graph(points, unit)
            selected = graph.directed_graph
            knn = graph.knn
        is_positive = _get_sparsity_pattern(selected)
        is_far = _get_sparsity_pattern(select_farthest_neighbors(knn, np.diff(selected.indptr)))
        return Pairs(_list_edges(is_positive), _list_edges(is_far > is_positive))


def map_pairs_to_rows(pairs: Pairs, point_of_row: Ints, row_of_point: Ints) -> Pairs:
    """Give every row the pairs of its point, with each partner identified by its first row."""

    def expand_pairs(point_pairs: Ints) -> Ints:
        pairs_per_point = np.bincount(point_pairs[:, 0], minlength=len(row_of_point))
        pairs_per_row = pairs_per_point[point_of_row]
        offsets = np.cumsum(pairs_per_point)[point_of_row] - np.cumsum(pairs_per_row)
        partners = point_pairs[np.repeat(offsets, pairs_per_row) + np.arange(pairs_per_row.sum()), 1]
        rows = np.repeat(np.arange(len(point_of_row)), pairs_per_row)
        return np.column_stack([rows, row_of_point[partners]])

    return Pairs(expand_pairs(pairs.positive), expand_pairs(pairs.negative))


def _select_knn_pairs(points: Floats, n_neighbors: int, rng: np.random.Generator) -> Pairs:
    n_points = len(points)
    positives = np.empty((n_points, n_neighbors), np.int64)
    for rows, indices in make_batched_knn(points, n_neighbors).map(lambda batch: (batch.rows, batch.indices)):
        positives[rows] = np.sort(indices)
    n_candidates = n_points - n_neighbors - 1
    negatives = rng.integers(max(n_candidates, 1), size=(n_points, min(n_neighbors, n_candidates)))
    # Convert a rank among the candidates to a point index by skipping the excluded indices in increasing order.
    for excluded in np.sort(np.c_[np.arange(n_points), positives]).T:
        negatives += negatives >= excluded[:, None]
    return Pairs(_flatten_partners(positives), _flatten_partners(negatives))


def _flatten_partners(partners: Ints) -> Ints:
    """Convert a table of shape (n_points, n_partners) to pairs."""
    return np.c_[np.arange(len(partners)).repeat(partners.shape[1]), partners.ravel()]


def _get_sparsity_pattern(graph: SparseMatrix) -> SparseMatrix:
    return sp.csr_array((np.ones(graph.nnz, bool), graph.indices, graph.indptr), shape=graph.shape)


def _list_edges(graph: SparseMatrix) -> Ints:
    return np.column_stack(graph.tocoo().coords).astype(np.int64)
