"""Approximate inverted-file search: each query probes only the k-means cells with the nearest centers.

Cells are small, and many centers are in turn indexed by cells, so the time per query hardly grows with the points.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from saddlecut.neighbors.base import Neighbors
from saddlecut.neighbors.brute_force import BruteForceIndex, SearchFunction, search_on_cpu
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.scan import ProbePlan
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.indexing import invert_permutation, take_rows

TARGET_RECALL = 0.98
# A query scans about this many points at most, so the total time is linear. Where that misses the target recall,
# the points fill many dimensions, and the neighbors that are found are hardly farther than the true ones.
# The limits are interpolated between these sizes: among many points, any near cell holds points of the same cluster.
_POINT_COUNTS = (200_000, 400_000)
_MAX_SCANNED_POINTS = (5000, 2500)
_MAX_SCANNED_POINTS_PER_FEATURE = (128, 96)
# All queries together scan at least this many points, so the recall of a small index approaches that of exact search.
_MIN_SCANNED_PAIRS = 15_000_000
_MIN_PROBES = 4
_MAX_PROBES = 256
_RECALL_SAMPLE_SIZE = 256
_RECALL_NEIGHBORS = 30
_TRAINING_POINTS_PER_CELL = 16
_TRAINING_ITERATIONS = 2
# More centers than this are divided into upper cells.
_MAX_FLAT_CENTERS = 700
_CENTERS_PER_UPPER_CELL = 32
_MIN_UPPER_PROBES = 2
_MAX_UPPER_PROBES = 40
_UPPER_TARGET_RECALL = 0.99
_UPPER_SAMPLE_SIZE = 1024


class InvertedLists(NamedTuple):
    """The partition of the points into cells, and the number of cells that a query probes."""

    centers: BruteForceIndex
    cell_ranges: Ints  # (n_cells, 2): the start and stop point index of each cell
    n_probes: int = _MAX_PROBES
    recall: float = 1.0

    @property
    def padded_cell_ranges(self) -> Ints:
        """`cell_ranges` and one empty cell, which pads the probes where the upper cells have too few centers."""
        return np.append(self.cell_ranges, [[0, 0]], axis=0)

    def plan_probes(self, queries: Floats, k: int, search: SearchFunction = search_on_cpu) -> ProbePlan:
        """Return the cells that each query probes for its `k` nearest points."""
        n_cells = len(self.cell_ranges)
        n_points = int(self.cell_ranges.max())
        # A large k needs more cells than the calibration did, if only to find k points.
        n_probes = min(self.n_probes + 4 * k * n_cells // n_points, n_cells)
        probes = self.centers.query(queries, n_probes, search).indices
        probes[probes < 0] = n_cells
        return ProbePlan(self.padded_cell_ranges, probes)

    def calibrate_probes(
        self,
        points: Matrix,
        cell_of_point: Ints,
        search_exactly: Callable[[Floats, Ints, int], Neighbors],
        target_recall: float,
        max_scanned_points: float | None = None,
    ) -> "InvertedLists":
        """Return a copy with the smallest `n_probes` that reaches `target_recall` on a sample of the points.

        A query scans about `max_scanned_points` at most; None chooses by the shape of `points`.
        `search_exactly(queries, point_indices, k)` returns the true neighbors of those points.
        """
        n_points, n_features = points.shape
        if max_scanned_points is None:
            limits = np.minimum(np.multiply(_MAX_SCANNED_POINTS_PER_FEATURE, n_features), _MAX_SCANNED_POINTS)
            max_scanned_points = float(np.interp(n_points, _POINT_COUNTS, limits))
        sample = np.arange(0, n_points, max(n_points // _RECALL_SAMPLE_SIZE, 1), dtype=np.int32)
        queries = points[sample]
        true_cells = cell_of_point[search_exactly(queries, sample, min(_RECALL_NEIGHBORS, n_points - 1)).indices]

        exact_centers = BruteForceIndex(self.centers.points, self.centers.metric)
        probes = exact_centers.query(queries, min(_MAX_PROBES, len(self.cell_ranges))).indices
        ranks = _find_ranks(true_cells, probes)
        scanned_points = np.cumsum(np.diff(self.cell_ranges)[probes, 0].mean(axis=0))
        max_probes = int(np.searchsorted(scanned_points, max_scanned_points)) + 1
        min_probes = int(np.searchsorted(scanned_points, _MIN_SCANNED_PAIRS / n_points)) + 1
        n_probes = max(min(_count_probes(ranks, target_recall), max_probes), min_probes, _MIN_PROBES)
        calibrated = self._replace(n_probes=min(n_probes, probes.shape[1]))
        if isinstance(self.centers, IVFIndex):
            upper_ranks = self.centers.rank_cells(queries, true_cells)
            centers = self.centers.with_probes(_count_upper_probes(upper_ranks[ranks < calibrated.n_probes]))
            calibrated = calibrated._replace(centers=centers)
        probes = calibrated.plan_probes(queries, 0).probes
        return calibrated._replace(recall=float(np.mean(_find_ranks(true_cells, probes) < probes.shape[1])))

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that describe the search."""
        return {
            "search": "approximate",
            "recall": self.recall,
            "cells": len(self.cell_ranges),
            "cells_visited": self.n_probes,
        }


class IVFIndex(BruteForceIndex):
    """Approximate search that probes as many cells as a sample needs to reach `target_recall`.

    The centers are trained on evenly spaced rows, so the rows must not be in a periodic order.
    """

    def __init__(
        self,
        points: Floats,
        metric: Metric = Metric.EUCLIDEAN,
        target_recall: float = TARGET_RECALL,
        search: SearchFunction = search_on_cpu,
        max_scanned_points: float | None = None,
    ) -> None:
        centers = train_centers(points, metric, search)
        cell_of_row = assign_cells(points, centers, search)
        inverted_lists, order = sort_by_cell(centers, cell_of_row)
        exact_index = BruteForceIndex(take_rows(points, order), metric)

        def search_exactly(queries: Floats, point_indices: Ints, k: int) -> Neighbors:
            return search(exact_index, queries, point_indices, exact_index.order, k)

        self.points = exact_index.points
        self.metric = metric
        self.order = order
        self.inverted_lists = inverted_lists.calibrate_probes(
            self.points, cell_of_row[order], search_exactly, target_recall, max_scanned_points
        )

    @classmethod
    def from_inverted_lists(cls, points: Floats, order: Ints, inverted_lists: InvertedLists) -> Self:
        """Return the index of `points` that are already sorted by cell."""
        index = cls.__new__(cls)
        index.points = points
        index.metric = inverted_lists.centers.metric
        index.order = order
        index.inverted_lists = inverted_lists
        return index

    def with_probes(self, n_probes: int) -> Self:
        """Return an index of the same cells that probes `n_probes` of them."""
        return self.from_inverted_lists(self.points, self.order, self.inverted_lists._replace(n_probes=n_probes))

    def rank_cells(self, queries: Floats, point_indices: Ints) -> Ints:
        """Return the rank of the cell of each of `point_indices[i]` among the cells that are nearest to query i."""
        centers, cell_ranges, _, _ = self.inverted_lists
        cell_order = np.lexsort(cell_ranges.T[::-1])
        cell_of_point = cell_order.repeat(np.diff(cell_ranges)[cell_order, 0])
        return _find_ranks(cell_of_point[point_indices], centers.query(queries, _MAX_UPPER_PROBES).indices)

    def count_scanned_points(self) -> int:
        return len(self.points) * self.inverted_lists.n_probes // len(self.inverted_lists.cell_ranges) + 1

    def plan_probes(self, queries: Floats, k: int, search: SearchFunction = search_on_cpu) -> ProbePlan:
        return self.inverted_lists.plan_probes(queries, k, search)

    def get_diagnostics(self) -> dict[str, Any]:
        return self.inverted_lists.get_diagnostics()


def _find_ranks(cells: Ints, probes: Ints) -> Ints:
    """Return the position of each of `cells[i]` in `probes[i]`, or the number of probes if it is absent."""
    is_match = cells[:, :, None] == probes[:, None, :]
    return np.where(is_match.any(axis=2), is_match.argmax(axis=2), probes.shape[1])


def _count_probes(ranks: Ints, target_recall: float) -> int:
    """Return the number of probes that covers the fraction `target_recall` of `ranks`."""
    return int(np.searchsorted(np.cumsum(np.bincount(ranks.ravel())), target_recall * ranks.size)) + 1


def _count_upper_probes(ranks: Ints) -> int:
    return min(max(_count_probes(ranks, _UPPER_TARGET_RECALL), _MIN_UPPER_PROBES), _MAX_UPPER_PROBES)


def train_centers(points: Matrix, metric: Metric, search: SearchFunction = search_on_cpu) -> BruteForceIndex:
    """Run a few k-means iterations on a sample of `points`, and return the index of the centers."""
    n_points = points.shape[0]
    n_cells = max(int(n_points ** (2 / 3) / 2), 1)
    sample = points[np.arange(0, n_points, max(n_points // (n_cells * _TRAINING_POINTS_PER_CELL), 1))]
    return _run_k_means(sample, n_cells, metric, search)


def _run_k_means(points: Floats, n_cells: int, metric: Metric, search: SearchFunction) -> BruteForceIndex:
    centers = _index_centers(points[:: max(len(points) // n_cells, 1)][:n_cells], points, metric, search)
    for _ in range(_TRAINING_ITERATIONS):
        cells = assign_cells(points, centers, search)
        members = sp.csr_array((np.ones(len(points), points.dtype), (cells, np.arange(len(points)))))
        counts = np.diff(members.indptr)
        means = (members @ points)[counts > 0] / counts[counts > 0, None]
        centers = _index_centers(means.astype(points.dtype), points, metric, search)
    return centers


def _index_centers(centers: Floats, points: Floats, metric: Metric, search: SearchFunction) -> BruteForceIndex:
    """Return an exact index of few `centers`, or one of many that finds the nearest for most `points`."""
    if len(centers) <= _MAX_FLAT_CENTERS:
        return BruteForceIndex(centers, metric)
    trained_centers = _run_k_means(centers, len(centers) // _CENTERS_PER_UPPER_CELL, metric, search).points
    # Every upper cell must have a center, so that every query finds one.
    occupied_cells, upper_cells = np.unique(
        assign_cells(centers, BruteForceIndex(trained_centers, metric)), return_inverse=True
    )
    upper_centers = BruteForceIndex(trained_centers[occupied_cells], metric)
    inverted_lists, order = sort_by_cell(upper_centers, upper_cells)
    index = IVFIndex.from_inverted_lists(centers[order], order, inverted_lists)
    sample = points[:: max(len(points) // _UPPER_SAMPLE_SIZE, 1)]
    nearest_centers = BruteForceIndex(index.points, metric).query(sample, 1).indices
    return index.with_probes(_count_upper_probes(index.rank_cells(sample, nearest_centers)))


def assign_cells(points: Floats, centers: BruteForceIndex, search: SearchFunction = search_on_cpu) -> Ints:
    """Return the cell of each point."""
    return centers.query(points, 1, search).indices[:, 0]


def sort_by_cell(centers: BruteForceIndex, cell_of_row: Ints) -> tuple[InvertedLists, Ints]:
    """Order the rows by cell, and the cells so that consecutive queries probe the same cells."""
    from scipy.cluster.hierarchy import leaves_list, ward

    n_cells = len(centers.points)
    is_ordered = n_cells == 1 or isinstance(centers, IVFIndex)
    cell_order = np.arange(n_cells) if is_ordered else leaves_list(ward(centers.points))
    cell_ranks = invert_permutation(cell_order).astype(np.min_scalar_type(n_cells))  # 16 bits are sorted by radix
    sizes = np.bincount(cell_of_row, minlength=n_cells)
    stops = np.cumsum(sizes[cell_order])[cell_ranks]
    row_order = np.argsort(cell_ranks[cell_of_row], kind="stable").astype(np.int32)
    return InvertedLists(centers, np.c_[stops - sizes, stops]), row_order
