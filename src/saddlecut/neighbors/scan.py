"""The kernel of exact and approximate search: cells of points against many queries, as a tiled matrix product.

The product is only a filter. It is centered on a point of the cell and lowered by its rounding error, which gives a
table of lower bounds. The distances of the points with the lowest bounds are then computed directly. So distances are
exact far from the origin and equal on every CPU.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from saddlecut.neighbors.base import NO_GROUP
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.simd import (
    PANEL_POINTS,
    PANEL_QUERIES,
    ROW_LANES,
    compute_reduced_distance,
    multiply_panels,
    subtract_origin,
)
from saddlecut.neighbors.top_k import (
    MASK_BITS,
    allocate_aligned,
    expand_lane_masks,
    get_kth_distance,
    insert_candidate,
)
from saddlecut.neighbors.vector import (
    bound_lowest_lanes,
    fill_vector,
    find_lanes_within,
    load_vector,
    store_vector,
    take_minimum,
)
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, inline_reduction_kernel, kernel

# An exhaustive scan makes a pass per range of points, which it divides into cells.
_POINTS_PER_PASS = 4096
_POINTS_PER_ORIGIN = 256
# The copy of the probed cells that one pass scans stays in the L3 cache.
_VALUES_PER_PASS = 1 << 21
# Queries are added to the table until it has this many lower bounds.
_TABLE_SIZE = 1 << 19
# A query's lower bounds are padded to a multiple of this many, and reduced to as many minima.
_SELECTION_LANES = 64
_SHORT_SELECTION_LANES = 16  # for few neighbors; fewer lanes are sorted faster
_SELECTION_SLOTS = _SELECTION_LANES // PANEL_POINTS
# A sweep collects the candidates of this many lower bounds at a time.
_MAX_CHUNK_SIZE = 8192
_COPY_LANES = 16


class ProbePlan(NamedTuple):
    """The cells that each query probes."""

    cell_ranges: Ints  # (n_cells, 2): the start and stop point index of each cell
    probes: Ints  # (n_queries, n_probes) int32, the nearest cell first


class _Queries(NamedTuple):
    """The queries of a pass."""

    rows: Floats
    groups: Ints
    probes: Ints
    order: Ints  # in which they enter the table


class _Panels(NamedTuple):
    """The probed cells, transposed in panels of PANEL_POINTS points."""

    values: Floats  # (n_panels, n_features + 1, PANEL_POINTS); see `multiply_panels`
    cell_offsets: Ints  # (n_cells + 1,): the first panel of each cell
    cell_ranges: Ints
    first_points: Ints  # (n_panels + _COPY_LANES,)


class _Table(NamedTuple):
    """The lower bounds of a batch of queries. A *slot* holds those between one query and one panel."""

    lower_bounds: Floats  # (n_slots, PANEL_POINTS); NaN for no point
    first_points: Ints  # (n_slots,)
    query_offsets: Ints  # (n_queries + 1,): the first slot of each query, by position in `_Queries.order`
    # Per cell, a linked list of the batch's probes. A probe is identified by its first slot.
    last_probe_of_cell: Ints  # (n_cells,); -1 for none
    previous_probes: Ints  # (n_slots,)
    probe_queries: Ints  # (n_slots,)
    probed_cells: Ints  # (n_slots,)


def get_rounding_error(n_features: int) -> np.float32:
    """Return a bound on the error of a float32 dot product, relative to the squared norms of its operands."""
    return np.float32((n_features + 8) * 2.0**-22)


def scan_points(
    points: Floats,
    point_groups: Ints,
    queries: Floats,
    query_groups: Ints,
    probe_plan: ProbePlan | None,
    metric: Metric,
    k: int,
    keys: Ints,
) -> None:
    """Insert the probed points (all, without a `probe_plan`) into each query's row of `keys`, skipping its group."""
    n_features = points.shape[1]
    error = get_rounding_error(n_features)
    is_l1 = metric.minkowski_order == 1
    tile = allocate_aligned((PANEL_POINTS, -(-n_features // ROW_LANES) * ROW_LANES), np.float32)
    tile.fill(0)
    if probe_plan is None:
        passes = _plan_exhaustive_passes(len(points), len(queries))
        query_order = np.arange(len(queries))
    else:
        passes = _plan_probe_passes(probe_plan, n_features)
        # Queries with near first cells share most of their cells. 16 bits are sorted by radix.
        first_points = probe_plan.cell_ranges[:, 0] >> max(len(points).bit_length() - 16, 0)
        query_order = np.argsort(first_points.astype(np.uint16)[probe_plan.probes[:, 0]], kind="stable")
    for cell_ranges, probes in passes:
        cell_offsets, max_query_slots = _count_panels(cell_ranges, probes)
        values = allocate_aligned((cell_offsets[-1], n_features + 1, PANEL_POINTS), np.float32)
        panels = _Panels(values, cell_offsets, cell_ranges, np.empty(len(values) + _COPY_LANES, np.int32))
        _pack_panels(points, panels, tile, error, is_l1)
        table = _allocate_table(len(queries), len(cell_ranges), max_query_slots)
        batch = _Queries(queries, query_groups, probes, query_order)
        _scan_panels(points, point_groups, batch, panels, table, tile, error, is_l1, k, keys)


def _plan_exhaustive_passes(n_points: int, n_queries: int) -> Iterator[ProbePlan]:
    for start in range(0, n_points, _POINTS_PER_PASS):
        stop = min(start + _POINTS_PER_PASS, n_points)
        cell_ranges = np.minimum(np.arange(start, stop, _POINTS_PER_ORIGIN)[:, None] + [0, _POINTS_PER_ORIGIN], stop)
        yield ProbePlan(cell_ranges, np.arange(len(cell_ranges), dtype=np.int32)[None].repeat(n_queries, axis=0))


def _plan_probe_passes(probe_plan: ProbePlan, n_features: int) -> Iterator[ProbePlan]:
    """Divide the probed cells into passes of about _VALUES_PER_PASS coordinates. In a pass, other cells are empty."""
    cell_ranges, probes = probe_plan
    cell_offsets, _ = _count_panels(cell_ranges, probes)
    pass_of_cell = cell_offsets[:-1] * (PANEL_POINTS * n_features) // _VALUES_PER_PASS
    if not pass_of_cell[-1]:
        yield probe_plan
        return
    for pass_index in np.unique(pass_of_cell):
        yield ProbePlan(np.where((pass_of_cell == pass_index)[:, None], cell_ranges, 0), probes)


def _allocate_table(n_queries: int, n_cells: int, max_query_slots: int) -> _Table:
    max_query_slots += _SELECTION_SLOTS
    # A batch may overshoot by one query. As many slots again receive the sums of a tile's unused rows.
    n_slots = min(_TABLE_SIZE // PANEL_POINTS, n_queries * max_query_slots) + 2 * max_query_slots
    return _Table(
        lower_bounds=allocate_aligned((n_slots, PANEL_POINTS), np.float32),
        first_points=np.empty(n_slots + _COPY_LANES, np.int32),
        query_offsets=np.empty(n_queries + 1, np.int64),
        last_probe_of_cell=np.full(n_cells, -1, np.int32),
        previous_probes=np.empty(n_slots, np.int32),
        probe_queries=np.empty(n_slots, np.int32),
        probed_cells=np.empty(n_slots, np.int32),
    )


@kernel
def _count_panels(cell_ranges: Ints, probes: Ints) -> tuple[Ints, int]:
    """Return `_Panels.cell_offsets` for the probed cells, and the highest number of panels that a query probes."""
    cell_offsets = np.zeros(len(cell_ranges) + 1, np.int64)
    max_query_panels = 0
    for query in range(len(probes)):
        n_query_panels = 0
        for rank in range(probes.shape[1]):
            cell = np.uint32(probes[query, rank])
            n_panels = (cell_ranges[cell, 1] - cell_ranges[cell, 0] + PANEL_POINTS - 1) // PANEL_POINTS
            cell_offsets[cell + np.uint32(1)] = n_panels
            n_query_panels += n_panels
        max_query_panels = max(max_query_panels, n_query_panels)
    for index in range(len(cell_ranges)):
        cell_offsets[index + 1] += cell_offsets[index]
    return cell_offsets, max_query_panels


@inline_reduction_kernel
def _compute_l1_offset(tile: Floats, row: int, error: np.float32) -> np.float32:
    """Return a row's term in half a Manhattan distance, |q - p| / 2 = max(q, p) - q / 2 - p / 2, less its error."""
    total = np.float32(0)
    for feature in range(tile.shape[1]):
        total += np.float32(0.5) * tile[row, feature] + error * abs(tile[row, feature])
    return -total


@kernel
def _pack_panels(points: Floats, panels: _Panels, tile: Floats, error: np.float32, is_l1: bool) -> None:
    """Fill `panels.values` with the points relative to the first of their cell. `tile` is scratch."""
    values, cell_offsets, cell_ranges, first_points = panels
    n_features = points.shape[1]
    # With q and p relative to the origin, |q - p|² = |q|² + |p|² + q · -2p.
    factor = np.float32(1 if is_l1 else -2)
    for cell in range(len(cell_ranges)):
        origin = start = cell_ranges[cell, 0]
        for panel in range(np.uint64(cell_offsets[cell]), np.uint64(cell_offsets[cell + 1])):
            count = min(PANEL_POINTS, cell_ranges[cell, 1] - start)
            for lane in range(count):
                offset = (1 - error) * subtract_origin(points, start + lane, points, origin, tile, lane)
                values[panel, n_features, lane] = _compute_l1_offset(tile, lane, error) if is_l1 else offset
            for lane in range(count, PANEL_POINTS):
                values[panel, n_features, lane] = np.nan
            for feature in range(np.uint64(n_features)):
                for lane in range(PANEL_POINTS):
                    values[panel, feature, lane] = factor * tile[lane, feature]
            first_points[panel] = start
            start += PANEL_POINTS


@kernel
def _scan_panels(
    points: Floats,
    point_groups: Ints,
    queries: _Queries,
    panels: _Panels,
    table: _Table,
    tile: Floats,
    error: np.float32,
    is_l1: bool,
    k: int,
    keys: Ints,
) -> None:
    # A distance that is computed directly may also be too low by its rounding error.
    bound_factor = np.float32((0.5 if is_l1 else 1.0) / (1 - error))
    stop = 0
    while stop < len(queries.rows):
        start = stop
        stop, n_probed_cells = _assign_slots(start, queries, panels, table)
        _fill_table(points, queries.rows, panels, table, n_probed_cells, table.query_offsets[stop], tile, error, is_l1)
        _select_nearest(start, stop, points, point_groups, queries, table, bound_factor, is_l1, k, keys)


@inline_kernel
def _assign_slots(start: int, queries: _Queries, panels: _Panels, table: _Table) -> tuple[int, int]:
    """Lay out the batch that begins at position `start`. Return its stop and the number of `table.probed_cells`."""
    lower_bounds, first_points, query_offsets, last_probe_of_cell, previous_probes, probe_queries, probed_cells = table
    _, cell_offsets, _, panel_first_points = panels
    probes = queries.probes
    position = start
    n_slots = n_probed_cells = 0
    while position < len(probes) and n_slots < _TABLE_SIZE // PANEL_POINTS:
        query = np.uint64(queries.order[position])
        query_offsets[position] = n_slots
        for rank in range(probes.shape[1]):
            cell = np.uint32(probes[query, rank])
            n_panels = cell_offsets[cell + np.uint32(1)] - cell_offsets[cell]
            if not n_panels:
                continue
            probe = np.uint64(n_slots)
            probed_cells[np.uint64(n_probed_cells)] = cell
            n_probed_cells += last_probe_of_cell[cell] < 0
            previous_probes[probe] = last_probe_of_cell[cell]
            last_probe_of_cell[cell] = probe
            probe_queries[probe] = query
            for step in range(0, n_panels, _COPY_LANES):
                points = load_vector(panel_first_points, (cell_offsets[cell] + step,), _COPY_LANES)
                store_vector(first_points, (n_slots + step,), points)
            n_slots += n_panels
        while n_slots % _SELECTION_SLOTS:
            store_vector(lower_bounds, (n_slots, 0), fill_vector(np.float32(np.nan), PANEL_POINTS))
            n_slots += 1
        position += 1
    query_offsets[position] = n_slots
    return position, n_probed_cells


@inline_kernel
def _fill_table(
    points: Floats,
    queries: Floats,
    panels: _Panels,
    table: _Table,
    n_probed_cells: int,
    unused_slot: int,
    tile: Floats,
    error: np.float32,
    is_l1: bool,
) -> None:
    """Compute the lower bounds of a batch, cell by cell, and empty the lists of probes."""
    lower_bounds, _, _, last_probe_of_cell, previous_probes, probe_queries, probed_cells = table
    values, cell_offsets, cell_ranges, _ = panels
    offsets = np.zeros(PANEL_QUERIES, np.float32)
    slots = np.empty(PANEL_QUERIES, np.int64)
    for cell in probed_cells[:n_probed_cells]:
        origin = cell_ranges[cell, 0]
        start = cell_offsets[cell]
        stop = cell_offsets[cell + 1]
        probe = np.int64(last_probe_of_cell[cell])
        last_probe_of_cell[cell] = -1
        while probe >= 0:
            for row in range(PANEL_QUERIES):
                slots[row] = unused_slot
            row = 0
            while probe >= 0 and row < PANEL_QUERIES:
                query = probe_queries[np.uint64(probe)]
                offset = (np.float32(1) - error) * subtract_origin(queries, query, points, origin, tile, row)
                offsets[np.uint64(row)] = _compute_l1_offset(tile, row, error) if is_l1 else offset
                slots[np.uint64(row)] = probe
                probe = np.int64(previous_probes[np.uint64(probe)])
                row += 1
            multiply_panels(tile, offsets, values, start, stop, is_l1, lower_bounds, slots)


@inline_kernel
def _select_threshold(lower_bounds: Floats, start: int, stop: int, count: int) -> np.float32:
    """Return a value that at least `count` of `lower_bounds[start:stop]` do not exceed, and few more."""
    if 2 * count <= _SHORT_SELECTION_LANES:
        short_minima = fill_vector(np.float32(np.inf), _SHORT_SELECTION_LANES)
        for entry in range(start, stop, _SHORT_SELECTION_LANES):
            short_minima = take_minimum(load_vector(lower_bounds, (entry,), _SHORT_SELECTION_LANES), short_minima)
        return bound_lowest_lanes(short_minima, count)
    if count > _SELECTION_LANES:
        return np.float32(np.inf)
    minima = fill_vector(np.float32(np.inf), _SELECTION_LANES)
    for entry in range(start, stop, _SELECTION_LANES):
        minima = take_minimum(load_vector(lower_bounds, (entry,), _SELECTION_LANES), minima)
    return bound_lowest_lanes(minima, count)


@inline_kernel
def _select_nearest(
    start: int,
    stop: int,
    points: Floats,
    point_groups: Ints,
    queries: _Queries,
    table: _Table,
    bound_factor: np.float32,
    is_l1: bool,
    k: int,
    keys: Ints,
) -> None:
    """Update `keys` from `table`, for the queries at the positions start..stop.

    A first sweep takes only the points below a threshold that at least k lower bounds meet. If the k-th distance is
    then still above the threshold, a second sweep takes the others, and tightens its bound after every chunk.
    """
    lower_bounds = table.lower_bounds.reshape(-1)
    first_points = table.first_points
    masks = np.empty(_MAX_CHUNK_SIZE // MASK_BITS, np.int64)
    candidates = np.empty(_MAX_CHUNK_SIZE + MASK_BITS, np.int64)
    distances = np.empty(_MAX_CHUNK_SIZE, np.float32)
    rows, query_groups, _, order = queries
    for position in range(start, stop):
        query = order[position]
        first_entry = table.query_offsets[position] * PANEL_POINTS
        last_entry = table.query_offsets[position + 1] * PANEL_POINTS
        if first_entry == last_entry:
            continue
        # A point that is in the index is among its own lowest bounds.
        n_selected = k + (query_groups[query] != NO_GROUP)
        threshold = _select_threshold(lower_bounds, first_entry, last_entry, n_selected)
        while True:
            chunk_size = _MAX_CHUNK_SIZE if threshold < np.inf else 2 * _SELECTION_LANES
            for chunk_start in range(first_entry, last_entry, chunk_size):
                bound = min(threshold, get_kth_distance(keys, query, k) * bound_factor)
                count = np.uint64(0)
                for entry in range(chunk_start, min(chunk_start + chunk_size, last_entry), MASK_BITS):
                    lanes = find_lanes_within(load_vector(lower_bounds, (entry,), MASK_BITS), bound)
                    masks[count] = entry << MASK_BITS | lanes
                    count += np.uint64(lanes != 0)
                count = expand_lane_masks(masks, count, candidates)
                for slot in range(count):
                    candidate = np.uint64(candidates[slot])
                    lower_bounds[candidate] = np.nan
                    lane = np.int64(candidate % np.uint64(PANEL_POINTS))
                    candidates[slot] = point = first_points[candidate // np.uint64(PANEL_POINTS)] + lane
                    distances[slot] = compute_reduced_distance(rows, query, points, point, is_l1)
                for slot in range(count):
                    if point_groups[np.uint64(candidates[slot])] != query_groups[query]:
                        insert_candidate(keys, query, distances[slot], candidates[slot])
            if get_kth_distance(keys, query, k) * bound_factor <= threshold:
                break
            threshold = np.float32(np.inf)
