"""Filter-and-refine search on a device, with bitwise the results of `neighbors.scan`.

A query for which the filter's bound is not tight enough, because of many ties or because it is far from the others in
its block, is searched again on the CPU.
"""

from functools import partial

import numpy as np
import torch

from saddlecut.backends.torch.candidates import CandidateFilter
from saddlecut.neighbors.base import Neighbors
from saddlecut.neighbors.brute_force import BruteForceIndex, search_on_cpu
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.progress import update_progress

_MAX_BATCH_SIZE = 1 << 17


def search_on_device(
    device: torch.device, index: BruteForceIndex, queries: Floats, query_groups: Ints, point_groups: Ints, k: int
) -> Neighbors:
    """Return the result of `search_on_cpu`, computed on `device`."""
    if index.metric.minkowski_order != 2:  # only the Euclidean distance is a matrix product
        return search_on_cpu(index, queries, query_groups, point_groups, k)
    candidate_filter = CandidateFilter(index.points, point_groups, device)
    result = Neighbors(np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32))
    is_unresolved = np.empty(len(queries), bool)
    batch_size = int(np.clip(candidate_filter.max_entries // (queries.shape[1] + 4 * k), 1, _MAX_BATCH_SIZE))
    for start in range(0, len(queries), batch_size):
        rows = slice(start, start + batch_size)
        probe_plan = index.plan_probes(queries[rows], k, partial(search_on_device, device))
        candidates = candidate_filter.find_candidates(queries[rows], query_groups[rows], probe_plan, k)
        squared_distances = candidates.squared_distances
        bounds = candidates.exclusion_bounds
        torch.from_numpy(result.indices[rows]).copy_(candidates.indices)
        # Through float64, since PyTorch does not promise a correctly rounded square root.
        torch.from_numpy(result.distances[rows]).copy_(squared_distances.double().sqrt().float())
        torch.from_numpy(is_unresolved[rows]).copy_((squared_distances[:, -1] >= bounds) & bounds.isfinite())
        update_progress((start + batch_size) / len(queries))
    if len(unresolved := np.flatnonzero(is_unresolved)):
        repeated = search_on_cpu(index, queries[unresolved], query_groups[unresolved], point_groups, k)
        result.indices[unresolved] = repeated.indices
        result.distances[unresolved] = repeated.distances
    return result
