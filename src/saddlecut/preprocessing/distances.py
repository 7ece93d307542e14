"""The point set of a precomputed distance matrix, dense or sparse."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlecut.neighbors import Edges, Neighbors
from saddlecut.neighbors.base import sample_per_group
from saddlecut.neighbors.brute_force import OUTGOING_EDGE_SAMPLE_SIZE
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.pairwise import PairwiseDistanceIndex
from saddlecut.neighbors.top_k import get_kth_distance, insert_candidate
from saddlecut.neighbors.vector import find_first_lane, find_lanes_within, load_vector
from saddlecut.preprocessing.deduplication import deduplicate_rows, get_float_dtype, get_rows_per_block
from saddlecut.preprocessing.point_set import PointSet
from saddlecut.preprocessing.row_backend import LOCAL_ROWS, RowBackend, Rows
from saddlecut.preprocessing.scaling import MAX_MAGNITUDE, compute_scale
from saddlecut.utils.arrays import Bools, Floats, Ints, Matrix, SparseMatrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

_SAMPLE_ROWS = 64
_BOUND_MARGIN = 1 + 1e-6
_FILTER_COLUMNS = 32


class PrecomputedIndex(PairwiseDistanceIndex):
    """Search in precomputed distances. A query is a row of distances to the training rows.

    `training_distances` is the dense input matrix, the sparse graph between the points, or None after the fit.
    """

    metric = Metric.PRECOMPUTED

    def __init__(self, training_distances: Matrix | None, point_of_row: Ints, row_of_point: Ints, scale: float) -> None:
        self.training_distances = training_distances
        self.point_of_row = point_of_row
        self.row_of_point = row_of_point
        self.scale = scale
        self.order = np.arange(len(row_of_point), dtype=np.int32)

    def compute_point_distances(self, start: int, stop: int) -> Matrix:
        assert self.training_distances is not None
        if sp.issparse(self.training_distances):
            return self.training_distances[start:stop]
        rows = self.row_of_point[start:stop]
        block = self.training_distances[rows]
        if block.max() == np.inf:  # as in a sparse graph, an edge that only one end stores counts for both
            block = np.minimum(block, self.training_distances[:, rows].T)
        return self.compute_query_distances(block)

    def compute_query_distances(self, queries: Matrix) -> Matrix:
        if isinstance(queries, np.ndarray):
            return _rescale_dense_block(queries.take(self.row_of_point, axis=1), self.scale)
        edges = queries.tocoo()
        distances = _rescale_distances(edges.data, self.scale)
        shape = (queries.shape[0], len(self.order))
        return _keep_shortest_edges(edges.row, self.point_of_row[edges.col], distances, shape)

    def update_top_k(
        self, queries: Matrix | None, rows: slice, query_groups: Ints, point_groups: Ints, k: int, keys: Ints
    ) -> None:
        distances = self.training_distances if queries is None else queries
        if isinstance(distances, np.ndarray):
            block = distances[rows] if queries is not None else _select_rows(distances, self.row_of_point[rows])
            if block.max() < np.inf:
                block = np.require(block, get_float_dtype(block), ["C", "W"])
                point_of_column = np.full(block.shape[1], -1, np.int32)
                point_of_column[self.row_of_point] = self.order
                column_groups = point_groups[point_of_column]
                _insert_dense_rows(block, point_of_column, float(self.scale), query_groups, column_groups, k, keys)
                return
        super().update_top_k(queries, rows, query_groups, point_groups, k, keys)

    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        """Search a sample, as among features. If a distance in it is unknown, it may lack a component's only edge."""
        if isinstance(self.training_distances, np.ndarray):
            sample = sample_per_group(component_labels, OUTGOING_EDGE_SAMPLE_SIZE)
            if sample_index := self._restrict_to_sample(self.training_distances, sample):
                edges = PairwiseDistanceIndex.find_outgoing_edges(sample_index, component_labels[sample])
                return Edges(sample[edges.sources], sample[edges.targets], edges.distances)
        return super().find_outgoing_edges(component_labels)

    def _restrict_to_sample(self, distances: Floats, sample: Ints) -> "PrecomputedIndex | None":
        """Return the index of the points `sample`, or None if they are all points or lack a distance."""
        if len(sample) == len(self.order):
            return None
        rows = self.row_of_point[sample]

        def take_block(start: int, stop: int) -> Floats:
            return distances[rows[start:stop]].take(rows, axis=1)

        sample_distances = np.concatenate(map_blocks(take_block, len(rows), size=get_rows_per_block(distances)))
        order = np.arange(len(sample), dtype=np.int32)
        return PrecomputedIndex(sample_distances, order, order, self.scale) if sample_distances.max() < np.inf else None

    def count_entries_per_row(self, queries: Matrix | None) -> int:
        distances = self.training_distances if queries is None else queries
        assert distances is not None
        return distances.size // distances.shape[0] + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class PrecomputedPointSet(PointSet):
    """The rows of a square distance matrix. Rows at distance 0 (in a sparse matrix, a stored 0) are one point.

    Infinite entries, and the missing entries of a sparse matrix, are unknown distances. A known distance holds in both
    directions. A row without any is excluded from the fit.
    """

    def match_or_query(self, X: Rows, k: int, backend: RowBackend = LOCAL_ROWS) -> tuple[Ints, Neighbors]:
        indices, distances = self.index.query(X, k)
        point_of_row = np.where(distances[:, 0] == 0, indices[:, 0], np.int32(-1))
        is_unmatched = point_of_row < 0
        return point_of_row, Neighbors(indices[is_unmatched], distances[is_unmatched])

    def release_input(self) -> Self:
        return replace(self, index=PrecomputedIndex(None, self.point_of_row, self.row_of_point, self.unit))


def build_precomputed_point_set(distances: Matrix, weights: Floats | None) -> PrecomputedPointSet:
    """Deduplicate and index the rows of a validated square distance matrix."""
    row_labels = _label_identical_rows(distances)
    if isinstance(distances, np.ndarray):
        _check_zero_entries(distances, row_labels)
    neighbor_counts, is_isolated = _count_neighbors(distances, row_labels)
    connected_weights = ~is_isolated * (1.0 if weights is None else weights)
    unique_rows = deduplicate_rows(row_labels, connected_weights if connected_weights.any() else weights)
    point_of_row = unique_rows.group_of_row
    row_of_point = unique_rows.first_rows

    sample = distances[row_of_point[:: max(len(row_of_point) // _SAMPLE_ROWS, 1)]]
    sample_values = sample.ravel() if isinstance(sample, np.ndarray) else sample.data
    scale = compute_scale(sample_values[np.isfinite(sample_values)].astype(np.float64))
    if sp.issparse(distances):
        distances = _build_point_graph(distances, point_of_row, len(row_of_point), scale)
    return PrecomputedPointSet(
        metric=Metric.PRECOMPUTED,
        index=PrecomputedIndex(distances, point_of_row, row_of_point, scale),
        point_of_row=point_of_row,
        row_of_point=row_of_point,
        weights=unique_rows.weights,
        unit=scale,
        # Beyond the neighbors that a row stores, the nearest known point need not be the nearest point.
        max_neighbors=np.inf if neighbor_counts is None else max(int(np.median(neighbor_counts[point_of_row >= 0])), 2),
    )


def _check_zero_entries(distances: Floats, row_labels: Ints) -> None:
    """Raise a ValueError if zero distances make most rows identical to a row at a typical positive distance."""
    step = max(len(distances) // _SAMPLE_ROWS, 1)
    sample = distances[::step]
    is_positive = (sample > 0) & np.isfinite(sample)
    if not is_positive.any():
        return
    is_distant = is_positive & (sample >= np.quantile(sample[is_positive].astype(np.float64), 0.5, method="lower"))
    is_identical = row_labels[::step, None] == row_labels
    if (is_distant & is_identical).any(axis=1).mean() > 0.5:
        raise ValueError(
            "Precomputed distances of 0 mark rows as identical that X also shows to be far apart. "
            "If 0 stands for an unknown distance, pass scipy.sparse.csr_array(X), or use infinity."
        )


def _count_neighbors(distances: Matrix, row_labels: Ints) -> tuple[Ints | None, Bools]:
    """Return each row's number of known distances to non-identical rows, or None if all distances are known.

    Also return whether each row is isolated: it has no known distance to or from any other row.
    """
    n_rows = len(row_labels)
    has_duplicate = np.bincount(row_labels)[row_labels] > 1
    if isinstance(distances, np.ndarray):
        block_size = get_rows_per_block(distances)
        if max(map_blocks(lambda start, stop: distances[start:stop].max(), n_rows, size=block_size)) < np.inf:
            return None, np.zeros(n_rows, bool)
        counts = np.empty(n_rows, np.int64)
        is_target = np.zeros(n_rows, bool)

        def count_block(start: int, stop: int) -> None:
            is_edge = np.isfinite(distances[start:stop]) & (row_labels[start:stop, None] != row_labels)
            counts[start:stop] = is_edge.sum(axis=1)
            is_target[is_edge.any(axis=0)] = True

        map_blocks(count_block, n_rows, size=block_size)
    else:
        edges = distances.tocoo()
        is_edge = row_labels[edges.row] != row_labels[edges.col]
        counts = np.bincount(edges.row[is_edge], minlength=n_rows)
        is_target = np.bincount(edges.col[is_edge], minlength=n_rows) > 0
    return counts, (counts == 0) & ~is_target & ~has_duplicate


def _build_point_graph(row_graph: SparseMatrix, point_of_row: Ints, n_points: int, scale: float) -> SparseMatrix:
    """Return the symmetric graph of rescaled distances between the points."""
    edges = row_graph.tocoo()
    between_points = point_of_row[edges.row] != point_of_row[edges.col]
    sources = point_of_row[edges.row[between_points]]
    targets = point_of_row[edges.col[between_points]]
    distances = np.tile(_rescale_distances(edges.data[between_points], scale), 2)
    return _keep_shortest_edges(np.r_[sources, targets], np.r_[targets, sources], distances, (n_points, n_points))


def _rescale_dense_block(block: Floats, scale: float) -> Matrix:
    """Rescale `block`. If it has infinite entries, return a CSR array without them."""
    if block.max() < np.inf:
        return _rescale_distances(block, scale)
    rows, columns = np.nonzero(np.isfinite(block))
    return sp.csr_array((_rescale_distances(block[rows, columns], scale), (rows, columns)), shape=block.shape)


def _keep_shortest_edges(sources: Ints, targets: Ints, distances: Floats, shape: tuple[int, int]) -> SparseMatrix:
    """Return a CSR array of the shortest edge between each pair. Edges with an endpoint of -1 are dropped."""
    n_targets = shape[1]
    is_kept = (sources >= 0) & (targets >= 0)
    edge_keys = sources[is_kept].astype(np.int64) * n_targets + targets[is_kept]
    pair_keys, pair_of_edge = np.unique(edge_keys, return_inverse=True)
    shortest = np.full(len(pair_keys), np.inf)
    np.minimum.at(shortest, pair_of_edge, distances[is_kept])
    return sp.csr_array((shortest, np.divmod(pair_keys, n_targets)), shape=shape)


def _rescale_distances(distances: Floats, scale: float) -> Floats:
    with np.errstate(over="ignore"):
        return np.clip(np.divide(distances, scale, dtype=np.float64), 0, MAX_MAGNITUDE)


def _select_rows(distances: Floats, rows: Ints) -> Floats:
    """Return `distances[rows]`, as a view if the rows are consecutive."""
    return distances[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else distances[rows]


@kernel
def _insert_dense_rows(
    block: Floats, point_of_column: Ints, scale: float, query_groups: Ints, column_groups: Ints, k: int, keys: Ints
) -> None:
    """Insert the entries of `block` into `keys` as `_rescale_distances` maps them. Only the near ones are rescaled.

    A column without a point is skipped.
    """
    n_columns = block.shape[1]
    for query in range(len(block)):
        distances = block[query]
        group = query_groups[query]
        bound = np.inf
        for start in range(0, n_columns, _FILTER_COLUMNS):
            lanes = -1
            if start + _FILTER_COLUMNS <= n_columns:
                lanes = find_lanes_within(load_vector(distances, (start,), _FILTER_COLUMNS), bound)
            while lanes:
                column = start + find_first_lane(lanes)
                lanes &= lanes - 1
                if column >= n_columns:
                    break
                if column_groups[column] != group and point_of_column[column] >= 0:
                    rescaled = np.float32(min(max(distances[column] / scale, 0.0), MAX_MAGNITUDE))
                    insert_candidate(keys, query, abs(rescaled), point_of_column[column])  # -0.0 would sort first
                    # The margin admits the entries that round to the k-th distance.
                    bound = get_kth_distance(keys, query, k) * scale * _BOUND_MARGIN


def _label_identical_rows(distances: Matrix) -> Ints:
    """Return one label per row, shared by the rows that zero distances connect."""
    if isinstance(distances, np.ndarray):

        def find_first_zeros(start: int, stop: int) -> Ints:
            is_zero = distances[start:stop] <= 0
            return np.where(is_zero.any(axis=1), is_zero.argmax(axis=1), np.arange(start, stop))

        sources = np.arange(len(distances))
        targets = np.concatenate(map_blocks(find_first_zeros, len(distances), size=get_rows_per_block(distances)))
    else:
        edges = distances.tocoo()
        sources = edges.row[edges.data <= 0]
        targets = edges.col[edges.data <= 0]
    adjacency = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=distances.shape)
    _, labels = connected_components(adjacency, directed=False)
    return np.asarray(labels)
