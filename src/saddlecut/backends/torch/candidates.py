"""Select Euclidean neighbor candidates on a device by lower bounds on their squared distances, and rank them exactly.

Queries that probe the same cells form a block. Each block is multiplied with the points of all cells that any of its
queries probes, and many blocks share one batched product, so the number of kernel launches stays small.
"""

from typing import NamedTuple

import numpy as np
import torch

from saddlecut.backends.torch.distances import compute_squared_distances
from saddlecut.backends.torch.memory import get_free_bytes, upload_array
from saddlecut.neighbors.scan import ProbePlan, get_rounding_error
from saddlecut.utils.arrays import Floats, Ints

BLOCK_SIZE = 256
_EXTRA_CANDIDATES = 8
_MAX_ENTRIES = 1 << 28
# A float64 entry, its masks and the workspace of `topk`, with a safety factor of 2.
_BYTES_PER_ENTRY = 32
# A key holds the bits of a float32 squared distance above a point index. These are infinity and the index -1.
_EMPTY_KEY = 0x7F800000_FFFFFFFF


class Candidates(NamedTuple):
    """The nearest candidates of each query."""

    keys: torch.Tensor  # (..., k), sorted
    exclusion_bounds: torch.Tensor  # no point that was not ranked has a lower squared distance

    @property
    def indices(self) -> torch.Tensor:
        return self.keys.to(torch.int32)

    @property
    def squared_distances(self) -> torch.Tensor:
        return (self.keys >> 32).to(torch.int32).view(torch.float32)


class QueryBlocks(NamedTuple):
    """Queries on the device, with the leading axes (n_blocks, BLOCK_SIZE)."""

    rows: torch.Tensor
    groups: torch.Tensor
    probes: torch.Tensor


class PointChunk(NamedTuple):
    """Consecutive points on the device."""

    start: int
    points: torch.Tensor
    groups: torch.Tensor
    cell_ranges: torch.Tensor  # (n_cells, 2): the part of each cell within the chunk, relative to `start`


class CandidateFilter:
    """Points on a device. If they need over half of its free memory, they are uploaded in chunks for each search."""

    def __init__(self, points: Floats, point_groups: Ints, device: torch.device) -> None:
        self.points = points
        self.point_groups = point_groups
        self.device = device
        self.dtype = torch.float32 if _has_full_precision_matmul(device) else torch.float64
        self.lower_factor = 1 - float(get_rounding_error(points.shape[1]))
        budget_bytes = get_free_bytes(device) // 2
        self.max_entries = min(budget_bytes // _BYTES_PER_ENTRY, _MAX_ENTRIES)
        self.chunk_size = max(self.max_entries // max(BLOCK_SIZE, points.shape[1]), 1)
        is_resident = points.nbytes + point_groups.nbytes <= budget_bytes
        self._resident_points = upload_array(points, device) if is_resident else None

    def find_candidates(self, queries: Floats, query_groups: Ints, probe_plan: ProbePlan | None, k: int) -> Candidates:
        """Find the `k` nearest among the probed points outside each query's group that have the lowest bounds."""
        if probe_plan is None:
            probe_plan = ProbePlan(np.array([[0, len(self.points)]]), np.zeros((len(queries), 1), np.int32))
        cell_ranges = upload_array(probe_plan.cell_ranges, self.device)
        probes = upload_array(probe_plan.probes, self.device).long()
        order = cell_ranges[probes[:, 0], 0].argsort(stable=True)
        # The last block is padded with copies of its last query.
        padded_order = torch.cat([order, order[-1:].expand(-len(order) % BLOCK_SIZE)]).view(-1, BLOCK_SIZE)
        blocks = QueryBlocks(
            rows=upload_array(queries, self.device)[padded_order],
            groups=upload_array(query_groups, self.device)[padded_order],
            probes=probes[padded_order],
        )
        best = Candidates(
            keys=torch.full((*padded_order.shape, k), _EMPTY_KEY, device=self.device),
            exclusion_bounds=torch.full(padded_order.shape, torch.inf, dtype=self.dtype, device=self.device),
        )
        with torch.autocast(self.device.type, enabled=False):
            for chunk_start in range(0, len(self.points), self.chunk_size):
                self._update_candidates(best, blocks, self.get_chunk(chunk_start, cell_ranges))
        positions = order.argsort()
        return Candidates(best.keys.view(-1, k)[positions], best.exclusion_bounds.view(-1)[positions])

    def get_chunk(self, start: int, cell_ranges: torch.Tensor) -> PointChunk:
        """Return the `chunk_size` points from `start` on."""
        rows = slice(start, start + self.chunk_size)
        if self._resident_points is None:
            points = upload_array(self.points[rows], self.device)
        else:
            points = self._resident_points[rows]
        groups = upload_array(self.point_groups[rows], self.device)
        return PointChunk(start, points, groups, (cell_ranges - start).clamp(0, len(points)))

    def _update_candidates(self, best: Candidates, blocks: QueryBlocks, chunk: PointChunk) -> None:
        """Update `best` in place with the probed points of `chunk`. Blocks of similar width are processed together."""
        k = best.keys.shape[2]
        widths, block_order = _count_probed_points(blocks, chunk).sum(dim=1).sort(descending=True)
        host_widths = widths.tolist()
        min_entries = max((k + _EXTRA_CANDIDATES) * self.points.shape[1], len(chunk.cell_ranges))
        start = 0
        while start < len(host_widths) and (width := host_widths[start]):
            entries_per_block = max(width, min_entries) * max(BLOCK_SIZE, self.points.shape[1])
            selected = block_order[start : start + max(self.max_entries // entries_per_block, 1)]
            found = self.search_blocks(QueryBlocks._make(field[selected] for field in blocks), chunk, width, k)
            best.keys[selected] = torch.cat([best.keys[selected], found.keys], dim=2).sort().values[..., :k]
            best.exclusion_bounds[selected] = best.exclusion_bounds[selected].minimum(found.exclusion_bounds)
            start += len(selected)

    def search_blocks(self, blocks: QueryBlocks, chunk: PointChunk, width: int, k: int) -> Candidates:
        """Return unsorted candidates for the `k` nearest points in `chunk`, where a block probes at most `width`."""
        point_indices, is_excluded = _list_probed_points(blocks, chunk, width)
        # As in `neighbors.scan`: centered on a nearby origin and reduced by its error, the product is a lower bound.
        origins = blocks.rows[:, :1]
        centered_queries = (blocks.rows - origins).to(self.dtype)
        centered_points = (chunk.points[point_indices] - origins).to(self.dtype)
        point_norms = self.lower_factor * centered_points.square().sum(dim=2)
        bounds = torch.baddbmm(point_norms[:, None], centered_queries, centered_points.mT, alpha=-2)
        bounds.masked_fill_(is_excluded, torch.inf)
        bounds, slots = bounds.topk(min(k + _EXTRA_CANDIDATES, width), largest=False, sorted=False)
        bounds += self.lower_factor * centered_queries.square().sum(dim=2, keepdim=True)
        exclusion_bounds = self.lower_factor * bounds.amax(dim=2)
        if bounds.shape[2] == width:
            exclusion_bounds.fill_(torch.inf)

        candidates = point_indices.gather(1, slots.flatten(1)).view_as(slots)
        squared_distances = compute_squared_distances(blocks.rows[:, :, None], chunk.points[candidates])
        keys = squared_distances.view(torch.int32).long() << 32 | candidates + chunk.start
        return Candidates(keys.masked_fill_(bounds.isinf(), _EMPTY_KEY), exclusion_bounds)


def _count_probed_points(blocks: QueryBlocks, chunk: PointChunk) -> torch.Tensor:
    """Return the size of each cell that a block probes and 0 for the others, with shape (n_blocks, n_cells)."""
    is_probed = blocks.probes.new_zeros((len(blocks.probes), len(chunk.cell_ranges)), dtype=torch.bool)
    is_probed.scatter_(1, blocks.probes.flatten(1), True)
    return is_probed * (chunk.cell_ranges[:, 1] - chunk.cell_ranges[:, 0])


def _list_probed_points(blocks: QueryBlocks, chunk: PointChunk, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the points that each block probes, padded to `width`, and for each query which of them it skips."""
    n_blocks = len(blocks.rows)
    n_cells = len(chunk.cell_ranges)
    cell_stops = _count_probed_points(blocks, chunk).cumsum(dim=1)
    positions = torch.arange(width, device=cell_stops.device).repeat(n_blocks, 1)
    cells = torch.searchsorted(cell_stops, positions, right=True)  # n_cells for padding
    valid_cells = cells.clamp(max=n_cells - 1)
    point_indices = chunk.cell_ranges[valid_cells, 1] - cell_stops.gather(1, valid_cells) + positions
    point_indices.masked_fill_(cells == n_cells, 0)

    is_unprobed = cells.new_ones((n_blocks, BLOCK_SIZE, n_cells + 1), dtype=torch.bool)
    is_unprobed.scatter_(2, blocks.probes, False)
    is_excluded = is_unprobed.gather(2, cells[:, None].expand(-1, BLOCK_SIZE, -1))
    is_excluded |= blocks.groups[:, :, None] == chunk.groups[point_indices][:, None]
    return point_indices, is_excluded


def _has_full_precision_matmul(device: torch.device) -> bool:
    """Return whether float32 products keep all their bits. The process may have enabled TF32 or bfloat16."""
    backend = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    precision = getattr(getattr(backend, "matmul", None), "fp32_precision", None)  # from PyTorch 2.9
    return (precision or torch.get_float32_matmul_precision()) in ("none", "ieee", "highest")
